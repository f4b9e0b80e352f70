# shellcheck shell=sh
# The main process of each container. It ends by itself: on `stop`, after the lease, at the TTL, or on SIGTERM.
#
# A client attaches and writes lines of `VERB TOKEN ARGUMENT .`; the dot proves that a line is whole. Answers go to
# stderr as `safedebug: VERB TOKEN ...`. Every verb may be repeated. Containers outlive releases, so verbs are only added.
#
# dash has no `read -t`, so a child reads and this process keeps the time. PID 1 is usually the application: only our
# own descendants, and wrappers in our own mount namespace, are ever signalled. bash can lose a signal that closely
# follows another, so one that matters is repeated.
# Lists of PIDs are split on purpose, and traps call what looks unreachable.
# shellcheck disable=SC2086,SC2317,SC2329

unset SAFEDEBUG_KEEPER
exec 3>&2 2>/dev/null 4<&0 5<&-

# The underscore keeps these apart from the user's variables, which a sidecar's command must get unchanged.
_keeper=$$ _reader='' _job='' _started='' _last='' _wrappers=''

say() { echo "safedebug: $*" >&3; }
clock() { read -r _now _ </proc/uptime; _now=${_now%.*}; }
renew() { clock; _expiry=$((_now + SAFEDEBUG_LEASE)); }
pause() { sleep 0.02 || sleep 1; }
alive() { read -r _ _ _state _ <"/proc/$1/stat" && [ "$_state" != Z ]; }
# shellcheck disable=SC3013
ours() { [ "$1" -gt 1 ] && [ "/proc/$1/ns/mnt" -ef /proc/self/ns/mnt ]; }

below() {
  _pids=''
  while [ $# -gt 0 ]; do
    for _list in "/proc/$1"/task/*/children; do
      _kids=''
      read -r _kids <"$_list"
      _pids="$_pids $_kids"
      set -- "$@" $_kids
    done
    shift
  done
}

# halt PID SIGNAL SECONDS: signal what runs below PID, and kill it if PID is still waiting after SECONDS.
# PID itself is spared so that it can reap: an orphan would become the application's zombie.
halt() {
  below "$1"
  kill "-$2" $_pids
  kill -CONT "$1" $_pids
  clock
  _limit=$((_now + $3))
  while alive "$1" && [ "$_now" -le $((_limit + 1)) ]; do
    if [ "$_now" -gt "$_limit" ]; then below "$1"; kill -KILL $_pids; fi
    kill -CONT "$1"
    kill -USR1 "$_keeper"
    pause
    clock
  done
}

end_wrapper() {
  ours "$1" || return
  kill -USR1 "$1"
  # An interactive shell ignores SIGTERM.
  if [ -c "/proc/$1/fd/0" ]; then halt "$1" HUP 1; else halt "$1" TERM 2; fi
}

forget() {
  _rest=''
  for _each in $_wrappers; do [ "$_each" = "$1" ] || _rest="$_rest $_each"; done
  _wrappers=$_rest
}

# look WHOM: `1` if we are in the target's own PID namespace, its container ID if that is shared, or `-`.
# `hello =` repeats the last look.
look() {
  _pid='' _uid='' _gid='' _first=''
  unset TARGET_PID TARGET_ROOT
  case $1 in
    -) ;;
    1) [ "$_keeper" = 1 ] || _pid=1 ;;
    *)
      # The main process is the oldest in the container's cgroup.
      # shellcheck disable=SC2013
      for _file in $(grep -l "$1" /proc/[0-9]*/cgroup); do
        read -r _stat <"${_file%cgroup}stat" || continue
        set -- ${_stat##*) }
        _birth=$((${20} * 4194304 + ${_stat%% *}))
        if [ "${_first:-$_birth}" -ge "$_birth" ]; then _first=$_birth _pid=${_stat%% *}; fi
      done
      ;;
  esac
  [ "$_pid" ] || return
  while read -r _key _value _; do
    case $_key in Uid:) _uid=$_value ;; Gid:) _gid=$_value; break ;; esac
  done <"/proc/$_pid/status"
  if [ -d "/proc/$_pid/root/." ]; then export TARGET_PID="$_pid" TARGET_ROOT="/proc/$_pid/root"; fi
}

# With a trap, the command's shell outlasts its children on SIGTERM, so they can flush and are reaped.
run_command() {
  sh -c 'trap "wait; exit 143" TERM; eval "$SAFEDEBUG_COMMAND"' "$SAFEDEBUG_NAME" </dev/null 2>&1 3>&- 4<&- 5<&-
  _code=$?
  say exited - "$_code"
  if [ "$_last" ]; then for _ in 1 2 3; do kill -TERM "$_keeper"; pause; done; fi
  exit "$_code"
}

tidy() {
  trap '' TERM
  for _wrapper in $_wrappers; do end_wrapper "$_wrapper"; done
  _code=0
  if [ "$_job" ]; then
    halt "$_job" TERM 3
    alive "$_job" || wait "$_job" || _code=$?
  fi
  [ "$_last" ] || _code=0
}

# quit SIGNAL: end the work, then tell the keeper, until it answers with SIGTERM.
quit() {
  tidy
  trap 'exit "$_code"' TERM
  while kill "-$1" "$_keeper"; do pause; done
  exit "$_code"
}

listen() {
  trap 'tidy; exit "$_code"' TERM
  while read -r _verb _token _argument _dot; do
    [ "$_dot" = . ] || continue
    kill -USR1 "$_keeper"
    case $_verb in
      hello)
        [ "$_argument" = = ] || look "$_argument"
        if [ "$_job" ] && ! alive "$_job"; then wait "$_job"; say exited - $?; _job=''; fi
        say hello "$_token" "$_keeper" "${_pid:--}" "${_uid:--}" "${_gid:--}" "${TARGET_PID:--}"
        continue
        ;;
      run) _wrappers="$_wrappers $_argument"; continue ;;
      done)
        if ours "$_argument"; then kill -USR1 "$_argument"; kill -CONT "$_argument"; fi
        forget "$_argument"
        continue
        ;;
      end) end_wrapper "$_argument"; forget "$_argument" ;;
      start | finish)
        [ "$_verb" = start ] || _last=1
        [ "$_started" ] || { run_command & _job=$! _started=1; }
        ;;
      flush) if [ "$_job" ]; then halt "$_job" TERM "$_argument"; fi ;;
      hold) exec 5</dev/null ;;
      here | ping) ;;
      stop) quit HUP ;;
      *) continue ;;
    esac
    say "$_verb" "$_token"
  done
  quit TERM
}

last_word() {
  if [ -w /dev/termination-log ]; then echo "safedebug: $1" >/dev/termination-log; fi
  say stopped - "$1"
}

leave() {
  trap '' HUP TERM USR1
  # After `stop` the work has ended already, so the client need not wait for the rest.
  [ "$1" != stop ] || last_word stop
  : "${_reader:=$!}"
  [ "$!" = "$_reader" ] || { kill -KILL $!; wait $!; }
  clock
  _limit=$((_now + 12))
  # A signal that lands just before `read` blocks is missed, so repeat it.
  while alive "$_reader" && [ "$_now" -lt "$_limit" ]; do
    kill -TERM "$_reader"
    pause
    clock
  done
  [ "$_now" -lt "$_limit" ] || kill -KILL "$_reader"
  wait "$_reader"
  _code=$?
  [ "$1" = stop ] || last_word "$1"
  exit "$_code"
}

command -v sleep >/dev/null || { say stopped - no-sleep; exit 127; }
renew
_end=$((_now + SAFEDEBUG_TTL))
trap renew USR1
trap 'leave stop' HUP
trap 'leave signal' TERM
listen <&4 &
_reader=$!

while alive "$_reader"; do
  clock
  [ "$_now" -lt "$_end" ] || leave ttl
  # The reader shows a hold by an open descriptor, which cannot be lost as a signal can.
  if [ -e "/proc/$_reader/fd/5" ]; then renew; fi
  [ "$_now" -lt "$_expiry" ] || leave lease
  sleep $(((_expiry < _end ? _expiry : _end) - _now)) &
  # Each heartbeat interrupts the wait, but not the sleep.
  while wait $!; [ $? -gt 128 ] && kill -0 $!; do :; done
done
leave signal
