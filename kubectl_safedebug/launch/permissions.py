"""Every permission that a run needs, asked for before the first write."""

import re
import threading
import weakref
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.request import Request

_NEEDS_CREATE_TOO = 35
"""A websocket needs `get` on its subresource, and from this minor version on also `create`."""


class Permission(NamedTuple):
    verb: str
    resource: str
    name: str | None = None

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}"


_lock = threading.Lock()
_answers: "weakref.WeakKeyDictionary[Client, dict[tuple[str, Permission], Future[bool | None]]]" = (
    weakref.WeakKeyDictionary()
)


def stream_permissions(pod: str, subresources: Sequence[str]) -> list[Permission]:
    return [Permission(verb, f"pods/{each}", pod) for each in subresources for verb in ("get", "create")]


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
        permissions += stream_permissions(where, ("attach", "exec") if needs.keepers else ("attach",))
    if needs.log:
        permissions.append(Permission("get", "pods/log", where))
    return permissions


def check_permissions(client: Client, namespace: str, permissions: Sequence[Permission], deadline: Deadline) -> Finding:
    asked = [(permission, _ask_for_namespace(client, namespace, permission, deadline)) for permission in permissions]
    answers = {permission: future.result() for permission, future in asked}
    # A Role may be limited to some pods by name.
    by_name = {
        permission: in_background(
            partial(pods.allowed, client, permission.verb, permission.resource, namespace, permission.name, deadline)
        )
        for permission, answer in answers.items()
        if not answer and permission.name
    }
    answers |= {permission: future.result() for permission, future in by_name.items()}
    missing = [permission for permission, answer in answers.items() if answer is False]
    if missing and all(_only_for_newer(permission) for permission in missing) and not _is_newer(client, deadline):
        missing = []
    if missing:
        return refusal(namespace, missing)
    if None in answers.values():
        return Finding("permissions", "skipped", "The cluster would not say which permissions we have.")
    return Finding("permissions", "ok", "Every permission that is needed is granted.")


def require_permissions(client: Client, namespace: str, permissions: Sequence[Permission], deadline: Deadline) -> None:
    if (finding := check_permissions(client, namespace, permissions, deadline)).level == "problem":
        raise finding.as_error()


def refusal(namespace: str, missing: Sequence[Permission]) -> Finding:
    verbs: dict[str, list[str]] = {}
    for permission in dict.fromkeys(permission._replace(name=None) for permission in missing):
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
        known = _answers.setdefault(client, {})
        if key not in known or (known[key].done() and known[key].exception()):
            known[key] = in_background(
                lambda: pods.allowed(client, permission.verb, permission.resource, namespace, None, deadline)
            )
        return known[key]


def _only_for_newer(permission: Permission) -> bool:
    return permission.verb == "create" and permission.resource in ("pods/attach", "pods/exec")


def _is_newer(client: Client, deadline: Deadline) -> bool:
    with suppress(ApiError):
        if found := re.match(r"v1\.([0-9]+)", str(client.get("/version", deadline).get("gitVersion"))):
            return int(found[1]) >= _NEEDS_CREATE_TOO
    return True
