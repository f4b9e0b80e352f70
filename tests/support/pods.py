"""Pods to debug, and what tests ask about them."""

import json

from lab import guest
from tests.support.cluster import images, unique
from tests.support.waiting import wait_until

RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 10001,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
"""A container's securityContext that meets Pod Security `restricted`."""

ON_GUEST = {
    "nodeSelector": {"kubernetes.io/hostname": guest.NAME},
    "tolerations": [{"key": guest.TAINT, "operator": "Exists"}],
}
"""Puts one pod on the lab's cgroup v2 node: make_pod(**ON_GUEST). SAFEDEBUG_TEST_NODE=guest puts all there."""


def pod_spec(container=None, **fields):
    """One container, `app`. Without a token volume a pod starts sooner; a test that needs one turns it on."""
    app = {"name": "app", "image": images.app, **(container or {})}
    fields = (ON_GUEST if guest.hosts_tests() else {}) | fields
    return {"containers": [app], "terminationGracePeriodSeconds": 1, "automountServiceAccountToken": False, **fields}


class LivePod:
    def __init__(self, cluster, namespace, name):
        self.cluster, self.namespace, self.name = cluster, namespace, name
        self.path = f"/api/v1/namespaces/{namespace}/pods/{name}"
        self.arguments = (name, "-n", namespace)
        """Names this pod on a command line: cli.run(*pod.arguments, "--", "true")."""

    @classmethod
    def create(cls, cluster, namespace, name=None, *, container=None, metadata=None, wait=True, **spec):
        """`container` overrides fields of the `app` container, and other keywords those of the pod's spec."""
        pod = cls(cluster, namespace, name or unique("web"))
        manifest = {"metadata": {"name": pod.name, **(metadata or {})}, "spec": pod_spec(container, **spec)}
        cluster.create(f"/api/v1/namespaces/{namespace}/pods", manifest)
        return pod.wait_running() if wait else pod

    def read(self):
        return self.cluster.get(self.path)

    def ephemeral(self):
        return self.read()["spec"].get("ephemeralContainers", [])

    def ephemeral_names(self):
        return [container["name"] for container in self.ephemeral()]

    def statuses(self):
        """The status of each container of any kind, by name."""
        status = self.read()["status"]
        lists = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
        return {entry["name"]: entry for key in lists for entry in status.get(key, [])}

    def state(self, container):
        """`running`, `waiting`, `terminated`, or None without a status."""
        return next(iter(self.statuses().get(container, {}).get("state", {})), None)

    def wait(self, condition, what="a condition", seconds=60):
        """Until `condition(pod's JSON)` is true."""
        last_seen = lambda: f"{what}; {self.name} has {json.dumps(self.read()['status'])}"  # noqa: E731
        return wait_until(lambda: condition(self.read()), last_seen, seconds)

    def wait_state(self, container, state, seconds=60):
        self.wait(lambda _: self.state(container) == state, f"{container} to be {state}", seconds)

    def wait_running(self):
        def all_run(pod):
            statuses = pod["status"].get("containerStatuses")
            return statuses and all("running" in entry["state"] for entry in statuses)

        self.wait(all_run, "every container to run", 120)
        return self

    def wait_all_ended(self, seconds=60):
        """Until every ephemeral container has ended. Fails if there is none, since that would prove nothing."""
        names = self.ephemeral_names()
        assert names, "the pod has no ephemeral container"
        for name in names:
            self.wait_state(name, "terminated", seconds)

    def assert_untouched(self):
        assert self.ephemeral_names() == []

    def assert_unharmed(self, container="app"):
        status = self.statuses()[container]
        assert ("running" in status["state"], status["restartCount"]) == (True, 0), status

    def append(self, *containers):
        """Add ephemeral containers at the end, in one request, as another client might."""
        if self.ephemeral():
            patch = [{"op": "add", "path": "/spec/ephemeralContainers/-", "value": entry} for entry in containers]
        else:
            patch = [{"op": "add", "path": "/spec/ephemeralContainers", "value": containers}]
        self.cluster.patch(f"{self.path}/ephemeralcontainers", patch)

    def log(self, container="app"):
        return self.cluster.request("GET", f"{self.path}/log?container={container}").data

    def exec(self, *command, container="app", **options):
        return self.cluster.kubectl("exec", *self.arguments, "-c", container, "--", *command, **options)

    def ps(self, *busybox):
        """A header, then each process's state and name. `busybox` is its path, where the image has no `ps`."""
        return self.exec(*busybox, "ps", "-o", "stat,comm").stdout

    def delete(self):
        self.cluster.delete(self.path)


def idler(name, **fields):
    """An ephemeral container that does nothing, and ends on SIGTERM."""
    return {
        "name": name,
        "image": images.busybox,
        "command": ["sh", "-c", "trap exit TERM; sleep 3600 & wait"],
        **fields,
    }
