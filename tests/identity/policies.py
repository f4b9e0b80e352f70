"""Real admission for one namespace: ValidatingAdmissionPolicies, and a webhook that a pod serves."""

import base64
from pathlib import Path

from lab.keys import issue
from tests.identity.webhook_server import KEYS
from tests.support.cluster import JSON_PATCH, images, unique
from tests.support.pods import LivePod
from tests.support.waiting import wait_until

_ADMISSION = "/apis/admissionregistration.k8s.io/v1"
_RULES = [
    {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods/ephemeralcontainers"]}
]
_CANARY = "canary"

# What the Kyverno and Gatekeeper libraries demand of each container `c`.
DROP_ALL = ("'ALL' in c.?securityContext.capabilities.drop.orValue([])", "every container has to drop ALL")
DROP_NET_RAW = ("'NET_RAW' in c.?securityContext.capabilities.drop.orValue([])", "NET_RAW has to be dropped by name")
ADD_NOTHING = ("c.?securityContext.capabilities.add.orValue([]).all(x, x == 'NET_BIND_SERVICE')", "add nothing")
NO_ESCALATION = ("!c.?securityContext.allowPrivilegeEscalation.orValue(true)", "no privilege escalation")
SECCOMP = ("c.?securityContext.seccompProfile.type.orValue('') == 'RuntimeDefault'", "seccomp has to be on")
NON_ROOT = ("c.?securityContext.runAsNonRoot.orValue(false)", "nothing may run as root")
NON_ROOT_GROUP = ("c.?securityContext.runAsGroup.orValue(0) > 0", "group 0 is not allowed")
READ_ONLY = ("c.?securityContext.readOnlyRootFilesystem.orValue(false)", "the root file system has to be read-only")
DIGEST = ("c.image.contains('@')", "name each image by its digest")
NO_STDIN = ("!c.?stdin.orValue(false)", "no container may have stdin or a tty")


class WebhookServer:
    def __init__(self, cluster, namespace):
        command = ["/bin/python3", "-c", Path(__file__).with_name("webhook_server.py").read_text()]
        pod = LivePod.create(cluster, namespace, container={"image": images.python, "command": command})
        address = pod.wait(lambda found: found["status"].get("podIP"), "an address")
        (folder := cluster.folder / unique("keys")).mkdir()
        issue(folder, "ca", "CN=ca")
        issue(folder, "hook", "CN=hook", signer="ca", server_names=[f"IP:{address}"])
        keys = "".join((folder / f"hook.{end}").read_text() for end in ("crt", "key"))
        save = f"import os; print({keys!r}, file=open('{KEYS}~', 'w'), flush=True); os.rename('{KEYS}~', '{KEYS}')"
        pod.exec("/bin/python3", "-c", save)
        wait_until(lambda: b"serving" in pod.log(), lambda: f"the webhook: {pod.log()}")
        self.url, self.authority = f"https://{address}:8443", (folder / "ca.crt").read_bytes()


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

    def webhook(self, pod, server, lines):
        """`lines` may change the containers in `new` or set `refusal`, and can read `everyone` and `dry_run`."""
        name = unique(pod.namespace)
        program = f"if new[0]['name'] == '{_CANARY}': refusal = '{name}'\nelse: exec({lines!r})"
        client = {
            "url": f"{server.url}/{program.encode().hex()}",
            "caBundle": base64.b64encode(server.authority).decode(),
        }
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
