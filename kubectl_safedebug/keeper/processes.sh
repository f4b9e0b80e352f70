# shellcheck shell=sh source-path=SCRIPTDIR
# Finding and ending the processes of our container. PID 1 is usually the application, so each must be proven ours.
#
# Our own programs go by name: `safedebug` for the keeper and the guard, `safedebug-run` for the parent of a command.
# shellcheck disable=SC2034,SC2086,SC2154,SC3013

. ../base/fields.sh

say() { echo "safedebug: $*" >&3; }
pause() { sleep "${1:-0.02}" || sleep 1; }
alive() { read -r _ _ _state _ <"/proc/$1/stat" && [ "$_state" != Z ]; }
has_children() { _kids=''; read -r _kids <"/proc/$1/task/$1/children"; [ "$_kids" ]; }
among() { case " $2 " in *" $1 "*) ;; *) return 1 ;; esac; }

# Sets $_now in seconds, and $_ms.
clock() {
  IFS='. ' read -r _now _ms _ </proc/uptime
  _ms=$((_now * 1000 + 1${_ms}0 - 1000))
}

# Each step of a walk over processes calls this. A guard puts its quick check of the memory into $_each_step.
between_processes() { "${_each_step:-:}"; }
# So does whatever waits for a child, or runs seldom. On a busy node either can take long, with no check meanwhile.
before_waiting() { "${_each_step:-:}" waiting; }

inspect() {
  between_processes
  read -r _stat <"/proc/$1/stat" || return
  _name=${_stat#*\(}
  set -- ${_stat##*) }
  _state=$1 _parent=$2 _group=$3 _session=$4 _tty=$5 _foreground=$6
  _threads=${18} _born=${20} _ignored=${31} _caught=${32} _processor=${37}
}

below() {
  _pids=''
  while [ $# -gt 0 ]; do
    between_processes
    for _list in "/proc/$1"/task/*/children; do
      _kids=''
      read -r _kids <"$_list"
      _pids="$_pids $_kids"
      set -- "$@" $_kids
    done
    shift
  done
}

# Version 2 lists a process of another PID namespace as 0.
add_pid() { [ "$_key" = 0 ] || _pids="$_pids $_key"; }
in_cgroup() {
  _pids=''
  _each_field "$1/cgroup.procs" add_pid
}

# find_cgroup PID CONTROLLER ROOT: sets $_cgroup. A privileged container sees the node's whole tree, and any other has
# its own group at the top of its mount.
find_cgroup() {
  _v1='' _v2=''
  while IFS=: read -r _ _names _path; do
    case ,$_names, in ,,) _v2=$_path ;; *,$2,*) _v1=$_path; break ;; esac
  done <"/proc/$1/cgroup"
  for _cgroup in "/sys/fs/cgroup/$2$_v1" "$3/sys/fs/cgroup/$2" "/sys/fs/cgroup$_v2" "$3/sys/fs/cgroup"; do
    in_cgroup "$_cgroup"
    among "$1" "$_pids" && return
  done
  _cgroup=''
  return 1
}

# In the target, cgroup and mounts are the application's. What we start there has $_owner as its limit on resident
# memory, which Linux ignores, passes on to every child and shows to all.
find_owner() { _owner=$((1099511627776 + _keeper_born % 262144 * 4194304 + _keeper)); }

find_owned_limits() {
  before_waiting
  _owned_limits=$(grep -l " $((_owner * 1024)) " /proc/[0-9]*/limits)
}

# Sets $_in_target. Only the guard looks so often that the same PIDs are the same processes.
find_in_target() {
  set -- /proc/[0-9]*
  [ "$*" != "$_known_pids" ] || return 0
  _known_pids=${_looks_often:+$*} _known_ours=${_looks_often:+$_in_target} _in_target=''
  find_owned_limits
  for _each in $_owned_limits; do
    _each=${_each#/proc/} _each=${_each%/*}
    if among "$_each" "$_known_ours"; then _in_target="$_in_target $_each"; continue; fi
    # Not the watchdog, its guard or their helpers.
    inspect "$_each" || continue
    _above=''
    read -r _above <"/proc/$_parent/comm"
    case $_above/$_name in safedebug/* | */safedebug\)*) ;; *) _in_target="$_in_target $_each" ;; esac
  done
  # One that has lowered the limit is still known by its parent.
  below $_in_target
  for _each in $_pids; do among "$_each" "$_in_target" || _in_target="$_in_target $_each"; done
}

# Every process of ours: in the target, and in the container as $_container knows it, by cgroup, mounts or not at all.
members() {
  [ -z "$_owner" ] || find_in_target
  case $_container in
    target) _pids='' ;;
    /*) in_cgroup "$_container" ;;
    mounts)
      _pids=''
      for _each in /proc/[0-9]*; do
        if [ "$_each/ns/mnt" -ef /proc/self/ns/mnt ]; then _pids="$_pids ${_each#/proc/}"; fi
      done
      ;;
    *) below $_job $_wrappers ;;
  esac
  _pids="$_pids$_in_target"
}

# ends_after_children PID, just inspected: one with no plans of its own for SIGTERM. It is a shell that catches SIGURG,
# as reaper.sh leaves it, or a parent that ignores SIGWINCH, which is the mark ENDING_FROM_BELOW.
ends_after_children() {
  [ $((_caught & 0x4000)) = 0 ] || return
  case $_name in sh\)*) [ $((_caught & 0x400000)) = 0 ] || return 0 ;; esac
  [ $((_ignored & 0x8000000)) != 0 ] && has_children "$1"
}

# sort_out [NOTE]: divides $_pids into the user's $_work, the $_shells that end after their children, and our $_runners.
# It calls NOTE for each of the first two kinds, with what `inspect` has found.
# shellcheck disable=SC2120
sort_out() {
  _work='' _shells='' _runners=''
  for _each in $_pids; do
    among "$_each" "$_keeper $_work $_shells" && continue
    { inspect "$_each" && [ "$_state" != Z ] && [ "$_born" -ge "$_keeper_born" ]; } || continue
    _above=''
    read -r _above <"/proc/$_parent/comm"
    # As PID 1 the keeper also adopts orphans. Its own child is a `sleep`.
    [ "$_parent" != 1 ] || case $_session/$_name in [01]/sleep\)*) ;; *) _above='' ;; esac
    case $_above/$_name in
      safedebug/* | */safedebug\)*) continue ;;
      */safedebug-run\)*) _runners="$_runners $_each"; continue ;;
    esac
    if ends_after_children "$_each"; then _shells="$_shells $_each"; else _work="$_work $_each"; fi
    "${1:-:}"
  done
}

# halt SIGNAL SECONDS LISTER...: ends what LISTER puts into $_pids, by SIGKILL after SECONDS. Fails if any is left.
# Parents of ours go last, so that they can reap: an orphan would become the application's zombie.
halt() {
  _signal=$1 _grace=$2 _pause=0.002
  shift 2
  "$@"
  sort_out
  kill -URG $_shells
  kill "-$_signal" $_work
  kill -CONT $_work $_shells $_runners
  clock
  _limit=$((_ms + _grace * 1000))
  while [ "$_work$_shells" ]; do
    [ "$_ms" -lt $((_limit + 3000)) ] || return
    [ "$_ms" -lt $((_limit + 1000)) ] || kill -KILL $_shells
    # After a grace there is no hurry, so a parent gets a moment to reap.
    [ "$_ms" -lt "$_limit" ] || for _each in $_work; do
      { [ "$_ms" -lt $((_grace ? _limit + 700 : 0)) ] && has_children "$_each"; } || kill -KILL "$_each"
    done
    kill -USR1 "$_keeper"
    pause "$_pause"
    clock
    _pause=0.02
    # Our looks are paid from the same CPU budget as the work that is trying to finish.
    [ "$_ms" -lt $((_limit - _grace * 1000 + 200)) ] || _pause=0.1
    for _each in $_work $_shells; do [ "$_ms" -lt "$_limit" ] && alive "$_each" && continue 2; done
    "$@"
    # A child whose parent has just ended is no longer below anything of ours.
    _pids="$_pids $_work $_shells"
    sort_out
  done
}
