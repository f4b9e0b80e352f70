"""Whether a pod can take an ephemeral container now, whose processes that should see, and what --when can wait for."""

from typing import NamedTuple

from kubectl_safedebug.base.errors import SafedebugError, UsageError
from kubectl_safedebug.model.conditions import Condition
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.identity.user import proxies
from kubectl_safedebug.plan.limits import pod_limits, within_container

_STARTING = ("ContainerCreating", "PodInitializing", "")
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


class Target(NamedTuple):
    name: str | None = None
    """The container whose variables and volumes may be borrowed."""
    running: bool = False
    left_out: str = ""
    """Why a default target cannot be seen."""
    passed_over: str = ""
    """Why it is not the one that `kubectl exec` would pick."""

    @property
    def visible(self) -> str | None:
        return self.name if self.running else None


def is_windows(pod: Pod) -> bool:
    selected = (pod.spec.get("nodeSelector") or {}).get("kubernetes.io/os")
    return "windows" in ((pod.spec.get("os") or {}).get("name"), selected)


def refuse_hopeless(pod: Pod) -> None:
    """The API would accept a container for each of these pods, and it would never run."""
    if pod.deleting:
        raise SafedebugError("pod-deleting", f"Pod {pod.name} is being deleted.", "Debug the pod that replaces it.")
    if pod.has_finished:
        raise SafedebugError(
            "pod-finished",
            f"Pod {pod.name} has finished ({pod.status.get('reason') or pod.phase}), so nothing more can start in it.",
            "Debug a copy of it with --copy-to NAME.",
        )
    if "kubernetes.io/config.mirror" in pod.annotations:
        raise SafedebugError(
            "static-pod",
            f"Pod {pod.name} is a static pod, and the kubelet adds no containers to those.",
            f"Debug its node with `kubectl safedebug node/{pod.node}`, or a copy with --copy-to NAME.",
        )


def why_wait(pod: Pod, request: Request) -> str | None:
    """A container added to a pod that is still starting would start later, unattended."""
    if not pod.node:
        return "it is not scheduled" + _condition_message(pod, "PodScheduled")
    names = [container["name"] for container in pod.own_containers]
    if all(_starting(pod, name) for name in names):
        return "its containers are being created"
    if request.no_target:
        return None
    name = target_name(pod, request)
    if not _starting(pod, name):
        return None
    init = _current_init(pod)
    return f"container {name} has not started" + (f", since init container {init} has not finished" if init else "")


def target_name(pod: Pod, request: Request) -> str:
    if request.target_container is None:
        return _current_init(pod) or default_container(pod)
    names = [container["name"] for container in pod.containers + pod.init_containers]
    if request.target_container not in names:
        mixed_up = (
            " That is the pod's name; --target takes a container's." if request.target_container == pod.name else ""
        )
        raise SafedebugError(
            "no-such-container",
            f"Pod {pod.name} has no container {request.target_container}.{mixed_up}",
            f"Give --target one of: {', '.join(names)}.",
        )
    return request.target_container


def default_container(pod: Pod) -> str:
    """The one that `kubectl exec` would pick, unless that is a mesh's proxy just because it comes first."""
    names = [str(container["name"]) for container in pod.containers]
    preferred = pod.annotations.get(_DEFAULT_CONTAINER)
    return preferred if preferred in names else next(name for name in names if name not in proxies(pod))


def choose_target(pod: Pod, request: Request) -> Target:
    if request.no_target:
        return Target()
    name = target_name(pod, request)
    state, details = pod.state(name)
    if state == "running":
        return Target(name, running=True, passed_over="" if request.target_container else _passed_over(pod, name))
    reason = details.get("reason") or state
    trouble = f"Container {name} " + (f"has ended ({reason})" if state == "terminated" else f"is in {reason}")
    if request.target_container is not None or Needs.of(request).sees_target:
        raise SafedebugError(
            "target-not-running",
            f"{trouble}, so a container that targets it would never start.",
            f"Use --no-target for the pod's network and volumes, or --copy-to NAME -c {name} for a shell in its image.",
        )
    return Target(
        name,
        left_out=f"{trouble}, so we go on without a target: its processes and files are not visible. "
        f"For a shell in its own image, use --copy-to NAME -c {name}.",
    )


def _passed_over(pod: Pod, name: str) -> str:
    first = pod.containers[0]["name"]
    if first not in proxies(pod) or name in (first, pod.annotations.get(_DEFAULT_CONTAINER), _current_init(pod)):
        return ""
    return f"The target is {name}, since {first} is the mesh's proxy. For that one, use --target {first}."


def _starting(pod: Pod, name: str) -> bool:
    state, details = pod.state(name)
    return state in ("absent", "waiting") and details.get("reason", "") in _STARTING


def _current_init(pod: Pod) -> str | None:
    """The init container that the pod is waiting for."""
    if pod.phase != "Pending":
        return None
    for container in pod.init_containers:
        name = str(container["name"])
        state, details = pod.state(name)
        beside = container.get("restartPolicy") == "Always" and pod.status_of(name).get("started")
        if not beside and not (state == "terminated" and details.get("exitCode") == 0):
            return name
    return None


def _condition_message(pod: Pod, kind: str) -> str:
    messages = (each.get("message") for each in pod.status.get("conditions") or [] if each.get("type") == kind)
    return next((f" ({message})" for message in messages if message), "")


def refuse_impossible(condition: Condition, pod: Pod, target: str) -> None:
    figure = condition.figure
    limit = getattr(within_container(pod_limits(pod), pod, target), figure, 0)
    if figure == "unready" and not pod.spec_of(target).get("readinessProbe"):
        why, fix = "has no readiness probe", "Wait for something else, such as 'memory>900Mi' or 'log~REGEX'"
    elif figure in ("memory", "cpu") and condition.is_share and not limit:
        example = "memory>900Mi" if figure == "memory" else "cpu>300m"
        why, fix = f"has no {figure} limit to take a share of", f"Give an amount, such as '{example}'"
    elif limit and not condition.is_share and condition.amount >= limit:
        why, fix = f"has a {figure} limit of {condition.shown(limit)}", f"Give less, such as '{figure}>85%'"
    else:
        return
    other = ", or name another container with --target" * (len(pod.containers + pod.native_sidecars) > 1)
    raise UsageError(f"{condition.text} can never hold: container {target} {why}.", f"{fix}{other}.")
