# shellcheck shell=sh
# Telling idle work from work that runs. The container's CPU counter cannot: our own looks and the client's heartbeats
# move it too, and each false alarm costs a walk over the files and seconds of quick looks.
# shellcheck disable=SC2034,SC2086,SC2154

_idle_times='' _idle_pids='' _idle_work='' _idle_scripts='' _awaits_input=''

# Sets $_times to the CPU time of each thread of $_idle_work. Fails if one has gone, or the kernel does not count.
read_thread_times() {
  _times=-
  for _each in $_idle_work; do
    for _list in "/proc/$_each"/task/*/schedstat; do
      { read -r _ran _ <"$_list" && [ "$_ran" != 0 ]; } || return
      _times="$_times $_ran"
    done
  done
}

# Whether the CPU that was $_used in the last nap may have been the work's.
work_ran() {
  [ "$_used" -gt "$_noise" ] || return
  { [ "$_idle_times" ] && [ "$_used" -lt $((_noise + 4000)) ] && read_thread_times; } || return 0
  [ "$_times" != "$_idle_times" ]
}

# Sets $_awaits_input if the work is nothing, or shells with no job. The client tells us before it gives them any.
note_idle_work() {
  members
  if [ "$_pids" != "$_idle_pids" ]; then
    _idle_pids=$_pids
    sort_out
    _idle_scripts=$_shells
    [ "$_work$_shells" = "$_idle_work" ] || _idle_work=$_work$_shells _idle_times='' _awaits_input='' _touched=1
  fi
  { [ -z "$_idle_times" ] && read_thread_times; } || return
  _idle_times=$_times _awaits_input=''
  [ -z "$_idle_scripts" ] || return
  for _each in $_idle_work; do
    read -r _name <"/proc/$_each/comm"
    case $_name in sh | ash | bash | dash | zsh) ;; *) return ;; esac
  done
  _awaits_input=1
}
