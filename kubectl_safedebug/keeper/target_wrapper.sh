# shellcheck shell=sh
# Goes ahead of wrapper.sh in the target, and takes TOOLS OWNER NAME=VALUE... `--` from in front of its arguments.
# shellcheck disable=SC2163,SC3045

ulimit -m "$2" || exit 1
_tools=$1
shift 2
while [ "$1" != -- ]; do command export "$1"; shift; done
shift
export PATH="${PATH:+$PATH:}$_tools/bin"

# Some builds of busybox would take their own applet before the target's program.
case $5 in */*) ;; *)
  IFS=:
  set -f
  for _folder in $PATH; do
    if [ -f "${_folder:-.}/$5" ] && [ -x "${_folder:-.}/$5" ]; then
      _mark=$1 _input=$2 _pid=$3 _ledger=$4 _program=${_folder:-.}/$5
      shift 5
      set -- "$_mark" "$_input" "$_pid" "$_ledger" "$_program" "$@"
      break
    fi
  done
  set +f
  unset IFS
esac
