"""A debug session as a script's steps use it."""

from collections.abc import Mapping
from contextlib import suppress

from kubectl_safedebug.base.deadline import Cancellation, Deadline
from kubectl_safedebug.base.errors import ConnectionLost, DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.process import Executor
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.paths import resource_path
from kubectl_safedebug.launch.checks.consent import accept_risk
from kubectl_safedebug.model.hooks import Hooks
from kubectl_safedebug.model.outcome import CollectedFile, Finding
from kubectl_safedebug.plan.status.application import End, ends
from kubectl_safedebug.plan.status.target_view import why_unreadable
from kubectl_safedebug.scripting.place import Target
from kubectl_safedebug.session.files import Files
from kubectl_safedebug.transfer.download.saved_file import SavedFile

_READING_SECONDS = 5


class StepPlace:
    def __init__(
        self,
        resources: Resources,
        files: Files,
        in_target: Executor,
        hooks: Hooks,
        *,
        force: bool,
        accepted_pause: float,
    ) -> None:
        """`accepted_pause` was weighed before the containers were added."""
        self._resources, self._files, self._hooks, self._accepted_pause = resources, files, hooks, accepted_pause
        self._in_target = in_target
        self.force, self.notify = force, hooks.notify

    @property
    def target(self) -> Target:
        debug = self._resources.container("debug")
        if (name := debug.marks.target) is None:
            return Target(debug.pod, None)
        return Target(debug.pod, name, debug.view.pid, why_unreadable(debug.view, debug.pod, debug.name, name))

    def container(self, where: str) -> Executor:
        return self._in_target if where == "target" else self._resources.container(where)

    def push(self, text: str, cancellation: Cancellation) -> None:
        self._files.push(text, cancellation)

    def collect(self, text: str, cancellation: Cancellation) -> None:
        self._files.collect(text, cancellation)

    def new_file(self, name: str, *, draft: bool) -> SavedFile:
        return SavedFile(self._files.folder, name, draft=draft)

    def keep(self, file: SavedFile) -> CollectedFile:
        self._files.collected.append(kept := file.keep())
        return kept

    def accept_pause(self, seconds: float, risk: Finding) -> None:
        if seconds > self._accepted_pause:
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
            raise SafedebugError("pod-gone", f"Pod {before.name} was deleted.", "Debug the pod that replaces it.")
        return now.state(name or "")[0]

    def target_log(self, query: Mapping[str, str], deadline: Deadline) -> bytes:
        pod, name, *_ = self.target
        path = resource_path("pods", pod.namespace, pod.name, "log")
        return self._resources.client.get_bytes(path, deadline, query={"container": name or "", **query})
