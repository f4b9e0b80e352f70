"""Real admission for one namespace: ValidatingAdmissionPolicies, and a webhook that a pod serves."""

from tests.support.cluster import JSON_PATCH, unique
from tests.support.waiting import wait_until

_ADMISSION = "/apis/admissionregistration.k8s.io/v1"
_RULES = [
    {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods/ephemeralcontainers"]}
]
_CANARY = "canary"
_PROGRAM = """
everyone, dry_run = request["object"]["spec"]["ephemeralContainers"], request["dryRun"]
new = everyone[len(request["oldObject"]["spec"].get("ephemeralContainers", [])) :]
patch = [dict(op="replace", path="/spec/ephemeralContainers", value=everyone)]
if new[0]["name"] == {canary!r}:
    refusal = {name!r}
else:
    {line}
"""

# What the Kyverno and Gatekeeper libraries demand of each container `c`.
DROP_ALL = ("'ALL' in c.?securityContext.capabilities.drop.orValue([])", "every container has to drop ALL")
DROP_NET_RAW = ("'NET_RAW' in c.?securityContext.capabilities.drop.orValue([])", "NET_RAW has to be dropped by name")
ADD_NOTHING = ("c.?securityContext.capabilities.add.orValue([]).all(x, x == 'NET_BIND_SERVICE')", "add nothing")
NO_ESCALATION = ("!c.?securityContext.allowPrivilegeEscalation.orValue(true)", "no privilege escalation")
SECCOMP = ("c.?securityContext.seccompProfile.type.orValue('') == 'RuntimeDefault'", "seccomp has to be on")
NON_ROOT = ("c.?securityContext.runAsNonRoot.orValue(false)", "nothing may run as root")
NON_ROOT_GROUP = ("c.?securityContext.runAsGroup.orValue(0) > 0", "group 0 is not allowed")
READ_ONLY = ("c.?securityContext.readOnlyRootFilesystem.orValue(false)", "the root file system has to be read-only")
NO_STDIN = ("!c.?stdin.orValue(false)", "no container may have stdin or a tty")


class Admission:
    """Each method returns once its rule is in force for the pod's namespace, and judges only what is added later."""

    def __init__(self, cluster):
        self._cluster, self._made = cluster, []

    def demand(self, pod, *demands):
        name = unique(pod.namespace)
        rules = [(f"c.name != '{_CANARY}'", name), *demands]
        validations = [
            {"expression": f"object.spec.ephemeralContainers.all(c, {rule})", "message": words} for rule, words in rules
        ]
        spec = {"matchConstraints": _here(pod) | {"resourceRules": _RULES}, "validations": validations}
        self._create("validatingadmissionpolicies", name, spec=spec)
        binding = {"policyName": name, "validationActions": ["Deny"]}
        self._create("validatingadmissionpolicybindings", name, spec=binding)
        self._await(pod, name)

    def webhook(self, pod, server, line):
        """The line may change the containers in `new` or set `refusal`, and can read `everyone` and `dry_run`."""
        name = unique(pod.namespace)
        client = server.client_config(_PROGRAM.format(canary=_CANARY, name=name, line=line))
        hook = {"name": "hook.example.com", "rules": _RULES, "admissionReviewVersions": ["v1"], "sideEffects": "None"}
        hook |= {"clientConfig": client, "timeoutSeconds": 30}
        self._create("mutatingwebhookconfigurations", name, webhooks=[_here(pod) | hook])
        self._await(pod, name)

    def close(self):
        for path in self._made:
            self._cluster.delete(path)

    def _create(self, kind, name, **fields):
        self._made.append(f"{_ADMISSION}/{kind}/{name}")
        self._cluster.create(f"{_ADMISSION}/{kind}", {"metadata": {"name": name}, **fields})

    def _await(self, pod, words):
        patch = [{"op": "add", "path": "/spec/ephemeralContainers", "value": [{"name": _CANARY, "image": "none"}]}]
        path = f"{pod.path}/ephemeralcontainers?dryRun=All"
        ask = lambda: self._cluster.request("PATCH", path, patch, JSON_PATCH, tolerate=range(600)).data.decode()  # noqa: E731
        wait_until(lambda: words in ask().replace(f"'{words}'", ""), lambda: f"the rule to hold: {ask()}")


def _here(pod):
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": pod.namespace}}}
