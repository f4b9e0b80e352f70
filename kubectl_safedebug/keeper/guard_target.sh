# shellcheck shell=sh
# What our processes in the target use. They are in the application's cgroup, so each is read by itself.
# shellcheck disable=SC2034,SC2086,SC2154

_target_cpu=0 _target_ticks=0 _target_written=0 _target_bytes=0 _target_files=0 _target_memory=0
_target_ran='' _target_cgroup='' _target_shared='' _schedule='' _threaded='' _dipped=''

# Adds to $_target_cpu. A parent takes over the time of the children that it reaps.
count_target_cpu() {
  find_in_target
  _value=''
  for _each in $_in_target; do
    read -r _ran _ <"/proc/$_each/schedstat" || _threaded=1
    _value="$_value $_ran"
  done
  # That short file tells only of the first thread.
  [ "$_value" != "$_schedule" ] || [ "$_threaded" ] || return
  _schedule=$_value _threaded='' _target_ran=1 _value=0
  for _each in $_in_target; do
    read -r _stat <"/proc/$_each/stat" || continue
    set -- ${_stat##*) }
    _value=$((_value + ${12} + ${13} + ${14} + ${15}))
    [ "${18}" = 1 ] || _threaded=1
  done
  _target_cpu=$((_target_cpu + (_value > _target_ticks ? _value - _target_ticks : 0) * 10000)) _target_ticks=$_value
}

count_target_writes() {
  _sum=0
  for _each in $_in_target; do
    while read -r _key _value; do
      case $_key in write_bytes:) _sum=$((_sum + _value)) ;; cancelled*) _sum=$((_sum - _value)) ;; esac
    done <"/proc/$_each/io"
  done
  _sum=$((_sum / 1024))
  # A child that is reaped while we read is missing once, and then shows in its parent.
  if [ "$_sum" -lt "$_target_bytes" ] && [ -z "$_dipped" ]; then _dipped=1; return; fi
  _target_written=$((_target_written + (_sum > _target_bytes ? _sum - _target_bytes : 0))) _target_bytes=$_sum _dipped=''
}

# Sets $_target_memory. Nothing tells whose files in memory are, so what grows while our work runs counts as ours.
measure_in_target() {
  [ "$_page" ] || find_page_size
  if [ -z "$_target_cgroup" ]; then
    for _entry in $_in_target; do find_cgroup "$_entry" memory "/proc/$_entry/root"; _target_cgroup=$_cgroup; break; done
  fi
  if [ "$_target_cgroup" ] && read_memory "$_target_cgroup"; then
    _value=$((_shared - ${_target_shared:-$_shared})) _target_shared=$_shared
    [ -z "$_target_ran" ] && [ "$_value" -gt 0 ] || _target_files=$((_target_files + _value))
    [ "$_target_files" -ge 0 ] || _target_files=0
  else
    _target_cgroup=''
  fi
  if [ "$_disk_max" ] && [ "$_target_ran$_dipped" ]; then count_target_writes; fi
  _pids=$_in_target _target_ran=''
  sum_memory
  _target_memory=$((_held + _target_files))
}
