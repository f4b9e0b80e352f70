# shellcheck shell=sh source-path=SCRIPTDIR
# `include: jvm`: diagnostic commands for the HotSpot JVM $RUNTIME_PID, through its attach socket. Needs socat.

. ../../base/fields.sh

_jvm_fail() {
  printf '%s\n' "$@" >&2
  return 1
}

_jvm_socket=/proc/$RUNTIME_PID/root/tmp/.java_pid$RUNTIME_PID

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

# Whether it has the socket, or could open it. If not, $jvm_trouble says why.
jvm_attachable() {
  jvm_trouble=''
  [ ! -S "$_jvm_socket" ] || return 0
  if _jvm_has_flag '-XX:\+DisableAttachMechanism'; then
    jvm_trouble='it runs with -XX:+DisableAttachMechanism'
  elif ! (: >>"/proc/$RUNTIME_PID/root/tmp/.attach_pid$RUNTIME_PID") 2>/dev/null; then
    jvm_trouble='its /tmp is missing or read-only, and takes no socket. An emptyDir at /tmp would fix that'
  fi
  rm -f "/proc/$RUNTIME_PID/root/tmp/.attach_pid$RUNTIME_PID" 2>/dev/null
  [ -z "$jvm_trouble" ]
}

# The JVM opens the socket when it gets SIGQUIT and finds this file. A subshell, so that the traps are its own.
jvm_attach() (
  [ ! -S "$_jvm_socket" ] || exit 0
  jvm_attachable || _jvm_fail "Cannot attach to the JVM with PID $RUNTIME_PID: $jvm_trouble." || exit
  _request=/proc/$RUNTIME_PID/root/tmp/.attach_pid$RUNTIME_PID
  trap 'rm -f "$_request"' EXIT
  trap 'exit 1' HUP INT TERM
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
  jvm_attach || return
  printf '1\000jcmd\000%s\000\000\000' "$*" | socat -t 86400 - "UNIX-CONNECT:$_jvm_socket" |
    { read -r _status && cat && [ "$_status" = 0 ]; }
}
