"""Which kind of cluster runs this pod. Any one sign may be hidden, and none needs more than a tenant's permissions.

A vcluster passes log requests on to its host, so a tenant can put two questions to the host pod.
"""

import hashlib
import re
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from kubectl_safedebug.base.concurrency import Deadline, in_background
from kubectl_safedebug.base.errors import SafedebugError, unless_it_fails
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client, connect, resource_path
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Cluster

NODE_DOMAIN = ".nodes.vcluster.com"
System = Literal["ordinary", "private-nodes", "unknown", "vcluster", "k3k", "virtual-kubelet", "liqo", "virtualcluster"]
_Answer = TypeVar("_Answer")
_PATIENCE = 5

TITLES: dict[System, str] = {
    "ordinary": "an ordinary cluster",
    "private-nodes": "a vcluster with nodes of its own, which behaves like an ordinary cluster",
    "unknown": "a cluster of unknown kind",
    "vcluster": "a vcluster",
    "k3k": "a k3k cluster",
    "virtual-kubelet": "a virtual kubelet",
    "liqo": "a remote cluster, through Liqo",
    "virtualcluster": "a VirtualCluster",
}
_NO_SUCH_CONTAINER = "safedebug-probe-no-such-container"
_NOT_VALID = re.compile(r"container \S+ is not valid for pod ([a-z0-9.-]+)")


@dataclass
class Cache:
    """What one client has found out, so that a request for many pods does not ask again for each."""

    keeps_names: bool = False
    """A log request was answered under the pod's own name."""
    nodes: dict[str, Json] = field(default_factory=dict)
    nodes_forbidden: bool = False
    dead_ends: dict[str, str] = field(default_factory=dict)
    """Guessed host contexts that did not answer, and why."""
    hosts: dict[Cluster, Client] = field(default_factory=dict)


_LOCK = threading.RLock()


def host_client(client: Client, host: Cluster, *, interactive: bool) -> Client:
    """One connection and one login for all pods of `client`, closed along with it."""
    with _LOCK:
        hosts = client.learned(Cache).hosts
        if host not in hosts:
            # No callback: a host's warnings could quote the host pod, token and all.
            hosts[host] = client.cleanup.enter_context(connect(host, interactive=interactive))
        return hosts[host]


class Instance(NamedTuple):
    """One vcluster, and the host namespace that it is installed in. Both are hints until a UID confirms them."""

    name: str
    namespace: str | None = None


def read_context(context: str) -> tuple[Instance, str] | None:
    """The vcluster and the parent context that `vcluster connect` wrote into a context's name."""
    fields = context.split("_", 3)
    if len(fields) < 4 or not all(fields[:3]):
        return None
    prefix, name, place, parent = fields
    if prefix == "vcluster":
        return Instance(name, place), parent
    # For the platform's two prefixes the third field is a project.
    return (Instance(name), parent) if prefix in ("vcluster-platform", "vcluster-pro") else None


def read_certificate(names: Collection[str]) -> list[Instance] | None:
    """None unless this is a vcluster's serving certificate. Extra names can make it fit several instances."""
    if "*" + NODE_DOMAIN not in names:
        return None
    scoped = [name.removeprefix("*.").removesuffix(NODE_DOMAIN) for name in names if name.endswith(NODE_DOMAIN)]
    services = [name for name in names if name.split(".")[0] not in ("kubernetes", "konnectivity", "*")]
    pairs = (name.split(".") for name in dict.fromkeys(scoped + services))
    return [Instance(*pair) for pair in pairs if len(pair) == 2]


def host_pod_name(pod: str, namespace: str, vcluster: str) -> str:
    whole = f"{pod}-x-{namespace}-x-{vcluster}"
    return whole if len(whole) <= 63 else f"{whole[:52]}-{_digest(whole)[:10]}".replace(".-", "-")


def own_host_namespace(namespace: str, vcluster: str, installed_in: str) -> str:
    """In multi-namespace mode each virtual namespace gets one on the host, and pods keep their names."""
    return f"vcluster-{_digest(namespace)[:8]}-{_digest(f'{installed_in}x{vcluster}')[:8]}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class Signs(NamedTuple):
    context: str = ""
    certificate: Collection[str] = ()
    answering_pod: str | None = None
    node: Json | None = None


class Kind(NamedTuple):
    system: System
    evidence: str
    instances: tuple[Instance, ...] = ()
    parent: str | None = None
    """The context that is probably the host's."""
    host_pod: str | None = None

    @property
    def virtual(self) -> bool:
        return self.system not in ("ordinary", "private-nodes", "unknown")

    @property
    def never_forwards(self) -> bool:
        return self.system in ("liqo", "virtualcluster")


def detect(client: Client, pod: Pod, deadline: Deadline) -> Kind:
    """Takes at most two requests, side by side, unless one of them fails."""
    deadline = deadline.within(_PATIENCE)
    # A kubelet's own signature makes a second try pointless.
    tries = 1 if run_by_kubelet(pod) else 3
    node = in_background(lambda: _quietly(lambda: _node(client, pod, deadline), tries, deadline))
    answering = _quietly(lambda: _answering_pod(client, pod, deadline), tries, deadline)
    certificate = _quietly(lambda: client.certificate_names(deadline), 1, deadline)
    node.exception()
    deadline.raise_if_cancelled()
    return classify(pod, Signs(client.context, certificate or (), answering, node.result()))


def classify(pod: Pod, signs: Signs) -> Kind:
    named, certified = read_context(signs.context), read_certificate(signs.certificate)
    instances = tuple(dict.fromkeys([*(named[:1] if named else ()), *(certified or ())]))
    hint = "its serving certificate" if certified is not None else "the context's name" if named else ""
    kind = _relative(pod, signs) or _synced(pod, signs) or _unproven(pod, signs, hint)
    host_pod = signs.answering_pod if signs.answering_pod != pod.name else None
    return kind._replace(instances=instances, parent=(named[1] or None) if named else None, host_pod=host_pod)


def run_by_kubelet(pod: Pod) -> bool:
    return _status_writers(pod) == {"kubelet"}


def _relative(pod: Pod, signs: Signs) -> Kind | None:
    labels = _node_labels(signs)
    if pod.labels.get("liqo.io/shadowPod") == "true":
        return Kind("liqo", "the pod's label liqo.io/shadowPod")
    if labels.get("tenancy.x-k8s.io/virtualnode") == "true":
        return Kind("virtualcluster", "the node's label tenancy.x-k8s.io/virtualnode")
    if "k3k-kubelet" in _status_writers(pod):
        return Kind("k3k", "k3k writes the pod's status")
    if labels.get("type") == "virtual-kubelet":
        return Kind("virtual-kubelet", "the node's label type=virtual-kubelet")
    if "virtual-kubelet" in _status_writers(pod):
        return Kind("virtual-kubelet", "a virtual kubelet writes the pod's status")
    return None


def _synced(pod: Pod, signs: Signs) -> Kind | None:
    """Signs that only a vcluster with host pods gives."""
    addresses = ((signs.node or {}).get("status") or {}).get("addresses") or []
    if signs.answering_pod not in (None, pod.name):
        return Kind("vcluster", f"its logs come from host pod {signs.answering_pod}")
    if _node_labels(signs).get("vcluster.loft.sh/fake-node") == "true":
        return Kind("vcluster", "its node is a fake one")
    if any(str(entry.get("address")).endswith(NODE_DOMAIN) for entry in addresses):
        return Kind("vcluster", "its node's address")
    if "vcluster" in _status_writers(pod):
        return Kind("vcluster", "vcluster writes the pod's status")
    return None


def _unproven(pod: Pod, signs: Signs, hint: str) -> Kind:
    """A vcluster with private nodes has the context name and the certificate too, but no host pod."""
    if run_by_kubelet(pod):
        return Kind("private-nodes" if hint else "ordinary", "a kubelet writes the pod's status")
    if hint and "konnectivity" in signs.certificate:
        return Kind("private-nodes", "its certificate has the names for private nodes")
    if hint and signs.node and signs.answering_pod and not _status_writers(pod):
        return Kind("private-nodes", "its node is real, and serves the pod's logs")
    if hint:
        return Kind("vcluster", hint)
    if signs.answering_pod or signs.node:
        return Kind("ordinary", "nothing points to a host")
    return Kind("unknown", "neither the pod's log nor its node could be read")


def _status_writers(pod: Pod) -> set[str]:
    """The API server records which program wrote each field."""
    entries = pod.metadata.get("managedFields") or []
    written = ((entry.get("manager"), (entry.get("fieldsV1") or {}).get("f:status") or {}) for entry in entries)
    return {str(manager) for manager, fields in written if fields.keys() & {"f:containerStatuses", "f:startTime"}}


def _node_labels(signs: Signs) -> dict[str, str]:
    return ((signs.node or {}).get("metadata") or {}).get("labels") or {}


def _answering_pod(client: Client, pod: Pod, deadline: Deadline) -> str | None:
    memory = client.learned(Cache)
    if memory.keeps_names:
        return pod.name
    name = answering_pod(client, pod, deadline)
    memory.keeps_names |= name == pod.name
    return name


def _node(client: Client, pod: Pod, deadline: Deadline) -> Json | None:
    memory = client.learned(Cache)
    if not pod.node or memory.nodes_forbidden:
        return None
    if pod.node not in memory.nodes:
        try:
            node = client.get(resource_path("nodes", name=pod.node), deadline, retry=False)
        except ApiError as error:
            memory.nodes_forbidden |= error.status == 403
            raise
        addresses = (node.get("status") or {}).get("addresses")
        labels = (node.get("metadata") or {}).get("labels")
        memory.nodes[pod.node] = {"metadata": {"labels": labels}, "status": {"addresses": addresses}}
    return memory.nodes[pod.node]


def _quietly(ask: Callable[[], _Answer], tries: int, deadline: Deadline) -> _Answer | None:
    """A sign that cannot be read is no sign. The client's own retries would announce themselves."""
    for attempt in range(tries):
        if deadline.cancellation.wait(deadline.remaining(0.3 * attempt)) or deadline.expired:
            break
        try:
            return ask()
        except SafedebugError as error:
            if isinstance(error, ApiError) and error.status < 429:
                break
    return None


def answering_pod(client: Client, pod: Pod, deadline: Deadline) -> str | None:
    """The name of the pod that really serves this pod's logs. Raises if the request itself failed."""
    try:
        pods.read_log(client, pod, _NO_SUCH_CONTAINER, deadline, retry=False, limitBytes="1")
    except ApiError as error:
        if found := _NOT_VALID.search(error.server_message):
            return found[1]
        if error.status == 404 and error.details.get("kind") == "pods":
            return error.details.get("name") or None
        raise
    return None


def is_on_host(client: Client, pod: Pod, container: str, deadline: Deadline) -> bool | None:
    """Whether the host pod has the container. None if the answer proves nothing, such as when logs are forbidden."""
    with unless_it_fails():
        try:
            pods.read_log(client, pod, container, deadline.within(_PATIENCE), retry=False, limitBytes="1")
            return True
        except ApiError as error:
            if _NOT_VALID.search(error.server_message):
                return False
            # The kubelet's words for a container that it knows, but that has no log yet.
            if error.status == 400 and f'container "{container}" in pod' in error.server_message:
                return True
    return None
