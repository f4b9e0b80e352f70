# shellcheck shell=sh source-path=SCRIPTDIR
# Holds one container to the budget: KEEPER_PID KEEPER_START CONTAINER LEDGER TARGET_PID LACKS READER_PID.
# program.py puts the settings in front, and the keeper's messages come on stdin.
#
# Nothing can grow without using CPU, so an idle look reads one counter. Work that burns CPU is looked at every 10 ms.
# shellcheck disable=SC2086,SC2154,SC2317,SC2329,SC3045

unset SAFEDEBUG_GUARD
printf safedebug >/proc/self/comm
_keeper=$1 _keeper_born=$2 _container=$3 _ledger=$4 _core="$1 $7 $PPID $$"
{ [ "$_container" ] && [ "$_ledger" != - ]; } || exit 1

. ../processes.sh
. ./usage.sh
. ./idle.sh
. ./pause.sh
. ./in_target.sh

_plenty=1000000000
_memory=0 _stored=0 _rate=0 _data_limit=0 _file_limit=0 _measured=0 _written=0 _logged=0 _was_dirty=0 _told=0
_memory_spared=$_least _disk_spared=0 _crowded='' _overrun=- _detached='' _paused='' _stopped='' _listed='' _spared=''
_parents='' _others='' _leader='' _cpus=- _page='' _app='' _safe='' _allowed='' _timers=0 _touched=''
_pinned='' _was_pinned='' _processors='' _active=0 _slowest=50 _looks_often=1

# nap MILLISECONDS: a message ends it early, and is left in $_message.
if echo | read -rt 0.5 _; then
  _quickest=10 _idlest=400 _noise=400 _cost=1000
  nap() {
    _message=$((1000 + $1))
    if read -rt "0.${_message#1}" _message; then [ "$_message" ] || read -r _message; else _message=''; fi
  }
else
  _quickest=15 _idlest=900 _noise=4000 _cost=6000 _awaits_input=1
  nap() {
    _message=$((1000 + $1)) _timers=$((_timers + 1))
    { sleep "0.${_message#1}" || [ $? -gt 128 ] || sleep 1; echo "timer $_timers"; } >&6 &
    while read -r _message; do
      case $_message in "timer $_timers") wait $!; _message=''; break ;; '' | timer*) ;; *) break ;; esac
    done
  }
fi

# stop_work RESOURCE USED ALLOWED
stop_work() {
  # Telling the processes apart takes time, in which they must not grow.
  [ "$_container" != target ] || freeze_in_target
  members
  _frozen=''
  for _each in $_pids; do among "$_each" "$_core" || _frozen="$_frozen $_each"; done
  kill -STOP $_frozen
  sort_out
  if [ "$_work$_shells" ] || [ "$_overrun" != "$1" ]; then
    say over - "$@"
    [ -z "$_detached" ] || kill -ALRM "$_keeper"
  fi
  _rest=''
  for _each in $_frozen; do among "$_each" "$_work $_shells" || _rest="$_rest $_each"; done
  kill -CONT $_rest
  halt KILL 0 members
  [ "$_container" != target ] || thaw_in_target
  _stopped='' _paused='' _overrun=$1
}

set_allowance() {
  _safe='' _bound=$_memory_max
  if [ "$_app" ]; then
    _safe=$(((_memory_room - _app) * 2 / 5))
    _safe=$((_safe > _memory_floor ? _safe : _memory_floor))
  fi
  _value=${_safe:-$_their_safe}
  if [ "$_memory_blind" ] && [ "$_value" ] && [ "${_bound:-$_value}" -ge "$_value" ]; then _bound=$_value; fi
  _allowed=$_bound
  if [ "$_memory_blind" ] && [ -z "$_safe" ] && [ "${_bound:-$_memory_blind}" -ge "$_memory_blind" ]; then
    _allowed=$_memory_blind
  fi
  # Programs map more than they touch, which matters most under a small budget.
  _value=$((${_allowed:-0} > _least ? ${_allowed:-0} : _least))
  _data_limit=$((_value >= 16384 ? _value : _value >= 8192 ? 16384 : _value * 2))
  [ "$_allowed" ] || _data_limit=0
  # One processor can fill about 64 MiB between two idle looks.
  _value=$((${_allowed:-$_plenty} / 65536)) _count=$(((${_cpu_max:-$_plenty} + 999) / 1000))
  [ "$_memory_blind" ] || _value=$_count
  pin $((_value < 1 ? 1 : _value < _count ? _value : _count))
}

# Shared memory can also be a mapping, or a file in an emptyDir.
fills_shm() {
  { [ "$_shm_max" ] && [ "$_own_shared" -gt "$_shm_max" ] && [ "$_grown" -gt 0 ]; } || return
  read_shm
  [ $((_shm_now - _shm_used)) -gt "$_shm_max" ]
}

# Where only the sum is too much, the container that is growing goes first.
check_memory() {
  _total=$((_memory + _their_memory)) _value=$_bound
  if [ "$_allowed" != "$_bound" ] && [ $((_memory + _their_blind)) -gt "$_allowed" ]; then
    _total=$((_memory + _their_blind)) _value=$_allowed
  fi
  [ $((_memory + _least)) -ge "$_memory_spared" ] || _memory_spared=$((_memory + _least))
  if [ "$_memory" -le "$_memory_spared" ]; then
    _crowded=''
    return
  elif [ "$_value" ] && [ "$_total" -gt "$_value" ]; then
    : "${_crowded:=$_ms}"
    [ "$_memory" -gt "$_value" ] || [ "$_grown" -gt 256 ] || [ $((_ms - _crowded)) -ge 500 ] || return
    stop_work memory "$_total" "$_value"
  elif fills_shm; then
    stop_work shm "$_own_shared" "$_shm_max"
  else
    _crowded=''
    return
  fi
  # Files in memory stay, and must not keep the user from collecting or removing them.
  read_own_memory
  _memory=$_held _memory_spared=$((_shared + _least))
}

measure_disk() {
  _since=$_ms
  read_disk
  clock
  _measured=$((_sum > _disk_before ? _sum - _disk_before : 0)) _written=0 _touched=''
  _next_measure=$((_ms + 1000 + (_ms - _since) * 50))
  # Pages that wait to be written also show what went through $TARGET_ROOT.
  if [ "$_file_max" ] && [ "$_own_dirty" -gt "$_measured" ]; then _measured=$_own_dirty; fi
}

# Walking the files costs much, so between two walks our dirty pages stand in for what was written.
# An emptyDir may be in memory, whatever its medium says, and then its pages are shared ones.
check_disk() {
  _value=$((_own_dirty + _own_shared + _target_written))
  _written=$((_written + (_value > _was_dirty ? _value - _was_dirty : 0))) _was_dirty=$_value
  _stored=$((_measured + _written + _logged))
  if [ $((_stored + _their_disk)) -gt "$_disk_max" ] && [ "$_stored" -gt $((_disk_spared + 256)) ]; then
    resume_work
    pause_work all
    measure_disk
    judge_disk
    resume_work
  elif [ "$_touched" ] && [ "$_ms" -ge "$_next_measure" ]; then
    measure_disk
    judge_disk
  fi
  # What we held while all of it fitted is not to blame when another container grows.
  [ $((_stored + _their_disk)) -gt "$_disk_max" ] || _disk_spared=$_stored
  _file_limit=$((${_file_max:-0} / 8 + (_disk_spared > _disk_max ? 0 : ${_file_max:-0})))
}

judge_disk() {
  _stored=$((_measured + _logged))
  [ "$_stored" -ge "$_disk_spared" ] || _disk_spared=$_stored
  { [ $((_stored + _their_disk)) -gt "$_disk_max" ] && [ "$_stored" -gt $((_disk_spared + 256)) ]; } || return
  stop_work disk $((_stored + _their_disk)) "$_disk_max"
  _disk_spared=$_stored
  # Only the container's end frees its layer, and the kubelet may look at any moment.
  if [ "$_disk_fatal" ] && [ $((_stored + _their_disk)) -gt "$_disk_fatal" ]; then kill -ALRM "$_keeper"; fi
}

look() {
  read_own_memory
  _grown=$((_held - _memory)) _memory=$_held _own_shared=$_shared _own_dirty=$_dirty
  if [ "$_memory_room" ] && { [ "$_ms" -ge "$_next_survey" ] || [ "$_memory" -gt "$_least" ]; }; then read_application; fi
  read_ledgers
  set_allowance
  check_memory
  [ -z "$_disk_max" ] || check_disk
  write_ledger
  # If the application dies, so may we, and the client must know whether we had a part in it.
  if [ "$_memory" -gt $((_told * 2 + _least)) ] || [ "$_memory" -lt $((_told / 4)) ]; then
    _told=$_memory
    say holding - "$_memory"
  fi
}

# Sets the longest nap. What ran a moment ago may soon run again, and the less room there is, the sooner it is filled.
# The looks themselves must take only a small part of the CPU budget.
pace() {
  _slowest=$((${_allowed:-0} >= 131072 * ${_pinned:-1} ? 100 : 50))
  if [ "$_memory_blind" ] && [ $((_ms - _active)) -lt 4000 ]; then
    _slowest=$((_allowed < 204800 ? _allowed / 4096 : 50))
  fi
  if [ "$_disk_max" ] && [ $((_ms - _active)) -lt 4000 ]; then
    _slowest=$((_disk_max / 1024 < _slowest ? _disk_max / 1024 : _slowest))
  fi
  _slowest=$((_slowest > _cost / ${_cpu_max:-$_cost} ? _slowest : _cost / ${_cpu_max:-$_cost}))
  _slowest=$((_slowest < _quickest ? _quickest : _slowest > 700 ? 700 : _slowest))
  [ "$_own_counter" ] || _slowest=$((_slowest < 200 ? 200 : _slowest))
  if [ "$_awaits_input" ] && [ $((_ms - _active)) -ge 4000 ] && [ "$_slowest" -lt "$_idlest" ]; then _slowest=$_idlest; fi
  _nap=$((_nap < _slowest ? _nap : _slowest))
}

# Once a second: who else is here, and how much CPU is ours.
survey() {
  kill -0 "$_keeper" || { halt KILL 0 members; rm -f "$_ledger"; exit 0; }
  _elapsed=$((_ms - _surveyed > 0 ? _ms - _surveyed : 1)) _surveyed=$_ms _next_survey=$((_ms + 1000))
  _rate=$(((_spent - _surveyed_cpu) / _elapsed)) _surveyed_cpu=$_spent _listed='' _seen_tracers=''
  set -- "${_ledger%/*}/$_ledger_prefix"*.budget
  _ledgers=$*
  # A command that has just been announced may not be there yet.
  if [ "$_own_counter" ] && [ "$_ms" -gt $((_alert + 1000)) ] && [ -z "$_busy$_paused" ]; then note_idle_work; fi
  [ "$_cpu_max" ] || return
  _share=$_cpu_max
  if [ "$_app_counter" ] && read_cpu "$_app_counter"; then
    _value=$(((_cpu_quota - (_cpu - ${_app_cpu:-$_cpu}) / _elapsed) / 2)) _app_cpu=$_cpu
    _value=$((_value > _cpu_quota / 10 ? _value : _cpu_quota / 10))
    _share=$((_value < _share ? _value : _share))
  fi
  _value=$((_share - _their_rate))
  _share=$((_value > _share / _sharers ? _value : _share / _sharers))
  _share=$((_share > 1 ? _share : 1)) _slice=$((_share > 700 ? 50 : _share > 30 ? _share * 7 / 100 : 2))
}

# Credit grows with time and shrinks with use. In debt the work runs for a slice, and is stopped until that is paid for.
throttle() {
  _credit=$((_credit + _share * (_ms - _credited) - (_spent - _credited_cpu))) _credited=$_ms _credited_cpu=$_spent
  _credit=$((_credit > _burst ? _burst : _credit < -1000 * _share ? -1000 * _share : _credit))
  if [ "$_paused" ]; then
    if [ "$_credit" -ge $((_slice * 500)) ] || [ $((_ms - _paused)) -ge 1000 ]; then
      resume_work
      _nap=$_slice
    elif [ "$_paused_which" = busy ] && [ "$_used" -gt $((_noise + _share * _napped)) ]; then
      _since=$_paused
      resume_work
      _paused=$_since
      pause_work all
    fi
  elif [ "$_credit" -lt 0 ]; then
    [ "$_seen_tracers" ] || find_tracers
    _seen_tracers=1
    pause_work busy
  elif [ "$_busy" ] && [ $((_credit / 1000)) -lt "$_nap" ]; then
    _nap=$((_credit / 1000 > _slice ? _credit / 1000 : _slice))
  fi
  [ -z "$_paused" ] || _nap=$((_slowest > 100 ? 100 : _slowest))
  _nap=$((_nap > 100 && _credit < _burst / 2 ? 100 : _nap))
}

count_own_cpu() {
  _cpu=$_spent
  [ -z "$_own_counter" ] || read_own_cpu
  _used=$((_cpu - _spent)) _spent=$_cpu
}

announce() {
  _next_survey=0
  clock
  look
  say_budget
}

say_budget() {
  say budget - "${_allowed:--}" "${_disk_max:--}" "${_cpu_max:--}" "${_shm_max:--}" "$_their_memory" "${_app:--}" \
    "$_overrun" "$_ledger" "${_lacks:--}"
}

pass_on() { return 1; }

quit() {
  resume_work
  clock
  look
  pass_on
  below $$
  for _each in $_pids; do alive "$_each" && read -r _name <"/proc/$_each/comm" && [ "$_name" = sleep ] && kill "$_each"; done
  # An orphaned timer would become the application's zombie.
  wait
  exit 0
}

# limit_by_volume SIZE_LIMIT PATH: what the application has put there is no longer to be had.
limit_by_volume() {
  [ "$1" != 0 ] || return
  disk_usage "$2"
  _value=$((($1 - _size) * 2 / 5))
  [ "$_value" -ge "$_disk_max" ] || _disk_max=$((_value > 0 ? _value : 0))
}

_lacks=$6 _shm_used=0 _spent=0 _their_rate=0 _sharers=1 _next_measure=0 _owner=''
find_cpu_counter $$
_own_counter=$_counter
[ "$_container" != target ] || guard_the_target
if [ "$_memory_blind" ]; then
  read_shm
  _shm_used=$_shm_now
  [ -z "$_shm_max" ] || _shm_max=$((_shm_free / 2))
  [ "$_shm_now$_shm_free" != 00 ] || _shm_max=''
fi
if [ "$_disk_max" ]; then
  command -v du >/dev/null || _lacks=${_lacks:+$_lacks,}du
  each_volume limit_by_volume
  [ -z "$_file_max" ] || _file_max=$((_disk_max > 1024 ? _disk_max : 1024))
  read_disk
  _disk_before=$_sum
fi
[ "$_own_counter" ] || _noise=-1
[ "$_own_counter" ] || [ -z "$_cpu_max" ] || _cpu_max='' _lacks=${_lacks:+$_lacks,}cpu
find_application "$5"
count_own_cpu
clock
_burst=$((${_cpu_max:-0} > 50 ? ${_cpu_max:-0} * 800 : 40000))
_credit=$_burst _credited=$_ms _credited_cpu=$_spent _surveyed=$_ms _surveyed_cpu=$_spent _nap=$_slowest
_alert=$_ms _busy=''
survey
announce
pace
trap quit TERM

while :; do
  nap "$_nap"
  count_own_cpu
  _idle=$((_idle + _nap)) _napped=$_nap
  if [ "$_target_ran" ] || work_ran; then _running=1 _awaits_input='' _idle_times=''; else _running=''; fi
  if [ "$_nap" = "$_slowest" ] && [ "$_idle" -lt 2500 ] && [ "$_memory" -le "$_least" ] &&
    [ -z "$_running$_message$_paused" ]; then continue; fi
  clock
  _idle=0 _busy=''
  [ -z "$_running" ] || _touched=1 _active=$_ms
  if [ $((_used * 4)) -ge $((_nap * 1000)) ] || [ "$_ms" -lt "$_alert" ]; then
    _busy=1 _nap=$_quickest
  else
    _nap=$((_nap * 2 < _slowest ? _nap * 2 : _slowest))
  fi
  set -- $_message
  case $1 in
    target) [ "$2" = "$_target" ] || find_application "$2"; announce ;;
    run | wake)
      _alert=$((_ms + 150)) _nap=$_quickest _active=$_ms _awaits_input='' _idle_times='' _idle_pids=''
      # What the runtime spent on starting the command could not be slowed, and is not held against it.
      [ "$_paused" ] || [ "$1" = wake ] || _credit=$_burst _credited_cpu=$_spent
      ;;
    logged) _logged=$2 ;;
    detached) _detached=1 ;;
    check) _touched=1 _next_measure=0; look; pass_on || say check "$2"; _message='' ;;
    quit) quit ;;
  esac
  [ -z "$_message" ] || pass_on
  look
  [ "$_ms" -lt "$_next_survey" ] || survey
  pace
  [ -z "$_cpu_max" ] || throttle
  count_own_cpu
done
