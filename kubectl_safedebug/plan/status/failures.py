"""What a pod's status says about one of our containers: wait on, or give up, and why.

Streams and logs come from the node's kubelet, and so does the status. So its trouble must be told from ours.
"""

import re
from collections.abc import Sequence

from kubectl_safedebug.base.errors import DeadlineExceeded, PodGone, SafedebugError
from kubectl_safedebug.keeper.marks import REPLACES_ANNOTATION, SESSION_LABEL, Marks, read_marks
from kubectl_safedebug.keeper.own_image import TOOLS_CONTAINER
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.plan.budget import COPY_INSTEAD, ways_on
from kubectl_safedebug.plan.images import SHIPPED_IMAGES
from kubectl_safedebug.plan.status.application import ends, last_end

# A registry that says one of these will say it again. The words are whole, since an image's name may hold digits.
_PULL_REFUSED = re.compile(
    r"not found|NotFound|manifest unknown|name unknown|does not exist|denied|unauthorized|"
    r"(?<![\w:./-])(?:401|403|404) [A-Z]|authentication required|no basic auth credentials|no match for platform",
    re.IGNORECASE,
)
# containerd says that a name "is reserved for" a slow create that is still under way, and CRI-O "name is reserved".
_SIGKILL = 137
_PASSES = re.compile(r"deadline exceeded|failed to sync \w+ cache|is reserved|have not yet been read|timed out")
_SHORT_NAME = re.compile(r"short[- ]name", re.IGNORECASE)
_PULL_FAILURES = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_START_FAILURES = ("RunContainerError", "StartError", "ContainerCannotRun", "CreateContainerError")
_NOT_FOUND = re.compile(r"executable file (?:`[^`]*` )?not found|exec: .*no such file or directory", re.IGNORECASE)
_NOT_RUNNABLE = re.compile(
    # runc; crun; crun before it named the path; both.
    r"exec: .*(?:permission denied|is a directory)|"
    r"the path `.*` (?:exists but it is not executable|is not a regular file)|open executable: |exec format error",
    re.IGNORECASE,
)
WITHOUT_HOST_PORTS = (
    "Debug the pod itself, without --copy-to. Or enter the container that has the port, so that nothing listens: "
    "--copy-to NAME --same-node -c CONTAINER."
)
_OTHER_TOOLS = "Name an image with a shell that this cluster can pull, in KUBECTL_SAFEDEBUG_IMAGE."
STATUS_LAG = 10
"""Seconds by which a container's end may show later in the status than in its streams."""
# The API server's words for a kubelet that it cannot reach, directly or through Konnectivity.
_NOT_REACHED = re.compile(r"error dialing backend|error sending request|No agent available")


class CommandNotRun(SafedebugError):
    """A direct container's command was not found (127) or could not be run (126)."""

    def __init__(self, exit_code: int, message: str) -> None:
        code = "command-not-found" if exit_code == 127 else "command-not-runnable"
        super().__init__(code, message, "Check the command's path against the image.")
        self.exit_code = exit_code


class ContainerEnded(SafedebugError):
    """For a reason that the status does not give."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__("container-ended", message, fix)


class NoShell(SafedebugError):
    def __init__(self, container: str, message: str, fix: str) -> None:
        super().__init__("no-shell", message, fix)
        self.container = container


class PodFinished(SafedebugError):
    def __init__(self, message: str, fix: str) -> None:
        super().__init__("pod-finished", message, fix)


class TargetRestarted(SafedebugError):
    def __init__(self, message: str, fix: str) -> None:
        super().__init__("target-restarted", message, fix)


def describe(pod: Pod, name: str) -> str:
    """The container's state in a few words."""
    state, details = pod.state(name)
    if state == "absent":
        return "waiting for the kubelet" if pod.node else "waiting to be scheduled"
    if state == "terminated":
        return f"exited with {details.get('exitCode')}"
    reason = str(details.get("reason") or state)
    return {"ContainerCreating": "pulling or creating", "PodInitializing": "pod is initializing"}.get(reason, reason)


def pod_failure(pod: Pod, gone: bool) -> SafedebugError | None:
    if gone or pod.deleting:
        return PodGone(pod.name)
    if SESSION_LABEL in pod.labels and (failure := _created_pod_failure(pod)):
        return failure
    if not pod.has_finished:
        return None
    why = str(pod.status.get("message") or pod.status.get("reason") or pod.phase).strip()
    if pod.status.get("reason") == "DeadlineExceeded":
        return DeadlineExceeded(f"Pod {pod.name} reached its deadline: {why}", "Give a longer --ttl.", "ttl")
    for container in pod.init_containers:
        if code := pod.state(container["name"])[1].get("exitCode"):
            return SafedebugError(
                "init-failed",
                f"Pod {pod.name} failed, since init container {container['name']} exited with {code}.",
                f"With --copy-to, skip it with --keep-init-containers=false, or enter it with -c {container['name']}.",
            )
    end = "was evicted" if pod.status.get("reason") == "Evicted" else "has finished"
    fix = "Debug a copy with --copy-to NAME."
    if SESSION_LABEL in pod.labels and not (pod.status.get("reason") or any(map(read_marks, pod.containers))):
        fix = "A copy ends with its application. For a shell in that one's place, add -c CONTAINER."
    return PodFinished(f"Pod {pod.name} {end}: {why}", fix)


def start_failure(pod: Pod, name: str, marks: Marks | None, pull_error: str = "") -> SafedebugError | None:
    """The error, if the container is in a state that it cannot recover from. `pull_error` is the last one seen."""
    details = pod.state(name)[1]
    reason, message = details.get("reason", ""), details.get("message", "")
    image = pod.spec_of(name).get("image")
    if reason in ("ImageInspectError", "ErrImagePull") and _SHORT_NAME.search(message):
        return SafedebugError(
            "image-pull",
            f"The node will not guess the registry of {image} for {name}: {message}",
            "Add --image-mirror docker.io, which puts that host before each of our default images."
            if image in SHIPPED_IMAGES
            else "Write the image's full name, with its registry's host, in --image or in KUBECTL_SAFEDEBUG_IMAGE.",
        )
    if reason in _PULL_FAILURES or (reason == "ErrImagePull" and _PULL_REFUSED.search(message)):
        words = pull_error if reason == "ImagePullBackOff" and pull_error else message
        return SafedebugError(
            "image-pull",
            f"Cannot pull {image} for {name}: {words}",
            "If the cluster pulls only from its own registry, name that once: --image-mirror REGISTRY/PATH, "
            "or KUBECTL_SAFEDEBUG_IMAGE_MIRROR. Otherwise check that the node can reach Docker Hub."
            if image in SHIPPED_IMAGES
            else "Check the image's name and tag, and that the node and the pod's imagePullSecrets can reach it. "
            "Or name a mirror of it, with --image-mirror FROM=TO.",
        )
    if reason not in (*_START_FAILURES, "CreateContainerConfigError") or (
        _PASSES.search(message) and "exitCode" not in details
    ):
        return None
    if reason == "CreateContainerConfigError":
        fix = "Give a numeric user with --run-as UID." if "runAsNonRoot" in message else "Fix what it refers to."
        return SafedebugError("container-config", f"The kubelet will not create {name}: {message}", fix)
    code = 127 if _NOT_FOUND.search(message) else 126 if _NOT_RUNNABLE.search(message) else None
    if code and marks and not marks.direct:
        flag = f"--sidecar-direct {marks.name}" if marks.role == "sidecar" else "--direct"
        return NoShell(
            name,
            f"The image of {name} has no `sh` that can run: {message}",
            f"Use an image with a shell, or {flag} to make the command its main process.",
        )
    if code:
        return CommandNotRun(code, f"The command of {name} could not be started: {message}")
    if marks and marks.target and ("target" in message or pod.state(marks.target)[0] != "running"):
        return SafedebugError(
            "target-not-running",
            f"{name} cannot start, since its target {marks.target} is not running: {message}",
            "Use --no-target, or --copy-to NAME.",
        )
    return SafedebugError("container-start", f"{name} could not start: {message or reason}", "Fix that and try again.")


def why_ended(before: Pod, now: Pod | None, name: str, marks: Marks, word: str = "") -> SafedebugError | None:
    """Why a running container of ours is no more, or None while the status cannot tell. `word` is its keeper's last."""
    state, details = (now or before).state(name)
    word = word or str(details.get("message", "")).removeprefix("safedebug: ").strip()
    if word == "ttl":
        return DeadlineExceeded(f"{name} reached its TTL and ended.", "Give a longer --ttl.", "ttl")
    if word == "lease":
        return SafedebugError(
            "lease-expired",
            f"{name} ended, since it had no word from us for its whole lease.",
            "Check the connection to the cluster, or give a longer --lease.",
        )
    if word == "stop":
        return SafedebugError("stopped", f"{name} was stopped from elsewhere.", "Start a new debug session.")
    if word == "over-budget":
        return SafedebugError("over-budget", f"{name} was ended, since it went past its budget.", ways_on("disk"))
    if word == "unguarded":
        return SafedebugError(
            "unguarded",
            f"{name} ended, since the process that holds it to its budget was killed or could not run.",
            f"It must be able to tell our processes from others, and to write to /dev/shm or /tmp. {COPY_INSTEAD}",
        )
    if word == "no-sleep":
        return NoShell(name, f"The image of {name} has no `sleep`.", "Use another image, or --direct.")
    if failure := pod_failure(now or before, gone=now is None):
        return failure
    if now and _ended_by_restart_rule(before, now, name):
        return _restart_of_all(before, now, name)
    if now and marks.target and _restarted(before, now, marks.target):
        how = "".join(f" ({end})" for end in ends(before, now) if end.container == marks.target)
        return TargetRestarted(
            f"The target {marks.target} ended{how}, which killed {name}.",
            "Run it again. With --no-target, or in a sidecar, your work survives a restart.",
        )
    if state != "terminated":
        return None
    if details.get("exitCode") == _SIGKILL and details.get("reason") == "Error":
        return ContainerEnded(
            f"{name} was killed by SIGKILL, and the runtime does not put that down to memory.",
            "`kill -9 -1` or `pkill -9 sh`, in it or in the target, also hits the process that keeps it running. "
            "Start a new debug session, and kill by PID.",
        )
    how = f"exit code {details.get('exitCode')}, {details.get('reason')}"
    return ContainerEnded(f"{name} ended ({how}).", "Look at the pod's events and limits.")


def event_lines(events: Sequence[Json]) -> str:
    lines = dict.fromkeys(f"\n  {event.get('reason')}: {event.get('message')}" for event in events)
    return "\nThe pod's warnings:" + "".join(list(lines)[-5:]) if lines else ""


def _created_pod_failure(pod: Pod) -> SafedebugError | None:
    if not pod.node and pod.spec.get("hostNetwork") and REPLACES_ANNOTATION not in pod.annotations:
        for message in (each.get("message", "") for each in pod.status.get("conditions") or []):
            if "free ports" in message:
                return SafedebugError("host-ports", f"No node can take pod {pod.name}: {message}", WITHOUT_HOST_PORTS)
    details = pod.state(TOOLS_CONTAINER)[1]
    if failure := start_failure(pod, TOOLS_CONTAINER, None):
        code = "no-shell" if isinstance(failure, CommandNotRun) else failure.code
        return SafedebugError(code, failure.message, _OTHER_TOOLS)
    if details.get("exitCode"):
        why = str(details.get("message") or details.get("reason")).strip()
        image = pod.spec_of(TOOLS_CONTAINER).get("image")
        return SafedebugError("no-shell", f"The tools of {image} could not be put into the copy: {why}", _OTHER_TOOLS)
    return None


def _ended_by_restart_rule(before: Pod, now: Pod, name: str) -> bool:
    """A container's restart rule may restart all. In a copy ours is one of them; an ephemeral one shows as killed."""
    ours = now.state(name)[1]
    if "RestartingAllContainers" in (ours.get("reason"), last_end(now, name).get("reason")):
        return _restarted(before, now, name)
    if ours.get("exitCode") != _SIGKILL or ours.get("reason") == "OOMKilled":
        return False
    # The condition is true only until the kubelet has removed the containers. Both times are the node's.
    return any(
        each.get("status") == "True" or (each.get("lastTransitionTime") or "") >= (ours.get("finishedAt") or "never")
        for each in now.status.get("conditions") or []
        if each.get("type") == "AllContainersRestarting"
    )


def _restart_of_all(before: Pod, now: Pod, name: str) -> TargetRestarted:
    ruled = [
        each["name"]
        for each in now.own_containers
        if any(rule.get("action") == "RestartAllContainers" for rule in each.get("restartPolicyRules") or [])
    ]
    # Removing a container wipes out how it ended.
    known = (end for end in ends(before, now) if end.details.get("finishedAt") and end.container in ruled)
    how = "".join(f" {end.container} had ended ({end})." for end in known)
    return TargetRestarted(
        f"A restart rule of {' or '.join(ruled)} restarted all containers of pod {now.name}, and {name} ended with "
        f"them.{how}",
        "Run it again.",
    )


def _restarted(before: Pod, now: Pod, name: str) -> bool:
    was, status = (pod.status_of(name) for pod in (before, now))
    replaced = was.get("containerID") not in (None, status.get("containerID"))
    return replaced or now.state(name)[0] != "running"


def is_unreachable(trouble: str) -> bool:
    return bool(_NOT_REACHED.search(trouble))


def is_only_created(pod: Pod, name: str) -> bool:
    """Usually for a moment. But a kubelet that restarts just then never starts an ephemeral container."""
    state, details = pod.state(name)
    return state == "waiting" and not details.get("reason") and "containerID" in (pod.status_of(name))


def node_advice(pod: Pod) -> str:
    return (
        f"The kubelet of node {pod.node} is down, overloaded or cut off: see `kubectl describe node {pod.node}`. "
        "Debug a replica on another node, or a copy with --copy-to NAME."
    )
