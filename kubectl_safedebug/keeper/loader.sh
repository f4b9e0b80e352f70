# shellcheck shell=sh
# The line before the keeper's, whose length is in $_length. A shell reads a byte at a time, which for that line takes
# longer than all else that we start. So dd takes what has arrived, and is never left to wait: it would hold up our traps.
# shellcheck disable=SC2154,SC2162,SC3045

one_line() {
  case $_text in *'
'*) return 1 ;; esac
}

_size='' _text=''
if read -t 0 _ </dev/null 2>/dev/null && command -v dd >/dev/null; then
  for _ in 1 2 3 4; do
    { [ ${#_text} -lt "$_length" ] && read -t 0 _; } || break
    _text=$_text$(dd bs=$((_length - ${#_text})) count=1 2>/dev/null; echo .)
    _text=${_text%.}
  done
  if one_line && IFS= read -r _rest && [ $((${#_text} + ${#_rest})) = "$_length" ]; then
    _text=$_text$_rest
    eval "$(printf %b "${_text#* }")"
  fi
  _size=-
fi
