"""Every right that a run needs, asked for before the first write."""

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
from kubectl_safedebug.base.options import Options
from kubectl_safedebug.base.outcome import Finding
from kubectl_safedebug.cluster import pods
from kubectl_safedebug.cluster.client import Client
from kubectl_safedebug.cluster.errors import ApiError
from kubectl_safedebug.plan.plans import only_changes_images
from kubectl_safedebug.plan.validation import runs_direct

_NEEDS_CREATE_TOO = 35
"""A websocket needs `get` on its subresource, and from this minor version on also `create`."""


class Right(NamedTuple):
    verb: str
    resource: str
    name: str | None = None

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}"


_lock = threading.Lock()
_answers: "weakref.WeakKeyDictionary[Client, dict[tuple[str, Right], Future[bool | None]]]" = (
    weakref.WeakKeyDictionary()
)


def stream_rights(pod: str, subresources: Sequence[str]) -> list[Right]:
    return [Right(verb, f"pods/{each}", pod) for each in subresources for verb in ("get", "create")]


def needed_rights(name: str, options: Options, *, node: bool = False) -> list[Right]:
    """`name` is the pod that was pointed at. Reading it needs no check: that is the first request anyway."""
    creates = node or bool(options.copy_to)
    where = options.copy_to or name
    rights = []
    if creates:
        rights += [Right("create", "pods"), Right("delete", "pods", name if options.replace else where)]
        rights.append(Right("get", "pods", where))
    if only_changes_images(options):
        return rights
    if not creates or options.replace:
        rights.append(Right("patch", "pods/ephemeralcontainers", where))
    has_keeper = not runs_direct(options) or not all(sidecar.direct for sidecar in options.sidecars)
    if has_keeper or options.attach:
        rights += stream_rights(where, ("attach", "exec") if has_keeper else ("attach",))
    if runs_direct(options) and options.attach and not options.tty:
        rights.append(Right("get", "pods/log", where))
    return rights


def check_rights(client: Client, namespace: str, rights: Sequence[Right], deadline: Deadline) -> Finding:
    asked = [(right, _ask_for_namespace(client, namespace, right, deadline)) for right in rights]
    answers = {right: future.result() for right, future in asked}
    # A Role may be limited to some pods by name.
    by_name = {
        right: in_background(partial(pods.allowed, client, right.verb, right.resource, namespace, right.name, deadline))
        for right, answer in answers.items()
        if not answer and right.name
    }
    answers |= {right: future.result() for right, future in by_name.items()}
    missing = [right for right, answer in answers.items() if answer is False]
    if missing and all(_only_for_newer(right) for right in missing) and not _is_newer(client, deadline):
        missing = []
    if missing:
        return refusal(namespace, missing)
    if None in answers.values():
        return Finding("permissions", "skipped", "The cluster would not say which rights we have.")
    return Finding("permissions", "ok", "Every right that is needed is granted.")


def require_rights(client: Client, namespace: str, rights: Sequence[Right], deadline: Deadline) -> None:
    if (finding := check_rights(client, namespace, rights, deadline)).level == "problem":
        raise finding.as_error()


def refusal(namespace: str, missing: Sequence[Right]) -> Finding:
    verbs: dict[str, list[str]] = {}
    for right in dict.fromkeys(right._replace(name=None) for right in missing):
        verbs.setdefault(right.resource, []).append(right.verb)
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


def _ask_for_namespace(client: Client, namespace: str, right: Right, deadline: Deadline) -> Future[bool | None]:
    """Asked once for all pods of a run. Anything but a yes is asked again for the pod itself."""
    key = (namespace, right._replace(name=None))
    with _lock:
        known = _answers.setdefault(client, {})
        if key not in known or (known[key].done() and known[key].exception()):
            known[key] = in_background(
                lambda: pods.allowed(client, right.verb, right.resource, namespace, None, deadline)
            )
        return known[key]


def _only_for_newer(right: Right) -> bool:
    return right.verb == "create" and right.resource in ("pods/attach", "pods/exec")


def _is_newer(client: Client, deadline: Deadline) -> bool:
    with suppress(ApiError):
        if found := re.match(r"v1\.([0-9]+)", str(client.get("/version", deadline).get("gitVersion"))):
            return int(found[1]) >= _NEEDS_CREATE_TOO
    return True
