# shellcheck shell=sh
# The only program in a container's spec, where every byte stays for ever. It waits one lease for the keeper, which a
# client sends as one line of `LENGTH PROGRAM`. The length tells a whole line from a cut one, or from two that mixed.
# shellcheck disable=SC2034

read -r _began _ </proc/uptime
command -v sleep >/dev/null || { echo safedebug: stopped - no-sleep >&2; exit 127; }
trap 'while kill $! 2>&-; do sleep .1; done; exit' TERM
(trap 'trap "" TERM; kill -9 $!; wait; exit' TERM
  sleep $((SAFEDEBUG_LEASE < SAFEDEBUG_TTL ? SAFEDEBUG_LEASE : SAFEDEBUG_TTL)) & wait; trap exit TERM
  _log=/dev/termination-log; [ -w $_log ] && echo safedebug: lease >$_log
  while kill $$; do sleep 1; done) 2>&- &
while read -r _size _text; do [ "$_size" = ${#_text} ] && eval "$(printf %b "$_text")"
  [ "$_size" ] && echo safedebug: load - >&2; done; kill $$
