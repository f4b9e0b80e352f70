"""Find the host pod: by the names that it may have, then by its labels. A name alone is never believed."""

from collections.abc import Iterator

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.kube.paths import resource_path
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.virtual.detect import Kind
from kubectl_safedebug.virtual.host_pod import HostPod
from kubectl_safedebug.virtual.naming import host_pod_name, own_host_namespace

K3K_LABEL = "k3k.io/clusterName"
_UID_ANNOTATION = "vcluster.loft.sh/object-uid"


class Search:
    """Raises the client's errors when the host does not answer. Being forbidden one place does not end the search."""

    def __init__(self, host: Client, pod: Pod, kind: Kind, namespace: str | None, deadline: Deadline) -> None:
        self._host, self._pod, self._kind, self._deadline = host, pod, kind, deadline
        self._chosen = namespace
        hinted = [each.namespace for each in kind.instances if each.namespace]
        self._namespaces = [namespace] if namespace else list(dict.fromkeys([*hinted, host.namespace]))
        self.forbidden = ""
        """The host's words for the first request that it forbade."""
        self.could_read = False

    def find(self) -> HostPod | None:
        tried = set()
        for place in self._places():
            if place not in tried:
                tried.add(place)
                raw = self._read(*place)
                if raw and self._is_ours(Pod(raw)):
                    return HostPod(self._host, raw)
        return None

    def _places(self) -> Iterator[tuple[str, str]]:
        pod, system = self._pod, self._kind.system
        if system not in ("k3k", "virtual-kubelet"):
            yield from self._by_name()
            yield from self._listed(f"vcluster.loft.sh/namespace={pod.namespace}", same_node=True)
        if system != "vcluster":
            yield from self._listed(K3K_LABEL, same_node=False)

    def _by_name(self) -> Iterator[tuple[str, str]]:
        pod, kind = self._pod, self._kind
        renamed = [host_pod_name(pod.name, pod.namespace, each.name) for each in kind.instances]
        for namespace in self._namespaces:
            for name in filter(None, [kind.host_pod, *renamed]):
                yield namespace, name
        for each in kind.instances:
            for installed_in in dict.fromkeys(filter(None, [each.namespace, self._chosen])):
                yield own_host_namespace(pod.namespace, each.name, installed_in), pod.name
        # Namespace sync keeps the pod's name, and often its namespace's.
        yield self._chosen or pod.namespace, pod.name

    def _listed(self, labels: str, *, same_node: bool) -> Iterator[tuple[str, str]]:
        query = {"labelSelector": labels}
        if same_node and self._pod.node:
            query["fieldSelector"] = f"spec.nodeName={self._pod.node}"
        for namespace in [*self._namespaces, *([] if self._chosen else [None])]:
            try:
                path = resource_path("pods", namespace)
                for item in map(Pod, self._host.pages(path, self._deadline, query=query, metadata_only=True)):
                    if self._claims_to_be_ours(item):
                        yield item.namespace, item.name
                self.could_read = True
            except ApiError as error:
                self._note(error)

    def _read(self, namespace: str, name: str) -> Json | None:
        try:
            raw = self._host.get(resource_path("pods", namespace, name), self._deadline, retry=False)
        except ApiError as error:
            self._note(error)
            return None
        self.could_read = True
        return raw

    def _note(self, error: ApiError) -> None:
        if error.status not in (403, 404):
            raise error
        self.could_read |= error.status == 404
        if error.status == 403:
            self.forbidden = self.forbidden or error.server_message

    def _claims_to_be_ours(self, other: Pod) -> bool:
        notes, pod = other.annotations, self._pod
        if _UID_ANNOTATION in notes:
            return notes[_UID_ANNOTATION] == pod.uid
        return K3K_LABEL in other.labels and (notes.get("k3k.io/namespace"), notes.get("k3k.io/name")) == (
            pod.namespace,
            pod.name,
        )

    def _is_ours(self, other: Pod) -> bool:
        """k3k records no UID, and two of its clusters may have such a pod. The runtime's IDs are as unique."""
        if not self._claims_to_be_ours(other):
            return False
        return _UID_ANNOTATION in other.annotations or bool(_container_ids(other) & _container_ids(self._pod))


def _container_ids(pod: Pod) -> set[str]:
    statuses = [*(pod.status.get("containerStatuses") or []), *(pod.status.get("initContainerStatuses") or [])]
    earlier = [(status.get("lastState") or {}).get("terminated") or {} for status in statuses]
    return {each["containerID"] for each in statuses + earlier if each.get("containerID")}
