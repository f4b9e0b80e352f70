version: 1
description: Show what every thread of a JVM or of CPython is doing
params:
  pid: {default: '', min: 1, max: 4194304, description: 'The process, if the container has several'}
options:
  image: nicolaka/netshoot:v0.14
  run-as: target
include: [target, jvm]
steps:
  # Each JVM step has the opposite `if` of the other, so one of them runs.
  - name: dump the JVM's threads
    runtime: jvm
    if: jvm_attachable
    tools: [socat]
    pauses: 500ms
    timeout: 60s
    save: threads.txt
    format: threads
    run: jvm_command Thread.print

  - name: have the JVM print its threads to its log, since it cannot be attached to
    runtime: jvm
    if: '! jvm_attachable'
    pauses: 500ms
    output: log
    save: threads.txt
    format: threads
    run: jvm_quit

  - name: dump CPython's threads
    runtime: python
    push-tools:
      py-spy: pip install --target '$FOLDER' --platform manylinux2014_$ARCH --only-binary ':all:' py-spy
    timeout: 60s
    save: threads.txt
    format: threads
    run: |
      # With --nonblocking the application never stops, but may change a stack while it is being read.
      dump() { stacks=$(py-spy dump --nonblocking --pid "$1" 2>&1) && printf '%s\n\n' "$stacks"; }
      for pid in $RUNTIME_PIDS; do
        dump "$pid" || dump "$pid" || dump "$pid" || [ ! -d "/proc/$pid" ] || fail "$stacks" "$(ptrace_advice)"
      done
