# shellcheck shell=sh
# Waits in the target for the debug container's end, and kills whatever of ours is left there: TOOLS OWNER.
# The keeper does that itself, unless it is killed. By then our programs are gone, so this uses only the shell's own.
# shellcheck disable=SC3045

is_ours() {
  while read -r _ _what _ _ _limit _; do [ "$_what" != resident ] || break; done <"$1/limits" && [ "$_limit" = "$_mark" ]
}

_mark=$(($2 * 1024))
{ ulimit -m "$2" && is_ours /proc/$$; } || { echo 'limits on resident memory cannot be set and read back'; exit 1; }
printf safedebug >/proc/self/comm
trap '' HUP INT QUIT TERM
cd /
exec <"$1/alive"
echo watching
exec >/dev/null 2>&1
read -r _

for _ in 1 2 3 4 5 6 7 8; do
  _found=''
  for _each in /proc/[0-9]*; do
    if [ "$_each" != "/proc/$$" ] && is_ours "$_each"; then kill -KILL "${_each#/proc/}"; _found=1; fi
  done
  [ "$_found" ] || break
done
