"""Finding a pod on the host, and how much the credentials at hand can ask about it.

A host may be virtual itself, so this follows the chain. A host pod's annotations hold a live token, which stays in
this file.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import Cancelled, SafedebugError, UsageError
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client, resource_path
from kubectl_safedebug.kube.config.kubeconfig import context_names
from kubectl_safedebug.kube.errors import ApiError, NoEphemeralContainers, Refused
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Cluster, Request
from kubectl_safedebug.virtual.detect import (
    Cache,
    Kind,
    detect,
    host_client,
    host_pod_name,
    own_host_namespace,
    run_by_kubelet,
)

_TOKEN_ANNOTATION = "vcluster.loft.sh/token-"
_ANY_TOKEN = re.compile(r"eyJ[\w-]{8,}(?:\.[\w-]*){0,2}")
K3K_LABEL = "k3k.io/clusterName"
_UID_ANNOTATION = "vcluster.loft.sh/object-uid"
_PATIENCE_WITH_A_GUESS = 5
_PATIENCE = 30
_DEEPEST = 4


class HostTrouble(Exception):
    """The host could not be asked. The text is safe to show."""


class HostRefusal(Exception):
    """The host was asked, and said no. The text is its own, and safe to show."""


class HostPod:
    def __init__(self, client: Client, raw: Json) -> None:
        self.client = client
        self._tokens: set[str] = set()
        self.latest = self._without_tokens(raw)

    @property
    def address(self) -> str:
        return f"{self.latest.namespace}/{self.latest.name}"

    @property
    def generation(self) -> Literal["old", "new"] | None:
        """Which forwarding code last wrote this pod. The annotation object-kind came with the new one, in v0.21.0."""
        if "vcluster.loft.sh/object-kind" in self.latest.annotations:
            return "new"
        return "old" if "vcluster.loft.sh/service-account-name" in self.latest.annotations else None

    def read(self, deadline: Deadline, *, retry: bool = True) -> Pod:
        with self._asking():
            raw = self.client.get(resource_path("pods", self.latest.namespace, self.latest.name), deadline, retry=retry)
        if Pod(raw).uid != self.latest.uid:
            raise HostTrouble(f"host pod {self.address} was replaced")
        self.latest = self._without_tokens(raw)
        return self.latest

    def try_empty_change(self, deadline: Deadline) -> None:
        """Whether dry runs work here at all. An access review would miss a webhook that cannot do them."""
        same_pod = [{"op": "test", "path": "/metadata/uid", "value": self.latest.uid}]
        with self._asking():
            pods.try_empty_change(self.client, self.latest.namespace, self.latest.name, same_pod, deadline)

    def dry_run(self, specs: Sequence[Json], deadline: Deadline) -> Pod:
        with self._asking():
            try:
                return self._without_tokens(pods.dry_run_containers(self.client, self.latest, specs, deadline).raw)
            except (Refused, NoEphemeralContainers) as error:
                raise HostRefusal(self._safe(error.server_message or error.message)) from None

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except Cancelled:
            raise
        except SafedebugError as error:
            # No cause is kept, since -v prints the whole chain.
            raise HostTrouble(self._safe(error.message)) from None

    def _safe(self, text: str) -> str:
        """A policy may quote the object that it refuses."""
        for token in self._tokens:
            text = text.replace(token, "[token]")
        return _ANY_TOKEN.sub("[token]", text)

    def _without_tokens(self, raw: Json) -> Pod:
        annotations = Pod(raw).annotations
        secret = {key for key in annotations if key.startswith(_TOKEN_ANNOTATION)}
        self._tokens |= {annotations[key] for key in secret if annotations[key]}
        kept = {key: value for key, value in annotations.items() if key not in secret}
        return Pod(raw | {"metadata": Pod(raw).metadata | {"annotations": kept}})


class Search:
    """Finds the host pod by the names that it may have, then by its labels. A name alone is never believed.

    Raises the client's errors when the host does not answer. Being forbidden one place does not end the search.
    """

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


class Access(NamedTuple):
    pods: tuple[HostPod, ...] = ()
    """The host pods, from the nearest to the farthest that we can read."""
    trouble: str = ""
    """Why a host that we tried gave us no host pod."""
    no_dry_run: str = ""
    """Why a dry run on the real host is not possible, although there is a host pod."""
    answered: bool = False
    """The host lets us look for pods."""
    misnamed: bool = False
    """The --host options name a file or a context that cannot be used."""
    complete: bool = False
    """The last pod is the one that really runs."""


def was_named(request: Request) -> bool:
    return bool(request.host_context or request.host_kubeconfig)


def patience(request: Request) -> float:
    return _PATIENCE if was_named(request) or request.verify_host == "require" else _PATIENCE_WITH_A_GUESS


def reach_host(client: Client, pod: Pod, kind: Kind, request: Request, deadline: Deadline) -> Access:
    deadline = deadline.within(patience(request))
    access = _next_level(client, pod, kind, request, deadline)
    while access.pods and not access.complete:
        last = access.pods[-1]
        if run_by_kubelet(last.latest) or not (outer := detect(last.client, last.latest, deadline)).virtual:
            access = access._replace(complete=True)
            break
        guess = request._replace(host_context=None, host_kubeconfig=None, host_namespace=None)
        deeper = _next_level(last.client, last.latest, outer, guess, deadline)
        if not deeper.pods or len(access.pods) == _DEEPEST:
            why = deeper.trouble or "no context for its own host is known"
            return access._replace(no_dry_run=f"the host is virtual too, and {why}")
        access = access._replace(pods=access.pods + deeper.pods)
    try:
        for each in access.pods:
            each.try_empty_change(deadline)
    except HostTrouble as trouble:
        return access._replace(no_dry_run=str(trouble))
    return access


def _next_level(client: Client, pod: Pod, kind: Kind, request: Request, deadline: Deadline) -> Access:
    dead_ends = client.learned(Cache).dead_ends
    guessed = not was_named(request) and request.verify_host != "require"
    if guessed and kind.parent in dead_ends:
        return Access(trouble=dead_ends[kind.parent])
    label = request.host_context or request.host_kubeconfig or kind.parent
    try:
        settings = _settings(client, kind, request)
        if settings is None:
            return Access()
        host = host_client(client, settings, interactive=was_named(request))
        search = Search(host, pod, kind, request.host_namespace, deadline)
        found = search.find()
    except Cancelled:
        raise
    except SafedebugError as error:
        trouble = f"host {label} cannot be asked: {error.message.rstrip('.')}"
        if guessed and kind.parent:
            dead_ends[kind.parent] = trouble
        return Access(trouble=trouble, misnamed=was_named(request) and isinstance(error, UsageError))
    if found:
        return Access((found,), answered=True)
    denial = f" in the places that we may read ({search.forbidden})" if search.forbidden else ""
    return Access(trouble=f"host {host.context} has no host pod for {pod.name}{denial}", answered=search.could_read)


def _settings(client: Client, kind: Kind, request: Request) -> Cluster | None:
    """The host's settings are built afresh: --as, --token and the like are meant for the virtual cluster alone."""
    ours = client.settings
    kubeconfig = request.host_kubeconfig or ours.kubeconfig
    context = request.host_context
    if not context and kind.parent and kind.parent in context_names(kubeconfig):
        context = kind.parent
    if not context and not request.host_kubeconfig:
        return None
    return Cluster(
        kubeconfig=kubeconfig, context=context, request_timeout=ours.request_timeout, chunk_size=ours.chunk_size
    )
