"""How much of the host the credentials at hand can reach. A host may be virtual itself, so this follows the chain."""

from dataclasses import dataclass, replace

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import Cancelled, SafedebugError, UsageError
from kubectl_safedebug.base.options import Cluster, Options
from kubectl_safedebug.base.pod import Pod
from kubectl_safedebug.cluster.client import Client
from kubectl_safedebug.cluster.kubeconfig import context_names
from kubectl_safedebug.virtual.detect import Kind, detect, run_by_kubelet
from kubectl_safedebug.virtual.host_pod import HostPod, HostTrouble
from kubectl_safedebug.virtual.locate import Search
from kubectl_safedebug.virtual.memory import host_client, memory_of

_PATIENCE_WITH_A_GUESS = 5
_PATIENCE = 30
_DEEPEST = 4


@dataclass(frozen=True)
class Access:
    pods: tuple[HostPod, ...] = ()
    """From the nearest host pod to the farthest that we can read."""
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


def was_named(options: Options) -> bool:
    return bool(options.host_context or options.host_kubeconfig)


def patience(options: Options) -> float:
    return _PATIENCE if was_named(options) or options.verify_host == "require" else _PATIENCE_WITH_A_GUESS


def reach_host(client: Client, pod: Pod, kind: Kind, options: Options, deadline: Deadline) -> Access:
    deadline = deadline.within(patience(options))
    access = _next_level(client, pod, kind, options, deadline)
    while access.pods and not access.complete:
        last = access.pods[-1]
        if run_by_kubelet(last.latest) or not (outer := detect(last.client, last.latest, deadline)).virtual:
            access = replace(access, complete=True)
            break
        guess = replace(options, host_context=None, host_kubeconfig=None, host_namespace=None)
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


def _next_level(client: Client, pod: Pod, kind: Kind, options: Options, deadline: Deadline) -> Access:
    dead_ends = memory_of(client).dead_ends
    guessed = not was_named(options) and options.verify_host != "require"
    if guessed and kind.parent in dead_ends:
        return Access(trouble=dead_ends[kind.parent])
    label = options.host_context or options.host_kubeconfig or kind.parent
    try:
        settings = _settings(client, kind, options)
        if settings is None:
            return Access()
        host = host_client(client, settings, interactive=was_named(options))
        search = Search(host, pod, kind, options.host_namespace, deadline)
        found = search.find()
    except Cancelled:
        raise
    except SafedebugError as error:
        trouble = f"host {label} cannot be asked: {error.message.rstrip('.')}"
        if guessed and kind.parent:
            dead_ends[kind.parent] = trouble
        return Access(trouble=trouble, misnamed=was_named(options) and isinstance(error, UsageError))
    if found:
        return Access((found,), answered=True)
    denial = f" in the places that we may read ({search.forbidden})" if search.forbidden else ""
    return Access(trouble=f"host {host.context} has no host pod for {pod.name}{denial}", answered=search.could_read)


def _settings(client: Client, kind: Kind, options: Options) -> Cluster | None:
    """Built afresh: --as, --token, --server and the like are meant for the virtual cluster alone."""
    ours = client.settings
    kubeconfig = options.host_kubeconfig or ours.kubeconfig
    context = options.host_context
    if not context and kind.parent and kind.parent in context_names(kubeconfig):
        context = kind.parent
    if not context and not options.host_kubeconfig:
        return None
    return Cluster(
        kubeconfig=kubeconfig, context=context, request_timeout=ours.request_timeout, chunk_size=ours.chunk_size
    )
