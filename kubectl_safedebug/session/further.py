"""Containers that a running debug session adds, where its debug container lacks an identity that some work needs."""

from collections.abc import Mapping
from typing import Any

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import Cancelled, SafedebugError
from kubectl_safedebug.containers.live_container import LiveContainer
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.launch.chosen_pod import ChosenPod
from kubectl_safedebug.launch.in_order import launch
from kubectl_safedebug.model.events import Caution, Hooks, Notice
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.environment import for_keeper
from kubectl_safedebug.recipes.place import ask
from kubectl_safedebug.session import teardown

_INHERITED = (
    *("cluster", "default_image", "image_pull_policy", "max_memory", "max_disk", "max_cpu", "timeout", "lease", "ttl"),
    *("force", "verify_host", "host_context", "host_kubeconfig", "host_namespace", "reason", "user_name"),
)
_FORBIDDEN_TO_ALL = "3"
# Prints the node's ptrace_scope, and whether we have SYS_PTRACE, which is capability 19.
_TRACING = """read -r scope </proc/sys/kernel/yama/ptrace_scope
while read -r key capabilities; do [ "$key" != CapEff: ] || break; done </proc/self/status
echo "$scope:$((0x$capabilities >> 19 & 1))\""""


def further_request(request: Request, image: str | None, target: str | None, settings: Mapping[str, Any]) -> Request:
    inherited = {name: getattr(request, name) for name in _INHERITED}
    return Request(image=image, target_container=None if settings.get("no_target") else target, **inherited, **settings)


def requests_of_steps(request: Request) -> list[Request]:
    """One for each container that steps need beside the debug container."""
    identities = dict.fromkeys(step.identity for step in request.steps if step.identity)
    return [further_request(request, request.image, request.target_container, dict(each)) for each in identities]


class FurtherContainers:
    """Each has the debug container's image and target, and ends with us."""

    def __init__(self, resources: Resources, request: Request, hooks: Hooks) -> None:
        self._resources, self._request, self._hooks = resources, request, hooks
        self._all: list[Resources] = []

    @property
    def added(self) -> list[LiveContainer]:
        return [container for each in self._all for container in each.added]

    def add(self, **settings: Any) -> Resources:
        debug = self._resources.container("debug")
        self._all.append(further := Resources(self._resources.client, self._hooks.notify))
        self._resources.cleanup.enter_context(further.cleanup)
        self._resources.cleanup.callback(teardown.end_commands, further)
        image = debug.pod.spec_of(debug.name).get("image")
        request = further_request(self._request, image, debug.marks.target, settings)
        deadline = launch(further, ChosenPod.of(further.client, debug.pod), request, self._hooks)
        further.container("debug").set_variables(for_keeper(self._request), deadline)
        return further

    def add_as(self, run_as: str, profile: str, rule: str) -> Resources | None:
        """`rule` says why. None, with a warning, if policy forbids it or the user has chosen who we are."""
        notify, before = self._hooks.notify, len(self.added)
        if self._request.run_as not in (None, "target") or self._request.profile != "auto":
            notify(Caution(f"{rule} To be that, use --run-as {run_as} --profile {profile}."))
            return None
        try:
            found = self.add(run_as=run_as, profile=profile)
        except SafedebugError as error:
            if isinstance(error, Cancelled) or len(self.added) > before:
                raise
            notify(Caution(f"{rule} Such a container was refused: {error.message}"))
            return None
        notify(Notice(f"{rule} {found.container('debug').name} was added for that."))
        return found


def place_to_trace_from(
    resources: Resources, further: FurtherContainers, deadline: Deadline, *, strangers: bool
) -> Resources | None:
    """A container that may read the application's memory, which Yama can forbid to the application's own user."""
    said = ask(resources.container("debug"), ["sh", "-c", _TRACING], deadline, "Reading ptrace_scope").stdout
    scope, _, capable = said.strip().partition(":")
    if scope == _FORBIDDEN_TO_ALL:
        resources.notify(Caution("This node has ptrace_scope 3, so nobody may read a process's memory."))
        return None
    if capable == "1" or not (strangers or scope in ("1", "2")):
        return resources
    why = "Its workers run as another user" if strangers else f"This node has ptrace_scope {scope}"
    return further.add_as("0:0", "general", f"{why}, so only root with SYS_PTRACE may read a process's memory.")
