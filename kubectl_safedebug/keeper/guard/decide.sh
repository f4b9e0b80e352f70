# shellcheck shell=sh
# From figures to a plan, with no I/O. $plan_action is one of:
#
#   run     the work goes on
#   pause   it has used up its CPU time for now
#   hold    it may be over the budget, and stands still until that is known
#   stop    it is over the budget, by $plan_cause: RESOURCE USED ALLOWED
# shellcheck disable=SC2034,SC2086,SC2154,SC3043

plan_action=run plan_survey=0 plan_brake='' plan_held_since='' plan_crowded_since='' plan_last_memory=0
plan_shared_spared=0 plan_disk_spared=0 plan_probed=0 plan_walk_wanted='' plan_credit='' plan_paused_until=''
plan_credited=0 plan_credited_cpu=0 plan_free='' plan_memory_gap='' plan_disk_gap='' plan_dirty_brake=''
plan_last_stored=0 plan_stored_since=0 plan_calm_memory='' plan_next_calm='' plan_calm_since=0 plan_held_memory=''

# least NAME NUMBER...: sets NAME to the smallest number, or to nothing if there is none.
least() {
  local name=$1 found=${2:-} each
  shift
  for each; do found=$((each < found ? each : found)); done
  eval "$name=$found"
}

# The one account of memory. $plan_free is surely there for all of our containers together: the limit, less what the
# application holds, less all that it might hold unseen. Or else it is what a probe has shown, or a peer has measured.
# $plan_free_most is the other bound, which only tells when there is no room at all.
decide_room() {
  local room=$cfg_memory_room seen=0 ceiling=$cfg_probe_most proved
  plan_free='' plan_free_most='' plan_own_free=0 plan_ceiling=0 plan_memory=$cfg_memory_max
  [ "$room" ] || return 0
  if [ "$app_limit" ] && [ "$app_limit" != "${cfg_target_limit:-$app_limit}" ]; then
    least room "$app_limit" ${cfg_pod_limit:+"$room"}
  fi
  if [ "$app_memory" ]; then
    plan_free_most=$((room - app_memory - (tmpfs_left > app_shared ? tmpfs_left - app_shared : 0)))
    plan_free_most=$((plan_free_most > 0 ? plan_free_most : 0))
    [ "$cfg_memory_hidden$app_hidden$tmpfs_hidden" ] || seen=$((room - app_memory - app_doubt - tmpfs_left))
    # A probe tells of the pod's limit, and work in the target is under that container's too.
    least ceiling "$ceiling" "$plan_free_most" ${cfg_enters_target:+$((room - app_memory - app_doubt))}
  fi
  least proved $((own_usage + peer_memory)) "$ceiling"
  plan_own_free=$((seen > proved ? seen : proved > 0 ? proved : 0)) plan_ceiling=$ceiling
  least proved "$peer_free" "$ceiling"
  plan_free=$((plan_own_free > proved ? plan_own_free : proved))
  least plan_memory $((plan_free * 2 / 5)) $cfg_memory_max
}

# exceeds KIB: whether holding that much is too much. Light work is never stopped for the application's growth, and
# files that were left in memory must not keep the user from collecting or removing them.
exceeds() {
  [ "$plan_memory" ] || return
  # Where the kernel kills one process of the target, cgroup v2 has it kill them all.
  if [ "$self_in_target" ] && [ "$plan_free_most" ] && [ "$own_processes" != 0 ]; then
    [ $((plan_free_most - $1 - peer_memory)) -ge "$cfg_light" ] || return 0
  fi
  [ $(($1 + peer_memory)) -gt "$plan_memory" ] || return
  [ $(($1 - own_shared)) -gt "$cfg_light" ] || [ "$own_shared" -gt $((plan_shared_spared + 256)) ]
}

# propose ACTION RESOURCE USED ALLOWED: the strictest action wins.
propose() {
  [ "$plan_action" = stop ] || plan_action=$1 plan_cause="$2 $3 $4"
}

# decide_memory NOW
decide_memory() {
  local grown=$((own_memory - plan_last_memory)) cause="memory $((own_memory + peer_memory)) $plan_memory" doubts=''
  plan_last_memory=$own_memory plan_probe=''
  least plan_shared_spared "$plan_shared_spared" "$own_shared"
  if [ "$own_usage" != 0 ] && [ -z "$act_probing" ] && [ $(($1 - act_probed)) -ge 1000 ]; then
    [ $((plan_ceiling - ${plan_free:-0})) -lt $((${plan_free:-0} / 4 + cfg_light)) ] || doubts=1
  fi
  if [ "$act_probing" ]; then plan_probed=$plan_free; fi
  # The application's own reading pushes a probe's pages out, which must not pass for a lack of room for long.
  if [ "$msg_owes_budget" ] || { [ "$work_pids" ] && [ "${plan_free:-0}" -lt $((plan_probed / 2)) ]; }; then
    [ -z "$msg_afresh" ] && [ "$msg_owes_budget" ] || plan_probe=$doubts
  fi

  if ! exceeds "$own_memory"; then
    plan_crowded_since=''
    if [ "$tmpfs_shm_max" ] && [ "$own_shared" -gt "$plan_shared_spared" ]; then
      least grown "$own_shared" "$tmpfs_shm_grown"
      [ "$grown" -le "$tmpfs_shm_max" ] || propose stop shm "$grown" "$tmpfs_shm_max"
    fi
    [ $((own_memory + peer_memory)) -gt "${plan_memory:-0}" ] || plan_shared_spared=$own_shared
  elif : "${plan_crowded_since:=$1}" && [ "$own_memory" -le "$plan_memory" ] && [ "$grown" -le 256 ] &&
    [ $(($1 - plan_crowded_since)) -lt 500 ] && [ -z "$plan_held_since" ]; then
    : # Only the sum is too much, so the container that is growing goes first.
  elif [ "$plan_held_since" ] && [ "${own_proven:-0}" -gt $((plan_held_memory + cfg_light)) ]; then
    # It grows though it is frozen, so no doubt can be waited out.
    propose stop $cause
  elif [ "$doubts$act_probing" ] || [ -z "$own_proven" ] || ! exceeds "$own_proven"; then
    plan_probe=$doubts
    propose hold $cause
  else
    propose stop $cause
  fi

  [ "$plan_held_since" ] || plan_held_memory=$own_memory

  plan_brake='' plan_memory_shown=$plan_memory plan_data_limit=0 plan_memory_gap=''
  [ "$plan_memory" ] || return 0
  [ "$plan_memory" -ge "$cfg_light" ] || plan_memory_shown=$cfg_light
  plan_brake=$((plan_memory - peer_memory > cfg_light ? plan_memory - peer_memory : cfg_light))
  [ "$plan_brake" -gt "$own_memory" ] || plan_brake=$((own_memory + 256))
  # Above this mark the work counts as growing. It follows the work's memory a second late.
  if [ $(($1 - plan_calm_since)) -ge 1000 ]; then
    plan_calm_memory=${plan_next_calm:-$((own_memory + cfg_light))}
    plan_next_calm=$((own_memory + cfg_light)) plan_calm_since=$1
  fi
  [ -z "$plan_free" ] || plan_memory_gap=$((plan_free - own_memory - peer_memory))
  # Programs map more than they touch, which matters most under a small budget.
  least plan_data_limit 16384 $((plan_memory_shown * 2)) ${plan_free:+$((plan_free / 2))}
  [ "$plan_data_limit" -gt "$plan_memory_shown" ] || plan_data_limit=$plan_memory_shown
}

# share_of_storage FREE: sets $share. Before the guard has its turn, work can write 12 MiB, which must fit in the rest.
share_of_storage() { least share $(($1 > 0 ? $1 * 2 / 5 : 0)) $(($1 > 14336 ? $1 - 12288 : 2048)); }

# The account of storage. Sets $plan_disk to our allowance, $plan_stored to what we had at the last walk, and
# $plan_disk_gap to what was left then in the fullest place.
decide_storage_room() {
  local left everyones free share volume limit used first mounted mine
  # Nothing says whose a file is. So what has grown is ours, as far as we have written that much, during the walk too.
  least left "$store_grown" $((store_written > store_layer ? store_written - store_layer : 0))
  least everyones "$store_grown" $((left + peer_disk))
  plan_stored=$((store_layer + left + msg_logged)) plan_disk=$cfg_disk_max plan_disk_gap='' plan_pod_gap=''
  plan_own_disk=0
  if [ "$cfg_disk_limit" ]; then
    # So little is safe even where the application's files cannot be seen.
    free=$((cfg_disk_limit / 20 > 2560 ? cfg_disk_limit / 20 : 2560))
    if [ "$store_others" ]; then
      limit=$((cfg_disk_limit - store_others + everyones))
      least free "$free" "$limit"
      [ "$free" -ge $((limit - store_unseen)) ] || free=$((limit - store_unseen))
      plan_pod_gap=$((limit - plan_stored - peer_disk)) plan_own_disk=$((free > 3 ? free * 2 / 5 : 1))
    elif [ "$peer_disk_free" != 0 ]; then
      free=$peer_disk_free
    fi
    share_of_storage "$free"
    least plan_disk "$share" $plan_disk
    plan_disk_gap=$((free - plan_stored - peer_disk))
  fi
  for volume in $store_volumes; do
    limit=${volume%%:*} volume=${volume#*:}
    used=${volume%%:*} volume=${volume#*:}
    first=${volume%:*} mounted=${volume#*:}
    least mine "$everyones" $((used > first ? used - first : 0))
    least plan_disk_gap $((limit - used)) $plan_disk_gap
    share_of_storage $((limit - used + mine))
    [ "$mine$mounted" = 0 ] || least plan_disk "$share" $plan_disk
  done
}

# decide_storage NOW. A walk costs much, so between two of them all that we write counts as stored.
# A ledger shows only what was measured, so each of our containers may leave just its part of the room unmeasured.
decide_storage() {
  local since=$((store_written - store_written_then)) total unmeasured
  plan_walk='' plan_end_container='' plan_file_limit=0 plan_stored=0 plan_own_disk=0 plan_disk='' plan_dirty_brake=''
  [ "$cfg_storage" ] || return 0
  decide_storage_room
  total=$((plan_stored + peer_disk)) unmeasured=$((since * peer_count))
  least plan_disk_spared "$plan_disk_spared" "$plan_stored"
  [ -z "$work_ran" ] && [ "$since" = 0 ] || plan_walk_wanted=1
  [ -z "$msg_afresh" ] && { [ -z "$plan_walk_wanted" ] || [ "$1" -lt "$store_next_walk" ]; } || plan_walk=1

  [ "$plan_stored" -le $((plan_last_stored + 256)) ] || plan_stored_since=$1
  plan_last_stored=$plan_stored

  if [ "$plan_disk" ] && [ "$total" -gt "$plan_disk" ] && [ "$plan_stored" -gt $((plan_disk_spared + 256)) ] &&
    { [ "$work_pids" ] || [ "$plan_stored" -gt "$plan_disk" ]; }; then
    # A sidecar starts before the container that can measure for it.
    if [ "$cfg_sidecar" ] && [ "$cfg_disk_limit" ] && [ -z "$store_others" ] && [ "$peer_disk_free" = 0 ]; then
      propose hold disk "$total" "$plan_disk"
    else
      propose stop disk "$total" "$plan_disk"
    fi
    # Only the container's end frees its layer, and the kubelet may look at any moment.
    if [ "$cfg_disk_limit" ] && [ $((store_layer + msg_logged)) -gt 1024 ]; then
      [ "${plan_pod_gap:-1}" -gt 0 ] && [ "$total" -lt $((cfg_disk_limit * 3 / 4)) ] || plan_end_container=1
    fi
  elif [ "$since" -gt 256 ] && { [ $((total + unmeasured)) -gt "${plan_disk:-$((total + unmeasured))}" ] ||
    [ $((unmeasured * 5 / 2)) -gt "${plan_disk_gap:-$((unmeasured * 3))}" ]; }; then
    plan_walk=1
    propose hold disk $((total + since)) "${plan_disk:-0}"
  elif [ "$total" -le "${plan_disk:-$total}" ] && [ $(($1 - plan_stored_since)) -ge 20000 ]; then
    # What we held while all of it fitted is not to blame when another container grows. That one's figure may be late.
    plan_disk_spared=$plan_stored
  fi
  [ -z "$store_walking" ] || plan_walk=''
  [ -z "$plan_walk" ] || plan_walk_wanted=''
  if [ "$plan_disk_gap" ]; then
    plan_disk_gap=$((plan_disk_gap - since))
    plan_dirty_brake=$((own_dirty + (plan_disk_gap > 1024 ? plan_disk_gap / 4 : 256)))
  fi

  # The limit on a file's size also binds an append, so the application's files should fit under it. But it is all that
  # holds `fallocate` back, so it stays short of what is left. With little left, small files also slow a burst.
  { [ "$cfg_file_limit" ] && [ "$plan_disk" ]; } || return 0
  plan_file_limit=$((plan_disk * 9 / 8 + 256))
  if [ "$cfg_sidecar" ] && [ -z "$store_others" ]; then
    plan_file_limit=$((${cfg_disk_max:-0} * 9 / 8))
  elif [ "$store_walking" ] && [ -z "$store_others" ]; then
    plan_file_limit=${cfg_disk_limit:-0}
  elif [ "${plan_disk_gap:-32768}" -ge 32768 ]; then
    least total $((plan_file_limit + ${store_others:-0})) ${plan_disk_gap:+$((plan_disk_gap * 7 / 8))}
    [ "$total" -le "$plan_file_limit" ] || plan_file_limit=$total
  fi
}

# decide_cpu NOW. Credit grows with time and shrinks with use. In debt the work stands still until that is paid for.
decide_cpu() {
  local share=$cfg_cpu_max longest=1000 burst slice owed
  plan_cpu_nap='' plan_burst=''
  { [ "$share" ] && [ "$cpu_counter" ]; } || return 0
  if [ "$cfg_cpu_quota" ] && [ "$cpu_app_rate" ]; then
    slice=$(((cfg_cpu_quota - cpu_app_rate) / 2))
    least share "$share" $((slice > cfg_cpu_quota / 10 ? slice : cfg_cpu_quota / 10))
  fi
  share=$((share - peer_rate > share / peer_count ? share - peer_rate : share / peer_count))
  share=$((share > 1 ? share : 1)) burst=$((cfg_cpu_max > 50 ? cfg_cpu_max * 800 : 40000))
  slice=$((share > 700 ? 50 : share > 30 ? share * 7 / 100 : 2))
  # Each pause of a swarm costs us much, which is paid from the same credit.
  [ -z "$work_swarms" ] || longest=8000 slice=$((burst / 1000))
  # What the runtime spent on starting a command could not be slowed, and is not held against it.
  if [ -z "$plan_credit" ] || { [ "$msg_started" ] && [ -z "$plan_paused_until" ]; }; then
    plan_credit=$burst
  else
    plan_credit=$((plan_credit + share * ($1 - plan_credited) - (cpu_used - plan_credited_cpu)))
    plan_credit=$((plan_credit > burst ? burst : plan_credit < -longest * share ? -longest * share : plan_credit))
  fi
  plan_credited=$1 plan_credited_cpu=$cpu_used plan_burst=$((burst / 1000))
  # A pause's end is fixed as it begins. Each look at the credit would use up what the nap before it had earned.
  if [ "$plan_paused_until" ]; then
    [ "$1" -lt "$plan_paused_until" ] || plan_paused_until=''
  elif [ "$plan_credit" -lt 0 ]; then
    least owed $(((slice * 500 - plan_credit) / share)) "$longest"
    plan_paused_until=$(($1 + owed))
  fi
  if [ "$plan_paused_until" ]; then
    [ "$plan_action" != run ] || plan_action=pause
    plan_cpu_nap=$((plan_paused_until - $1 + 10))
  else
    plan_cpu_nap=$((plan_credit / 1000 > slice ? plan_credit / 1000 : slice))
  fi
}

# A tracee is found standing up to one survey late, and its tracer needs time to let go.
decide_tracers() {
  plan_survey=1000 plan_release=''
  { [ "$cfg_pause_limit" ] && [ "$tracer_pids$work_pids$work_ran" ]; } || return 0
  plan_survey=$((cfg_pause_limit > 8000 ? 1000 : cfg_pause_limit > 800 ? cfg_pause_limit / 8 : 100))
  { [ "$tracer_holders" ] && [ "$tracer_held" -ge $((cfg_pause_limit - 2 * plan_survey)) ]; } || return 0
  plan_release=TERM plan_survey=100
  [ "$tracer_held" -lt $((cfg_pause_limit * 9 / 8)) ] || plan_release=KILL
}

# decide_pace NOW. The next look must come before the work could fill what is left, at 4 MiB a millisecond on each
# processor, or less on a slow node. It is due after $plan_look, or sooner once $plan_look_cpu has been used.
# Until then the naps grow from $plan_nap to $plan_longest_nap, since short ones would use up a small CPU budget.
decide_pace() {
  local slowness filled quickest noise=4000 memory_nap=100
  least slowness 8 $((self_start_cost > 16 ? self_start_cost / 16 : 1))
  filled=$((4096 / slowness)) quickest=$((2 * slowness))
  [ -z "$self_slow_shell" ] && [ "$cpu_counter" ] || quickest=15 noise=9000
  least plan_processors $(((${cfg_cpu_max:-1000000} + 999) / 1000)) ${plan_free:+$((plan_free / 163840))}
  [ "$plan_processors" -ge 1 ] || plan_processors=1
  [ -z "$plan_memory_gap" ] || memory_nap=$((plan_memory_gap / filled / act_processors / (peer_working + 1) - 1))
  least plan_nap 100 "$memory_nap" ${plan_disk_gap:+$((plan_disk_gap / filled - 1))}
  plan_look=4800 plan_tight='' plan_longest_nap=0
  [ "$plan_nap" -ge 10 ] || plan_tight=1

  if [ "$plan_action" = hold ] || [ "$act_probing$store_walking" ]; then
    least plan_nap "$plan_nap" 10
    plan_look=10
  elif [ "$plan_action" = pause ]; then
    # Work that stands still fills nothing, but a tracer's group is never paused.
    least plan_nap 100 "$plan_cpu_nap" ${work_spared_groups:+"$plan_nap"}
    # In the target no counter would tell of a system call that goes on.
    least plan_look "$plan_cpu_nap" "$plan_survey" ${self_in_target:+100} ${work_spared_groups:+0}
  elif [ "$cpu_work" -ge $((self_looked * 250 + 500)) ] || [ $(($1 - msg_woken)) -lt 150 ]; then
    least plan_nap "$plan_nap" $((10 * slowness)) $plan_cpu_nap
    plan_look=20
  elif [ $(($1 - msg_woken)) -ge 2000 ] && [ $(($1 - work_last_ran)) -ge 2000 ] &&
    { [ -z "$work_pids" ] || { [ "$work_awaits_input" ] && [ "$memory_nap" -ge 25 ]; }; }; then
    # A message comes before anything can start.
    plan_nap=1200
  else
    least plan_longest_nap "$plan_nap" $plan_burst
    least plan_nap "$plan_nap" $plan_cpu_nap
    plan_look=$plan_survey
  fi
  [ "$plan_nap" -ge "$quickest" ] || plan_nap=$quickest
  [ "$plan_longest_nap" -ge "$plan_nap" ] || plan_longest_nap=$plan_nap
  # What we hold must be given up when the application needs it. An idle bash is just over light work.
  [ "$own_memory" -le $((cfg_light * (memory_nap >= 25 ? 2 : 1) + plan_shared_spared)) ] ||
    [ -z "$plan_free" ] || least plan_look "$plan_look" 100
  [ "$cpu_counter" ] || plan_look=0
  # Work that also waits, as for a pipe, may use up most of its turn before a look ends it.
  least plan_look_cpu $((plan_longest_nap * 250)) $((plan_nap * 700)) "$noise"
}

# decide NOW
decide() {
  plan_action=run plan_cause=''
  decide_room
  decide_memory "$1"
  decide_storage "$1"
  if [ "$plan_action" != hold ]; then
    plan_held_since=''
  elif [ $(($1 - ${plan_held_since:=$1})) -ge 10000 ]; then
    plan_action=stop plan_held_since=''
  fi
  if [ "$plan_action" = stop ]; then plan_shared_spared=$own_shared plan_disk_spared=$plan_stored; fi
  decide_cpu "$1"
  decide_tracers
  decide_pace "$1"
}
