# shellcheck shell=sh
# Carrying out the plan: freezing the work and letting it go on, unnoticed by shells with job control, or ending it.
# shellcheck disable=SC2034,SC2046,SC2086,SC2154,SC3043

act_frozen='' act_seen='' act_wary='' act_holding='' act_overrun=- act_released='' act_probing='' act_probed=-1000
act_probe_file='' act_pinned='' act_processors=1 act_cpus=- act_all_cpus=''

# brake [WAITING]. Deciding takes longer than filling a small gap does. So the work is frozen first, as soon as its
# memory or its unwritten pages pass the last plan's mark, and whenever it grows while we cannot watch. Each step of a
# walk over processes calls this too, so it leaves their variables alone.
brake() {
  local _key _value _second
  [ -z "$act_wary" ] && [ "$plan_brake$plan_dirty_brake" ] && read_own_memory || return 0
  if [ "$own_memory" -gt "${plan_brake:-$own_memory}" ] || [ "$own_dirty" -gt "${plan_dirty_brake:-$own_dirty}" ]; then
    freeze ''
  elif [ "${1:-}" ] && [ "$own_memory" -gt "${plan_calm_memory:-$own_memory}" ]; then
    freeze "$work_spared" patient
  else
    return 0
  fi
  act_wary=1
}

# Sets $_pids without reading any process. In the target the first listing is the last one again, since a new one takes
# a fork, which waits in line behind the work.
list_suspects() {
  local each family
  [ "$self_in_target" ] || { members; return; }
  [ "$1" = 1 ] || find_owned_limits
  below $PPID
  family=$_pids _pids=''
  for each in $_owned_limits; do
    each=${each#/proc/}
    among "${each%/*}" "$family" || _pids="$_pids ${each%/*}"
  done
}

# What the user has stopped is not ours to continue.
freeze_one() {
  _field "/proc/$1/status" State:
  [ "$_value" != T ] && kill -STOP "$1" && act_frozen="$1 $act_frozen"
}

# freeze_jobs PATIENT PID...: a parent must be stopped before its children are, or it takes their stop for Ctrl-Z.
freeze_jobs() {
  local patient=$1 pid leaves=''
  shift
  for pid; do
    has_children "$pid" || { leaves="$leaves $pid"; continue; }
    freeze_one "$pid" && [ "$patient" ] || continue
    for _ in 1 2 3 4 5 6 7 8 9 10; do
      _field "/proc/$pid/status" State:
      [ "${_value:-T}" != T ] || break
      pause 0.001
    done
  done
  for pid in $leaves; do freeze_one "$pid"; done
}

# freeze SPARED [PATIENT]: all but these PIDs. It lists again until no child has been forked meanwhile.
freeze() {
  local _each_step='' _pids _each _list _kids _owned_limits=$_owned_limits pass pid fresh
  if [ "$self_in_target" ] && [ -z "$1$work_terminal" ]; then
    for pid in $msg_groups; do ours "$pid" && kill -STOP "-$pid" && act_frozen="$act_frozen -$pid"; done
  fi
  for pass in 1 2 3 4; do
    list_suspects "$pass"
    fresh=''
    for pid in $_pids; do among "$pid" "$self_core $1 $act_seen" || fresh="$fresh $pid"; done
    [ "$fresh" ] || [ "$self_in_target$pass" = 11 ] || break
    act_seen=$act_seen$fresh
    if [ "$work_terminal" ]; then freeze_jobs "${2:-}" $fresh; else kill -STOP $fresh; act_frozen="$fresh $act_frozen"; fi
  done
}

# A PID that was announced long ago may be another's by now.
ours() { case $_owned_limits in *"/proc/$1/"*) ;; *) return 1 ;; esac; }

# SIGCONT discards a pending Ctrl-Z, so that is sent again.
thaw() {
  local _each_step=''
  _value=0
  if [ "$act_frozen" ] && [ "$work_terminal" ] && inspect "$work_terminal"; then _field "/proc/$_foreground/status" ShdPnd:; fi
  [ -z "$act_frozen" ] || kill -CONT $act_frozen
  [ $((0x0${_value#????????} & 0x80000)) = 0 ] || kill -TSTP "-$_foreground"
  act_frozen='' act_seen='' act_holding=''
}

# hold_work PATIENT: with time to spare, the processes are told apart before any is stopped.
hold_work() {
  local pid
  [ -z "$act_holding" ] || [ "$msg_started" ] || [ "$act_holding" != "$act_seen." ] || return 0
  if [ "$1" ]; then read_main_tracer; read_work; fi
  freeze "$work_spared" "$1"
  read_work
  for pid in $work_spared; do among "$pid" "$act_frozen" && kill -CONT "$pid"; done
  act_holding=$act_seen.
}

# SIGKILL would leave a debugger's breakpoints in the application, which then dies of them.
release_tracers() {
  read_tracers
  set -- $tracer_pids
  for _ in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20; do
    while [ $# -gt 0 ] && ! { among "$1" "$work_pids" && alive "$1"; }; do shift; done
    [ $# -gt 0 ] || return 0
    kill -TERM "$1"
    kill -CONT "$1"
    pause 0.1
  done
}

# stop_work RESOURCE USED ALLOWED
stop_work() {
  local _each_step='' pid
  freeze ''
  doubt_work
  read_main_tracer
  read_work
  if [ "$work_pids" ] || [ "$act_overrun" != "$1" ]; then
    tell_over "$@"
    [ -z "$msg_detached$plan_end_container" ] || kill -ALRM "$_keeper"
  fi
  # At once, since SIGSTOP does not end a system call that is filling a mapping.
  [ "$work_spared_groups" ] || kill -KILL $_work
  for pid in $work_listed; do among "$pid" "$work_pids" || kill -CONT "$pid"; done
  [ -z "$work_spared_groups" ] || release_tracers
  end_helpers
  halt KILL 0 members
  act_overrun=$1
  thaw
}

# Pages of a file that are only cached do no harm, since the kernel takes them back at need. But they count against the
# pod's limit, so as many as our cgroup can keep are proven to be free. Reading a hole makes them without any disk.
probe() {
  local before=-8192
  _each_step=''
  while read_own_memory && [ "$own_usage" -lt "$plan_ceiling" ] && [ "$own_usage" -gt $((before + 2048)) ]; do
    before=$own_usage
    dd bs=128k count=64 <&7 >/dev/null || break
  done
}

start_probe() {
  local file
  act_probed=$_ms
  for file in /tmp/.safedebug-probe /var/tmp/.safedebug-probe /.safedebug-probe; do
    [ -z "$act_probe_file" ] || break
    dd if=/dev/null of="$file$$" bs=1M seek=1048576 && command exec 7<"$file$$" && act_probe_file=$file
    rm -f "$file$$"
  done
  [ "$act_probe_file" ] || { act_probed=$((_ms + 86400000)); return; }
  probe &
  act_probing=$!
}

# From the bottom up, since an orphan would become the application's zombie.
end_helpers() {
  local pid
  while [ "$store_walking$act_probing" ]; do
    below $$
    for pid in $_pids; do has_children "$pid" || kill -KILL "$pid"; done
    pause 0.002
    [ -z "$store_walking" ] || alive "$store_walking" || forget_walk
    [ -z "$act_probing" ] || alive "$act_probing" || act_probing=''
  done
}

leave() {
  local _each_step='' pid name
  thaw
  end_helpers
  below $$
  for pid in $_pids; do alive "$pid" && read -r name <"/proc/$pid/comm" && [ "$name" = sleep ] && kill "$pid"; done
  wait
  exit 0
}

# Starting with the one that we run on, so that two guards seldom choose the same.
list_processors() {
  local IFS=, range cpu before=''
  for range in $1; do
    cpu=${range%-*}
    while [ "$cpu" -le "${range#*-}" ]; do
      if [ "$cpu" -lt "$_processor" ]; then before="$before $cpu"; else act_all_cpus="$act_all_cpus $cpu"; fi
      cpu=$((cpu + 1))
    done
  done
  act_all_cpus=$act_all_cpus$before
}

# pin COUNT: sets $act_cpus. On many processors work could use up the pod's memory, or its quota, between two looks.
# The guard joins it there, so that whenever the work gets a turn, so does the guard.
pin() {
  local _each_step='' count=$1 cpu cpus=''
  [ "$1" != "$act_pinned" ] || return 0
  act_pinned=$1
  if [ -z "$act_all_cpus" ]; then
    _field "/proc/$_keeper/status" Cpus_allowed_list:
    inspect $$
    list_processors "$_value"
  fi
  for cpu in $act_all_cpus; do [ $((count -= 1)) -lt 0 ] || cpus=$cpus${cpus:+,}$cpu; done
  set -- $act_all_cpus
  least act_processors $# "$act_pinned"
  [ "$count" -lt 0 ] || [ "$act_cpus" != - ] || return 0
  taskset -pc "$cpus" $$ >/dev/null && act_cpus=$cpus && return
  act_cpus=-
  least act_processors $# 4
  case $self_lacks in *taskset*) ;; *) lacks taskset ;; esac
}

write_ledger() {
  echo "$_ms $own_memory $plan_stored $cpu_rate $((plan_own_free * 2 / 5)) $plan_data_limit $plan_file_limit $act_cpus" \
    "$$ $plan_own_disk $((_ms - work_last_ran < 2000))" 1<>"$self_ledger"
}

act() {
  act_wary=''
  case $plan_action in
    run) [ -z "$act_seen$act_frozen$act_holding" ] || thaw ;;
    pause) hold_work patient ;;
    hold) if [ "$plan_tight" ]; then hold_work ''; else hold_work patient; fi; act_wary=1 ;;
    stop) stop_work $plan_cause ;;
  esac
  if [ "$plan_release" ]; then
    [ "$act_released" = "$tracer_since" ] || tell_released
    act_released=$tracer_since
    kill "-$plan_release" $tracer_holders
    kill -CONT $tracer_holders
  fi
  [ -z "$plan_probe" ] || start_probe
  [ -z "$plan_walk" ] || start_walk
  [ "$act_probing" ] || pin "$plan_processors"
}

# A probe shows its result in our cgroup's figures, so only its end needs noting.
note_probe_end() {
  [ "$act_probing" ] && ! alive "$act_probing" || return 0
  wait "$act_probing"
  act_probing='' act_probed=$_ms
}
