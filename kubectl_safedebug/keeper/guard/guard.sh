# shellcheck shell=sh source-path=SCRIPTDIR
# Holds our work to the budget: KEEPER_PID KEEPER_START CONTAINER LEDGER TARGET_PID LACKS READER_PID.
# CONTAINER is our cgroup, `mounts` if that cannot be read, or `target` for the guard of work in the target.
#
# Each look measures, decides and acts. Sizes are KiB, times are milliseconds, CPU time is microseconds, and rates are
# millicores. An empty figure is unknown, and an empty limit is none. A variable is set only by the owner that it names:
#
#   cfg_  program.py         group_ procs_ own_ app_ tmpfs_  measure/memory.sh    plan_  decide.sh
#   self_ this file          store_                          measure/storage.sh   act_   act.sh
#   msg_  messages.sh        work_ cpu_ tracer_              measure/work.sh      _      processes.sh
#                            peer_                           measure/peers.sh
# shellcheck disable=SC2034,SC2086,SC2154,SC2317,SC2329,SC3043,SC3045

unset SAFEDEBUG_GUARD
printf safedebug >/proc/self/comm
_keeper=$1 _keeper_born=$2 _container=$3 _owner='' _looks_often=1
self_ledger=$4 self_lacks=$6 self_core="$1 $7 $PPID $$" self_in_target='' self_slow_shell='' self_timers=0
self_surveyed=0 self_looked=0 self_looked_cpu=0 self_looked_guard=0 self_look_cost=0
{ [ "$_container" ] && [ "$self_ledger" != - ]; } || exit 1

. ../processes.sh
. ./measure/memory.sh
. ./measure/storage.sh
. ./measure/work.sh
. ./measure/peers.sh
. ./decide.sh
. ./act.sh
. ./messages.sh
# It may interrupt a function that has changed how words are split.
trap 'set +f; unset IFS; leave' USR1

lacks() { self_lacks=${self_lacks:+$self_lacks,}$1; }

# nap MILLISECONDS: a message ends it early, and is left in $self_message. The size of a flooded log is told more often
# than we can look, and with a look for each we would fall ever further behind.
nap() {
  local seconds=$((1000 + $1 % 1000)) enough=$((msg_logged + 512))
  seconds=$(($1 / 1000)).${seconds#1}
  if [ -z "$self_slow_shell" ]; then
    while read -rt "$seconds" self_message; do
      [ "$self_message" ] || read -r self_message
      { [ "${self_message%% *}" = logged ] && read -rt 0 _; } || return 0
      hear $self_message
    done
    self_message=''
    return
  fi
  { sleep "$seconds" || [ $? -gt 128 ] || sleep 1; echo "timer $self_timers"; } >&6 &
  while read -r self_message; do
    case $self_message in
      "timer $self_timers") wait $!; self_message=''; break ;;
      '' | timer*) ;;
      logged*) [ "${self_message#* }" -lt "$enough" ] || break; hear $self_message ;;
      *) break ;;
    esac
  done
  self_timers=$((self_timers + 1))
}

# What changes slowly, or costs a fork to read.
survey() {
  before_waiting
  kill -0 "$_keeper" || { halt KILL 0 members; rm -f "$self_ledger"; exit 0; }
  find_peers
  read_cpu_rates $((_ms - self_surveyed))
  self_surveyed=$_ms
  read_activity
  [ -z "$work_ran" ] || read_tmpfs
  [ -z "$cfg_pause_limit" ] || [ -z "$work_ran$tracer_pids" ] || read_tracers
}

# Then the decision must not wait for anything that it can do without.
just_passed_the_mark() { [ "$plan_action" != hold ] && [ "$own_memory" -gt "${plan_brake:-$own_memory}" ]; }

measure() {
  local surveying=''
  note_probe_end
  if [ "$act_wary" ] || [ -z "$plan_brake$plan_dirty_brake" ]; then read_own_memory; else brake; fi
  clock
  if [ $((_ms - self_surveyed)) -ge "$plan_survey" ] && ! just_passed_the_mark; then surveying=1; survey; fi
  [ -z "$cfg_storage" ] || work_sleeps || read_own_writes
  read_memory "$surveying" "$act_wary"
  read_peers
}

look() {
  local began=$cpu_guard
  measure
  decide "$_ms"
  act
  write_ledger
  tell_news
  end_of_look
  read_own_cpu
  read_work_cpu
  self_nap=$plan_nap
  self_looked=0 self_looked_cpu=$cpu_used self_looked_guard=$cpu_guard self_look_cost=$(((cpu_guard - began) / 1000))
}

# Reading this program is the same work in every pod, so its cost tells how slow the node is.
read_guard_cpu
self_start_cost=$((cpu_guard / 1000))
echo | read -rt 0.5 _ || { self_slow_shell=1; lacks timer; }
[ -z "$cfg_storage" ] || { command -v du && command -v find && command -v stat; } >/dev/null || lacks du
[ "$_container" != target ] || { self_in_target=1; find_owner; }
clock
find_own_cgroups
hear target "$5"
_each_step=brake
trap 'hear quit' TERM
look

# Nothing can grow without using CPU, so between two looks one counter is all that is read, until it has moved enough.
look_is_due() {
  if [ "$self_message$cpu_ran" ] || [ "$plan_action$act_wary" = run1 ] || [ "$self_looked" -ge "$plan_look" ]; then
    read_work_cpu
    return 0
  fi
  [ $((cpu_used - self_looked_cpu)) -ge "$plan_look_cpu" ] && read_work_cpu && [ "$cpu_work" -ge "$plan_look_cpu" ]
}

# Looks that followed each other closely would starve the work, which is behind us in line. The brake is enough meanwhile.
can_rest() {
  # Whatever grows meanwhile is ours until shown otherwise.
  local cpu_ran=1 longest
  least longest $((self_look_cost * 4)) 200 $plan_cpu_nap
  [ "$plan_action$self_message$msg_owes_budget$msg_owes_checks$msg_quitting" = run ] && [ "$own_cgroup" ] &&
    [ "$self_looked" -lt "$longest" ] && brake && [ -z "$act_wary" ] || return
  # Direct writes leave no dirty page for the brake to see.
  [ -z "$cfg_storage" ] || { read_own_writes; [ $((store_written - store_written_then)) -le 256 ]; }
}

while :; do
  nap "$self_nap"
  self_looked=$((self_looked + self_nap))
  can_rest && continue
  read_own_cpu
  look_is_due || { least self_nap $((self_nap * 2)) "$plan_longest_nap"; continue; }
  [ -z "$self_message" ] || hear $self_message
  look
done
