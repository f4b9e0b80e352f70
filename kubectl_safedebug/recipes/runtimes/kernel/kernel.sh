# shellcheck shell=sh
# Figures of the target's processes, for runtime.py. It comes after target.sh, whose functions it uses.
# shellcheck disable=SC2046,SC2086,SC2154

# Prints the time and the container's CPU time. Then come each process's `stat`, and each thread's with its `wchan`, as
# FILE:TEXT. One grep reads them far sooner than a shell.
kernel_threads() {
  target_cpu
  clock
  echo "$now $cpu_used"
  for pid in $RUNTIME_PIDS; do
    grep -aH '' "/proc/$pid/stat" "/proc/$pid"/task/*/stat "/proc/$pid"/task/*/wchan
  done 2>/dev/null
  return 0
}

note_cgroup_memory() {
  case $_key in total_shmem | shmem) in_files=$_value ;; kernel) in_kernel=$_value ;; esac
}

# Prints `TIME HELD LIMIT IN_FILES IN_KERNEL` in bytes, and for each process `PID KIND KIB` and `PID name NAME`.
# A page that several processes share counts for each by its share.
kernel_memory() {
  { target_memory && target_pids; } || fail 'The memory of the target cannot be read.'
  in_files=0 in_kernel=0
  _each_field "$_memory_cgroup/memory.stat" note_cgroup_memory
  read -r _value <"$_memory_cgroup/memory.kmem.usage_in_bytes" && in_kernel=$_value
  clock
  echo "$now $memory $memory_limit $in_files $in_kernel"
  for pid in $pids; do
    read -r name <"/proc/$pid/comm" && printf '%s\n' "$pid name $name"
    file=smaps
    [ -d "/proc/$pid/root/." ] || file=status
    awk -v pid="$pid" '
      /^[0-9a-f]+-/ {
        kind = $6 == "[heap]" ? "malloc" : $6 ~ /^\[stack/ ? "stack" : $6 ~ /^\/(dev\/(shm|zero)|SYSV|memfd:)/ ? "shared" : "anonymous"
        is_file = $6 ~ /^\// && kind != "shared"
      }
      $1 == "Pss:" { share = $2; total[is_file ? "files" : kind] += share }
      $1 == "Anonymous:" && is_file { share = share < $2 ? share : $2; total["files"] -= share; total[kind] += share }
      $1 == "RssAnon:" { total["anonymous"] = $2 }
      $1 == "RssShmem:" { total["shared"] = $2 }
      END { for (kind in total) printf "%s %s %.0f\n", pid, kind, total[kind] }' "/proc/$pid/$file"
  done 2>/dev/null
  return 0
} 2>/dev/null
