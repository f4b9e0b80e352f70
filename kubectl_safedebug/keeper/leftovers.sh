# shellcheck shell=sh
# What could outlast our container: zombies, and files in the /dev/shm that it shares with the application.
# shellcheck disable=SC2086,SC2154,SC3067

# A zombie no longer shows whose it was, except by its session. A daemon has one of its own.
note_sessions() {
  members
  for _each in $_pids; do inspect "$_each" && [ "$_session" -gt 1 ] && _sessions="$_sessions $_session"; done
}

count_zombies() {
  _zombies=0
  [ "$_keeper" != 1 ] || return
  for _list in /proc/1/task/*/children; do
    _kids=''
    read -r _kids <"$_list"
    for _each in $_kids; do
      if [ "$_each" -gt "$_keeper" ] && inspect "$_each" && [ "$_state" = Z ] && among "$_session" "$_sessions"; then
        _zombies=$((_zombies + 1))
      fi
    done
  done
}

# What a cut push kept for its next attempt. The application can write these records too, so the name must be a stage's.
remove_stages() {
  for _record in "${_pushed%.*}".stage.safedebug-*; do
    [ -f "$_record" ] || continue
    IFS= read -r _path <"$_record"
    case $_path in /*/".${_record##*.}" | /".${_record##*.}") rm -rf "$_path" ;; esac
    rm -f "$_record"
  done
}

# unpack.sh has noted `INODE SIZE.MTIME` of each thing that a push put there. A folder goes only if it is empty.
remove_pushed() {
  remove_stages
  [ -f "$_pushed" ] || return
  while read -r _inode _stamp; do
    case $_inode in '' | *[!0-9]*) ;; *) eval "_pushed_$_inode=\$_stamp" ;; esac
  done <"$_pushed"
  rm -f "$_pushed"
  unchanged ! -type d | xargs -0 -r rm -f
  unchanged -depth -type d | xargs -0 -r rmdir
}

unchanged() {
  find /dev/shm -xdev "$@" ! -path "*$_newline*" -exec stat -c '%i %s.%Y %n' {} + | while IFS= read -r _line; do
    _inode=${_line%% *} _line=${_line#* }
    _stamp=${_line%% *} _path=${_line#* } _noted=''
    eval "_noted=\$_pushed_$_inode"
    if [ -z "$_noted" ]; then continue; fi
    if [ "$_noted" = "$_stamp" ] || [ "$1" = -depth ]; then printf '%s\0' "$_path"; else say file - "$_path"; fi
  done
}

# The application may have our uid, so a new file counts as ours only while our cgroup is charged for some.
name_new_files() {
  _charged=''
  for _path in /dev/shm/*; do
    case $_shm_before in *" $_path "*) continue ;; esac
    [ -O "$_path" ] || continue
    if [ -z "$_charged" ]; then
      _field "$_container/memory.stat" shmem
      _charged=$_value
    fi
    [ "${_charged:-0}" -gt 65536 ] || return
    say file - "${_path%%"$_newline"*}"
  done
}

note_shm() {
  _pushed=/dev/shm/.safedebug-$SAFEDEBUG_SESSION-$SAFEDEBUG_NAME.pushed _newline='
'
  set -- /dev/shm/*
  _shm_before=" $* "
}
