# shellcheck shell=sh
# For the guard in the target: a walk over a hundred processes can take seconds, in which they would fill the pod. So
# each step reads the cgroup's sum. If the growth could put us over the budget, our work is frozen and counted.
# Freezing sooner does harm: a thaw gives every process a turn before the guard's next.
# shellcheck disable=SC2034,SC2046,SC2086,SC2154,SC3043

_not_ours='' _owned_count=0 _freezing='' _frozen_in_target=''

# Sets $_in_target from the last listing, without the watchdog's family, and without reading any process.
stop_owned() {
  read -r _self _ </proc/self/stat
  below $PPID
  _in_target='' _known_pids=''
  for _each in $_owned_limits; do
    _each=${_each#/proc/} _each=${_each%/*}
    among "$_each" "$_core $_self $_pids" && continue
    # A group that one of ours leads also has the children forked since.
    _in_target="$_in_target $_each" _frozen_in_target="$_frozen_in_target -$_each $_each"
  done
  kill -STOP $_frozen_in_target
}

# A new listing takes a fork, which waits in line behind the work. So the old one is used first.
freeze_in_target() {
  _freezing=1 _frozen_in_target=''
  stop_owned
  find_owned_limits
  stop_owned
}

# Children go first, or a shell with job control would take their stop for Ctrl-Z.
thaw_in_target() {
  set --
  for _each in $_frozen_in_target; do set -- "$_each" "$@"; done
  kill -CONT "$@"
  _frozen_in_target='' _freezing=''
}

# For a subshell. Prints the variables that must outlast it.
recount_memory() {
  _disk_max='' _target_ran=1 _not_ours=''
  read_target_memory
  _grown=$((_held - _memory)) _memory=$_held _own_shared=$_shared
  check_memory
  echo "$_not_ours $_memory_spared $_overrun"
}

# It leaves alone the variables of the walk that it interrupts.
catch_burst() {
  # Among few processes the next look comes soon enough, and it disturbs neither job control nor a tracer.
  { [ "$_owned_count" -gt 16 ] && [ "$_allowed" ] && [ "$_target_cgroup" ] && [ -z "$_freezing" ]; } || return
  local _held _shared _dirty _key _value _second _each _pids _list _kids _in_target
  read_memory "$_target_cgroup" || return
  _held=$((_held - ${_not_ours:-$_held}))
  { [ "$_held" -gt "$_allowed" ] && [ "$_held" -gt "$_memory_spared" ]; } || return
  freeze_in_target
  set -- $(recount_memory)
  [ $# != 3 ] || _not_ours=$1 _memory_spared=$2 _overrun=$3
  thaw_in_target
}
