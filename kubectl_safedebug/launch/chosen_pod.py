"""One thing to debug, by name; and if there is no such pod, which was probably meant."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.text import counted, nearest
from kubectl_safedebug.kube.client import Client, resource_path
from kubectl_safedebug.kube.errors import ApiError, NoSuchPod
from kubectl_safedebug.kube.pods import read_pod
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.plan.status.health import in_a_word, is_ready

_SECONDS, _MOST_PODS = 2, 2000
_WORKLOADS = {"ReplicaSet": "rs", "StatefulSet": "sts", "DaemonSet": "ds", "Job": "job"}


class ChosenPod(NamedTuple):
    """It is small, since a run over many pods holds one for each."""

    client: Client
    namespace: str
    name: str
    is_node: bool = False
    uid: str | None = None
    """Known if the pod was chosen from a list."""
    running: bool = True
    state: str = ""
    """In a few words, for one who picks from a list."""
    label: str = ""
    """A name that nothing else in its run has."""

    @classmethod
    def of(cls, client: Client, pod: Pod) -> "ChosenPod":
        return cls(client, pod.namespace, pod.name, uid=pod.uid, running=pod.phase == "Running", state=_state(pod))

    @property
    def context(self) -> str:
        return self.client.context

    @property
    def full_name(self) -> str:
        return f"node/{self.name}" if self.is_node else f"{self.namespace}/{self.name}"

    def read(self, deadline: Deadline) -> Pod:
        pod = read_named_pod(self.client, self.namespace, self.name, deadline)
        if self.uid not in (None, pod.uid):
            raise SafedebugError("pod-gone", f"Pod {self.name} was replaced after it was chosen.", "Run it again.")
        return pod


def _state(pod: Pod) -> str:
    statuses = [pod.status_of(each["name"]) for each in pod.containers]
    ready = sum(bool(each.get("ready")) for each in statuses)
    restarts = sum(each.get("restartCount", 0) for each in [*statuses, *pod.status.get("initContainerStatuses", [])])
    words = f"{ready}/{len(statuses)} ready, {counted(restarts, 'restart')}"
    return words if is_ready(pod) else f"{words}; {in_a_word(pod)}"


def read_named_pod(client: Client, namespace: str, name: str, deadline: Deadline) -> Pod:
    try:
        return read_pod(client, namespace, name, deadline)
    except NoSuchPod as error:
        with suppress(ApiError, DeadlineExceeded):
            found = client.pages(resource_path("pods", namespace), deadline.within(_SECONDS), metadata_only=True)
            if meant := probably_meant(name, (each["metadata"] for each in islice(found, _MOST_PODS))):
                error.fix = f"Did you mean {meant}? Otherwise check -n and --context."
        raise


def probably_meant(name: str, pods: Iterable[Json]) -> str | None:
    """A pod or its workload. `pods` are their metadata."""
    targets: dict[str, str] = {}
    for metadata in pods:
        targets[metadata["name"]] = metadata["name"]
        if workload := _workload(metadata):
            targets.setdefault(workload.partition("/")[2], workload)
    begun = min((each for each in targets if each.startswith(name)), key=lambda each: (len(each), each), default=None)
    return targets.get(begun or nearest(name, targets) or "")


def _workload(metadata: Json) -> str | None:
    owner = next((each for each in metadata.get("ownerReferences") or [] if each.get("kind") in _WORKLOADS), None)
    if owner is None:
        return None
    if owner["kind"] == "ReplicaSet" and (suffix := (metadata.get("labels") or {}).get("pod-template-hash")):
        return f"deploy/{owner['name'].removesuffix(f'-{suffix}')}"
    return f"{_WORKLOADS[owner['kind']]}/{owner['name']}"
