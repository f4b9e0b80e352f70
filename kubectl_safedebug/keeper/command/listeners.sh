# shellcheck shell=sh
# Prints the TCP ports, in hexadecimal, on which this container's processes listen.
# shellcheck disable=SC3013

descriptors=$(for process in /proc/[0-9]*; do
  if [ "$process/ns/mnt" -ef /proc/self/ns/mnt ]; then ls -l "$process/fd/"; fi
done 2>/dev/null)

grep -h ' 0A ' /proc/net/tcp /proc/net/tcp6 2>/dev/null | while read -r _ address _ _ _ _ _ _ _ inode _; do
  case $descriptors in *"socket:[$inode]"*) echo "${address#*:}" ;; esac
done
