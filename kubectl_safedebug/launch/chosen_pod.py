"""One thing to debug, by name. It is small, since a run over many pods holds one for each."""

from dataclasses import dataclass

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.text import counted
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.near_names import read_named_pod
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.plan.status.health import in_a_word, is_ready


@dataclass(frozen=True)
class ChosenPod:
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
