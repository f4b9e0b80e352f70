# shellcheck shell=sh source-path=SCRIPTDIR
# The main process of each container. It ends by itself: on `stop`, after the lease, at the TTL, or on SIGTERM.
# bootstrap.sh runs it, with guard.sh in $_guard if there is a budget to hold, and in_target/tools.sh if we enter the target.
#
# A client attaches and writes lines of `VERB TOKEN ARGUMENT .`; the dot proves that a line is whole. Answers go to
# stderr as `safedebug: VERB TOKEN ...`. Every verb may be repeated. Containers outlive releases, so verbs are only added.
#
# dash has no `read -t`, so a child reads and this process keeps the time. bash can lose a signal that closely follows
# another, so one that matters is repeated.
# Lists of PIDs are split on purpose, and traps call what looks unreachable.
# shellcheck disable=SC2086,SC2154,SC2317,SC2329

unset SAFEDEBUG_KEEPER _text
exec 3>&2 2>/dev/null 4<&0 5<&-

# The underscore keeps these apart from the user's variables, which a sidecar's command must get unchanged.
_keeper=$$ _timer=$! _reader='' _job='' _started='' _last='' _wrappers='' _sessions=$$ _container='' _guarding=''
_owner='' _tools='' _target_ledger='' _variables=''

. ./processes.sh
. ./target.sh
. ./guard/confine.sh
. ./command/become.sh
. ./leftovers.sh
. ./log_meter.sh

renew() { clock; _expiry=$((_now + SAFEDEBUG_LEASE)); }
# shellcheck disable=SC3013
ours() {
  [ "$1" -gt 1 ] || return
  [ "/proc/$1/ns/mnt" -ef /proc/self/ns/mnt ] || { [ "$_owner" ] && find_in_target && among "$1" "$_in_target"; }
}
signal_keeper() { for _ in 1 2 3; do kill "-$1" "$_keeper"; pause; done; }
# The first newline wakes it, so that no timeout of its own can cut the message.
tell_guard() {
  [ "$_guarding" ] || return 0
  if watchdog_runs; then printf '\n%s\n' "$*" >&8; else printf '\n%s\n' "$*" >&6; fi
}
watchdog_runs() { [ "$_tools" ] && read -r _watchdog <"$_tools/watchdog" && alive "$_watchdog"; }

# A cgroup or a mount namespace is this container's only if neither our parent nor the application's PID 1 is in it.
find_container() {
  printf safedebug >/proc/self/comm || return
  [ "$PPID" = 0 ] || [ -d "/proc/$PPID" ] || return
  find_cgroup "$_keeper" memory
  for _container in $_cgroup mounts; do
    members
    among "$PPID" "$_pids" || { [ "$_keeper" != 1 ] && among 1 "$_pids"; } || return
  done
  _container=''
}

# Sets $_has. To ask through an exec would cost the client two round trips.
find_tools() {
  hash -r
  _has=has=
  for _each in cat dd find mkdir mv readlink rm stat tar xargs; do
    if command -v "$_each" >/dev/null; then _has=$_has$_each,; fi
  done
}

# Sets $_left to the number of its processes that are still there.
end_wrapper() {
  _left=0
  ours "$1" || return
  kill -USR1 "$1"
  # An interactive shell ignores SIGTERM.
  if [ -c "/proc/$1/fd/1" ]; then halt HUP 1 below "$1"; else halt TERM 2 below "$1"; fi
  kill -CONT "$1"
  set -- $_work $_shells
  _left=$#
}

forget() {
  _rest=''
  for _each in $_wrappers; do [ "$_each" = "$1" ] || _rest="$_rest $_each"; done
  _wrappers=$_rest
}

# Its shell needs `read -t` to look often at little cost. If it fails, nothing of ours may go on.
run_guard() {
  _shell='sh' _lacks=''
  [ -z "$_metered" ] || [ -z "$SAFEDEBUG_COMMAND" ] || can_meter || _lacks=meter
  # shellcheck disable=SC3045
  echo | read -rt 0.5 _ || { command -v bash >/dev/null && _shell=bash; }
  # shellcheck disable=SC2016
  SAFEDEBUG_GUARD=$_guard "$_shell" -c 'eval "$SAFEDEBUG_GUARD"' safedebug-guard \
    "$_keeper" "$_keeper_born" "$_container" "$_ledger" "$_pid" "$_lacks" "$_reader" <&6 4<&- 5<&- || signal_keeper USR2
}

# Sessions find each other's ledgers in /dev/shm, which all containers of a pod share.
start_guard() {
  for _ledger in "/dev/shm/$_ledger_name" "/tmp/$_ledger_name" -; do
    [ "$_ledger" != - ] && (set -C; echo 0 >"$_ledger") && break
  done
  read -r _reader _ </proc/self/stat
  run_guard &
  _guarding=$!
}

# Keeps the values of --env, which a comma separates, in a file with no name: it goes with us, however we end. Commands
# read it through our descriptor. They cannot come in an answer, since answers also go to the container's log.
hold_variables() {
  read -r _self _ </proc/self/stat
  for _place in /dev/shm /dev /tmp; do
    _place=$_place/.safedebug-$SAFEDEBUG_SESSION-$_token
    { (umask 077; set -C; : >"$_place") && command exec 9>>"$_place" && rm "$_place"; } || continue
    (IFS=,; set -f; printf '%s\n' $_argument >&9) && _variables=/proc/$_self/fd/9 && return
  done
}

run_command() {
  printf safedebug-run >/proc/self/comm
  if [ "$_metered" ] && can_meter; then through_meter; fi
  (
    [ -z "$_guarding" ] || confine "$_ledger"
    exec 2>&1
    # shellcheck disable=SC2016
    become "${_variables:--}" sh -c 'trap "wait; exit 143" URG; eval "$SAFEDEBUG_COMMAND"' "$SAFEDEBUG_NAME"
  ) </dev/null 3>&- 4<&- 5<&- 6<&- 9>&-
  _code=$?
  say exited - "$_code"
  if [ "$_last" ]; then signal_keeper TERM; fi
  exec >&-
  wait
  exit "$_code"
}

await() {
  clock
  _limit=$((_now + 3)) _pause=0.002
  while alive "$1"; do
    [ "$_now" -lt "$_limit" ] || return
    pause "$_pause"
    _pause=0.02
    clock
  done
}

# The guard takes a last look, which may find an overrun. On a slow node it must do without: left running, it would
# outlast us and write its ledger anew.
end_guard() {
  tell_guard quit
  await "$_guarding" || { has_children "$_guarding" && kill -USR1 $_kids; await "$_guarding"; } || return
  wait "$_guarding"
}

# Not every runtime ends a container's other processes with its main one.
tidy() {
  trap '' TERM
  note_sessions
  for _wrapper in $_wrappers; do end_wrapper "$_wrapper"; done
  halt TERM 3 members
  set -- $_work $_shells
  kill -USR1 $_runners
  kill -CONT $_runners
  _code=0
  if [ "$_job" ] && await "$_job"; then wait "$_job" || _code=$?; fi
  [ "$_last" ] || _code=0
  remove_pushed
  name_new_files
  if [ "$_guarding" ]; then
    end_guard
    rm -f "$_ledger" $_target_ledger
  fi
  # An application that reaps may need a moment.
  count_zombies
  [ "$_zombies" = 0 ] || { pause 0.1; count_zombies; }
  [ "$#$_zombies" = 00 ] || say left - "$#" "$_zombies"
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
        find_tools
        say hello "$_token" "$_keeper" "${_pid:--}" "${_uid:--}" "${_gid:--}" "${TARGET_PID:--}" 2 $_seen "$_has" \
          ${_variables:+"env=$_variables"}
        if [ "$_guarding" ]; then tell_guard target "$_pid"; elif [ "$_guard" ]; then start_guard; fi
        continue
        ;;
      run) _wrappers="$_wrappers $_argument" _sessions="$_sessions $_argument"; tell_guard run; continue ;;
      done)
        if ours "$_argument"; then kill -USR1 "$_argument"; kill -CONT "$_argument"; fi
        forget "$_argument"
        continue
        ;;
      end) end_wrapper "$_argument"; forget "$_argument"; say end "$_token" "$_left"; continue ;;
      signal)
        if ours "${_argument#*:}"; then below "${_argument#*:}"; sort_out; kill -s "${_argument%:*}" $_work $_shells; fi
        ;;
      start | finish)
        [ "$_verb" = start ] || { _last=1; tell_guard detached; }
        [ "$_started" ] || { tell_guard run; : | run_command & _job=$! _started=1; }
        ;;
      flush) if [ "$_job" ]; then halt TERM "$_argument" members; fi ;;
      check) if [ "$_guarding" ]; then tell_guard check "$_token"; continue; fi ;;
      env) [ "$_variables" ] || hold_variables; say env "$_token" $_variables; continue ;;
      tools) eval "$_target_tools"; continue ;;
      typed) tell_guard wake; continue ;;
      hold) exec 5</dev/null ;;
      here | ping) ;;
      stop) quit VTALRM ;;
      *) continue ;;
    esac
    say "$_verb" "$_token"
  done
  quit TERM
}

last_word() {
  # A scout leaves what it found there.
  if [ -w /dev/termination-log ] && [ "$SAFEDEBUG_ROLE" != scout ]; then echo "safedebug: $1" >/dev/termination-log; fi
  say stopped - "$1"
}

# The bootstrap's own lease.
end_timer() {
  while [ "$_timer" ] && alive "$_timer"; do kill "$_timer"; pause; done
  _timer=''
}

leave() {
  trap '' HUP TERM USR1 USR2 ALRM VTALRM
  # After `stop` the work has ended already, so the client need not wait for the rest.
  [ "$1" != stop ] || last_word stop
  end_timer
  : "${_reader:=$!}"
  [ "$!" = "$_reader" ] || { kill -KILL $!; wait $!; }
  clock
  _limit=$((_now + 20))
  # A signal that lands just before `read` blocks is missed, so repeat it.
  while alive "$_reader" && [ "$_now" -lt "$_limit" ]; do
    kill -TERM "$_reader"
    pause
    clock
  done
  [ "$_now" -lt "$_limit" ] || kill -KILL "$_reader"
  wait "$_reader"
  _code=$?
  # The reader itself may have been killed.
  [ "$1" = stop ] || { halt KILL 0 members; last_word "$1"; }
  exit "$_code"
}

inspect "$_keeper"
_keeper_born=$_born
find_container
[ -z "$SAFEDEBUG_IN_TARGET" ] || find_owner
note_shm
renew
_end=$((${_began%.*} + SAFEDEBUG_TTL))
trap renew USR1
# A runtime started by `nohup` hands down an ignored SIGHUP, which no shell can trap. Nobody ignores this one.
trap 'leave stop' VTALRM
trap 'leave signal' HUP TERM
trap 'leave unguarded' USR2
trap 'leave over-budget' ALRM
# Descriptor 6 becomes a pipe to the guard that never reaches its end.
: | { [ -z "$_guard" ] || command exec 6<>/proc/self/fd/0; listen <&4; } &
_reader=$!
end_timer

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
