"""Each ephemeral container as the virtual cluster and its host see it."""

from kubectl_safedebug.model.diagnosis import ContainerState
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.plan.status.failures import describe
from kubectl_safedebug.virtual.compare import differences, dropped_target
from kubectl_safedebug.virtual.host import Host


def container_states(host: Host, pod: Pod) -> list[ContainerState]:
    host_pod = host.access.pods[-1].latest if host.access.pods else None
    statuses = pod.status.get("ephemeralContainerStatuses") or []
    entries = [*pod.ephemeral_containers, *(host_pod.ephemeral_containers if host_pod else ()), *statuses]
    return [_sides(host, pod, host_pod, name) for name in dict.fromkeys(entry["name"] for entry in entries)]


def changed(container: ContainerState, pod: Pod) -> Finding | None:
    if not container.differences:
        return None
    asked = pod.spec_of(container.name)
    if asked.get("targetContainerName") and dropped_target(asked) in container.differences:
        fix = "vcluster v0.21 and later keep the target."
    else:
        fix = "Ask the host's admin which admission webhook changes it."
    return Finding("earlier", "warning", f"{'; '.join(container.differences)}.", fix, "host-changed")


def loses_targets(host: Host, plan: Plan | None, required: bool) -> Finding | None:
    if host.generation != "old" or not (plan and any(spec.get("targetContainerName") for spec in plan.specs)):
        return None
    return Finding(
        "target",
        "problem" if required else "warning",
        f"This vcluster is older than v0.21 and drops the target, so {plan.target} would not be visible.",
        "Upgrade vcluster to v0.21 or later. Until then use --copy-to NAME, or --no-target.",
        "host-changed",
    )


def frozen_status(host: Host, pod: Pod) -> Finding | None:
    if not host.access.pods:
        return None
    for name in (container["name"] for container in pod.containers):
        here, there = (each.status_of(name).get("restartCount", 0) for each in (pod, host.access.pods[-1].latest))
        if there > here:
            return Finding(
                "status",
                "warning",
                f"The pod's status is behind the host's: {name} has restart count {there} there, and {here} here.",
                "If that lasts, the status is frozen. Replace the pod.",
                "status-frozen",
            )
    return None


def _sides(host: Host, pod: Pod, host_pod: Pod | None, name: str) -> ContainerState:
    asked, arrived = pod.container(name), host_pod and host_pod.container(name)
    here = _state(pod, name) if asked else "not in the spec"
    if not host.virtual:
        return ContainerState(name, here, None)
    if lost := next((entry for entry in host.backlog if entry.name == name), None):
        return ContainerState(name, here, "refused" if lost.refusal else "missing" if lost.certain else "unknown")
    if not (host_pod and arrived):
        known = pod.container_status(name) or not host.kind.never_forwards
        return ContainerState(name, here, "delivered" if known else "missing")
    return ContainerState(name, here, _state(host_pod, name), tuple(differences(asked, arrived) if asked else ()))


def _state(pod: Pod, name: str) -> str:
    return describe(pod, name) if pod.container_status(name) else "no status"
