# shellcheck shell=sh
# All that a guard hears and says. program.py reads what it says, also from older guards, so words are only added.
#
#   Hears               From            Means
#   target PID          the keeper      A client has greeted. Measure afresh, and say `budget`
#   run [PID]           confine.sh      A command starts in the process group PID
#   wake                the client      A line is about to be typed
#   logged KIB          log_meter.sh    The size of the container's log
#   detached            the keeper      The work is all there is, so its stop ends the container
#   check TOKEN         the client      Measure afresh, and say `check`
#   stored KIB...       storage.sh      The result of a walk over the files
#   quit                the keeper      The work has ended
#
#   Says                                Means
#   budget MEMORY DISK CPU SHM PEERS APPLICATION OVERRUN LEDGER LACKS FREE FREE_AT_MOST STORAGE_FREE
#                                       The allowances, who holds the memory, and what was last over the budget
#   over RESOURCE USED ALLOWED          The work was stopped, for `memory`, `shm` or `disk`
#   holding KIB                         Our memory has doubled
#   released MILLISECONDS               A tracer held the application that long, and was made to let go
#   check TOKEN                         Whatever was over the budget has been said
# shellcheck disable=SC2034,SC2086,SC2154,SC3043

msg_woken=0 msg_logged=0 msg_detached='' msg_groups='' msg_afresh='' msg_started='' msg_quitting=''
msg_owes_budget='' msg_owes_checks='' msg_owed_by=0 msg_told_memory=0

hear() {
  clock
  case $1 in
    target) find_application "$2"; msg_owes_budget=1; measure_afresh ;;
    run) msg_woken=$_ms msg_started=1 msg_groups="$msg_groups $2"; doubt_work ;;
    wake) msg_woken=$_ms ;;
    logged) [ "$self_in_target" ] || msg_logged=$2 ;;
    detached) msg_detached=1 ;;
    check) msg_owes_checks="$msg_owes_checks $2"; measure_afresh; return ;;
    stored) shift; note_stored "$@"; return ;;
    quit) msg_quitting=1 msg_owed_by=$((_ms + 1000)); return ;;
  esac
  [ "$self_surveyed" = 0 ] || pass_on "$1" "${2:-}"
}

measure_afresh() { msg_afresh=1 msg_owed_by=$((_ms + 3000)); }

# The keeper speaks to the guard in the target, if there is one. The other gets each message from it, and answers.
pass_on() { [ "$self_in_target" ] && printf '\n%s\n' "$*" >&5; }

tell_over() { say over - "$@"; }
tell_released() { say released - "$tracer_held"; }

tell_budget() {
  # watchdog.sh waits for this word.
  if [ "$self_in_target" ]; then echo watching; exec >/dev/null; return; fi
  local cpu=${cpu_counter:+$cfg_cpu_max} storage=${plan_disk_gap:+$((plan_disk_gap > 0 ? plan_disk_gap : 0))}
  say budget - "${plan_memory_shown:--}" "${plan_disk:--}" "${cpu:--}" "${tmpfs_shm_max:--}" "$peer_memory" \
    "${app_memory:--}" "$act_overrun" "$self_ledger" "${self_lacks:--}" "${plan_free:--}" "${plan_free_most:--}" \
    "${storage:--}"
}

# If the application dies, so may we. The client must know by then what part we may have had in it.
tell_holding() {
  [ "$own_memory" -gt $((msg_told_memory * 2 + cfg_light)) ] || return 0
  msg_told_memory=$own_memory
  say holding - "$own_memory"
}

# Answers wait for the measurements that are under way.
tell_news() {
  local token patience=0
  msg_afresh='' msg_started=''
  tell_holding
  [ "$msg_owes_budget$msg_owes_checks$msg_quitting" ] || return 0
  # A command that starts before its room is proven keeps the small hard limits for good.
  [ -z "$msg_owes_budget" ] || [ -z "$act_probing" ] || [ "$msg_quitting" ] || patience=7000
  if [ "$_ms" -lt $((msg_owed_by + patience)) ]; then
    if [ "$msg_quitting" ]; then [ "$plan_action" != hold ]; else [ -z "$act_probing$store_walking" ]; fi || return 0
  fi
  [ -z "$msg_owes_budget" ] || tell_budget
  for token in $msg_owes_checks; do pass_on check "$token" || say check "$token"; done
  msg_owes_budget='' msg_owes_checks=''
  [ -z "$msg_quitting" ] || { pass_on quit; leave; }
}
