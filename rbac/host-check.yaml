# Read-only, for the HOST of a virtual cluster. Apply it in the namespace that holds the host pods.
# A host pod's annotations can hold its service account token, so this is no permission for everyone.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: safedebug-host-check
rules:
  # `list` finds a host pod whose name cannot be worked out.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
