# shellcheck shell=sh
# Goes ahead of wrapper.sh in the target, and takes TOOLS OWNER NAME=VALUE... `--` from in front of its arguments.
# shellcheck disable=SC2163,SC3045

ulimit -m "$2" || exit 1
_tools=$1
shift 2
# Where processes are shared, our container outlasts a restart of the target, and the guard in it does not.
{ read -r _pid <"$_tools/watchdog" && kill -0 "$_pid"; } 2>/dev/null || {
  echo 'the target has restarted, and a new debug session is needed to enter it' >&2
  exit 1
}
while [ "$1" != -- ]; do command export "$1"; shift; done
shift
export PATH="${PATH:+$PATH:}$_tools/bin"

# Some builds of busybox would take their own applet before the target's program.
case $2 in */*) ;; *)
  IFS=:
  set -f
  for _folder in $PATH; do
    if [ -f "${_folder:-.}/$2" ] && [ -x "${_folder:-.}/$2" ]; then
      _mark=$1 _program=${_folder:-.}/$2
      shift 2
      set -- "$_mark" "$_program" "$@"
      break
    fi
  done
  set +f
  unset IFS
esac
