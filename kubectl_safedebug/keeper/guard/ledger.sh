# shellcheck shell=sh
# read_ledger FILE: sets $_noted to its line. A guard rewrites that in place and a shell reads a byte at a time, so one
# reading can mix two lines. A limit taken from such a mix could be small enough to crash the command.

read_ledger() {
  _noted=''
  for _ in 1 2 3 4 5 6 7 8; do
    _noted_before=$_noted
    read -r _noted <"$1" || return
    [ "$_noted" != "$_noted_before" ] || return 0
  done
}
