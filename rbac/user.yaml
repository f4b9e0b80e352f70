# Enough to debug a pod by name. Apply it in the pods' namespace, and bind it to the people on call.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: safedebug
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, watch]
  - apiGroups: [""]
    resources: [pods/ephemeralcontainers]
    verbs: [patch]
  # As for `kubectl exec`. With `get` too, streams are websockets, and otherwise SPDY.
  - apiGroups: [""]
    resources: [pods/attach, pods/exec]
    verbs: [create]
  # Shows why a container failed, and proves on a virtual cluster that it reached the host.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Optional. Lets a run see that a pod is too full to start a container in, before it adds one.
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [get]
