# shellcheck shell=sh
# What runtime.py asks of a JVM. It comes after jvm.sh and target.sh, whose functions it uses.
# shellcheck disable=SC2154

jvm_reach() {
  command -v socat >/dev/null || fail 'The debug image lacks socat.' 'Name an image that has it with --image.'
  jvm_attach || exit
}

# Whether running Java code for us could end it. Needs jvm_heap.
jvm_would_exit() {
  jvm_trouble='its heap is nearly full, and it is set to act on an OutOfMemoryError'
  [ -z "$FORCE" ] && [ $((heap_used / 9)) -gt $((heap_reserved / 10)) ] && _jvm_has_flag '-XX:.[A-Za-z]*nOutOfMemoryError[^ ]*'
}

# The JVM writes into our pipe. It gets a link to a nameless one, since opening a named pipe with no reader would block.
jvm_virtual_threads() {
  [ "$checked" ] || {
    jvm_heap && target_free_memory || return
    # Unlike the rest, this list is made by Java code, which allocates.
    [ "$free" -ge $((heap_growth / 2 + (8 << 20))) ] || [ "$FORCE" ] ||
      { echo "Virtual threads are left out, since only $((free >> 20)) MiB are free. --force lists them."; return; }
    ! jvm_would_exit || { echo "Virtual threads are left out, since $jvm_trouble. --force lists them."; return; }
    checked=1
  }
  {
    read -r self _ </proc/self/stat
    ln -sf "/proc/$self/fd/1" "$folder/threads"
    said=$(jvm_command Thread.dump_to_file -overwrite "/proc/$self/root$folder/threads")
    case $said in Created*) ;; *) echo "Virtual threads are left out, since the JVM said: ${said%%"$newline"*}" ;; esac
  } | cat
}

# jvm_threads LOOKS: it gives up on further looks after 15 s.
jvm_threads() {
  jvm_reach
  folder=$(mktemp -d) || exit
  trap 'rm -rf "$folder"' EXIT
  trap 'exit 1' HUP INT TERM
  # Virtual threads that are parked leave no trace among the others, not even a carrier.
  case $(jvm_command help) in *Thread.dump_to_file*) lists_virtual=1 ;; *) lists_virtual='' ;; esac
  clock
  looks=$1 end=$((now + 15000)) checked='' newline='
'
  while [ $((looks -= 1)) -ge 0 ] && [ "$now" -lt "$end" ]; do
    # shellcheck disable=SC2046
    echo Threads on a processor: $(grep -lsF ') R ' "/proc/$RUNTIME_PID"/task/*/stat)
    jvm_command Thread.print || fail 'The JVM gave no dump of its threads.'
    [ -z "$lists_virtual" ] || jvm_virtual_threads
    [ "$looks" = 0 ] || sleep 0.05
    clock
  done
}

# event NAME [SETTING VALUE]. The JDK's own settings would also record variables, properties and arguments.
jvm_event() {
  printf '<event name="jdk.%s">' "$1"
  shift
  printf '<setting name="%s">%s</setting>' enabled true stackTrace true "$@"
  echo '</event>'
}

# Java 11 and older take their clock from librt. Without it, Flight Recorder's sampler spins, and never ends.
jvm_lacks_clock() {
  jvm_trouble='its image lacks librt.so.1'
  ! grep -qE '/(librt|ld-musl)[.-]' "/proc/$RUNTIME_PID/maps" && jvm_command VM.version | grep -qE '^JDK ([89]|1[01])[.]'
}

# jvm_record SECONDS: prints a Flight Recorder file.
jvm_record() {
  jvm_reach
  jvm_heap || exit
  { jvm_has_threads_to_spare && ! jvm_would_exit && ! jvm_lacks_clock; } || fail "The JVM cannot record: $jvm_trouble."
  # The recorder lives in the JVM, where no budget of ours can stop it. What it allocates can set off a collection.
  target_free_memory
  needed=$((heap_growth + (64 << 20)))
  [ "$free" -ge "$needed" ] || [ "$FORCE" ] ||
    fail "Flight Recorder may take $((needed >> 20)) MiB in the JVM, and $((free >> 20)) MiB are free."

  name=safedebug-$$-$(date +%s) seconds=$1
  file=/proc/$RUNTIME_PID/root/tmp/$name.jfr settings=/proc/$RUNTIME_PID/root/tmp/$name.jfc
  trap 'jvm_command "JFR.stop name=$name" >/dev/null; rm -f "$file" "$settings"' EXIT
  trap 'exit 1' HUP INT TERM
  {
    echo '<configuration version="2.0">'
    jvm_event ExecutionSample period '10 ms'
    jvm_event NativeMethodSample period '20 ms'
    jvm_event ObjectAllocationSample throttle 300/s
    jvm_event ThreadAllocationStatistics period everyChunk
    jvm_event ThreadCPULoad period '10 s'
    for each in CPULoad JavaThreadStatistics; do jvm_event "$each" period '1 s'; done
    for each in JavaMonitorEnter JavaMonitorWait ThreadPark ThreadSleep; do jvm_event "$each" threshold '10 ms'; done
    for each in GarbageCollection GCPhasePause GCHeapSummary ExecuteVMOperation Deoptimization; do jvm_event "$each"; done
    echo '</configuration>'
  } >"$settings" || fail 'The JVM has no /tmp with room for a recording.'
  # It is kept in a ring in memory, unless the JVM already records to disk, which would leave that ring empty.
  place=disk=false
  # shellcheck disable=SC2010
  ! ls -l "/proc/$RUNTIME_PID/fd" 2>/dev/null | grep -qE '/[0-9_]+\.(jfr|part)$' || place='disk=true maxsize=10m'
  # If we are killed, it ends by itself a minute later and leaves no file.
  said=$(jvm_command "JFR.start name=$name settings=/tmp/$name.jfc $place duration=$((seconds + 60))s filename=/dev/null")
  rm -f "$settings"
  case $said in *'Started recording'*) ;; *) fail "The JVM started no recording: $(echo "$said" | head -n 1)" ;; esac
  trap 'seconds=0' INT
  echo 'safedebug: measuring' >&2
  sleep "$seconds"
  trap '' INT
  # The JVM can write it only to a path of its own.
  said=$(jvm_command "JFR.stop name=$name filename=/tmp/$name.jfr")
  [ -s "$file" ] || fail "The JVM wrote no recording: $(echo "$said" | head -n 1)"
  cat "$file"
}
