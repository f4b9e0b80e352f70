# shellcheck shell=sh source-path=SCRIPTDIR
# `include: jvm`: diagnostic commands for the HotSpot JVM $RUNTIME_PID, through its attach socket. Needs socat.
# It comes after target.sh, whose functions it uses.
# shellcheck disable=SC2034,SC2154,SC3045

_jvm_fail() {
  printf '%s\n' "$@" >&2
  return 1
}

_jvm_socket=/proc/$RUNTIME_PID/root/tmp/.java_pid$RUNTIME_PID
# Threads: an attach starts one, and Flight Recorder four.
_jvm_spare=8

_jvm_has_flag() {
  cat "/proc/$RUNTIME_PID/cmdline" "/proc/$RUNTIME_PID/environ" | tr '\000' '\n' | grep -qE -e "(^|[ =])($1)( |\$)"
}

# SIGQUIT ends a process that does not catch it, and some that do, such as a Go program with a JVM inside.
# Only HotSpot's own thread for signals makes it harmless. Java 8 may give that thread no name.
jvm_quit() {
  _field "/proc/$RUNTIME_PID/status" SigCgt:
  if [ $((0x0${_value#"${_value%?}"} & 4)) = 0 ] || _jvm_has_flag '-Xrs|-XX:\+ReduceSignalUsage' ||
    ! cat "/proc/$RUNTIME_PID"/task/*/comm 2>/dev/null | grep -qxE 'Signal Dispatch|java'; then
    _jvm_fail "The JVM with PID $RUNTIME_PID does not handle SIGQUIT, which would end it, so it got no signal." \
      "It runs with -Xrs, is still starting, or is part of another program."
    return
  fi
  kill -QUIT "$RUNTIME_PID"
}

# _jvm_limit NAME: sets $_value to the JVM's own limit of that name. Fails if it has none.
_jvm_limit() {
  while read -r _line; do
    case $_line in "Max $1 "*) _value=${_line#"Max $1"}; _value=${_value#"${_value%%[! ]*}"}; _value=${_value%% *} ;; esac
  done <"/proc/$RUNTIME_PID/limits"
  [ "$_value" != unlimited ]
}

# _jvm_near_limit NAME FIELD: whether less than the largest stack that -Xss allows, 1 GiB, is left of that limit.
_jvm_near_limit() {
  _jvm_limit "$1" && _most=$_value && _field "/proc/$RUNTIME_PID/status" "$2" && [ $((_most / 1024 - _value)) -lt 1048576 ]
}

_jvm_fork() { [ "$1" = 0 ] || { (_jvm_fork $(($1 - 1))) && :; }; }

# The pod's limit of processes cannot be read from a container, nor how many the JVM's user has on the node.
# We share both, so this tries them out. `ulimit -u` is `-p` in dash.
_jvm_user_can_fork() (
  IFS=' /' read -r _ _ _ _ _on_node _ </proc/loadavg
  if _jvm_limit processes && _most=$((_value - _jvm_spare)) && [ "$_most" -lt $((_on_node + _jvm_spare)) ]; then
    _field "/proc/$RUNTIME_PID/status" Uid:
    _theirs=$_value
    _field /proc/self/status Uid:
    # The kernel does not hold root to this limit.
    [ "$_theirs" = 0 ] || { [ "$_theirs" = "$_value" ] && [ "$_most" -gt 0 ] && { ulimit -u "$_most" || ulimit -p "$_most"; }; } || exit
  fi
  _jvm_fork "$_jvm_spare"
) 2>/dev/null

# Whether it can start a few more threads. If not, $jvm_trouble says why.
jvm_has_threads_to_spare() {
  if _controller pids && read -r _most <"$_folder/pids.max" && read -r _value <"$_folder/pids.current" &&
    [ "$_most" != max ] && [ $((_most - _value)) -lt "$_jvm_spare" ]; then
    _near="its container's limit of $_most processes and threads"
  elif _jvm_near_limit 'address space' VmSize: || _jvm_near_limit 'data size' VmData:; then
    _near='its limit of virtual memory (ulimit -v or -d)'
  elif _most=$(cat /proc/sys/vm/max_map_count) && [ $((_most - $(wc -l <"/proc/$RUNTIME_PID/maps"))) -lt 100 ]; then
    _near="the node's vm.max_map_count of $_most"
  elif ! _jvm_user_can_fork; then
    _near="its user's limit of processes (ulimit -u), or its pod's (the kubelet's podPidsLimit)"
  else
    return 0
  fi
  jvm_trouble="it is too near $_near to start a thread for us, and trying could end it"
  return 1
} 2>/dev/null

# The kernel hands out the lowest descriptor that is free, so they are counted only once a high one is in use.
_jvm_lacks_descriptors() {
  _jvm_limit 'open files' && [ -L "/proc/$RUNTIME_PID/fd/$((_value - 4))" ] &&
    set -- "/proc/$RUNTIME_PID"/fd/* && [ $((_value - $#)) -lt 4 ]
}

# Whether it has the socket or could open it, and can afford to answer there. If not, $jvm_trouble says why.
jvm_attachable() {
  jvm_trouble=''
  target_free_memory
  # An answer is put together in memory, and the longest has every thread's stack.
  _field "/proc/$RUNTIME_PID/status" Threads:
  if [ "$free" -lt $((2097152 + _value * 16384)) ]; then
    jvm_trouble="only $((free / 1024)) KiB of its memory are free. A higher limit would fix that"
  elif _jvm_lacks_descriptors; then
    jvm_trouble="it has used up its $_value open files. A higher ulimit -n would fix that"
  elif [ -S "$_jvm_socket" ]; then
    return 0
  elif _jvm_has_flag '-XX:\+DisableAttachMechanism'; then
    jvm_trouble='it runs with -XX:+DisableAttachMechanism'
  elif ! jvm_has_threads_to_spare; then
    jvm_trouble="$jvm_trouble. Raise that limit. With -XX:+StartAttachListener a JVM has that thread from its start"
  elif ! (: >>"/proc/$RUNTIME_PID/root/tmp/.attach_pid$RUNTIME_PID") 2>/dev/null; then
    jvm_trouble='its /tmp is missing or read-only, and takes no socket. An emptyDir at /tmp would fix that'
  fi
  rm -f "/proc/$RUNTIME_PID/root/tmp/.attach_pid$RUNTIME_PID" 2>/dev/null
  [ -z "$jvm_trouble" ]
}

# The JVM opens the socket when it gets SIGQUIT and finds this file. A subshell, so that the traps are its own.
jvm_attach() (
  trap 'exit 1' HUP INT TERM
  jvm_attachable || _jvm_fail "Cannot attach to the JVM with PID $RUNTIME_PID: $jvm_trouble." || exit
  [ ! -S "$_jvm_socket" ] || exit 0
  _request=/proc/$RUNTIME_PID/root/tmp/.attach_pid$RUNTIME_PID
  trap 'rm -f "$_request"' EXIT
  : >>"$_request"
  jvm_quit || exit
  _tries=100
  until [ -S "$_jvm_socket" ]; do
    [ $((_tries -= 1)) -gt 0 ] ||
      _jvm_fail "The JVM with PID $RUNTIME_PID did not open its socket within 10s. It may be frozen, or collecting garbage." ||
      exit
    sleep 0.1
  done
)

# jvm_command WORDS...: as jcmd. The first line of the answer is its status.
jvm_command() {
  [ -S "$_jvm_socket" ] || jvm_attach || return
  printf '1\000jcmd\000%s\000\000\000' "$*" | socat -t 86400 - "UNIX-CONNECT:$_jvm_socket" |
    { read -r _status && cat && [ "$_status" = 0 ]; }
}

# Sets $heap_reserved, $heap_used, and $heap_growth: how many more bytes it may hold after a collection. Needs awk.
# A collection copies what lives into parts of the heap that may so far be only reserved, and marks it in a bitmap.
jvm_heap() {
  _heap=$(jvm_command GC.heap_info) || [ "$_heap" ] || return
  target_memory
  _heap=$(printf '%s\n' "$_heap" | awk -v resident="$memory" '
    function address(hex) { return "x" substr("0000000000000000" hex, length(hex) + 1) }
    FNR == NR && !/Metaspace|class space/ {
      if (match($0, /used [0-9]+[KMG]|[0-9]+[KMG] used/)) {
        amount = substr($0, RSTART, RLENGTH)
        gsub(/used| /, "", amount)
        used += substr(amount, 1, length(amount) - 1) * 1024 * (amount ~ /[MG]/ ? 1024 : 1) * (amount ~ /G/ ? 1024 : 1)
      }
      for (rest = $0; match(rest, /0x[0-9a-f]+/); rest = substr(rest, RSTART + RLENGTH)) {
        at = address(substr(rest, RSTART + 2, RLENGTH - 2))
        if (!low || at < low) low = at
        if (!high || at > high) high = at
      }
    }
    FNR == NR { next }
    /^[0-9a-f]+-/ { split($1, ends, "-"); in_heap = low && address(ends[1]) < high && address(ends[2]) > low }
    in_heap && $1 == "Size:" { reserved += $2 * 1024 }
    in_heap && $1 == "Rss:" { touched += $2 * 1024 }
    END {
      if (!used) used = resident
      printf "%.0f %.0f %.0f\n", reserved, used, (reserved && reserved - touched < used ? reserved - touched : used) + reserved / 64
    }' - "/proc/$RUNTIME_PID/smaps") || return
  heap_reserved=${_heap%% *} _heap=${_heap#* }
  heap_used=${_heap% *} heap_growth=${_heap#* }
}
