# shellcheck shell=sh disable=SC2154
# With --nonblocking the application never stops, but may change a stack while it is being read.

python_dump() {
  stacks=$(py-spy dump --nonblocking --pid "$1" 2>&1) || return
  # py-spy begins with the command line, which may hold secrets.
  echo "Process $1"
  printf '%s\n\n' "$stacks" | sed -n '/^Python v[0-9]/,$p'
}

python_threads() {
  for pid in $RUNTIME_PIDS; do
    python_dump "$pid" || python_dump "$pid" || python_dump "$pid" || [ ! -d "/proc/$pid" ] ||
      fail "py-spy cannot read PID $pid: $(printf '%s\n' "$stacks" | head -n 1)" 'A newer py-spy may know this version.'
  done
}

# python_profile SECONDS RATE
python_profile() {
  samples=$(mktemp) && said=$(mktemp) || exit
  trap 'rm -f "$samples" "$said"' EXIT
  trap 'exit 1' HUP TERM
  end=''
  trap 'end=0' INT
  echo 'safedebug: measuring' >&2
  py-spy record --nonblocking --subprocesses --function --rate "$2" --duration "$1" --pid "$RUNTIME_PID" \
    --format raw --output "$samples" >"$said" 2>&1 &
  # Its duration is a number of samples, which take far longer with little CPU. On SIGINT it writes what it has.
  while kill -0 $! 2>/dev/null; do
    clock
    [ "$end" ] || [ ! -s "$said" ] || end=$((now + $1 * 1000 + 1000))
    [ "$now" -lt "${end:-$((now + 1))}" ] || kill -INT $! 2>/dev/null
    sleep 0.5
  done
  wait $! || fail "py-spy cannot read it: $(tail -n 1 "$said")" 'A newer py-spy may know this version.'
  cat "$samples"
}
