# shellcheck shell=sh
# Runs a command that keeps the application stopped until its output has been read, and aborts it in time:
# LIMIT_MS SILENCE_MS COMMAND...
#
# The client sends a line on stdin for as long as it reads. It may die or hang at any moment, so the clock is here.
# The guard knows this process by its name, and never slows its group.
# shellcheck disable=SC2086,SC2317,SC2329

printf safedebug-pause >/proc/self/comm
limit=$1 silence=$2 heard='' ended=''
shift 2

clock() {
  IFS='. ' read -r now hundredths _ </proc/uptime
  now=$((now * 1000 + 1${hundredths}0 - 1000))
}

running() { read -r _ _ state _ <"/proc/$work/stat" && [ "$state" != Z ]; } 2>/dev/null

# Children first, so that each finds a parent to reap it.
signal_work() {
  signal=$1 family=''
  set -- "$work"
  while [ $# -gt 0 ]; do
    children=''
    read -r children <"/proc/$1/task/$1/children"
    family="$1 $family"
    shift
    set -- "$@" $children
  done
  kill "-$signal" $family
} 2>/dev/null

trap 'heard=1' USR1
trap 'ended=1' HUP INT TERM URG
exec 4<&0
{ while read -r _; do kill -USR1 $$; done; kill -HUP $$; } <&4 >/dev/null 2>&1 &
listener=$!
clock
end=$((now + limit)) last=$now
"$@" </dev/null 4<&- &
work=$!

while running && [ -z "$ended" ] && [ "$now" -lt "$end" ] && [ $((now - last)) -lt "$silence" ]; do
  sleep 0.05
  clock
  [ -z "$heard" ] || last=$now heard=''
done

trap '' USR1 HUP
aborted=''
if running; then
  aborted=1
  signal_work TERM
  for _ in 1 2 3 4 5 6 7 8 9 10; do ! running || sleep 0.05; done
  ! running || signal_work KILL
fi
{ kill -KILL "$listener"; wait "$listener"; } 2>/dev/null
wait "$work" 2>/dev/null
code=$?
[ -z "$aborted" ] || exit 99
[ "$code" != 99 ] || exit 1
exit "$code"
