"""Every permission that a run needs, asked for before the first write.

An access review is advice, and the real request is the authority. So exec and attach are tried instead of reviewed,
and a review's no to another subresource is tried too: some gateways review as if there were no subresources.
"""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from kubectl_safedebug.base.concurrency import Deadline, in_background
from kubectl_safedebug.base.errors import Cancelled, ConnectionLost, DeadlineExceeded, SafedebugError
from kubectl_safedebug.keeper.commands import wrapped
from kubectl_safedebug.keeper.marks import read_marks
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client, resource_path
from kubectl_safedebug.kube.errors import ApiError, NoSuchPod, Refused
from kubectl_safedebug.kube.reviews import is_allowed
from kubectl_safedebug.kube.streams.handshake import LacksVerb, StreamRequest
from kubectl_safedebug.kube.streams.opening import probe, uses_spdy
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.request import Request


class StreamUse(NamedTuple):
    """An exec or attach of the run, in all that a policy may judge it by."""

    command: tuple[str, ...] | None
    """None attaches."""
    stdin: bool
    tty: bool
    container: str | None
    """Its name, if the user chose one or it exists already."""

    @property
    def subresource(self) -> str:
        return "attach" if self.command is None else "exec"

    def __repr__(self) -> str:
        """A command may hold a secret."""
        return f"StreamUse({self.subresource})"


def stream_use(subresource: str, request: Request) -> StreamUse:
    direct = request.runs_direct and request.attach
    if subresource == "attach":
        return StreamUse(None, request.stdin or not direct, request.tty and direct, request.container)
    tty = request.tty and not direct
    # The wrapper runs nothing before its first line of input, and a probe sends none.
    command = wrapped(request.command or ["sh"], "probe", "terminal" if tty else "none")
    return StreamUse(tuple(command), True, tty, request.container)


def try_stream(client: Client, namespace: str, pod_name: str, use: StreamUse, deadline: Deadline) -> bool:
    """Raises the refusal that the real stream would get. False if that could not be learned."""

    def try_with(container: str) -> bool:
        return probe(client, StreamRequest(namespace, pod_name, container, use.command, use.stdin, use.tty), deadline)

    try:
        return try_with(f"debug-probe-{os.urandom(4).hex()}")
    except Refused as refusal:
        try:
            existing = pods.read_pod(client, namespace, pod_name, deadline).container(use.container or "")
        except NoSuchPod:
            # A policy that looks at the pod cannot judge one that we have yet to create.
            if "not found" in refusal.server_message or "could not find" in refusal.server_message:
                return False
            existing = None
        # Of the containers that exist, only one with a keeper takes no harm from a probe.
        if use.container is None or (existing and not ((marks := read_marks(existing)) and not marks.direct)):
            raise
    # A policy may allow just some names.
    return try_with(use.container)


class Permission(NamedTuple):
    verb: str
    resource: str
    name: str | None = None
    stream: StreamUse | None = None

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}"


_lock = threading.Lock()


class _Reviews(dict[tuple[str, Permission], Future[bool | None]]):
    """By namespace and permission."""


def stream_permissions(pod: str, subresources: Sequence[str], request: Request | None = None) -> list[Permission]:
    uses = [stream_use(each, request or Request()) for each in subresources]
    return [Permission("create", f"pods/{each.subresource}", pod, each) for each in uses]


def needed_permissions(name: str, request: Request, *, node: bool = False) -> list[Permission]:
    """`name` is the pod that was pointed at. Reading it needs no check: that is the first request anyway."""
    needs = Needs.of(request, node=node)
    where = request.copy_to or name
    permissions = []
    if needs.creates_pod:
        permissions += [Permission("create", "pods"), Permission("delete", "pods", name if request.replace else where)]
        permissions.append(Permission("get", "pods", where))
    if not needs.adds_containers:
        return permissions
    if not needs.creates_pod or request.replace:
        permissions.append(Permission("patch", "pods/ephemeralcontainers", where))
    if needs.keepers or request.attach:
        permissions += stream_permissions(where, ("attach", "exec") if needs.keepers else ("attach",), request)
    if needs.log:
        permissions.append(Permission("get", "pods/log", where))
    return permissions


def check_permissions(client: Client, namespace: str, permissions: Sequence[Permission], deadline: Deadline) -> Finding:
    checks = {each: in_background(partial(_granted, client, namespace, each, deadline)) for each in permissions}
    missing, refusals, unknown = list[Permission](), list[SafedebugError](), False
    for permission, check in checks.items():
        try:
            if (answer := check.result()) is False:
                missing.append(permission)
            unknown |= answer is None
        except LacksVerb:
            # A websocket needs `get`, and from Kubernetes 1.35 also `create`.
            missing += [permission._replace(verb="get")] if client.settings.transport == "websocket" else []
            missing.append(permission)
        except (Cancelled, ConnectionLost, DeadlineExceeded):
            raise
        except SafedebugError as error:
            refusals.append(error)
    if missing:
        return refusal(namespace, missing)
    if refusals:
        return Finding.problem("permissions", refusals[0])
    if unknown:
        return Finding("permissions", "skipped", "The cluster would not say which permissions we have.")
    streams = [each.stream.subresource for each in permissions if each.stream]
    how = " Streams go over SPDY." if any(uses_spdy(client, namespace, each) for each in streams) else ""
    return Finding("permissions", "ok", f"Every permission that is needed is granted.{how}")


def require_permissions(client: Client, namespace: str, permissions: Sequence[Permission], deadline: Deadline) -> None:
    if (finding := check_permissions(client, namespace, permissions, deadline)).level == "problem":
        raise finding.as_error()


def refusal(namespace: str, missing: Sequence[Permission]) -> Finding:
    verbs: dict[str, list[str]] = {}
    for permission in dict.fromkeys(Permission(each.verb, each.resource) for each in missing):
        verbs.setdefault(permission.resource, []).append(permission.verb)
    rules = "".join(
        f'\n- apiGroups: [""]\n  resources: [{resource}]\n  verbs: [{", ".join(names)}]'
        for resource, names in verbs.items()
    )
    role = (
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\n"
        f'metadata:\n  name: safedebug\n  namespace: "{namespace}"\nrules:{rules}'
    )
    return Finding(
        "permissions",
        "problem",
        f"In namespace {namespace} you may not: {', '.join(dict.fromkeys(map(str, missing)))}.",
        f"Ask for a binding to this Role:\n{role}",
        "forbidden",
    )


def _ask_for_namespace(
    client: Client, namespace: str, permission: Permission, deadline: Deadline
) -> Future[bool | None]:
    """Asked once for all pods of a run. Anything but a yes is asked again for the pod itself."""
    key = (namespace, permission._replace(name=None))
    with _lock:
        known = client.learned(_Reviews)
        if key not in known or (known[key].done() and known[key].exception()):
            known[key] = in_background(
                lambda: is_allowed(client, permission.verb, permission.resource, namespace, None, deadline)
            )
        return known[key]


def _granted(client: Client, namespace: str, permission: Permission, deadline: Deadline) -> bool | None:
    """None if the cluster would not say."""
    verb, resource, name, stream = permission
    if stream and name:
        return try_stream(client, namespace, name, stream, deadline) or None
    answer = _ask_for_namespace(client, namespace, permission, deadline).result()
    if answer or not name:
        return answer
    # A Role may be limited to some pods by name.
    answer = is_allowed(client, verb, resource, namespace, name, deadline)
    if answer is not False or "/" not in resource:
        return answer
    # The request itself decides, made so that it changes nothing and reads next to nothing.
    try:
        if verb == "patch":
            pods.try_empty_change(client, namespace, name, [], deadline)
        else:
            client.get_bytes(resource_path("pods", namespace, name, "log"), deadline, query={"limitBytes": "1"})
    except ApiError as error:
        return error.status not in (401, 403)
    return True
