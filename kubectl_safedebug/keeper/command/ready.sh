# shellcheck shell=sh
# Repeats a sidecar's ready command inside the pod, so that a long wait costs the API server one request.

_tries=0
until sh -c "$1"; do
  _tries=$((_tries + 1))
  if [ "$_tries" -lt 20 ]; then _pause=0.05; else _pause=0.5; fi
  sleep "$_pause" 2>/dev/null || sleep 1
done
