# shellcheck shell=sh
# Which processes are the user's work, how much CPU they use, and whether one of them holds the application still.
# shellcheck disable=SC2034,SC2046,SC2086,SC2154,SC3043

work_known='' work_listed='' work_pids='' work_spared='' work_spared_groups='' work_terminal='' work_awaits_input=''
work_swarms='' work_next_sorting=0 work_times=- work_ran='' work_last_ran=0
cpu_counter='' cpu_used=0 cpu_ran='' cpu_rate=0 cpu_surveyed=0 cpu_app_counter='' cpu_app_used='' cpu_app_rate=''
cpu_guard=0 cpu_work=0 cpu_target_times='' cpu_target_ticks=0 cpu_target_used=0
tracer_pids='' tracer_holders='' tracer_standing='' tracer_since=0 tracer_held=0

note_work_process() {
  among "$_each" "$helpers" && return
  # The sampler of --when only reads. Taken for work, it would keep us from ever resting.
  case $_name in safedebug-wait\)*) return ;; esac
  work_pids="$work_pids $_each" groups="$groups $_each:$_group"
  [ "$_tty" = 0 ] || work_terminal=$_session
  case $_name in
    # The application stands still until the group of `safedebug-pause` has passed its dump on.
    py-spy\)* | strace\)* | ltrace\)* | gdb* | lldb* | dlv\)* | rbspy\)* | eu-stack\)* | safedebug-pause\)*)
      work_spared_groups="$work_spared_groups $_group"
      ;;
  esac
  among "$_each" "$tracer_pids" && work_spared_groups="$work_spared_groups $_group"
  case $_name in sh\)* | ash\)* | bash\)* | dash\)* | zsh\)*) ;; *) work_awaits_input='' ;; esac
}

# Sets $work_pids, and $work_spared to the members that are never paused: our own, and each tracer with its group,
# since a stopped tracer or a stopped reader of its output holds the tracee still.
read_work() {
  local helpers groups='' each
  below $$
  helpers=$_pids
  members
  [ -z "$work_known" ] || [ "$_pids" != "$work_listed" ] || return 0
  set -- $_pids
  work_swarms=''
  [ $# -le 32 ] || work_swarms=1
  # Sorting a swarm would take more CPU than the work gets. So between two sortings each newcomer counts as work.
  if [ "$work_swarms" ] && [ "$_ms" -lt "$work_next_sorting" ]; then
    work_known=1 work_listed=$_pids work_pids=''
    for each; do among "$each" "$work_spared" || work_pids="$work_pids $each"; done
    return
  fi
  work_next_sorting=$((_ms + $# * 100))
  work_known=1 work_listed=$_pids work_pids='' work_spared='' work_spared_groups='' work_terminal='' work_awaits_input=1
  sort_out note_work_process
  [ -z "$_shells" ] || work_awaits_input=''
  for each in $work_listed; do among "$each" "$work_pids" || work_spared="$work_spared $each"; done
  for each in $groups; do among "${each#*:}" "$work_spared_groups" && work_spared="$work_spared ${each%:*}"; done
  # A runner with no child may be about to become the command, under the same PID.
  for each in $_runners; do has_children "$each" || { alive "$each" && [ "$_state" = T ]; } || forget_work; done
}

forget_work() { work_known=''; }
doubt_work() { work_known='' work_next_sorting=0; }

# thread_times PID...: sets $times, which changes whenever one of their threads runs.
thread_times() {
  local file ran
  times=''
  while [ $# -gt 0 ]; do
    between_processes
    for file in "/proc/$1"/task/*/schedstat; do
      # A kernel that does not count shows 0.
      if read -r ran _ <"$file" && [ "$ran" != 0 ]; then times="$times $ran"; else times="$times $_ms"; fi
    done
    shift
  done
}

# The container's CPU counter cannot tell whether the work has run: our own looks and the heartbeats move it too.
read_activity() {
  local times
  [ "$plan_action$work_spared_groups" != pause ] || { work_ran=1 work_last_ran=$_ms; return; }
  read_work
  thread_times $work_pids
  work_ran=''
  [ "$times" != "$work_times" ] || return 0
  [ "$work_times$times" = - ] || work_ran=1 work_last_ran=$_ms
  work_times=$times
  # A process may have become another program.
  [ -z "$work_pids" ] || forget_work
}

# read_counter FILE: sets $used.
read_counter() {
  case $1 in
    */cpu.stat) read -r _ used <"$1" ;;
    *) read -r used <"$1" && used=$((used / 1000)) ;;
  esac
}

# find_counter PID ROOT: sets $counter.
find_counter() {
  local used
  counter=''
  find_cgroup "$1" cpuacct "${2:-}" || return 0
  counter=$_cgroup/cpuacct.usage
  [ -r "$counter" ] || counter=$_cgroup/cpu.stat
  read_counter "$counter" || counter=''
}

find_own_cpu() {
  local counter=$_container/cpu.stat used
  if [ "$self_in_target" ]; then counter=processes; elif ! read_counter "$counter"; then find_counter $$; fi
  cpu_counter=$counter
  [ "$cpu_counter" ] || [ -z "$cfg_cpu_max" ] || lacks cpu
  read_own_cpu
}

find_app_cpu() {
  local counter=''
  if [ "$cfg_cpu_quota" ] && [ "$app_root" ]; then find_counter "${app_pid:-$$}" "$app_root"; fi
  cpu_app_counter=$counter cpu_app_used='' cpu_app_rate=''
}

# Sets $cpu_used. In the target each process is read by itself, and $cpu_ran says that one ran since the last look.
read_own_cpu() {
  local used
  if [ -z "$self_in_target" ]; then
    [ "$cpu_counter" ] && read_counter "$cpu_counter" && cpu_used=$used
    return
  fi
  local times pid stat ticks=0 was=$cpu_ran
  # Whatever a walk finds to have grown is ours until shown otherwise.
  cpu_ran=1 times=$cpu_target_times
  if [ "$plan_action$work_spared_groups" != pause ]; then find_in_target; thread_times $_in_target; fi
  if [ "$times" = "$cpu_target_times" ]; then cpu_ran=$was; else
    cpu_target_times=$times
    for pid in $_in_target; do
      between_processes
      read -r stat <"/proc/$pid/stat" || continue
      set -- ${stat##*) }
      # A parent takes over the time of the children that it reaps.
      ticks=$((ticks + ${12} + ${13} + ${14} + ${15}))
    done
    [ "$ticks" -le "$cpu_target_ticks" ] || cpu_target_used=$((cpu_target_used + (ticks - cpu_target_ticks) * 10000))
    cpu_target_ticks=$ticks
  fi
  read_guard_cpu
  cpu_used=$((cpu_target_used + cpu_guard))
}

read_guard_cpu() {
  read -r cpu_guard _ <"/proc/$$/schedstat" || cpu_guard=0
  cpu_guard=$((cpu_guard / 1000))
}

# Sets $cpu_work to what was used since the last look, but for our own naps. On a slow node those would pass for work.
read_work_cpu() {
  [ "$self_in_target" ] || read_guard_cpu
  cpu_work=$((cpu_used - self_looked_cpu - (cpu_guard - self_looked_guard)))
}

work_sleeps() {
  [ -z "$cpu_ran$act_wary$self_message" ] && [ "$cpu_counter" ] && [ "$cpu_work" -lt 500 ] &&
    { [ "$plan_action$work_spared_groups" = pause ] || [ $((_ms - work_last_ran)) -ge 2000 ]; }
}

end_of_look() { cpu_ran='' work_ran=''; }

# read_cpu_rates ELAPSED
read_cpu_rates() {
  local used elapsed=$(($1 > 0 ? $1 : 1))
  cpu_rate=$(((cpu_used - cpu_surveyed) / elapsed)) cpu_surveyed=$cpu_used
  { [ "$cpu_app_counter" ] && read_counter "$cpu_app_counter"; } || return 0
  cpu_app_rate=$(((used - ${cpu_app_used:-$used}) / elapsed)) cpu_app_used=$used
}

# note_tracer THREAD: adds its process to $tracer_pids, and leaves that in $_value.
note_tracer() {
  _field "/proc/$1/status" Tgid:
  among "$_value" "$tracer_pids" || { tracer_pids="$tracer_pids $_value"; doubt_work; }
}

# The cheap way to the commonest tracer, whatever it is called.
read_main_tracer() {
  [ "$app_pid" ] || return 0
  _field "/proc/$app_pid/status" TracerPid:
  [ "${_value:-0}" = 0 ] || note_tracer "$_value"
}

# Sets $tracer_held to how long some thread of the application has stood still, and $tracer_holders to its tracers
# among our work. A thread that has moved meanwhile has a new count of context switches.
read_tracers() {
  local files='/proc/[0-9]*/status' word thread tracer standing='' still=''
  [ -z "$tracer_pids$work_spared_groups" ] || files='/proc/[0-9]*/task/*/status'
  tracer_pids='' tracer_holders=''
  before_waiting
  files=$(grep -l '^TracerPid:.[1-9]' $files)
  [ -z "$files" ] || set -- $(grep -H -e ^State: -e ^TracerPid: -e ^voluntary $files)
  read_work
  while [ $# -gt 1 ]; do
    word=$1
    shift
    case $word in
      *:State:) thread=${word%/status:*}; [ "$1" = t ] || thread='' ;;
      *:TracerPid:) [ "$1" = "${tracer%:*}" ] || { note_tracer "$1"; tracer=$1:$_value; } ;;
      *:voluntary*)
        word=${thread#/proc/}
        { [ "$thread" ] && among "${tracer#*:}" "$work_pids" && ! among "${word%%/*}" "$work_pids"; } || continue
        standing="$standing ${thread##*/}:$1"
        among "${thread##*/}:$1" "$tracer_standing" && still="$still ${thread##*/}:$1"
        among "${tracer#*:}" "$tracer_holders" || tracer_holders="$tracer_holders ${tracer#*:}"
        ;;
    esac
  done
  if [ "$still" ]; then tracer_standing=$still; else tracer_standing=$standing tracer_since=$_ms; fi
  tracer_held=$((_ms - tracer_since))
}
