"""One thing to debug, by name. It is small, since a run over many pods holds one for each."""

from dataclasses import dataclass

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.model.pod import Pod


@dataclass(frozen=True)
class ChosenPod:
    client: Client
    namespace: str
    name: str
    is_node: bool = False
    uid: str | None = None
    """Known if the pod was chosen from a list."""
    running: bool = True

    @classmethod
    def of(cls, client: Client, pod: Pod) -> "ChosenPod":
        return cls(client, pod.namespace, pod.name, uid=pod.uid, running=pod.phase == "Running")

    @property
    def context(self) -> str:
        return self.client.context

    def read(self, deadline: Deadline) -> Pod:
        pod = pods.read_pod(self.client, self.namespace, self.name, deadline)
        if self.uid not in (None, pod.uid):
            raise SafedebugError("pod-gone", f"Pod {self.name} was replaced after it was chosen.", "Run it again.")
        return pod
