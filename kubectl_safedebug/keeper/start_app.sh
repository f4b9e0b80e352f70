# shellcheck shell=sh
# `start-app`, up to its last line, which runs the application's command: in its own folder, and without our tools.
# shellcheck disable=SC2154

if [ "$*" = --show ]; then printf '%s\n' "$_shown"; exit; fi
if [ -z "$_known$*" ]; then
  echo "start-app: only the image knows its entrypoint. Give it: start-app PROGRAM [ARGUMENT...]" >&2
  echo "This shows it: docker inspect -f '{{.Config.Entrypoint}} {{.Config.Cmd}}' IMAGE" >&2
  exit 125
fi
cd "${SAFEDEBUG_APP_DIR:-.}" || exit 125
case $PATH in *":$_folder/bin"*) PATH=${PATH%%":$_folder/bin"*}${PATH#*":$_folder/bin"} ;; esac
