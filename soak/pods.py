"""Pods whose application logs each call. A sound one serves several runs, since making it costs more than a run."""

import re
import threading
from collections import Counter, defaultdict

from soak.scenarios import PodKind
from tests.support.cluster import RealCluster, images, unique
from tests.support.pods import LivePod, idler
from tests.support.waiting import wait_until

_MOST_CONTAINERS = 12
_RESOURCES = {
    "limits": {"memory": "256Mi", "cpu": "1", "ephemeral-storage": "512Mi"},
    "requests": {"memory": "8Mi", "cpu": "10m", "ephemeral-storage": "1Mi"},
}
_THE_PODS_OWN = re.compile(r"httpd -f|/pause|sleep 86400|ps -o stat,args|^STAT|^Z")


class Pods:
    def __init__(self, cluster: RealCluster, namespace: str) -> None:
        self._cluster, self._namespace = cluster, namespace
        self._lock = threading.Lock()
        self._idle: dict[PodKind, list[LivePod]] = defaultdict(list)

    def take(self, kind: PodKind) -> LivePod:
        with self._lock:
            if self._idle[kind]:
                return self._idle[kind].pop()
        server = "/app/httpd" if kind.image == "distroless" else "httpd"
        app = {
            "image": getattr(images, kind.image),
            "command": [server, "-f", "-vv", "-p", "8080", "-h", "/www"],
            "resources": _RESOURCES if kind.limits else {},
        }
        return LivePod.create(
            self._cluster, self._namespace, container=app, shareProcessNamespace=kind.shares_processes
        )

    def give_back(self, pod: LivePod, kind: PodKind) -> None:
        if len(pod.ephemeral()) >= _MOST_CONTAINERS:
            return pod.delete()
        with self._lock:
            self._idle[kind].append(pod)


def calls(pod: LivePod, token: str) -> Counter[str]:
    def read() -> list[bytes]:
        # A kubelet that has just started does not know its pods yet.
        answer = pod.cluster.request("GET", f"{pod.path}/log?container=app", tolerate=(400, 404, 500))
        return [answer.data] if answer.status == 200 else []

    (log,) = wait_until(read, f"the log of {pod.name}")
    return Counter(re.findall(rf"url:/{token}/(\w+)", log.decode(errors="replace")))


def strangers(pod: LivePod) -> list[str]:
    """The processes in the application's PID namespace that are not the pod's own."""
    name = unique("ps")
    pod.append(idler(name, command=["ps", "-o", "stat,args"], targetContainerName="app"))
    pod.wait_state(name, "terminated", 120)
    lines = wait_until(lambda: pod.log(name), "the list of processes").decode().splitlines()
    return [line for line in lines if not _THE_PODS_OWN.search(line)]
