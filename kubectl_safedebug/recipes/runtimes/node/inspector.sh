# shellcheck shell=sh
# The way to the inspector of the Node process $RUNTIME_PID. It comes after target.sh, whose functions it uses.
#
# Node can crash if a client hangs up while a reply is on its way (nodejs/node#34833), so we never do that.
# shellcheck disable=SC2016,SC2086,SC2154

_node=/proc/$RUNTIME_PID

_node_options() {
  tr '\000' '\n' <"$_node/cmdline" | sed 1d
  tr '\000' '\n' <"$_node/environ" | sed -n 's/^NODE_OPTIONS=//p' | tr ' ' '\n'
}

# Prints where its program may lie: its working directory, and the top folder of each file that its options name.
_node_places() {
  _cwd=$(readlink "$_node/cwd")
  printf '%s\n' "$_cwd"
  _node_options | while read -r _word; do
    case ${_word#--*=} in /?*) _word=${_word#--*=} ;; *) _word=$_cwd/${_word#--*=} ;; esac
    [ -f "$_node/root$_word" ] || [ -f "$_node/root$_word.js" ] || [ -f "$_node/root$_word/package.json" ] || continue
    printf '%s\n' "$_word"
    _word=${_word#/}
    printf '/%s\n' "${_word%%/*}"
  done
}

# Prints the files of its program that may listen for SIGUSR1. A library counts only if it also adds a listener.
_node_listeners() {
  _node_places | sort -u | while read -r _place; do
    [ -d "$_node/root$_place" ] || { grep -lF SIGUSR1 "$_node/root$_place"; continue; }
    find "$_node/root$_place/" -xdev -type f \( -name '*.[jt]s' -o -name '*.[cm][jt]s' -o -name package.json \) \
      ! -name '*.d.*ts' -exec grep -lF SIGUSR1 {} +
  done 2>/dev/null | while read -r _file; do
    case $_file in */node_modules/*) grep -qE '\.(on|once|addListener|prependListener)\(' "$_file" || continue ;; esac
    printf '%s\n' "${_file#"$_node/root"}"
  done
}

# Fails, with the cause and the fix, unless SIGUSR1 will open the inspector on loopback, now, and do nothing else.
node_check_signal() {
  _own='Start it with --inspect=127.0.0.1:9229, so that no signal is needed.'
  _field "$_node/status" SigCgt:
  [ $((0x${_value#"${_value%???}"} & 0x200)) != 0 ] || fail 'It does not handle SIGUSR1, which would end it.' "$_own"
  # Node acts on the signal only when it next runs JavaScript. By then nobody might be there to close the inspector.
  # A busy one may wake between the two reads, or wait a moment for its collector.
  for _ in 1 2 3 4 5; do
    _stat "$RUNTIME_PID/task/$RUNTIME_PID"
    read -r _waits <"$_node/wchan"
    case $_state:$_waits in R:* | S:*poll*) break ;; esac
    sleep 0.05
  done
  read -r _children <"$_node/task/$RUNTIME_PID/children"
  # shellcheck disable=SC2010
  case $_state:$_waits in
    R:*) ;;
    S:*poll*) [ -z "$_children" ] || [ "$(ls -l "$_node/fd" | grep -c eventpoll)" -le 3 ] ||
      fail 'It may be waiting for a child process, as in execSync, and could not answer.' 'Run it again when that has ended.' ;;
    *) fail "Its main thread is in a call that blocks ($_waits), and could not answer." 'Run it again when that has returned.' ;;
  esac
  [ -z "$FORCE" ] || return 0
  _own="$_own Or accept the risk with --force."
  ! { _node_options; printf '%s\n' "$SPEC_WORDS"; } | grep -qi SIGUSR1 || fail 'Its options give SIGUSR1 another meaning.' "$_own"
  ! _node_options | grep -E -e '^--(inspect|debug)-port' | grep -qvE '=((127\.0\.0\.1|localhost):)?[0-9]+$' ||
    fail 'Its --inspect-port may open the inspector to the network.' "$_own"
  # This program's own text names the signal, so finding nothing there means that the search does not work.
  [ "$(find "/proc/$$/cmdline" -xdev -type f -exec grep -lF SIGUSR1 {} + | sort -u | sed -n p)" ] && [ "$(_node_places)" ] ||
    fail 'The debug image cannot search its files for a use of SIGUSR1.' 'Use an image with busybox, or GNU findutils.'
  _file=$(_node_listeners | head -n 1)
  [ -z "$_file" ] || fail "$_file names SIGUSR1, so the signal might stop the application." "$_own"
}

# _node_session SOCKET: sets $_host, $_port and $_session, if an inspector listens there.
_node_session() {
  _host=127.0.0.1 _port=$((0x${1#*:}))
  _session=$(printf 'GET /json/list HTTP/1.0\r\nHost: localhost\r\n\r\n' | socat -t 10 -T 10 - "TCP:$_host:$_port" |
    sed -n '/webSocketDebuggerUrl/{s|.*/\([0-9a-f-]\{36\}\)".*|\1|p;q;}')
  [ "$_session" ]
} 2>/dev/null

# _node_evaluate EXPRESSION [REPLY_BYTES], with a pipe as stdin: one websocket frame of 126 to 255 bytes, masked with zeros.
# The inspector drops what comes before it has accepted the handshake. Its answers are awaited through descriptor 7,
# where empty lines stand in for them once socat has ended.
_node_evaluate() {
  _call='{"id":1,"method":"Runtime.evaluate","params":{"expression":"'$1'"}}'
  trap '' HUP INT TERM
  exec 7<>/proc/self/fd/0
  {
    printf 'GET /%s HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n' "$_session"
    printf 'Sec-WebSocket-Key: c2FmZWRlYnVnLWNsb3Npbmc=\r\nSec-WebSocket-Version: 13\r\n\r\n'
    while read -r _line <&7 && [ ${#_line} -gt 1 ]; do :; done
    printf '\201\376\000%b\000\000\000\000%s' "\\0$(printf %o ${#_call})" "$_call"
    [ -z "${2:-}" ] || _line=$(head -c "$2" <&7)
  } | { socat -t 15 -T 15 - "TCP:$_host:$_port"; printf '\n\n\n'; } >&7
} 2>/dev/null

# _node_relay SECONDS: between stdin, stdout and the inspector. A shell that ignores signals holds the socket, so that
# however the relay ends, we hang up only once Node has, or has been silent for a second.
_node_relay() {
  echo "trap '' HUP INT TERM
    socat -t 0.01 -T $1 'FD:8!!STDOUT' FD:9,shut-none
    socat -u -t 0 -T 1 FD:9,shut-none /dev/null" | socat "TCP:$_host:$_port" EXEC:sh,nofork,fdin=9,fdout=9
} 8<&0

# This call gets no reply. We hang up at once, since Node stands still in it until all of its clients have gone.
_node_close() {
  trap '' HUP INT TERM PIPE
  for _ in 1 2 3; do
    : | _node_evaluate 'clearTimeout(process._safedebug), delete process._safedebug, process._debugEnd()'
    for _delay in 0.02 0.1 0.4 1 2; do
      sleep "$_delay"
      target_listeners "$RUNTIME_PID"
      case $sockets in *"$_opened"*) ;; *) return 0 ;; esac
    done
  done
  echo 'left open' >&2
}

# By this name the guard does not slow us: once told to end, we have only seconds to leave Node as we found it.
# It also keeps a second debug session away, for which Node would stand still when the first closes the inspector.
_node_claim() {
  trap '_ending=1' HUP INT TERM PIPE
  printf safedebug-pause >/proc/self/comm
  read -r _self _ </proc/self/stat
  for _other in /proc/[0-9]*; do
    # shellcheck disable=SC3013
    { read -r _name <"$_other/comm"; } 2>/dev/null && [ "$_name" = safedebug-pause ] &&
      [ "$_other" != "/proc/$_self" ] && [ "$_other/net/tcp" -ef /proc/self/net/tcp ] &&
      fail 'Another debug session is asking it.' 'Run it again when that has ended.'
  done
}

_node_open() {
  _before=$sockets _tries=100
  kill -USR1 "$RUNTIME_PID"
  while [ $((_tries -= 1)) -ge 0 ]; do
    target_listeners "$RUNTIME_PID"
    for _opened in $(echo "$sockets" | tr , ' '); do
      case $_before in *"$_opened"*) ;; *) _node_session "$_opened" && return ;; esac
    done
    sleep 0.05
  done
  fail 'Its inspector did not open after SIGUSR1. Its port may be taken, or it may still open later.' \
    'Look for `Debugger listening` in its log. An open inspector lets anything in the pod run code in it.'
}

# node_inspector SECONDS [PORT]: prints the session's ID, and then joins stdin and stdout to the inspector.
# Before it opens one it prints `shut`, and waits for a line: the client's word that it will wait for the closing too.
# One that it has opened it closes again, whatever becomes of the client: at the latest after SECONDS of silence.
node_inspector() {
  socat -V >/dev/null 2>&1 || fail 'The debug image lacks socat.' 'Name an image that has it with --image.'
  target_free_memory
  [ "$free" -ge $((12 << 20)) ] || [ "$FORCE" ] ||
    fail "Its inspector may take 12 MiB, and $((free >> 20)) MiB are free." 'Raise its memory limit. Or accept the risk with --force.'
  target_listeners "$RUNTIME_PID"
  _opens=0 _ending='' _wanted=$(printf %04X "${2:-9229}")
  case $sockets in
    *":$_wanted"*) _node_session ":$_wanted" || fail "Its port $((0x$_wanted)) is no inspector on 127.0.0.1." 'Give --param port=PORT.' ;;
    *)
      [ -z "${2:-}" ] || fail "It does not listen on port $2." 'Leave --param port out.'
      ! _node_options | grep -qE -e '^--inspect(-brk|-wait)?=' || fail 'Its inspector is on a port of its own.' 'Give --param port=PORT.'
      node_check_signal
      echo shut
      read -r _ || exit
      _opens=1
      ;;
  esac
  _node_claim
  [ "$_opens" = 0 ] || _node_open
  # A timer closes it if this command is killed. One that an earlier command has left must not go off under us.
  _timer="p._safedebug = setTimeout(() => (delete p._safedebug, p._debugEnd()), $(($1 + 60))000).unref()"
  [ "$_ending" ] || : | _node_evaluate "(p => { clearTimeout(p._safedebug); if ($_opens || p._safedebug) $_timer })(process)" 1
  echo "$_session"
  [ "$_ending" ] || _node_relay "$1"
  [ "$_opens" = 0 ] || _node_close
}
