"""A debug session as a script's steps use it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial

from kubectl_safedebug.base.concurrency import Cancellation, Deadline
from kubectl_safedebug.base.errors import ConnectionLost, DeadlineExceeded, PodGone
from kubectl_safedebug.base.process import Executor
from kubectl_safedebug.containers.live_container import UserCommands
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.suggested_commands import debug_line
from kubectl_safedebug.launch.prepare import accept_risk
from kubectl_safedebug.model.events import Event, Hooks
from kubectl_safedebug.model.needs import Identity
from kubectl_safedebug.model.outcome import CollectedFile, Finding
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.budget import LEAST, SHARE_OF_FREE
from kubectl_safedebug.plan.status.application import End, ends
from kubectl_safedebug.plan.status.health import health_findings, worst_container
from kubectl_safedebug.plan.status.target_view import why_unreadable
from kubectl_safedebug.recipes.place import Target
from kubectl_safedebug.session.files import Files
from kubectl_safedebug.session.further import FurtherContainers, place_to_trace_from
from kubectl_safedebug.transfer.download.destination import SavedFile

_READING_SECONDS = 5


@dataclass
class StepPlace:
    _resources: Resources
    _files: Files
    _in_target: Executor
    _further: FurtherContainers
    _request: Request
    _hooks: Hooks
    _is_last_ready: Callable[[], bool]
    accepted_pause: float = 0
    """It was weighed before the containers were added."""
    _others: "dict[str, StepPlace | None]" = field(default_factory=dict, init=False)
    """The answers of `for_ptrace` and `as_user`, once they are known."""

    @property
    def force(self) -> bool:
        return self._request.force

    def notify(self, event: Event) -> None:
        self._hooks.notify(event)

    def for_ptrace(self, deadline: Deadline, *, strangers: bool = False) -> "StepPlace | None":
        find = partial(place_to_trace_from, self._resources, self._further, deadline, strangers=strangers)
        return self._other(f"ptrace {strangers}", find)

    def as_user(self, uid: int, gid: int) -> "StepPlace | None":
        rule = f"The application's process runs as uid {uid}, gid {gid}, and only that user may ask it."
        return self._other(f"{uid}:{gid}", partial(self._further.add_as, f"{uid}:{gid}", "auto", rule))

    def with_identity(self, identity: Identity) -> "StepPlace":
        return self._other(str(identity), partial(self._further.add, **dict(identity))) or self

    def _other(self, purpose: str, find: Callable[[], Resources | None]) -> "StepPlace | None":
        if purpose not in self._others:
            self._others[purpose] = replace(self, _resources=found) if (found := find()) else None
        return self._others[purpose]

    @property
    def target(self) -> Target:
        debug = self._resources.container("debug")
        if (name := debug.marks.target) is None:
            return Target(debug.pod, None)
        return Target(debug.pod, name, debug.view.pid, why_unreadable(debug.view, debug.pod, debug.name, name))

    @property
    def free_memory(self) -> int | None:
        """The budget is a share of what the guard found free. Only the least budget is granted whatever it found."""
        allowance = self._resources.container("debug").last_allowance
        budget = allowance.budget.memory if allowance else None
        return int(budget / SHARE_OF_FREE) if budget and budget > LEAST["memory"] else budget

    @property
    def target_memory(self) -> int | None:
        allowance = self._resources.container("debug").last_allowance
        return allowance.application_memory if allowance else None

    def container(self, where: str) -> Executor:
        return self._in_target if where == "target" else UserCommands(self._resources.container(where))

    def push(self, text: str, cancellation: Cancellation) -> None:
        self._files.push(text, cancellation, self._resources.container("debug"))

    def collect(self, text: str, cancellation: Cancellation) -> None:
        self._files.collect(text, cancellation)

    def new_file(self, name: str, *, draft: bool) -> SavedFile:
        return SavedFile(self._files.folder, name, draft=draft)

    def keep(self, file: SavedFile) -> CollectedFile:
        self._files.collected.append(kept := file.keep())
        return kept

    def health(self, deadline: Deadline) -> list[Finding]:
        pod = pods.reread(self._resources.client, self.target.pod, deadline) or self.target.pod
        events = pods.warning_events(self._resources.client, pod, deadline) if worst_container(pod) else []
        return [
            each
            for each in health_findings(pod, events, datetime.now(UTC))
            if each.level != "ok" and each.check != "event"
        ]

    @property
    def command_line(self) -> str:
        pod, name, *_ = self.target
        return debug_line(
            self._resources.client, pod, *(["--target", name] if name and len(pod.containers) > 1 else [])
        )

    def accept_pause(self, seconds: float, risk: Finding | None) -> None:
        if self._is_last_ready():
            message = f"Pod {self.target.pod.name} is the last ready replica, and this would pause it."
            accept_risk(
                Finding("pause", "risk", message, "Wait for another.", "needs-consent"), self.force, self._hooks
            )
        if risk and seconds > self.accepted_pause:
            accept_risk(risk, self.force, self._hooks)

    def target_end(self, deadline: Deadline) -> End | None:
        before, name, *_ = self.target
        while True:
            with suppress(ConnectionLost, DeadlineExceeded):
                now = pods.reread(
                    self._resources.client, before, Deadline.after(_READING_SECONDS, deadline.cancellation)
                )
                if now is None:
                    return None
                if end := next((each for each in ends(before, now) if each.container == name), None):
                    return end
            if deadline.expired:
                return None
            deadline.sleep(0.3)

    def target_state(self, deadline: Deadline) -> str:
        before, name, *_ = self.target
        if (now := pods.reread(self._resources.client, before, deadline)) is None:
            raise PodGone(before.name)
        return now.state(name or "")[0]

    def target_log(self, query: Mapping[str, str], deadline: Deadline) -> bytes:
        return pods.read_log(
            self._resources.client, self.target.pod, self.target.name or "", deadline, retry=True, **query
        )
