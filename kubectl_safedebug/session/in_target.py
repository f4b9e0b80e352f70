"""The target as a place to run commands in."""

import threading
from collections.abc import Sequence

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.process import Process
from kubectl_safedebug.containers.live_container import LiveContainer
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.containers.target_entry import OtherUser, enter_target
from kubectl_safedebug.keeper.framing import Entry
from kubectl_safedebug.launch.chosen_pod import ChosenPod
from kubectl_safedebug.launch.in_order import launch
from kubectl_safedebug.model.events import Notice
from kubectl_safedebug.model.hooks import Hooks
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.identity.entering import may_have_dropped_root
from kubectl_safedebug.session import teardown

_INHERITED = (
    *("cluster", "image_pull_policy", "max_memory", "max_disk", "max_cpu", "timeout", "lease", "ttl", "force"),
    *("verify_host", "host_context", "host_kubeconfig", "host_namespace", "reason", "user_name"),
)


class InTarget:
    """An Executor. Where the debug container cannot serve for this, a further one is added, and ends with us."""

    def __init__(self, resources: Resources, request: Request, hooks: Hooks) -> None:
        self._resources, self._request, self._hooks = resources, request, hooks
        self._lock = threading.Lock()
        self._further: list[Resources] = []
        self._way: tuple[LiveContainer, Entry] | None = None

    @property
    def name(self) -> str:
        if target := self._resources.container("debug").marks.target:
            return target
        raise UsageError("This debug session has no target to run anything in.", "Start one with --target.")

    @property
    def added(self) -> list[LiveContainer]:
        return [container for each in self._further for container in each.added]

    def enter(self, deadline: Deadline) -> tuple[LiveContainer, Entry]:
        with self._lock:
            self._way = self._way or self._find_way(deadline)
            return self._way

    def start(
        self,
        command: Sequence[str],
        deadline: Deadline,
        *,
        stdin: bool = False,
        terminal: tuple[int, int] | None = None,
    ) -> Process:
        debug, entry = self.enter(deadline)
        entry = entry._replace(variables=self._request.env)
        return debug.start(command, deadline, stdin=stdin, terminal=terminal, entry=entry)

    def greeting(self) -> tuple[str, str]:
        _, entry = self.enter(Deadline.after(self._request.timeout, self._hooks.cancellation))
        return (
            f"You are in {entry.container}: its files, variables and user. What you change there, you change for it.",
            f"Its programs come first on PATH, then the debug image's. That image is at {entry.debug_root}.",
        )

    def _find_way(self, deadline: Deadline) -> tuple[LiveContainer, Entry]:
        debug, target, client = self._resources.container("debug"), self.name, self._resources.client
        if self.added:
            raise UsageError(f"This debug session has already failed to enter {target}.", "Start a new one.")
        chosen_by_user = debug.marks.in_target and (self._request.run_as or self._request.profile != "auto")
        if not debug.marks.in_target:
            debug = self._add(debug, f"{debug.name} was not made to enter {target}")
        try:
            return debug, enter_target(client, debug, deadline)
        except OtherUser:
            if chosen_by_user or not may_have_dropped_root(debug.pod, target, debug.name):
                raise
        debug = self._add(debug, f"{target} must have started as root, and is entered as root", run_as="0:0")
        return debug, enter_target(client, debug, deadline)

    def _add(self, like: LiveContainer, why: str, run_as: str | None = None) -> LiveContainer:
        self._hooks.notify(Notice(f"{why}, so a further container is added."))
        self._further.append(further := Resources(self._resources.client, self._hooks.notify))
        self._resources.cleanup.enter_context(further.cleanup)
        self._resources.cleanup.callback(teardown.end_commands, further)
        image = (like.pod.container(like.name) or {}).get("image")
        settings = {name: getattr(self._request, name) for name in _INHERITED}
        request = Request(image=image, target_container=self.name, in_target=True, run_as=run_as, **settings)
        launch(further, ChosenPod.of(further.client, like.pod), request, self._hooks)
        return further.container("debug")
