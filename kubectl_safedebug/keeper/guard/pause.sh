# shellcheck shell=sh
# Stopping the user's work for a moment, unnoticed by shells with job control, and never while it traces a process.
# shellcheck disable=SC2086,SC2154

# A stopped tracer would hold its tracee still, and so would a stopped reader of its output: spare its whole group.
spare_tracer() { if [ "$1" != 0 ] && inspect "$1"; then among "$_group" "$_spared" || _spared="$_spared $_group"; fi; }

find_tracers() {
  between_processes
  # shellcheck disable=SC2013
  for _each in $(grep -h 'TracerPid:.[1-9]' /proc/[0-9]*/status); do [ "$_each" = TracerPid: ] || spare_tracer "$_each"; done
}

# Choosing among many processes takes long enough for them to fill the pod, so every few steps it reads our memory.
memory_still_fits() {
  { [ "$_allowed" ] && [ $(((_steps += 1) % 4)) = 0 ] && read_memory "$_container"; } || return 0
  [ "$_held" -le "$_allowed" ] || [ "$_held" -le "$_memory_spared" ]
}

# choose_paused busy|all: sets $_parents, which may have job control, $_others, and a terminal's foreground $_leader.
# Fails as soon as memory is over the budget.
choose_paused() {
  _listed=$1$_pids _which=$1 _parents='' _others='' _leader='' _sorted='' _steps=0
  sort_out memory_still_fits || return
  for _each in $_shells $_work; do
    memory_still_fits || return
    inspect "$_each" || continue
    case $_name in
      py-spy\)* | strace\)* | ltrace\)* | gdb* | lldb* | dlv\)* | rbspy\)* | eu-stack\)*) spare_tracer "$_each" ;;
      # The application stands still until this one's group has passed its dump on.
      safedebug-pause\)*) spare_tracer "$_each" ;;
    esac
    _sorted="$_sorted $_each:$_group:$_tty:$_foreground:$_state$_threads"
  done
  for _entry in $_sorted; do
    memory_still_fits || return
    IFS=:
    set -- $_entry
    unset IFS
    among "$2" "$_spared" && continue
    _kids=''
    if [ "$3" != 0 ]; then
      _listed=''
      read -r _kids <"/proc/$1/task/$1/children"
    fi
    # What the user has stopped stays stopped.
    case $_which:$5:$_kids in *:T*:* | busy:S1:) continue ;; esac
    [ "$1" != "$4" ] || _leader=$1
    if [ "$_kids" ]; then _parents="$_parents $1"; else _others="$_others $1"; fi
  done
}

# Ctrl-Z may have stopped it since it was chosen, and then it is not ours to continue.
stop_one() {
  between_processes
  read -r _ _ _state _ <"/proc/$1/stat" && [ "$_state" != T ] && kill -STOP "$1" && _stopped="$1 $_stopped"
}

# A parent must be stopped before its children are, or it takes their stop for Ctrl-Z.
pause_work() {
  members
  if [ "$1$_pids" != "$_listed" ] && ! choose_paused "$1"; then
    _listed='' _memory=$_held
    check_memory
    return
  fi
  _stopped=''
  for _each in $_parents; do
    stop_one "$_each" || continue
    for _ in 1 2 3 4 5 6 7 8 9 10; do
      { read -r _ _ _state _ <"/proc/$_each/stat" && [ "$_state" != T ]; } || break
      pause 0.001
    done
  done
  if [ "$_leader" ]; then
    for _each in $_others; do stop_one "$_each"; done
  else
    kill -STOP $_others
    _stopped="$_others $_stopped"
  fi
  _paused=${_paused:-$_ms} _paused_which=$1
  [ "$_target" ] || return
  _field "/proc/$_target/status" TracerPid:
  _spared_before=$_spared
  spare_tracer "${_value:-0}"
  [ "$_spared" = "$_spared_before" ] || { _listed=''; resume_work; }
}

# SIGCONT discards a pending Ctrl-Z, so that is sent again.
resume_work() {
  _value=0
  [ -z "$_leader" ] || _field "/proc/$_leader/status" ShdPnd:
  kill -CONT $_stopped
  [ $((0x0${_value#????????} & 0x80000)) = 0 ] || kill -TSTP "-$_leader"
  _stopped='' _paused=''
}

# pin COUNT: sets $_cpus. On many processors work could use up the pod's memory, or its quota, between two looks.
# The guard joins it there, so that whenever the work gets a turn, so does the guard. Not in the target, where
# its walks are so long that it would have to wait behind every process of the work.
pin() {
  [ "$1" != "$_pinned" ] || return
  _pinned=$1 _count=$1 _cpus=''
  if [ -z "$_processors" ]; then
    _field "/proc/$_keeper/status" Cpus_allowed_list:
    inspect $$
    _before=''
    IFS=,
    for _range in $_value; do
      _each=${_range%-*}
      while [ "$_each" -le "${_range#*-}" ]; do
        if [ "$_each" -lt "$_processor" ]; then _before="$_before $_each"; else _processors="$_processors $_each"; fi
        _each=$((_each + 1))
      done
    done
    unset IFS
    _processors="$_processors $_before"
  fi
  for _each in $_processors; do [ $((_count -= 1)) -lt 0 ] || _cpus=$_cpus${_cpus:+,}$_each; done
  if [ "$_count" -ge 0 ] && [ -z "$_was_pinned" ]; then _cpus=-; return; fi
  _was_pinned=1
  # Either call shows whether the work can be pinned there.
  if [ "$_container" = target ]; then taskset -c "$_cpus" sleep 0; else taskset -pc "$_cpus" $$ >/dev/null; fi || _cpus=-
}
