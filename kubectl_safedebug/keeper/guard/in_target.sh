# shellcheck shell=sh source-path=SCRIPTDIR
# For the guard in the target: what our processes use there. They are in the application's cgroup, so each is read by
# itself.
# shellcheck disable=SC2034,SC2086,SC2154,SC2329

. ./target_burst.sh

_target_cpu=0 _target_ticks=0 _target_written=0 _target_bytes=0 _target_files=0 _target_memory=0 _target_total=0
_target_ran='' _target_cgroup='' _target_shared='' _schedule='' _threaded='' _dipped=''

# Sets $_cpu. A parent takes over the time of the children that it reaps.
read_target_cpu() {
  find_in_target
  _value=''
  for _each in $_in_target; do
    between_processes
    read -r _ran _ <"/proc/$_each/schedstat" || _threaded=1
    _value="$_value $_ran"
  done
  # That short file tells only of the first thread.
  if [ "$_value" != "$_schedule" ] || [ "$_threaded" ]; then
    _schedule=$_value _threaded='' _target_ran=1 _value=0
    for _each in $_in_target; do
      between_processes
      read -r _stat <"/proc/$_each/stat" || continue
      set -- ${_stat##*) }
      _value=$((_value + ${12} + ${13} + ${14} + ${15}))
      [ "${18}" = 1 ] || _threaded=1
    done
    _target_cpu=$((_target_cpu + (_value > _target_ticks ? _value - _target_ticks : 0) * 10000)) _target_ticks=$_value
  fi
  read -r _ran _ <"/proc/$$/schedstat" || _ran=0
  _cpu=$((_target_cpu + _ran / 1000))
}

add_writes() { case $_key in write_bytes:) _sum=$((_sum + _value)) ;; cancelled*) _sum=$((_sum - _value)) ;; esac; }

count_target_writes() {
  _sum=0
  for _each in $_in_target; do
    between_processes
    _each_field "/proc/$_each/io" add_writes
  done
  _sum=$((_sum / 1024))
  # A child that is reaped while we read is missing once, and then shows in its parent.
  if [ "$_sum" -lt "$_target_bytes" ] && [ -z "$_dipped" ]; then _dipped=1; return; fi
  _target_written=$((_target_written + (_sum > _target_bytes ? _sum - _target_bytes : 0))) _target_bytes=$_sum _dipped=''
}

# As read_memory. Nothing tells whose files in memory are, so what grows while our work runs counts as ours.
read_target_memory() {
  if [ "$_target_cgroup" ] && read_memory "$_target_cgroup"; then
    _target_total=$_held
    _value=$((_shared - ${_target_shared:-$_shared})) _target_shared=$_shared
    [ -z "$_target_ran" ] && [ "$_value" -gt 0 ] || _target_files=$((_target_files + _value))
    [ "$_target_files" -ge 0 ] || _target_files=0
  fi
  if [ "$_disk_max" ] && [ "$_target_ran$_dipped" ]; then count_target_writes; fi
  _pids=$_in_target
  sum_memory
  _held=$((_held + _target_files)) _shared=$_target_files
  _target_memory=$_held _value=$((_target_total - _held))
  # What our newest processes hold is not counted yet, and must not be taken for the application's.
  [ "$_target_ran" ] && [ "${_not_ours:-$_value}" -lt "$_value" ] || _not_ours=$_value
  _target_ran=''
}

# Puts these in the place of what a guard reads in a container of our own.
guard_the_target() {
  find_owner
  find_page_size
  find_cgroup $$ memory
  _target_cgroup=$_cgroup _own_counter=target
  read_own_memory() { read_target_memory; }
  read_own_cpu() { read_target_cpu; }
  between_processes() { catch_burst; }
  # A file in memory may lie in an emptyDir with a size limit.
  read_disk() { _sum=$((_target_written + _target_files)); }
  each_volume() { :; }
  find_application() {
    _target=$1 _app_cgroup=$_target_cgroup _app_counter='' _app_cpu='' _unowned=0
    if [ "$_cpu_quota" ] && find_cpu_counter $$; then _app_counter=$_counter; fi
  }
  # The debug container's own guard gets each message after us, and gives the answers.
  pass_on() { printf '\n%s\n' "$_message" >&5; }
  say_budget() { echo watching; exec >/dev/null; }
}
