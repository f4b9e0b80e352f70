version: 1
description: Find where the CPU time goes, in CPython or a JVM
params:
  seconds: {default: 30, min: 1, max: 3600, description: How long to sample}
  pid: {default: '', min: 1, max: 4194304, description: 'The process, if the container has several'}
options:
  image: nicolaka/netshoot:v0.14
  run-as: target
include: [target, jvm]
steps:
  - name: sample CPython
    runtime: python
    push-tools:
      py-spy: pip install --target '$FOLDER' --platform manylinux2014_$ARCH --only-binary ':all:' py-spy
    save: profile.svg
    format: flamegraph
    run: |
      graph=$(mktemp) || exit
      trap 'rm -f "$graph"' EXIT
      trap 'exit 1' HUP TERM
      # py-spy gets Ctrl-C too, and then draws what it has.
      trap : INT
      # With --nonblocking the application never stops.
      record() {
        said=$(py-spy record --nonblocking --subprocesses --rate 50 --pid "$RUNTIME_PID" --output "$graph" "$@" 2>&1)
      }
      record --duration "$PARAM_SECONDS" || case $said in
        *'No stack counts'*)
          echo 'No thread was running at any sample, so the graph shows where they wait.' >&2
          record --duration 1 --idle
          ;;
        *) false ;;
      esac || fail "$said" "$(ptrace_advice)"
      cat "$graph"

  - name: record the JVM
    runtime: jvm
    tools: [socat]
    save: profile.jfr
    format: jfr
    run: |
      # The recorder lives in the JVM, under the application's own limit, where no budget of ours can reach it.
      target_memory
      free=$(((memory_limit - memory) / 1048576))
      [ "$memory_limit" = 0 ] || [ "$free" -ge 64 ] || [ "$FORCE" ] ||
        fail "Flight Recorder may take 64 MiB in the JVM, and its limit leaves $free MiB." \
          'Debug a copy with --copy-to NAME. Or accept the risk with --force.'

      name=safedebug-$$-$(date +%s)
      file=/proc/$RUNTIME_PID/root/tmp/$name.jfr
      jvm_attach || exit
      trap 'jvm_command "JFR.stop name=$name" >/dev/null; rm -f "$file"' EXIT
      trap 'exit 1' HUP TERM
      trap 'seconds=0' INT
      seconds=$PARAM_SECONDS
      # It is kept in a ring in memory. If we are killed, it ends by itself a minute later and leaves no file.
      said=$(jvm_command "JFR.start name=$name settings=profile disk=false duration=$((seconds + 60))s filename=/dev/null")
      case $said in *'Started recording'*) ;; *) [ "$seconds" = 0 ] || fail "The JVM started no recording: $said" ;; esac
      sleep "$seconds"
      # The JVM can write it only to a path of its own.
      said=$(jvm_command "JFR.stop name=$name filename=/tmp/$name.jfr")
      [ -s "$file" ] || fail "The JVM wrote no recording: $said"
      cat "$file"
