# shellcheck shell=sh
# Lets another mount namespace run this container's programs, by this container's own loader and libraries, and with no
# variable that the other's programs would inherit.
# shellcheck disable=SC2154

# make_shims FOLDER ROOT: the other sees our `/` at ROOT. It finds a shim for each program in ROOT/FOLDER/bin.
# $_shim holds the text of tool_shim.sh. On failure, $_lacks names what is missing.
make_shims() {
  for _lacks in mkdir ln readlink chmod; do command -v "$_lacks" >/dev/null || return; done
  _lacks=room
  mkdir -p "$1/bin" "$1/static" "$1/dynamic" "$1/loader" || return
  find_loader "$2"
  # These three run the shims and prepare the rest.
  for _tool in sh ln readlink; do link_tool "$1" "$2" "$_tool" || return; done

  _interpreter=$2$1/static/sh
  if [ -L "$1/dynamic/sh" ]; then
    # A `#!` line passes one argument, and its interpreter may be a script. So this file's own name is the library path.
    printf '#!%s --library-path\n' "$2$_loader" >"$1/lib:-" && chmod +x "$1/lib:-" || return
    ln -sf "$2$_libc" "$1/lib"
    _interpreter="$2$1/lib:- $2$1/dynamic/sh"
  fi
  printf '_root=%s _tools=%s _loader=%s _libraries=%s\n%s\n' "$2" "$2$1" "$2$_loader" "$_libraries" "$_shim" >"$1/run"

  IFS=:
  for _folder in $PATH; do
    case $_folder in *[!A-Za-z0-9/._+-]* | [!/]* | '') continue ;; esac
    for _file in "$_folder"/*; do
      if [ -f "$_file" ] && [ -x "$_file" ] && [ ! -e "$1/bin/${_file##*/}" ]; then
        echo "#!$_interpreter
_file=$_folder; . $2$1/run" >"$1/bin/${_file##*/}"
      fi
    done
  done
  unset IFS
  chmod +x "$1"/bin/*
}

find_loader() {
  _loader='' _libc='' _libraries=''
  for _file in /lib/ld-musl-* /lib64/ld-linux* /lib/ld-linux*; do
    [ ! -x "$_file" ] || { _loader=$(readlink -f "$_file"); break; }
  done
  for _folder in /usr/local/lib /lib/*-linux-* /usr/lib/*-linux-* /lib64 /usr/lib64 /lib /usr/lib; do
    [ -d "$_folder" ] || continue
    [ ! -L "$_folder" ] || _folder=$(readlink -f "$_folder")
    _libraries=$_libraries${_libraries:+:}$1$_folder
    for _file in "$_folder"/libc.so.6 "$_folder"/libc.musl-*; do [ ! -e "$_file" ] || : "${_libc:=$_folder}"; done
  done
}

link_tool() {
  IFS=:
  for _folder in $PATH; do [ ! -x "$_folder/$3" ] || break; done
  unset IFS
  _file=$(readlink -f "$_folder/$3")
  # Some builds of coreutils are scripts that name one program.
  read -r _line _ <"$_file"
  case $_line in '#!'*) link_tool "$1" "$2" "${_line##*/}"; return ;; esac
  case $("$_loader" --list "$_file" 2>&1) in
    *libc.*) _kind=dynamic; ln -sf "$2$_loader" "$1/loader/$3" ;;
    *) _kind=static ;;
  esac
  ln -sf "$2$_file" "$1/$_kind/$3"
}
