# shellcheck shell=sh
# Stays in the target until the debug container ends: TOOLS OWNER KEEPER_PID. It runs a guard of its own, since the
# scheduler could starve one in the debug container's cgroup while work in the target's runs on.
#
# The keeper ends what we have started here, unless it is killed. Then this does, with only the shell's own commands,
# since our programs have gone with the container.
# shellcheck disable=SC3045

is_ours() {
  while read -r _ _what _ _ _limit _; do [ "$_what" != resident ] || break; done <"$1/limits" && [ "$_limit" = "$_mark" ]
}

sweep() {
  read -r _self _ </proc/self/stat
  read -r _
  for _ in 1 2 3 4 5 6 7 8; do
    _found=''
    for _each in /proc/[0-9]*; do
      case ${_each#/proc/} in "$$" | "$_self") continue ;; esac
      if is_ours "$_each"; then kill -KILL "${_each#/proc/}"; _found=1; fi
    done
    [ "$_found" ] || break
  done
}

_mark=$(($2 * 1024)) _shell='sh'
{ ulimit -m "$2" && is_ours /proc/$$; } || { echo 'limits on resident memory cannot be set and read back'; exit 1; }
printf safedebug >/proc/self/comm
trap : HUP INT QUIT TERM
export PATH="$1/bin"
cd / || exit
exec 4<"$1/alive"
# An exec whose answer was lost is tried again, and may have started after all.
if { read -r _first <"$1/watchdog" && is_ours "/proc/$_first"; } 2>/dev/null; then echo watching; exit; fi
echo $$ >"$1/watchdog" || exit
sweep <&4 >/dev/null 2>&1 &
if [ -f "$1/guard" ]; then
  echo | read -rt 0.5 _ 2>/dev/null || { [ -x "$1/bin/bash" ] && _shell=bash; }
  "$1/bin/$_shell" "$1/guard" 2>/dev/null || { [ ! -e "$1/guard" ] || kill -USR2 "$3"; echo 'its guard has ended'; }
else
  echo watching
fi
exec >/dev/null 2>&1
until wait; do :; done
