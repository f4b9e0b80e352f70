"""How much of the host the credentials at hand can reach. A host may be virtual itself, so this follows the chain."""

from dataclasses import dataclass, replace

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import Cancelled, SafedebugError, UsageError
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.config.kubeconfig import context_names
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.request import Cluster, Request
from kubectl_safedebug.virtual.cache import Cache, host_client
from kubectl_safedebug.virtual.detect import Kind, detect, run_by_kubelet
from kubectl_safedebug.virtual.host_pod import HostPod, HostTrouble, Search

_PATIENCE_WITH_A_GUESS = 5
_PATIENCE = 30
_DEEPEST = 4


@dataclass(frozen=True)
class Access:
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
            access = replace(access, complete=True)
            break
        guess = request._replace(host_context=None, host_kubeconfig=None, host_namespace=None)
        deeper = _next_level(last.client, last.latest, outer, guess, deadline)
        if not deeper.pods or len(access.pods) == _DEEPEST:
            why = deeper.trouble or "no context for its own host is known"
            return replace(access, no_dry_run=f"the host is virtual too, and {why}")
        access = replace(access, pods=access.pods + deeper.pods)
    try:
        for each in access.pods:
            each.try_empty_change(deadline)
    except HostTrouble as trouble:
        return replace(access, no_dry_run=str(trouble))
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
