"""From names, workloads and selectors to pods: by exact name or by owner, never by a near match."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from kubectl_safedebug.base.concurrency import Deadline, in_background
from kubectl_safedebug.base.errors import ConnectionLost, SafedebugError, UsageError
from kubectl_safedebug.base.text import counted
from kubectl_safedebug.keeper.marks import SESSION_LABEL
from kubectl_safedebug.kube.client import Client, api_path, resource_path
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.kube.suggested_commands import command_line, debug_line
from kubectl_safedebug.launch.chosen_pod import ChosenPod, read_named_pod
from kubectl_safedebug.model.events import Caution, Fact, Notify
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.references import (
    DEPLOYMENT,
    NODE,
    POD,
    REPLICA_SET,
    SERVICE,
    Kind,
    Reference,
    is_built_in,
    unknown_kind,
)
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.status.health import in_a_word, is_ready, remedy
from kubectl_safedebug.plan.status.sessions import sessions_in

_MOST_NAMED = 3
_OPERATORS = {
    "In": "{key} in ({values})",
    "NotIn": "{key} notin ({values})",
    "Exists": "{key}",
    "DoesNotExist": "!{key}",
}
_VERSION = re.compile(r"v\d+(?:(?:alpha|beta)\d+)?(?:\.|$)")


def resolve(
    client: Client, request: Request, target: Reference | None, deadline: Deadline, notify: Notify
) -> list[ChosenPod]:
    """One of the request's targets, or with none its selector."""
    if target is None:
        return selected(client, request.selector, deadline, notify)
    if request.resume:
        return with_sessions(client, request._replace(targets=(target,)), deadline)
    if target.kind is POD and len(request.clusters) > 1:
        # Read now, so that a dead cluster takes no turn from a live one.
        return [ChosenPod.of(client, one_pod(client, target, deadline, notify))]
    return pods_to_debug(client, target, deadline, notify, every=request.all)


def pods_to_debug(
    client: Client, reference: Reference, deadline: Deadline, notify: Notify, *, every: bool = False
) -> list[ChosenPod]:
    """A named pod or node costs no request."""
    namespace = reference.namespace or client.namespace
    if reference.kind in (POD, NODE):
        return [ChosenPod(client, namespace, reference.name, is_node=reference.kind is NODE)]
    if every:
        return _living(client, pods_of(client, reference, deadline), f"{reference} in namespace {namespace}", notify)
    return [ChosenPod.of(client, one_pod(client, reference, deadline, notify))]


def selected(client: Client, selector: str | None, deadline: Deadline, notify: Notify) -> list[ChosenPod]:
    found = pods_in(client, client.namespace, selector, deadline)
    return _living(client, found, f"{f'-l {selector} in ' if selector else ''}namespace {client.namespace}", notify)


def one_pod(client: Client, reference: Reference, deadline: Deadline, notify: Notify) -> Pod:
    pod, unready = best_pod(client, reference, deadline)
    if reference.kind is not POD:
        notify(Fact(f"Using pod {pod.name} of {reference}."))
    if unready:
        notify(Caution(f"{unready.message} {unready.fix}"))
    return pod


def best_pod(client: Client, reference: Reference, deadline: Deadline) -> tuple[Pod, Finding | None]:
    """A ready one first. The finding names the others that are not ready, since the trouble is likely there."""
    unready: list[tuple[bool, str, str, str]] = []

    def rank(pod: Pod) -> tuple[bool, bool, bool, str]:
        if not (_is_over(pod) or is_ready(pod)):
            way = remedy(pod)
            options = way.options if way else None
            command = command_line("doctor", client, pod) if options is None else debug_line(client, pod, *options)
            unready.append((options is None, pod.name, in_a_word(pod), command))
        return _is_over(pod), pod.phase != "Running", not is_ready(pod), pod.name

    if (pod := min(pods_of(client, reference, deadline), key=rank, default=None)) is None:
        raise SafedebugError("no-pods", f"{reference} has no pods.", f"See `kubectl describe {reference}`.")
    if not (others := sorted(each for each in unready if each[1] != pod.name)):
        return pod, None
    named = ", ".join(f"{name} ({state})" for _, name, state, _ in others[:_MOST_NAMED])
    more = f", and {len(others) - _MOST_NAMED} more" if others[_MOST_NAMED:] else ""
    message = f"Not ready in {reference}: {named}{more}."
    fix = f"To debug {'the first' if others[1:] else 'it'}: {others[0][3]}"
    return pod, Finding("replicas", "warning", message, fix, "not-ready")


def with_sessions(client: Client, request: Request, deadline: Deadline) -> list[ChosenPod]:
    """For `resume` and `stop`: a workload means that one of its pods which holds a live debug session."""
    (reference,) = request.targets
    if reference.kind is POD:
        return [ChosenPod(client, reference.namespace or client.namespace, reference.name)]
    found = [
        ChosenPod.of(client, pod)
        for pod in pods_of(client, reference, deadline)
        if any(each.stoppable and request.session in (None, each.id) for each in sessions_in(pod))
    ]
    if len(found) > 1 and not (request.all_sessions or request.all):
        raise SafedebugError(
            "several-sessions",
            f"Several pods of {reference} have a live debug session: {', '.join(each.name for each in found)}.",
            "Name the pod, or give --session ID. `stop` also takes --all-sessions.",
        )
    if request.resume and not found:
        raise SafedebugError(
            "no-such-session", f"No pod of {reference} has such a debug session.", "See `kubectl safedebug list`."
        )
    return found


def pods_of(client: Client, reference: Reference, deadline: Deadline) -> Iterator[Pod]:
    """For a node: the pods that we created on it."""
    namespace = reference.namespace or client.namespace
    if reference.kind is POD:
        yield read_named_pod(client, namespace, reference.name, deadline)
        return
    if reference.kind is NODE:
        ours = pods_in(client, namespace, SESSION_LABEL, deadline, fields=f"spec.nodeName={reference.name}")
        yield from (pod for pod in ours if pod.name.startswith("node-debugger-"))
        return
    kind = reference.kind
    if kind.custom:
        resource = discover(client, kind, deadline)
        workload = _read(client, reference, resource.path(namespace, reference.name), namespace, deadline)
        selector = _selector(selector_of(client, resource, workload, deadline), reference)
        yield from pods_in(client, namespace, selector, deadline)
        return
    path = resource_path(kind.plural, namespace, reference.name, group=kind.group)
    workload = _read(client, reference, path, namespace, deadline)
    written = (workload.get("spec") or {}).get("selector") or {}
    selector = _selector({"matchLabels": written} if kind is SERVICE else written, reference)
    owners = {workload["metadata"]["uid"]}
    if reference.kind is DEPLOYMENT:
        path = resource_path(REPLICA_SET.plural, namespace, group=REPLICA_SET.group)
        query = {"labelSelector": selector}
        sets = (item["metadata"] for item in client.pages(path, deadline, query=query, metadata_only=True))
        owners = {metadata["uid"] for metadata in sets if _owned(metadata, owners)}
    for pod in pods_in(client, namespace, selector, deadline):
        if reference.kind is SERVICE or _owned(pod.metadata, owners):
            yield pod


def pods_in(
    client: Client, namespace: str | None, labels: str | None, deadline: Deadline, *, fields: str | None = None
) -> Iterator[Pod]:
    """By these selectors. No namespace means all."""
    query = {key: value for key, value in (("labelSelector", labels), ("fieldSelector", fields)) if value}
    return map(Pod, client.pages(resource_path("pods", namespace), deadline, query=query))


def _read(client: Client, reference: Reference, path: str, namespace: str, deadline: Deadline) -> Json:
    try:
        return client.get(path, deadline)
    except ApiError as error:
        if error.status != 404:
            raise
        raise SafedebugError(
            "no-such-target",
            f"There is no {reference} in namespace {namespace}.",
            f"Check -n, and see `kubectl get {path.split('/')[-2]}`.",
        ) from error


def _selector(selector: Json | str, reference: Reference) -> str:
    if isinstance(selector, str):
        return selector
    terms = [f"{key}={value}" for key, value in (selector.get("matchLabels") or {}).items()]
    for term in selector.get("matchExpressions") or []:
        terms.append(_OPERATORS[term["operator"]].format(key=term["key"], values=",".join(term.get("values") or [])))
    if not terms:
        raise SafedebugError("no-pods", f"{reference} has no selector, so it has no pods.", "Name a pod, or use -l.")
    return ",".join(terms)


def _owned(metadata: Json, owners: set[str]) -> bool:
    return any(owner.get("uid") in owners for owner in metadata.get("ownerReferences") or [])


def _is_over(pod: Pod) -> bool:
    return pod.deleting or pod.has_finished


def _living(client: Client, found: Iterable[Pod], what: str, notify: Notify) -> list[ChosenPod]:
    chosen_pods, over = [], 0
    for pod in found:
        if _is_over(pod):
            over += 1
        else:
            chosen_pods.append(ChosenPod.of(client, pod))
    if over:
        notify(Fact(f"Leaving out {counted(over, 'pod')}, finished or being deleted."))
    if not chosen_pods:
        raise SafedebugError("no-pods", f"No live pod matches {what}.", "Check the name or selector, and -n.")
    # One that has to be waited for must not take the turn of one that is ready.
    return sorted(chosen_pods, key=lambda chosen: not chosen.running)


class Resource(NamedTuple):
    """A kind of workload that only the cluster knows, such as an Argo Rollout."""

    group: str
    version: str
    plural: str
    scales: bool

    def path(self, namespace: str, name: str, subresource: str | None = None) -> str:
        return resource_path(self.plural, namespace, name, subresource, group=self.group, version=self.version)


def discover(client: Client, kind: Kind, deadline: Deadline) -> Resource:
    """By its name, plural or short name, as kubectl does."""
    wanted = kind.group.removeprefix(found[0]) if (found := _VERSION.match(kind.group)) else kind.group
    groups = [
        each
        for each in client.get("/apis", deadline).get("groups") or []
        if (each["name"] == wanted if wanted else not is_built_in(each["name"]))
    ]
    asked = [in_background(partial(_in_group, client, each, kind.singular, deadline)) for each in groups]
    matches = [resource for each in asked if (resource := each.result())]
    if not matches:
        raise unknown_kind(".".join(filter(None, (kind.singular, kind.group))))
    if matches[1:]:
        names = ", ".join(f"{each.plural}.{each.group}" for each in matches)
        raise UsageError(f"Several kinds are called {kind.singular}.", f"Use one of: {names}.")
    return matches[0]


def selector_of(client: Client, resource: Resource, workload: Json, deadline: Deadline) -> Json | str:
    """What its `scale` gives an autoscaler, or else what stands in the usual places."""
    if resource.scales:
        with suppress(ApiError):
            metadata = workload["metadata"]
            scale = client.get(resource.path(metadata["namespace"], metadata["name"], "scale"), deadline)
            if selector := (scale.get("status") or {}).get("selector"):
                return str(selector)
    spec, status = workload.get("spec") or {}, workload.get("status") or {}
    places = (spec.get("selector"), status.get("selector"), status.get("labelSelector"))
    found = next((each for each in places if each and isinstance(each, str | dict)), {})
    plain = isinstance(found, dict) and all(isinstance(value, str) for value in found.values())
    return {"matchLabels": found} if plain else found


def _in_group(client: Client, group: Json, word: str, deadline: Deadline) -> Resource | None:
    """The preferred version comes first, and need not have every kind."""
    for version in (each["version"] for each in group.get("versions") or []):
        try:
            served = client.get(api_path(group["name"], version), deadline, retry=False).get("resources") or []
        except (ApiError, ConnectionLost):
            # An extension that is down, as the metrics server often is, must not hide the others.
            continue
        names = {each["name"] for each in served}
        for each in served:
            spellings = (each["name"], each.get("singularName"), each["kind"].lower(), *(each.get("shortNames") or []))
            if word in spellings and each.get("namespaced") and "/" not in each["name"]:
                return Resource(group["name"], version, each["name"], f"{each['name']}/scale" in names)
    return None
