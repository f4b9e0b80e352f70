"""What we ask of pods. A write takes effect once, on the very pod that was read, whatever happens to its reply."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from kubectl_safedebug.base.concurrency import Deadline, backoff
from kubectl_safedebug.base.errors import (
    ConnectionLost,
    DeadlineExceeded,
    PodGone,
    SafedebugError,
    unless_it_fails,
)
from kubectl_safedebug.base.text import MI
from kubectl_safedebug.keeper.marks import SESSION_LABEL, read_marks
from kubectl_safedebug.kube.client import Client, RetryPauses, resource_path
from kubectl_safedebug.kube.errors import (
    ApiError,
    BadAnswer,
    NoEphemeralContainers,
    NoSuchPod,
    PodExists,
    PodTooLarge,
    Refused,
    had_no_effect,
)
from kubectl_safedebug.kube.transport import Request
from kubectl_safedebug.model.pod import Json, Pod

_LIST = "/spec/ephemeralContainers"
_DRY_RUN = {"dryRun": "All"}

_JSON_PATCH = "application/json-patch+json"
_NOT_AUTHORIZED = re.compile(r'User ".*" cannot \w+ (resource|path)')
_OPTIONAL_CHECK = 5
"""Seconds for a question that we can do without."""
_USUAL_SECONDS = 5

NO_LOG = b"unable to retrieve container logs for "
"""The kubelet answers so, with 200, when the runtime has removed the container."""


def read_pod(client: Client, namespace: str, name: str, deadline: Deadline, *, retry: bool = True) -> Pod:
    try:
        return _as_pod(client, client.get(resource_path("pods", namespace, name), deadline, retry=retry))
    except ApiError as error:
        if not _is_missing(error):
            raise
        message = f"There is no pod {name!r} in the namespace {namespace!r}."
        fix = f"Check the name, -n and --context. A workload needs its kind, as in deploy/{name}."
        raise error.reworded(NoSuchPod, message, fix) from None


def reread(client: Client, pod: Pod, deadline: Deadline, *, retry: bool = True) -> Pod | None:
    """Returns None if the pod is gone, or another pod has its name."""
    try:
        fresh = read_pod(client, pod.namespace, pod.name, deadline, retry=retry)
    except NoSuchPod:
        return None
    return fresh if fresh.uid == pod.uid else None


def dry_run_containers(client: Client, pod: Pod, specs: Sequence[Json], deadline: Deadline) -> Pod:
    return _Change(client, deadline, lambda current: _appending(current, specs), dry_run=True).apply(pod)


def try_empty_change(client: Client, namespace: str, name: str, operations: list[Json], deadline: Deadline) -> None:
    """Raises unless we may patch its ephemeral containers. `operations` must change nothing."""
    path = resource_path("pods", namespace, name, "ephemeralcontainers")
    client.send("PATCH", path, operations, deadline, query=_DRY_RUN, content_type=_JSON_PATCH, repeatable=True)


def append_container(client: Client, pod: Pod, spec: Json, deadline: Deadline) -> Pod:
    """The API refuses a second container of the same name, so even a retry that races the first try adds only one."""
    name = spec["name"]

    def operations(current: Pod) -> list[Json]:
        if (found := current.container(name)) is None:
            return _appending(current, [spec])
        theirs, ours = read_marks(found), read_marks(spec)
        if (theirs and theirs.session == ours.session) if ours else change.in_doubt:
            return []
        change.in_doubt = False
        message = f"The pod {pod.name} already has a container called {name}."
        raise SafedebugError("name-taken", message, "Choose another name: a container's can never be used again.")

    change = _Change(client, deadline, operations)
    try:
        changed = change.apply(pod)
    except SafedebugError as error:
        if change.in_doubt:
            error.added, error.unconfirmed = (name,), name
            error.message += f" The request to add {name} was never confirmed, so it may or may not be in the pod."
        raise
    if changed.container(name) is None:
        message = f"The server accepted the container {name}, but the pod that came back does not have it."
        raise SafedebugError("not-added", message, "An admission webhook removed or renamed it; ask its owner.")
    return changed


def move_container_last(client: Client, pod: Pod, name: str, deadline: Deadline) -> Pod:
    def operations(current: Pod) -> list[Json]:
        names = [container["name"] for container in current.ephemeral_containers]
        if name not in names:
            raise SafedebugError("not-found", f"The pod {pod.name} has no ephemeral container {name}.", "Check it.")
        if names[-1] == name:
            return []
        return [_unchanged(current), {"op": "move", "from": f"{_LIST}/{names.index(name)}", "path": f"{_LIST}/-"}]

    return _Change(client, deadline, operations).apply(pod)


def _appending(pod: Pod, specs: Sequence[Json]) -> list[Json]:
    if pod.ephemeral_containers:
        return [{"op": "add", "path": f"{_LIST}/-", "value": spec} for spec in specs]
    # Adding a whole list would replace one that another client has made meanwhile.
    return [_unchanged(pod), {"op": "add", "path": _LIST, "value": list(specs)}]


def _unchanged(pod: Pod) -> Json:
    """This operation gives a 409, where a failed `test` would give a 422 with no detail."""
    return {"op": "replace", "path": "/metadata/resourceVersion", "value": pod.version}


class _Change:
    """A JSON patch to a pod's ephemeral containers. Each retry is worked out from a fresh read."""

    def __init__(
        self, client: Client, deadline: Deadline, operations: Callable[[Pod], list[Json]], *, dry_run: bool = False
    ) -> None:
        self._client, self._operations, self._dry_run = client, operations, dry_run
        self._patience = RetryPauses(deadline, client.notify)
        self.in_doubt = False
        """Whether an attempt that failed may have taken effect all the same."""

    def apply(self, pod: Pod) -> Pod:
        conflicts = 0
        while operations := self._operations(pod):
            try:
                return self._send(pod, operations)
            except ConnectionLost as error:
                self._patience.wait(error)
                pod = self._fresh(pod)
            except ApiError as error:
                if error.status not in (409, 422):
                    raise _explained(error, pod) from None
                pod = self._fresh(pod)
                if error.status == 422 and self._operations(pod) == operations:
                    raise _explained(error, pod) from None
                # The first few are the ordinary price of a pod whose status moves.
                if (conflicts := conflicts + 1) > 3:
                    self._patience.wait(error)
                    pod = self._fresh(pod)
        return pod

    def _send(self, pod: Pod, operations: list[Json]) -> Pod:
        deadline = self._patience.deadline
        deadline.raise_if_cancelled()
        try:
            answer = self._client.send(
                "PATCH",
                resource_path("pods", pod.namespace, pod.name, "ephemeralcontainers"),
                [{"op": "replace", "path": "/metadata/uid", "value": pod.uid}, *operations],
                deadline,
                query=_DRY_RUN if self._dry_run else None,
                content_type=_JSON_PATCH,
                retry=False,
            )
            return _as_pod(self._client, answer)
        except SafedebugError as error:
            self.in_doubt |= not had_no_effect(error)
            raise

    def _fresh(self, pod: Pod) -> Pod:
        fresh = reread(self._client, pod, self._patience.deadline)
        if fresh is None or fresh.deleting:
            raise PodGone(pod.name, "deleted or replaced")
        return fresh


def _explained(error: ApiError, pod: Pod) -> SafedebugError:
    if _is_missing(error):
        return PodGone(pod.name, "deleted or replaced")
    if error.status in (404, 405):
        message = "This cluster does not offer ephemeral containers."
        fix = "They need Kubernetes 1.23 or later, and any proxy must pass them on. --copy-to works without them."
        return error.reworded(NoEphemeralContainers, message, fix)
    return _as_refusal(error)


def _as_refusal(error: ApiError) -> ApiError:
    """Admission answers 403 too, so only the words tell it from a missing permission."""
    if (
        not error.reason
        or error.status in (401, 404)
        or isinstance(error, PodTooLarge)
        or _NOT_AUTHORIZED.search(error.server_message)
    ):
        return error
    fix = "Change what it names, for example with --profile, --run-as or --image."
    return error.reworded(Refused, f"The cluster refused: {error.server_message}", fix)


def _is_missing(error: ApiError) -> bool:
    """A 404 that names nothing is about the path: a subresource that does not exist, or a proxy's lost way."""
    return error.status == 404 and bool(error.details.get("name"))


def _as_pod(client: Client, answer: Json) -> Pod:
    if answer.get("kind") != "Pod":
        message = f"{client.server} answered with something that is not a pod."
        raise BadAnswer(message, "Check the server's address, and any proxy in front of it.")
    return Pod(answer)


def create_pod(client: Client, manifest: Json, deadline: Deadline, *, dry_run: bool = False) -> Pod:
    """A second try after a lost reply meets the first one's pod, and knows it by its session label."""
    wanted = Pod(manifest)
    namespace = wanted.namespace or client.namespace
    path, query = resource_path("pods", namespace), _DRY_RUN if dry_run else None
    patience = RetryPauses(deadline, client.notify)
    while True:
        try:
            answer = client.send("POST", path, manifest, deadline, query=query, repeatable=bool(wanted.name))
            return _as_pod(client, answer)
        except ApiError as error:
            failure = error
        # Two writers that charge the same quota conflict.
        if failure.reason != "Conflict":
            break
        patience.wait(failure)
    # A quota that the first try used up is reported before the clash of names is.
    if not dry_run and failure.status in (403, 409) and (session := wanted.labels.get(SESSION_LABEL)):
        with suppress(ApiError):
            found = read_pod(client, namespace, wanted.name, deadline)
            if found.labels.get(SESSION_LABEL) == session:
                return found
    if failure.reason == "AlreadyExists":
        message = f"A pod called {wanted.name} already exists in the namespace {namespace}."
        raise failure.reworded(PodExists, message, "Choose another name, or delete that pod.")
    raise _as_refusal(failure)


def delete_pod(client: Client, pod: Pod, deadline: Deadline, *, grace: int | None = None) -> None:
    options: Json = {"kind": "DeleteOptions", "apiVersion": "v1", "preconditions": {"uid": pod.uid}}
    if grace is not None:
        options["gracePeriodSeconds"] = grace
    patience = RetryPauses(deadline, client.notify)
    while True:
        try:
            client.send("DELETE", resource_path("pods", pod.namespace, pod.name), options, deadline, repeatable=True)
            return
        except ApiError as error:
            if _is_missing(error) or (error.status == 409 and reread(client, pod, deadline) is None):
                return
            if error.status != 409:
                raise
            patience.wait(error)


def warning_events(client: Client, pod: Pod, deadline: Deadline) -> list[Json]:
    query = {"fieldSelector": f"involvedObject.uid={pod.uid},type=Warning", "limit": "200"}
    with unless_it_fails():
        path = resource_path("events", pod.namespace)
        return client.get(path, deadline.within(_OPTIONAL_CHECK), query=query, retry=False).get("items") or []
    return []


def log_request(pod: Pod, container: str, query: Mapping[str, str]) -> Request:
    return Request("GET", resource_path("pods", pod.namespace, pod.name, "log"), {"container": container, **query})


def read_log(
    client: Client, pod: Pod, container: str, deadline: Deadline, *, retry: bool = True, **query: str
) -> bytes:
    path = resource_path("pods", pod.namespace, pod.name, "log")
    return client.get_bytes(path, deadline, query={"container": container, **query}, retry=retry)


def log_tail(client: Client, pod: Pod, container: str, deadline: Deadline, *, lines: int = 10) -> bytes:
    """Empty if it cannot be had."""
    with unless_it_fails():
        brief = deadline.within(_OPTIONAL_CHECK)
        return read_log(client, pod, container, brief, retry=False, tailLines=str(lines), limitBytes=str(MI))
    return b""


def await_gone(client: Client, pod: Pod, deadline: Deadline) -> None:
    """A deleted pod keeps its name, and its share of a quota, until its containers have ended."""
    pauses = backoff(0.1, 1, 1.3)
    while now := reread(client, pod, deadline):
        deadline.sleep(next(pauses))
        if deadline.expired:
            held = ", ".join(now.metadata.get("finalizers") or [])
            raise DeadlineExceeded(
                f"Pod {pod.name} is still being deleted" + (f", and waits for {held}." if held else "."),
                "Give --copy-to another name, or a longer --timeout.",
            )


def removal(client: Client, pod: Pod, deadline: Deadline) -> str:
    """What has become of a pod that we deleted, after a short wait."""
    with unless_it_fails():
        await_gone(client, pod, deadline.within(_USUAL_SECONDS))
        return f"Deleted pod {pod.name}."
    return f"Pod {pod.name} is being deleted, and goes once its containers have ended."
