# shellcheck shell=sh
# Reading a file that the kernel writes anew for each reader. The underscores keep these apart from a script's own names.
# shellcheck disable=SC2034,SC2086,SC3003,SC3028,SC3043,SC3045

# _each_field FILE FUNCTION: puts each line's first words into $_key, $_value and $_second.
# It calls FUNCTION after each line, until that fails.
if [ "${BASH_VERSINFO:-}" ]; then
  # bash seeks back after each line, into a text that has changed since. Half of a PID would name another's process.
  _each_field() {
    local IFS=$'\n' _function=$2 _options=$- _lines _line
    { read -rd '' _lines || :; } <"$1" || return
    set -f
    set -- $_lines
    IFS=$' \t'
    for _line; do
      set -- $_line
      _key=${1:-} _value=${2:-} _second=${3:-}
      "$_function" || break
    done
    case $_options in *f*) ;; *) set +f ;; esac
  }
else
  _each_field() { while read -r _key _value _second _; do "$2" || break; done <"$1"; }
fi

# _field FILE KEY: sets $_value, which is empty if there is no such line.
_field() {
  _key='' _wanted_key=$2
  _each_field "$1" _is_another_key || :
  [ "$_key" = "$2" ] || _value=''
}
_is_another_key() { [ "$_key" != "$_wanted_key" ]; }
