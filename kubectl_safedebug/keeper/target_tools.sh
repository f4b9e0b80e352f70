# shellcheck shell=sh source-path=SCRIPTDIR
# The keeper's answer to `tools`: where the target finds our programs, the limit that marks our processes there, and
# whether a watchdog runs. Or `-` and what is lacking.
# shellcheck disable=SC2154

. ./tool_shims.sh

# The folder must be in our own layer, since a volume may be the application's too.
make_tools() {
  for _lacks in grep mkfifo; do command -v "$_lacks" >/dev/null || return; done
  _lacks=room
  for _place in '' /var/tmp /tmp /dev; do
    [ -w "$_place/" ] || continue
    case $_place in /*tmp) grep -q " \(/var\|$_place\) " /proc/self/mounts && continue ;; esac
    _place=$_place/.safedebug
    make_shims "$_place" "/proc/$_keeper/root" && mkfifo "$_place/alive" && command exec 7<>"$_place/alive" || return
    _tools=/proc/$_keeper/root$_place
    return
  done
  return 1
}

if [ "$_tools" ] || make_tools; then
  find_in_target
  _watchdog=-
  for _each in $_in_target; do read -r _name <"/proc/$_each/comm" && [ "$_name" = safedebug ] && _watchdog=$_each; done
  say tools "$_token" "$_tools" "$_owner" "$_watchdog"
else
  say tools "$_token" - "$_lacks"
fi
