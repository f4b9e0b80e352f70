"""Why a pod is unwell, from its status and its warning events, and which way in fits that."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from kubectl_safedebug.base.text import counted, format_duration
from kubectl_safedebug.keeper.marks import read_marks
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.plan.harmless import harmless_command, harmless_message, harmless_path
from kubectl_safedebug.plan.status.application import eviction, last_end
from kubectl_safedebug.plan.status.sessions import parse_time

_MOST_WARNINGS = 5
_LONGEST_MESSAGE = 400
_STARTING = ("ContainerCreating", "PodInitializing", "")
_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError")
# Linux's numbers, which are not those of every client.
_SIGNALS = {4: "SIGILL", 6: "SIGABRT", 7: "SIGBUS", 9: "SIGKILL", 11: "SIGSEGV", 15: "SIGTERM"}


class Remedy(NamedTuple):
    purpose: str
    options: tuple[str, ...] | None
    """Of our own command. None where no container of ours can help, and `kubectl describe` says more."""


def is_ready(pod: Pod) -> bool:
    return _condition(pod, "Ready").get("status") == "True"


def containers_ready_since(pod: Pod) -> float | None:
    """Kubernetes keeps that time only for a pod's containers together."""
    condition = _condition(pod, "ContainersReady")
    return parse_time(condition.get("lastTransitionTime")) if condition.get("status") == "True" else None


def written_at(pod: Pod) -> float | None:
    """When the server stored this state of the pod, to the second."""
    return parse_time(max((str(each.get("time", "")) for each in pod.metadata.get("managedFields") or []), default=""))


def worst_container(pod: Pod) -> str | None:
    """The one that is down, else one that is not ready, else the last to have restarted."""
    unwell = [name for name in _own_containers(pod) if _symptom(pod, name, None)]
    unwell.sort(key=lambda name: str(last_end(pod, name).get("finishedAt")), reverse=True)
    return min(
        unwell, key=lambda name: (pod.state(name)[0] == "running", pod.status_of(name).get("ready")), default=None
    )


def in_a_word(pod: Pod) -> str:
    """For a pod that is not ready."""
    if (name := worst_container(pod)) is None:
        return pod.phase if pod.node else "not scheduled"
    state, details = pod.state(name)
    return f"{name} " + ("runs" if state == "running" else f"is in {details.get('reason') or state}")


def health_findings(pod: Pod, events: Sequence[Json], now: datetime) -> list[Finding]:
    """None of them stops a debug session."""
    symptoms = {name: found for name in _own_containers(pod) if (found := _symptom(pod, name, now))}
    findings = [*_pod_symptoms(pod, explained=bool(symptoms)), *symptoms.values()]
    if not findings:
        state = "has succeeded" if pod.phase == "Succeeded" else "is ready, and no container has restarted"
        findings.append(Finding("health", "ok", f"Pod {pod.name} {state}."))
    probes: dict[tuple[str, str], Finding] = {}
    warnings: dict[tuple[str, str], Finding] = {}
    ours = {each["name"] for each in pod.ephemeral_containers}
    for event in sorted(events, key=_last_seen, reverse=True):
        name = str((event.get("involvedObject") or {}).get("fieldPath", "")).partition("{")[2].rstrip("}")
        reason, message = str(event.get("reason")), _said(event)
        kind = f"{message.partition(' ')[0].lower()}Probe"
        if name in symptoms and reason == "Unhealthy" and (probe := pod.spec_of(name).get(kind)):
            text = f"The {kind.removesuffix('Probe')} probe of {name} ({_probe(probe)}) failed{_when(event, now)}: "
            probes.setdefault((name, kind), _warning("probe", text + message.partition(": ")[2], "probe-failing"))
        elif name not in ours and not (name in symptoms and reason == "BackOff"):
            warnings.setdefault((reason, message), _warning("event", f"{reason}{_when(event, now)}: {message}"))
    return [*findings, *probes.values(), *list(warnings.values())[:_MOST_WARNINGS]]


def remedy(pod: Pod) -> Remedy | None:
    copy = ("--copy-to", f"{pod.name[:57].rstrip('.-')}-debug")
    if (name := worst_container(pod)) is None:
        return None if is_ready(pod) or pod.phase == "Succeeded" else Remedy("To see all that it waits for", None)
    state, details = pod.state(name)
    if state == "running" and last_end(pod, name).get("reason") == "OOMKilled":
        return Remedy("To record its memory until it ends again", ("--target", name, "--recipe", "until-crash"))
    if state == "running":
        return Remedy(f"For a shell beside {name}", ("--target", name))
    if details.get("reason") in _NO_IMAGE:
        return Remedy("To try another image in a copy", (*copy, "--set-image", f"{name}=IMAGE"))
    if not last_end(pod, name):
        return Remedy("To see what it refers to", None)
    return Remedy(f"For a shell in a copy of {name}, where `start-app` runs it again", (*copy, "-c", name))


def _own_containers(pod: Pod) -> list[str]:
    return [each["name"] for each in pod.own_containers if not read_marks(each)]


def _condition(pod: Pod, kind: str) -> Json:
    return next((each for each in pod.status.get("conditions") or [] if each.get("type") == kind), {})


def _warning(check: str, message: str, code: str = "") -> Finding:
    return Finding(check, "warning", message.rstrip(": "), code=code)


def _pod_symptoms(pod: Pod, *, explained: bool) -> Iterator[Finding]:
    if (why := eviction(pod)) is not None:
        yield _warning("health", f"Pod {pod.name} was evicted: {_short(why)}", "evicted")
    elif pod.phase == "Failed" and (pod.status.get("reason") or not explained):
        why = _said(pod.status) or pod.status.get("reason", "")
        yield _warning("health", f"Pod {pod.name} has failed: {why}", "not-running")
    elif not pod.node:
        why = _said(_condition(pod, "PodScheduled"))
        yield _warning("health", f"Pod {pod.name} is not scheduled: {why}", "not-running")
    elif not (explained or is_ready(pod) or pod.phase == "Succeeded"):
        why = _said(_condition(pod, "Ready")) or f"look at its node, {pod.node}."
        yield _warning("health", f"Pod {pod.name} is not ready: {why}", "not-ready")


def _symptom(pod: Pod, name: str, now: datetime | None) -> Finding | None:
    (state, details), status, end = pod.state(name), pod.status_of(name), last_end(pod, name)
    spec, reason = pod.spec_of(name), details.get("reason", "")
    init = spec in pod.init_containers and not spec.get("restartPolicy")
    meant_to_end = init or (spec.get("restartPolicy") or pod.spec.get("restartPolicy")) != "Always"
    restarts = int(status.get("restartCount", 0))
    if state == "terminated" and not end.get("exitCode") and (meant_to_end or pod.phase == "Succeeded"):
        return None
    if state == "running" and status.get("ready"):
        what, code = "is ready now", "restarted"
    elif state == "running":
        what, code = "has not finished" if init else "runs, and is not ready", "not-ready"
    elif state == "terminated":
        what, code = "has ended", "crashing"
    elif reason in _STARTING or reason == "CrashLoopBackOff":
        what, code = f"is in {reason}", "crashing"
    else:
        what, code = f"is in {reason} ({_said(details).rstrip('.')})", "not-running"
    if not (end or restarts) and code in ("restarted", "crashing"):
        return None
    text = f"{'Init container' if init else 'Container'} {name} {what}"
    text += f", after {counted(restarts, 'restart')}." if restarts else "."
    return _warning("health", f"{text} {_ending(spec, end, now)}", code)


def _ending(spec: Json, end: Json, now: datetime | None) -> str:
    if not end:
        return ""
    code, reason = end.get("exitCode", 0), end.get("reason") or "Unknown"
    text = f"Its last run ended with {reason}, exit code {code}"
    text += f" ({_SIGNALS[code - 128]})" if code - 128 in _SIGNALS else ""
    started, finished = _time(end.get("startedAt")), _time(end.get("finishedAt"))
    if finished and now:
        text += f", {_span(finished, now)} ago" + (f", after {_span(started, finished)}" if started else "")
    text += "."
    if reason == "OOMKilled":
        limit = ((spec.get("resources") or {}).get("limits") or {}).get("memory")
        text += f" Its memory limit is {limit}." if limit else " It has no memory limit, so its pod or node ran out."
    return text + (f" It said: {_said(end)}" if end.get("message") else "")


def _probe(probe: Json) -> str:
    if request := probe.get("httpGet"):
        return f"GET {harmless_path(request.get('path', '/'))} on port {request.get('port')}"
    if socket := probe.get("tcpSocket") or probe.get("grpc"):
        return f"{'gRPC' if 'grpc' in probe else 'TCP'} port {socket.get('port')}"
    return "running " + " ".join(harmless_command((probe.get("exec") or {}).get("command", [])))


def _last_seen(event: Json) -> str:
    series = event.get("series") or {}
    return str(series.get("lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime") or "")


def _when(event: Json, now: datetime) -> str:
    count, last = (event.get("series") or event).get("count") or 1, _time(_last_seen(event))
    often = f" {count} times" if count > 1 else ""
    return often + (f"{', the last' if often else ''} {_span(last, now)} ago" if last else "")


def _time(text: str | None) -> datetime | None:
    """A container that never started has the start of the epoch."""
    return datetime.fromisoformat(text) if text and text > "1971" else None


def _span(start: datetime, end: datetime) -> str:
    seconds = max(0, int((end - start).total_seconds()))
    if seconds >= 2 * 86400:
        return f"{seconds // 86400} days"
    return format_duration(seconds if seconds < 600 else seconds // 60 * 60)


def _said(holder: Json) -> str:
    return _short(harmless_message(holder))


def _short(message: str) -> str:
    text = " ".join(message.split())
    return text if len(text) <= _LONGEST_MESSAGE else f"{text[:_LONGEST_MESSAGE]}..."
