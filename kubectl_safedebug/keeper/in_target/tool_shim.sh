# shellcheck shell=sh
# Runs the program that $0 stands for, from the folder $_file of the image that lies at $_root. See tool_shims.sh.
#
# It goes through links of its own name, which tell a program such as busybox what to be, and `ps` what to show. The
# first run makes them.
# shellcheck disable=SC2086,SC2154

_name=${0##*/} _file=$_file/${0##*/}

if [ ! -L "$_tools/dynamic/$_name" ] && [ ! -L "$_tools/static/$_name" ]; then
  # The kernel would look for an absolute link's file in our caller's root.
  while [ -L "$_root$_file" ]; do
    _link=$("$_tools/bin/readlink" "$_root$_file") || exit 126
    case $_link in /*) _file=$_link ;; *) _file=${_file%/*}/$_link ;; esac
  done
  read -r _line <"$_root$_file"
  case $_line in '#!'*)
    for _program in ${_line#??}; do break; done
    exec "$_tools/bin/${_program##*/}" ${_line#*"$_program"} "$_root$_file" "$@"
  esac
  case $("$_loader" --library-path "$_libraries" --list "$_root$_file" 2>&1) in
    *libc.* | *'shared librar'*) _kind=dynamic; "$_tools/bin/ln" -s "$_loader" "$_tools/loader/$_name" 2>/dev/null ;;
    *) _kind=static ;;
  esac
  "$_tools/bin/ln" -s "$_root$_file" "$_tools/$_kind/$_name" 2>/dev/null
fi

[ -L "$_tools/dynamic/$_name" ] || exec "$_tools/static/$_name" "$@"
exec "$_tools/loader/$_name" --library-path "$_libraries" "$_tools/dynamic/$_name" "$@"
