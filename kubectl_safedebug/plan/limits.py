"""What a pod can bear: its limits as the kubelet applies them, and how long a pause its probes allow.

An ephemeral container has no limits of its own, and lives under these.
"""

from collections.abc import Sequence
from typing import NamedTuple

from kubectl_safedebug.base.text import format_duration, parse_quantity
from kubectl_safedebug.model.needs import StepNeeds
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.pod import Json, Pod

SAFE_SHARE = 2 / 3
"""Of a probe's threshold. The rest is for a pause that is being aborted to end, and for the backlog after it."""

_SHORTEST_LIMIT = 120
_CONSEQUENCES = {
    "liveness": "restart it",
    "startup": "restart it",
    "readiness": "take the pod out of its Services",
}


class PodLimits(NamedTuple):
    """Bytes and CPUs. 0 is no limit."""

    memory: float = 0
    disk: float = 0
    cpu: float = 0


def pod_limits(pod: Pod) -> PodLimits:
    # Any storage limit caps the whole pod, but its cgroup is capped only when every container is.
    def cgroup_limit(resource: str) -> float:
        capped = all(_limit(pod, each, resource) for each in pod.own_containers)
        return _limit(pod, pod.spec, resource) or (_effective(pod, resource) if capped else 0)

    return PodLimits(cgroup_limit("memory"), _effective(pod, "ephemeral-storage"), cgroup_limit("cpu"))


def memory_room(pod: Pod, target: str) -> float | None:
    """What the other containers leave under the pod's limit. They cannot be seen, so each counts as its own limit."""
    limits = limits_beside(pod, target, "memory")
    room = pod_limits(pod).memory - sum(limits)
    return room if all(limits) and room > 0 else None


def limits_beside(pod: Pod, target: str, resource: str) -> list[float]:
    """Those of the other containers that run while the target does."""
    starting = any(each["name"] == target for each in _plain_init_containers(pod))
    beside = pod.native_sidecars if starting else pod.native_sidecars + pod.containers
    return [_limit(pod, each, resource) for each in beside if each["name"] != target]


def own_limits(pod: Pod, name: str) -> PodLimits:
    return PodLimits(*(_limit(pod, pod.spec_of(name), each) for each in ("memory", "ephemeral-storage", "cpu")))


def within_container(limits: PodLimits, pod: Pod, name: str) -> PodLimits:
    """What runs in one of the pod's own containers is under that one's limits too."""
    pairs = zip(limits, own_limits(pod, name), strict=True)
    return PodLimits(*(min(filter(None, pair), default=0) for pair in pairs))


def _plain_init_containers(pod: Pod) -> list[Json]:
    return [each for each in pod.init_containers if each.get("restartPolicy") != "Always"]


def _effective(pod: Pod, resource: str) -> float:
    """The most that runs at one time: each init container with the sidecars before it, or all the rest."""
    sidecars, peak = 0.0, 0.0
    for each in pod.init_containers:
        peak = max(peak, sidecars + _limit(pod, each, resource))
        sidecars += _limit(pod, each, resource) if each.get("restartPolicy") == "Always" else 0
    return max(peak, sidecars + sum(_limit(pod, each, resource) for each in pod.containers))


def _limit(pod: Pod, holder: Json, resource: str) -> float:
    """While a resize is under way the spec and the status differ, and the lower one is safe."""
    sources = (holder, pod.status_of(holder.get("name", "")))
    texts = (((each.get("resources") or {}).get("limits") or {}).get(resource) for each in sources)
    return min((parse_quantity(str(text)) for text in texts if text), default=0)


class Probe(NamedTuple):
    kind: str
    threshold: float
    """The shortest pause that can make it fail."""

    @property
    def safe(self) -> float:
        return self.threshold * SAFE_SHARE


def probes_of(pod: Pod, container: str) -> list[Probe]:
    """The soonest to fail comes first. A startup probe counts only until it has passed."""
    spec, started = pod.spec_of(container), pod.status_of(container).get("started")
    found = []
    for kind in _CONSEQUENCES:
        if (probe := spec.get(f"{kind}Probe")) and not (kind == "startup" and started):
            failures, period = probe.get("failureThreshold", 3), probe.get("periodSeconds", 10)
            found.append(Probe(kind, (failures - 1) * period + probe.get("timeoutSeconds", 1)))
    return sorted(found, key=lambda probe: probe.threshold)


def least_pause(steps: Sequence[StepNeeds]) -> float:
    """What a script is sure to take, whichever of its runtimes the pod turns out to have."""
    runtimes = {step.runtime for step in steps if step.runtime} or {""}
    return min(max((step.pause for step in steps if step.runtime in ("", each)), default=0) for each in runtimes)


def pause_risk(pod: Pod, container: str, seconds: float, why: str = "") -> Finding | None:
    if not (endangered := [probe for probe in probes_of(pod, container) if seconds > probe.safe]):
        return None
    failures = " ".join(
        f"Its {kind} probe can fail after {format_duration(threshold)}, which would {_CONSEQUENCES[kind]}."
        for kind, threshold in endangered
    )
    message = f"Container {container} of pod {pod.name} would stand still for about {format_duration(seconds)}{why}."
    fix = "Run it from closer to the cluster, or on a pod with more patient probes."
    return Finding("pause", "risk", f"{message} {failures}", fix, "needs-consent")


def pause_limit(pod: Pod, container: str, seconds: float, *, forced: bool) -> float:
    """When to abort a pause of about `seconds`, whose risk has been accepted.

    --force gives up readiness. It gives up a probe that restarts only if that was the risk that was named.
    """
    guarded = (
        probe.safe
        for probe in probes_of(pod, container)
        if seconds <= probe.safe and not (forced and probe.kind == "readiness")
    )
    return min([max(_SHORTEST_LIMIT, 4 * seconds), *guarded])
