# shellcheck shell=sh
# A container's log counts as the pod's storage, and cannot be seen from inside. So its bytes are counted on their way.
# shellcheck disable=SC2046

can_meter() { command -v tee && command -v wc && dd count=0 iflag=fullblock; } </dev/null >/dev/null

# The runtime puts about 40 bytes before each line.
meter() {
  trap '' TERM USR1
  _logged=0
  { tee /proc/self/fd/7 7>&1 >&8 | while set -- $(dd bs=16384 count=1 iflag=fullblock | wc -lc) && [ "$2" -gt 0 ]; do
    tell_guard logged $(((_logged += $2 + $1 * 48) / 1024))
  done; } 8>&1
}

# Stdin is an empty pipe, which becomes the way from stdout to the meter.
through_meter() {
  exec 7>/proc/self/fd/0 8<&0
  # Only `exec` really closes it: busybox would keep a copy, and the meter would never see the end.
  { exec 7>&-; meter; } <&8 &
  exec >&7 7>&- 8<&-
}
