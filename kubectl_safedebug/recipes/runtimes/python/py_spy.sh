# shellcheck shell=sh disable=SC2154
# With --nonblocking the application never stops, but may change a stack while it is being read.

# Whether each thread that runs is in $stacks down to its first frame. One that moved meanwhile may lack its callers.
python_stacks_are_whole() {
  printf '%s\nThread\n' "$stacks" | while read -r line; do
    case $line in
      Thread*)
        case ${thread-} in *'(active'*) case $frame in '<module> '* | '_bootstrap '* | '_run_module_as_main '*) ;; *) exit 1 ;; esac ;; esac
        thread=$line frame='' ;;
      ?*) frame=$line ;;
    esac
  done
}

python_threads() {
  for pid in $RUNTIME_PIDS; do
    best=''
    # A greenlet or an embedded interpreter begins elsewhere, so of three reads that all look cut the longest counts.
    for _ in 1 2 3; do
      stacks=$(py-spy dump --nonblocking --pid "$pid" 2>&1) || continue
      if python_stacks_are_whole; then best=$stacks; break; fi
      [ ${#stacks} -le ${#best} ] || best=$stacks
    done
    if [ "$best" ]; then
      # py-spy begins with the command line, which may hold secrets.
      echo "Process $pid"
      printf '%s\n\n' "$best" | sed -n '/^Python v[0-9]/,$p'
    elif [ -d "/proc/$pid" ]; then
      fail "py-spy cannot read PID $pid: $(printf '%s\n' "$stacks" | head -n 1)" 'A newer py-spy may know this version.'
    fi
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
