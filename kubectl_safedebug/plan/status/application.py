"""What happened to a pod's own containers between two readings, and whether we may have had a part in it."""

import re
from typing import NamedTuple

from kubectl_safedebug.base.text import MI, size
from kubectl_safedebug.keeper.marks import read_marks
from kubectl_safedebug.keeper.program import LEAST_MEMORY
from kubectl_safedebug.model.outcome import ApplicationResult
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.plan.limits import own_limits, pod_limits

_AMPLE = 32 * MI


class End(NamedTuple):
    """The last one of a container."""

    container: str
    times: int
    restarts: bool
    details: Json

    @property
    def reason(self) -> str:
        return str(self.details.get("reason") or "Unknown")

    def __str__(self) -> str:
        return f"{self.reason}, exit code {self.details.get('exitCode', 'unknown')}"


class Presence(NamedTuple):
    """What our containers were doing."""

    memory: int | None
    """About the most that they held. None if nothing measured it."""
    free: int | None
    """What was surely free as they began."""
    targets: tuple[str, ...]
    entered: tuple[str, ...]
    """The targets that they ran commands in."""

    @property
    def crowded(self) -> bool:
        """Whether our own memory could be why the pod ran out."""
        return self.memory is None or self.memory > LEAST_MEMORY or (self.free or 0) < _AMPLE

    @property
    def slight(self) -> bool:
        """Whether we took so little of what was free that the application alone would have had to fill the rest."""
        return self.memory is not None and (self.free or 0) >= max(self.memory * 16, _AMPLE)


def ends(before: Pod, now: Pod) -> list[End]:
    """An init container that completes has not been harmed."""
    found = []
    for spec in now.own_containers:
        name = spec["name"]
        if (times := _times_ended(now, name) - _times_ended(before, name)) <= 0 or read_marks(spec):
            continue
        details = last_end(now, name)
        policy = spec.get("restartPolicy") or now.spec.get("restartPolicy", "Always")
        if spec in now.containers or spec.get("restartPolicy") or details.get("exitCode"):
            restarts = policy == "Always" or (policy == "OnFailure" and details.get("exitCode") != 0)
            found.append(End(name, times, restarts, details))
    return sorted(found, key=lambda end: str(end.details.get("finishedAt")))


def last_end(pod: Pod, name: str) -> Json:
    state, details = pod.state(name)
    if state == "terminated":
        return details
    return (pod.status_of(name).get("lastState") or {}).get("terminated") or {}


def eviction(pod: Pod) -> str | None:
    """The reason in the cluster's words, if it was evicted."""
    if pod.status.get("reason") == "Evicted":
        return str(pod.status.get("message", "")).strip()
    for condition in pod.status.get("conditions") or []:
        if (condition.get("type"), condition.get("reason")) == ("DisruptionTarget", "EvictionByEvictionAPI"):
            return str(condition.get("message", ""))
    return None


def application_result(before: Pod, now: Pod) -> ApplicationResult:
    if eviction(now) is not None or now.deleting:
        names = [each["name"] for each in now.containers]
        restarts = sum(_restart_count(now, name) - _restart_count(before, name) for name in names)
        return ApplicationResult(restarts, None if eviction(now) is None else "Evicted")
    found = ends(before, now)
    return ApplicationResult(sum(end.times - (not end.restarts) for end in found), found[-1].reason if found else None)


def our_part(pod: Pod, end: End, presence: Presence) -> str:
    """A sentence, or nothing."""
    if end.reason != "OOMKilled":
        if end.container in presence.targets and (end.details.get("exitCode") or 0) > 128:
            return "A signal ended it. That may have been our doing, since our commands can signal or pause it."
        return ""
    unmeasured = "What our commands made it do is not measured."
    if own_limits(pod, end.container).memory and not (pod_limits(pod).memory or end.container in presence.entered):
        return f"It has a memory limit of its own, which we do not share. {unmeasured}"
    if presence.memory is None:
        return "That may have been our doing: we share its memory, and ours was not measured."
    if presence.memory > LEAST_MEMORY:
        return f"That may have been our doing: we held up to about {size(presence.memory)} of its memory."
    if presence.crowded:
        return f"That may have been our doing: we share its memory, of which {size(presence.free or 0)} was free."
    return f"We held little of its memory whenever that was measured. {unmeasured}"


def our_part_in_eviction(why: str) -> str:
    blames_use = re.search(r"storage|emptydir|memory", why, re.IGNORECASE)
    return "That may have been our doing, since what we store and run counts as the pod's." if blames_use else ""


def is_failing(pod: Pod, name: str) -> bool:
    """Whether it has ended before, and is not ready again."""
    return _times_ended(pod, name) > 0 and not pod.status_of(name).get("ready")


def declared_ports(container: Json) -> set[int]:
    probes = (container.get(kind) or {} for kind in ("livenessProbe", "readinessProbe", "startupProbe"))
    probed = (action.get("port") for probe in probes for action in probe.values() if isinstance(action, dict))
    listed = (port.get("containerPort") for port in container.get("ports") or [])
    return {port for port in (*probed, *listed) if isinstance(port, int)}


def _restart_count(pod: Pod, name: str) -> int:
    return int(pod.status_of(name).get("restartCount", 0))


def _times_ended(pod: Pod, name: str) -> int:
    """The kubelet counts a restart only once the next run has begun."""
    state = pod.state(name)[0]
    between_runs = state == "waiting" and bool(pod.status_of(name).get("lastState"))
    return _restart_count(pod, name) + (state == "terminated" or between_runs)
