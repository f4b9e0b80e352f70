"""How long an application may stand still before one of its probes could fail."""

from collections.abc import Sequence
from typing import NamedTuple

from kubectl_safedebug.base.units import format_duration
from kubectl_safedebug.model.needs import StepNeeds
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.pod import Pod

SAFE_SHARE = 2 / 3
"""Of a probe's threshold. The rest is for a pause that is being aborted to end, and for the backlog after it."""

_SHORTEST_LIMIT = 120
_CONSEQUENCES = {
    "liveness": "restart it",
    "startup": "restart it",
    "readiness": "take the pod out of its Services",
}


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
