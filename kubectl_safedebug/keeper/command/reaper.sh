# shellcheck shell=sh
# Runs ahead of the line in a user's `sh -c`, so that this shell outlives its children and reaps them. No shell can
# adopt orphans, and the application's PID 1 may reap none.
#
# SIGURG asks it to end after its children. At its own end it marks the output as the wrapper would, and stays for
# those in the background. bash is left out of that, since it gives the trap a false exit code after a fatal signal.

unset SAFEDEBUG_REAPER
trap 'wait; exit 143' URG

_safedebug_stay() {
  set +eu -- $?
  read -r _safedebug_children <"/proc/$$/task/$$/children"
  [ "$_safedebug_children" ] || return 0
  for _safedebug_stream in 3 1; do
    printf '\036%sE%s;' "${_safedebug_wrapper#* }" "$1" >>"/proc/${_safedebug_wrapper% *}/fd/$_safedebug_stream" || return 0
  done
  trap : URG
  until wait; do :; done
}

_safedebug_wrapper=$SAFEDEBUG_PARENT
unset SAFEDEBUG_PARENT
[ "$BASH_VERSION" ] || trap '{ _safedebug_stay; } 2>/dev/null' EXIT
