# shellcheck shell=sh
# confine LEDGER: puts this process under the hard limits that the guard last wrote down, and behind the guard in line.
# The caller puts $_nice before the command.
# shellcheck disable=SC2034,SC3045

_nice=''
confine() {
  read -r _ _ _ _ _ _data _file _cpus <"$1" || return
  [ "$_data" = 0 ] || ulimit -d "$_data"
  [ "$_file" = 0 ] || { ulimit -f $((_file * 2)); ulimit -c 0; }
  echo 1000 >/proc/self/oom_score_adj
  read -r _self _ </proc/self/stat
  renice -n 19 -p "$_self" >/dev/null || { command -v nice >/dev/null && _nice='nice -n 19'; }
  [ "$_cpus" = - ] || taskset -pc "$_cpus" "$_self" >/dev/null
}
