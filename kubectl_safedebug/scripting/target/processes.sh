# shellcheck shell=sh source-path=SCRIPTDIR
# Lists the target's live processes: PID PARENT UID GID RESIDENT_PAGES RUNTIME NAME. A runtime is known by what is mapped.
# shellcheck disable=SC2086

. ./target.sh

exec 2>/dev/null
target_pids || exit
maps=''
for pid in $pids; do maps="$maps /proc/$pid/maps"; done
mapping() { grep -lE "/$1( \(deleted\))?\$" $maps; }
openj9=$(mapping 'libj9vm[0-9]*\.so')
jvm=$(mapping 'libjvm\.so')
python=$(mapping '(libpython[23][.0-9]*[a-z]*\.so[.0-9]*|python([23][.0-9]*[a-z]?)?)')

note_owner() { case $_key in Uid:) uid=$_second ;; Gid:) gid=$_second; return 1 ;; esac; }

for pid in $pids; do
  { _stat "$pid" && [ "$_state" != Z ] && read -r name <"/proc/$pid/comm"; } || continue
  resident=0
  _each_field "/proc/$pid/status" note_owner
  read -r _ resident _ <"/proc/$pid/statm"
  runtime=other
  case $python in *"/$pid/"*) runtime=python ;; esac
  case $jvm in *"/$pid/"*) runtime=jvm ;; esac
  case $openj9 in *"/$pid/"*) runtime=openj9 ;; esac
  [ -d "/proc/$pid/root/." ] || runtime=unreadable
  printf '%s\n' "$pid $_parent $uid $gid $resident $runtime $name"
done
