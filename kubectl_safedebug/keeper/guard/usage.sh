# shellcheck shell=sh source-path=SCRIPTDIR
# What we, our other containers and the application use. Sizes are KiB, CPU time is microseconds, and rates are millicores.
# A shell reads a byte at a time, so each file is left at the last line that is needed.
# shellcheck disable=SC2034,SC2046,SC2086,SC2154

. ./ledger.sh

# Version 1, then 2.
add_memory() {
  case $_key in
    rss | anon | kernel_stack | pagetables | sock) _held=$((_held + _value / 1024)) ;;
    shmem) _shared=$((_value / 1024)) _held=$((_held + _value / 1024)) ;;
    dirty | file_dirty) _dirty=$((_value / 1024)) _whole=1; return 1 ;;
  esac
}

# read_memory CGROUP: sets $_held, which the kernel cannot reclaim, and $_shared and $_dirty.
read_memory() {
  _held=0 _whole=''
  _each_field "$1/memory.stat" add_memory
  [ "$_whole" ]
}

# With no cgroup to read: the private memory of $_pids, which everyone may see.
sum_memory() {
  _held=0 _shared=0 _dirty=0
  for _each in $_pids; do
    if read -r _ _resident _mapped _ <"/proc/$_each/statm"; then _held=$((_held + (_resident - _mapped) * _page)); fi
  done
}

read_cpu() {
  case $1 in
    */cpu.stat) read -r _ _cpu <"$1" ;;
    *) read -r _cpu <"$1" && _cpu=$((_cpu / 1000)) ;;
  esac
}

find_cpu_counter() {
  _counter=''
  find_cgroup "$1" cpuacct "$2" || return
  _counter=$_cgroup/cpuacct.usage
  [ -r "$_counter" ] || _counter=$_cgroup/cpu.stat
  read_cpu "$_counter" || _counter=''
}

read_shm() {
  set -- $(stat -f -c '%b %f %S' /dev/shm) 0 0 0
  _shm_now=$((($1 - $2) * $3 / 1024)) _shm_free=$(($2 * $3 / 1024))
}

find_page_size() {
  while read -r _key _page _; do [ "$_key" != KernelPageSize: ] || return; done </proc/self/smaps
  _page=4
}

# Files that an ended container left in /dev/shm are charged to the pod, and to no cgroup that can be seen.
find_application() {
  _target=$1 _app_cgroup='' _app_counter='' _app_cpu='' _unowned=0 _shared=0
  [ "$_target" ] || return
  if [ "$_memory_room" ]; then
    if find_cgroup "$_target" memory "/proc/$_target/root" && read_memory "$_cgroup"; then _app_cgroup=$_cgroup; fi
    _unowned=$((_shm_used > _shared ? _shm_used - _shared : 0))
  fi
  if [ "$_cpu_quota" ] && find_cpu_counter "$_target" "/proc/$_target/root"; then _app_counter=$_counter; fi
}

# Sets $_app, or empties it while the application cannot be seen.
read_application() {
  _app=''
  if [ "$_app_cgroup" ]; then
    read_memory "$_app_cgroup" || return
    _held=$((_held > _target_memory ? _held - _target_memory : 0))
  else
    { [ "$_target" ] && [ -z "$_host_pid" ] && [ -d "/proc/$_target" ]; } || return
    [ "$_page" ] || find_page_size
    members
    _members=$_pids _pids=''
    for _each in /proc/[0-9]*; do among "${_each#/proc/}" "$_members" || _pids="$_pids ${_each#/proc/}"; done
    sum_memory
  fi
  _app=$((_held + _unowned))
}

read_own_memory() {
  read_memory "$_container" || { [ "$_page" ] || find_page_size; members; sum_memory; }
}

read_own_cpu() { read_cpu "$_own_counter"; }

disk_usage() {
  set -- $(du -skx "$1") 0
  case $1 in *[!0-9]*) _size=0 ;; *) _size=$1 ;; esac
}

add_volume() {
  disk_usage "$2"
  _sum=$((_sum + _size))
}

# Sets $_sum to all that the writable layer and the writable emptyDirs hold, the image included.
read_disk() {
  _sum=0
  add_volume 0 /
  each_volume add_volume
}

# A ledger is one line: when, memory, disk, CPU rate, the safe memory if the application is seen, and the hard limits.
write_ledger() {
  echo "$_ms $_memory $_stored $_rate ${_safe:-0} $_data_limit $_file_limit $_cpus" 1<>"$_ledger"
}

read_ledgers() {
  _their_memory=0 _their_blind=0 _their_disk=0 _their_rate=0 _their_safe='' _sharers=1
  for _each in $_ledgers; do
    { [ "$_each" != "$_ledger" ] && [ -f "$_each" ] && read_ledger "$_each"; } || continue
    case $_noted in *[!0-9\ ,-]*) continue ;; esac
    set -- $_noted
    _when=$1 _m=$2 _d=$3 _r=$4 _s=$5
    case $_when$_m$_d$_r${_s:--} in *[!0-9]*) continue ;; esac
    # A container that was killed could not remove its ledger.
    if [ $((_ms - _when)) -gt 10000 ]; then [ $((_ms - _when)) -lt 600000 ] || rm -f "$_each"; continue; fi
    _their_memory=$((_their_memory + _m)) _their_disk=$((_their_disk + _d)) _their_rate=$((_their_rate + _r))
    _sharers=$((_sharers + 1))
    if [ "$_s" = 0 ]; then _their_blind=$((_their_blind + _m)); else _their_safe=$_s; fi
  done
}
