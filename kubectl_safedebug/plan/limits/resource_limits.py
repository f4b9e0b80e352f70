"""A pod's limits as the kubelet applies them. An ephemeral container has none of its own, and lives under these."""

from dataclasses import astuple, dataclass

from kubectl_safedebug.base.units import parse_quantity
from kubectl_safedebug.model.pod import Json, Pod


@dataclass(frozen=True)
class PodLimits:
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
    beside = _sidecars(pod) if starting else _sidecars(pod) + pod.containers
    return [_limit(pod, each, resource) for each in beside if each["name"] != target]


def own_limits(pod: Pod, name: str) -> PodLimits:
    return PodLimits(*(_limit(pod, pod.spec_of(name), each) for each in ("memory", "ephemeral-storage", "cpu")))


def within_container(limits: PodLimits, pod: Pod, name: str) -> PodLimits:
    """What runs in one of the pod's own containers is under that one's limits too."""
    pairs = zip(astuple(limits), astuple(own_limits(pod, name)), strict=True)
    return PodLimits(*(min(filter(None, pair), default=0) for pair in pairs))


def _sidecars(pod: Pod) -> list[Json]:
    return [each for each in pod.init_containers if each.get("restartPolicy") == "Always"]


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
