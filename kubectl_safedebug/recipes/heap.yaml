version: 1
description: Stream a JVM's heap dump to here. It is never stored in the pod
params:
  pid: {default: '', min: 1, max: 4194304, description: 'The process, if the container has several'}
options:
  image: nicolaka/netshoot:v0.14
  run-as: target
include: [target, jvm]
steps:
  - name: dump the heap
    runtime: jvm
    tools: [socat, awk]
    save: heap.hprof
    format: hprof
    pauses: 1s
    # A dump is larger than the heap in use, since its references take 8 bytes and it names every class.
    pause-bytes: |
      heap=$(jvm_command GC.heap_info) || [ "$heap" ] || exit
      target_memory
      printf '%s\n' "$heap" | awk -v resident="$memory" '
        !/Metaspace|class space/ && match($0, /used [0-9]+[KMG]|[0-9]+[KMG] used/) {
          amount = substr($0, RSTART, RLENGTH)
          gsub(/used| /, "", amount)
          unit = 1024 * (amount ~ /[MG]/ ? 1024 : 1) * (amount ~ /G/ ? 1024 : 1)
          used += substr(amount, 1, length(amount) - 1) * unit
        }
        END { printf "%.0f\n", (used ? used : resident) * 1.5 + 8000000 }'
    run: |
      folder=$(mktemp -d) || exit
      trap 'rm -rf "$folder"' EXIT
      trap 'exit 1' HUP INT TERM
      case $(jvm_command help GC.heap_dump) in
        *-parallel*) options='-overwrite -parallel=1' ;;
        *-overwrite*) options=-overwrite ;;
        *) fail 'This JVM is too old to stream a dump: its GC.heap_dump has no -overwrite, which Java 17 has.' ;;
      esac
      # From Java 22 the objects go to heap.p0, and only the names of classes and methods to heap. Those are sent last.
      version=$(jvm_command VM.version | sed -n 's/^JDK \([0-9]*\).*/\1/p')
      if [ "${version:-0}" -ge 22 ]; then streamed=heap.p0; else streamed='heap heap.p0'; fi

      # The JVM writes into our pipe, and stands still until that has been read or closed.
      # It gets a link to a nameless one, since opening a named pipe with no reader would block it for ever.
      {
        read -r self _ </proc/self/stat
        for name in $streamed; do ln -s "/proc/$self/fd/1" "$folder/$name" || exit; done
        said=$(jvm_command GC.heap_dump "$options" "/proc/$self/root$folder/heap")
        case $said in *'Heap dump file created'*) : >"$folder/whole" ;; *) fail "The JVM made no dump: $said" ;; esac
      } | cat
      [ -e "$folder/whole" ] && { [ "$streamed" != heap.p0 ] || cat "$folder/heap"; }
