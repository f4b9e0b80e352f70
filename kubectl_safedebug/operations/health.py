"""The part of `doctor` that says why a pod is unwell. What may not be read is named, and stops nothing."""

from dataclasses import replace
from datetime import UTC, datetime

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import Cancelled, SafedebugError
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.errors import Forbidden
from kubectl_safedebug.kube.paths import resource_path
from kubectl_safedebug.kube.suggested_commands import debug_line, describe_line
from kubectl_safedebug.model.diagnosis import Health
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.plan.status.application import last_end
from kubectl_safedebug.plan.status.health import health_findings, remedy, worst_container

LOG_LINES = 15
_LONGEST_LINE = 500
_SECONDS = 10


def examine(client: Client, pod: Pod, deadline: Deadline) -> tuple[Health, list[Finding]]:
    deadline, name = deadline.within(_SECONDS), worst_container(pod)
    log = in_background(lambda: _last_log(client, pod, name, deadline) if name else ())
    health, events, unread = Health(name), [], []
    try:
        events = _warning_events(client, pod, deadline)
    except SafedebugError as error:
        unread.append(_unread("event", "Warnings and failing probes", "list events", error))
    try:
        health = replace(health, log=log.result())
    except SafedebugError as error:
        unread.append(_unread("log", f"The last lines of {name}", "get pods/log", error))
    if way := remedy(pod):
        command = describe_line(client, pod) if way.options is None else debug_line(client, pod, *way.options)
        health = replace(health, purpose=way.purpose, command=command)
    return health, [*health_findings(pod, events, datetime.now(UTC)), *unread]


def _warning_events(client: Client, pod: Pod, deadline: Deadline) -> list[Json]:
    """All pages, since the newest come last."""
    query = {"fieldSelector": f"involvedObject.uid={pod.uid},type=Warning"}
    return list(client.pages(resource_path("events", pod.namespace), deadline, query=query))


def _last_log(client: Client, pod: Pod, name: str, deadline: Deadline) -> tuple[str, ...]:
    """Of the run that ended last, or else of the one under way."""
    state, ended = pod.state(name)[0], bool(last_end(pod, name))
    if not (ended or state == "running"):
        return ()
    previous = ended and state == "running"
    query = {"container": name, "previous": str(previous).lower(), "tailLines": str(LOG_LINES)}
    path = resource_path("pods", pod.namespace, pod.name, "log")
    text = client.get_bytes(path, deadline, query=query | {"limitBytes": str(1 << 20)}).decode(errors="replace")
    # The kubelet sends this in place of the log, with status 200.
    if text.startswith("unable to retrieve container logs for "):
        raise SafedebugError("not-found", "the node no longer has them", "")
    lines = text.rstrip().split("\n") if text.strip() else []
    return tuple(line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..." for line in lines)


def _unread(check: str, what: str, permission: str, error: SafedebugError) -> Finding:
    if isinstance(error, Cancelled):
        raise error
    why = f"you may not {permission}" if isinstance(error, Forbidden) else error.message.rstrip(".")
    return Finding(check, "skipped", f"{what} are not shown: {why}.")
