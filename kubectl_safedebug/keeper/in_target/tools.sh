# shellcheck shell=sh source-path=SCRIPTDIR
# The keeper's answer to `tools`: where the target finds our programs, the limit that marks our processes there, and
# the watchdog's PID. Or `-` and what is lacking.
# shellcheck disable=SC2154

. ./tool_shims.sh

# The folder must be in our own layer, since a volume may be the application's too.
make_tools() {
  for _lacks in grep mkfifo; do command -v "$_lacks" >/dev/null || return; done
  _lacks=room _root=/proc/$_keeper/root
  for _place in '' /var/tmp /tmp /dev; do
    [ -w "$_place/" ] || continue
    case $_place in /*tmp) grep -q " \(/var\|$_place\) " /proc/self/mounts && continue ;; esac
    _place=$_place/.safedebug
    make_shims "$_place" "$_root" && mkfifo "$_place/alive" "$_place/messages" || return
    command exec 7<>"$_place/alive" 8<>"$_place/messages" || return
    [ -z "$_guarding" ] || write_guard || return
    _tools=$_root$_place
    return
  done
  return 1
}

write_guard() {
  _target_ledger=$_root${_ledger%.budget}.target.budget
  ln -s "$_target_ledger" "$_place/ledger" && {
    echo "exec 3>>/proc/$_reader/fd/3 5>/proc/$_reader/fd/6 6<>$_root$_place/messages <&6"
    echo "set -- $_keeper $_keeper_born target $_target_ledger '$_pid' '' $_reader"
    printf '%s\n' "$_guard"
  } >"$_place/guard"
}

if [ "$_tools" ] || make_tools; then
  watchdog_runs || _watchdog=-
  say tools "$_token" "$_tools" "$_owner" "$_watchdog"
else
  say tools "$_token" - "$_lacks"
fi
