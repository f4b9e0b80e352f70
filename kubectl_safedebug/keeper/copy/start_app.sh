# shellcheck shell=sh
# `start-app`, up to its last line, which calls `run` with the application's command. That runs in its own
# folder, and without our tools.
# shellcheck disable=SC2154

if [ "$*" = --show ]; then printf '%s\n' "$_shown"; exit; fi
if [ -z "$_known$*" ]; then
  echo "start-app: only the image knows its entrypoint. Give it: start-app PROGRAM [ARGUMENT...]" >&2
  echo "This shows it: docker inspect -f '{{.Config.Entrypoint}} {{.Config.Cmd}}' IMAGE" >&2
  exit 125
fi
cd "${SAFEDEBUG_APP_DIR:-.}" || exit 125
[ -z "$SAFEDEBUG_PRELOAD" ] || export LD_PRELOAD="${LD_PRELOAD:-$SAFEDEBUG_PRELOAD}"
case $PATH in *":$_folder/bin"*) PATH=${PATH%%":$_folder/bin"*}${PATH#*":$_folder/bin"} ;; esac

# As the runtime would find it. The shell would also take a builtin, or an applet of busybox.
run() {
  case $1 in */*) exec "$@" ;; esac
  _name=$1 _rest=$PATH:
  shift
  while [ "$_rest" ]; do
    _file=${_rest%%:*}/$_name _rest=${_rest#*:}
    if [ -f "$_file" ] && [ -x "$_file" ]; then exec "$_file" "$@"; fi
  done
  echo "start-app: the image has no $_name in $PATH" >&2
  exit 127
}
