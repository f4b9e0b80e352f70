# shellcheck shell=sh
# provoke.sh WRAPPER MARK: sends a mark that changes nothing down that wrapper's stream, to prove that it still carries.
# It prints `sent` first, since the write blocks on a dead stream. A wrapper that has ended owes its client an end too.
[ -e "/proc/$1" ] || { echo sent; exit; }
exec 3>>"/proc/$1/fd/3" && echo sent && printf '\036%sB0;' "$2" >&3
