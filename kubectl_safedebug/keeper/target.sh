# shellcheck shell=sh
# Finding the target's main process, and who it runs as. `hello =` repeats the last look.
# shellcheck disable=SC2034,SC2154,SC3013

note_credential() {
  case $_key in
    Uid:) _uid=$_value ;;
    Gid:) _gid=$_value ;;
    CapPrm:) _permitted=$_value ;;
    CapEff:) _effective=$_value; return 1 ;;
  esac
}

# credentials PID: sets $_uid, $_gid, and the capabilities that it holds and uses.
credentials() {
  _uid='' _gid='' _permitted='' _effective=''
  _each_field "/proc/$1/status" note_credential
}

# The main process is the oldest in the container's cgroup. CRI-O's monitor is older, and its cgroup has the same ID.
oldest_in() {
  _first=''
  # shellcheck disable=SC2013
  for _file in $(grep -l "$1" /proc/[0-9]*/cgroup); do
    _each=${_file#/proc/} _each=${_each%/*}
    inspect "$_each" || continue
    case $_name in conmon\)* | conmonrs\)*) continue ;; esac
    _birth=$((_born * 4194304 + _each))
    if [ "${_first:-$_birth}" -ge "$_birth" ]; then _first=$_birth _pid=$_each; fi
  done
}

# A sandboxed runtime may ignore the target. PID 1 is then the pod's `pause`, or an init of our own container.
first_is_target() {
  [ "$_keeper" != 1 ] && inspect 1 && ! [ /proc/1/ns/mnt -ef /proc/self/ns/mnt ] || return
  case $1/$_name in 1/pause\)*) return 1 ;; esac
}

# look WHOM: `1` if we are in the target's own PID namespace, `pause` if its program also has that name, its container
# ID if the namespace is shared, or `-`. Sets $_pid, and $_seen for the answer to `hello`.
look() {
  _pid='' _uid='' _gid='' _seen=''
  unset TARGET_PID TARGET_ROOT
  case $1 in
    -) ;;
    1 | pause) if first_is_target "$1"; then _pid=1; fi ;;
    *) oldest_in "$1" ;;
  esac
  if [ "$_pid" ]; then
    credentials "$_keeper"
    _seen="${_uid:--} ${_gid:--} ${_effective:--}"
    credentials "$_pid"
    _seen="${_permitted:--} $_seen"
    if [ -d "/proc/$_pid/root/." ]; then export TARGET_PID="$_pid" TARGET_ROOT="/proc/$_pid/root"; fi
  fi
  [ "$SAFEDEBUG_ROLE" = scout ] || return
  _found=-
  [ -z "$_gid" ] || _found=$_uid:$_gid:${_permitted:-0}
  echo "safedebug: found $_found" >/dev/termination-log
}
