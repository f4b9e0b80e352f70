# Three keys for k9s's list of pods. Merge this into the plugins.yaml that `k9s info` names.
# Files go to a new folder where k9s was started. The names are arguments, so no shell parses them.
plugins:
  safedebug-shell:
    shortCut: Shift-B
    description: Debug shell
    scopes: [pods]
    dangerous: true
    command: sh
    args:
      - -c
      - 'trap : INT; kubectl safedebug "$@" || { printf "Press Enter to go back. "; read -r line; }'
      - sh
      - pod/$NAME
      - --namespace=$NAMESPACE
      - --context=$CONTEXT
  safedebug-snapshot:
    shortCut: Shift-H
    description: Snapshot
    scopes: [pods]
    dangerous: true
    command: sh
    args:
      - -c
      - 'trap : INT; kubectl safedebug "$@"; printf "Press Enter to go back. "; read -r line'
      - sh
      - pod/$NAME
      - --namespace=$NAMESPACE
      - --context=$CONTEXT
      - --recipe=snapshot
  safedebug-capture:
    shortCut: Shift-W
    description: Capture packets
    scopes: [pods]
    dangerous: true
    command: sh
    args:
      - -c
      - 'trap : INT; kubectl safedebug "$@"; printf "Press Enter to go back. "; read -r line'
      - sh
      - pod/$NAME
      - --namespace=$NAMESPACE
      - --context=$CONTEXT
      - --recipe=capture
