"""The live handle of one debug session."""

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from kubectl_safedebug.base.cleanup import Cleanup
from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import Cancelled, SafedebugError, UsageError
from kubectl_safedebug.base.process import Process, Sink
from kubectl_safedebug.containers.live_container import LiveContainer
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.keeper.shell import shell_command
from kubectl_safedebug.launch.chosen_pod import ChosenPod
from kubectl_safedebug.launch.in_order import launch
from kubectl_safedebug.launch.rejoin import rejoin
from kubectl_safedebug.model.events import Caution
from kubectl_safedebug.model.hooks import Hooks
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.option import as_seconds, as_text, checked, instance_of, list_of
from kubectl_safedebug.model.outcome import CollectedFile, HostResult, Outcome, Result, StepResult
from kubectl_safedebug.model.request import Request, as_params
from kubectl_safedebug.model.sidecar import Sidecar
from kubectl_safedebug.plan.limits.pauses import least_pause
from kubectl_safedebug.plan.status.target_view import greeting
from kubectl_safedebug.plan.validation import check_text
from kubectl_safedebug.session import teardown
from kubectl_safedebug.session.application import Review
from kubectl_safedebug.session.checks import check_locally
from kubectl_safedebug.session.files import Files
from kubectl_safedebug.session.in_target import InTarget
from kubectl_safedebug.session.monitor import Monitor
from kubectl_safedebug.session.running_command import CommandTimeout, RunningCommand, limited_to

if TYPE_CHECKING:
    from kubectl_safedebug.scripting.spawn import Spawn
    from kubectl_safedebug.session.evidence import Evidence

Command = str | Sequence[str]
"""A shell line, or a list of arguments."""


class Session:
    """Entering it adds the containers; leaving it collects and stops them. Safe from several threads."""

    def __init__(self, chosen: ChosenPod, request: Request, hooks: Hooks, label: str = "") -> None:
        self._chosen, self._request, self._hooks = chosen, request, hooks
        self._cleanup = Cleanup()
        self._resources = Resources(chosen.client, hooks.notify)
        self._files = Files(self._resources, request, hooks.notify)
        self._target = InTarget(self._resources, request, hooks)
        self._review = Review(self._resources)
        self._evidence: Evidence | None = None
        if request.evidence:
            from kubectl_safedebug.session import evidence

            self._evidence = evidence.Evidence(chosen, self._resources, self._files, request)
        self._steps: list[StepResult] = []
        self._failures: list[SafedebugError] = []
        self._closing = threading.Lock()
        self._started = self._closed = False
        self.label = label
        """What events call its pod, in a request for many."""

    @property
    def id(self) -> str:
        return self._resources.session

    @property
    def context(self) -> str:
        return self._chosen.context

    @property
    def namespace(self) -> str:
        return self._chosen.namespace

    @property
    def pod(self) -> str:
        """Where the containers are: for a copy or a node, the pod that was created."""
        return self._resources.pod.name if self._resources.pod else self._chosen.name

    @property
    def host(self) -> HostResult:
        return self._resources.host.result() if self._resources.host else HostResult()

    def __enter__(self) -> Self:
        if self._started or self._closed:
            raise UsageError("This debug session was entered before.", "Start another.")
        try:
            self._open()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if self._cleanup.inherited:
            return
        resources = self._resources
        with self._closing:
            if self._closed:
                return
            self._closed, resources.interrupted = True, isinstance(error, Cancelled | KeyboardInterrupt)
            self._cleanup.close()
        overruns = [each.overrun(each.reported_overruns) for each in resources.containers]
        failures = [*filter(None, overruns), *self._failures]
        self._review.tell(error)
        failures += self._evidence.finish(error or next(iter(failures), None)) if self._evidence else ()
        if isinstance(error, CommandTimeout) and any(each.survivors for each in resources.containers):
            error.admit_survivors()
        for each in (error, *failures):
            if isinstance(each, SafedebugError) and not (self._request.resume or resources.deleted):
                each.added = tuple(container.name for container in resources.added)
        for failure in failures[0 if error else 1 :]:
            if failure.message != getattr(error, "message", None):
                self._hooks.notify(Caution(f"{failure.message} {failure.fix}"))
        if failures and not error:
            raise failures[0]

    def close(self) -> None:
        """Collect and stop now. Raises if the final copy fails."""
        self.__exit__(None, None, None)

    def run(
        self,
        command: Command,
        *,
        input: bytes | str | None = None,
        container: str = "debug",
        timeout: float | None = None,
    ) -> Result:
        """Run it to its end. A non-zero exit is a result, not an error."""
        data = None if input is None else checked("input", _as_bytes, input)
        with self.start(_words(command), stdin=data is not None, container=container, timeout=timeout) as running:
            stdout, stderr = running.communicate(data)
            return Result(running.wait(), stdout, stderr)

    def start(
        self,
        command: Command | None = None,
        *,
        stdin: bool = False,
        container: str = "debug",
        timeout: float | None = None,
        terminal: tuple[int, int] | None = None,
    ) -> RunningCommand:
        """Start it, to read its output as it comes. With no command: a direct container's own, or a shell."""
        in_target = container == "target"
        request, place = self._request, self._container("debug" if in_target else container)
        seconds = request.command_timeout if timeout is None else checked("timeout", as_seconds, timeout)
        deadline = Deadline.after(seconds, self._hooks.cancellation)
        # A shell is worth waiting for as long as its container lasts.
        starting = deadline.within(max(request.timeout, request.lease if terminal and command is None else 0))
        process: Process
        with limited_to(seconds, deadline):
            if command is None and place.marks.direct:
                from kubectl_safedebug.containers.main_process import MainProcess

                process = main = MainProcess(self._resources.client, place, self._hooks.notify)
                main.attach(starting, terminal)
            else:
                shell = shell_command(self.pod, in_target=in_target) if terminal else ["sh"]
                words = shell if command is None else _words(command)
                process = (self._target if in_target else place).start(words, starting, stdin=stdin, terminal=terminal)
        return RunningCommand(process, deadline, seconds, stdin=stdin or bool(terminal))

    def spawn(
        self,
        command: Command,
        *,
        container: str = "debug",
        timeout: float = 30,
        encoding: str | None = "utf-8",
        dimensions: tuple[int, int] = (24, 80),
    ) -> "Spawn":
        """Start it on a terminal of so many rows and columns, as a pexpect object."""
        from kubectl_safedebug.scripting.spawn import Spawn

        rows, columns = checked("dimensions", _as_dimensions, dimensions)
        process = self.start(_words(command), container=container, terminal=(columns, rows)).process
        return Spawn(process, timeout=timeout, encoding=encoding, cancellation=self._hooks.cancellation)

    def script(
        self,
        path: str | os.PathLike[str] | None = None,
        params: Mapping[str, str | int] | None = None,
        *,
        output: Sink | None = None,
    ) -> list[StepResult]:
        """Run its steps until one fails. With no path they are those of the `script` setting."""
        from kubectl_safedebug.scripting.runner import run_steps
        from kubectl_safedebug.scripting.script import load_script
        from kubectl_safedebug.session.step_place import StepPlace

        self._require_open()
        script = self._request.script if path is None else load_script(checked("path", as_text, path))
        if script is None:
            raise UsageError("There is no script to run.", "Give its path.")
        script = script.with_params({} if params is None else checked("params", as_params, params))
        is_checked = path is None and not self._request.resume
        accepted = least_pause([step.needs for step in script.steps]) if is_checked else 0
        place = StepPlace(
            self._resources, self._files, self._target, self._hooks, force=self._request.force, accepted_pause=accepted
        )
        seconds, results = self._request.command_timeout, list[StepResult]()
        deadline = Deadline.after(seconds, self._hooks.cancellation)
        if not is_checked:
            check_locally(request := self._as_it_runs()._replace(script=script))
            self._files.check_remote(Needs.of(request), deadline.within(self._request.timeout))
        output = output or (lambda channel, data: None)
        try:
            with limited_to(seconds, deadline):
                run_steps(place, script.steps, deadline, self._hooks.notify, output=output, on_result=results.append)
        finally:
            self._steps += results
        return results

    def collect(self, path: str, to: str | os.PathLike[str] | None = None) -> list[CollectedFile]:
        """Copy `[WHERE:]PATH` to `to/WHERE/PATH` now."""
        self._require_open()
        folder = None if to is None else Path(checked("to", as_text, to))
        files: list[CollectedFile] = []
        self._files.collect(checked("path", as_text, path), self._hooks.cancellation, folder, files.append)
        return files

    def push(self, spec: str, *, container: str = "debug") -> None:
        """Upload `LOCAL:REMOTE`."""
        self._require_open()
        self._files.push(checked("spec", as_text, spec), self._hooks.cancellation, container)

    def greeting(self) -> tuple[str, str]:
        """What can be seen from the debug container, and where."""
        debug = self._container("debug")
        if self._request.in_target:
            return self._target.greeting()
        return greeting(debug.view, debug.pod, debug.name, debug.marks.target)

    def outcome(self) -> Outcome[Any]:
        """All that the report says of this pod, so far. `each` adds the work's value and error."""
        return Outcome(
            self.context,
            self.namespace,
            self.pod,
            self.id or None,
            containers=tuple((each.name, each.marks.role) for each in (*self._resources.added, *self._target.added)),
            host=self.host,
            files=self._files.collected.so_far(),
            steps=tuple(self._steps),
            budget=self._resources.budget,
            application=self._review.result,
            uncollected=tuple(self._files.uncollected),
        )

    def _open(self) -> None:
        resources, request, hooks, cleanup = self._resources, self._request, self._hooks, self._cleanup
        # These run from the bottom up, each whatever became of the one before.
        cleanup.callback(self._files.mention_unremoved)
        cleanup.enter_context(resources.cleanup)
        if self._evidence:
            cleanup.callback(self._evidence.save_created_pod)
        cleanup.callback(self._review.begin)
        cleanup.callback(self._final_copy)
        if request.resume:
            cleanup.callback(teardown.stay_for_other_clients, resources)
        cleanup.callback(teardown.end_commands, resources)

        deadline = (rejoin if request.resume else launch)(resources, self._chosen, request, hooks)
        self._files.check_remote(needs := Needs.of(request), deadline, just_greeted=True)
        if needs.in_target:
            self._target.enter(deadline)
        monitor = Monitor(resources, hooks.notify, collects=bool(request.collect))
        cleanup.callback(monitor.stop)
        monitor.start()
        self._files.push_at_start(hooks.cancellation, cleanup)
        if request.keep or not request.attach:
            deadline = Deadline.after(request.timeout, hooks.cancellation)
            teardown.leave_running(resources, deadline, detach=not request.attach)
        else:
            resources.stays = False
        self._started = True

    def _final_copy(self) -> None:
        self._failures += teardown.final_copy(
            self._resources, self._files, self._request.collect, started=self._started
        )

    def _as_it_runs(self) -> Request:
        """A request for the containers that are there, to check a script against."""
        *sidecars, debug = (each.marks for each in self._resources.containers)
        return Request(
            sidecars=[Sidecar(each.name, "running", direct=each.direct) for each in sidecars],
            direct=debug.direct,
            no_target=debug.target is None,
            collect_to=self._request.collect_to,
        )

    def _container(self, where: str) -> LiveContainer:
        self._require_open()
        return self._resources.container(where)

    def _require_open(self) -> None:
        if self._closed or not self._started or self._cleanup.inherited:
            raise UsageError("This debug session is not open.", "Use it inside its `with` block, in the same process.")


def _as_bytes(value: object) -> bytes:
    data = instance_of(str | bytes | bytearray | memoryview, "bytes or a string")(value)
    return data.encode() if isinstance(data, str) else bytes(data)


def _as_dimensions(value: object) -> tuple[int, ...]:
    if len(numbers := list_of(instance_of(int, "a whole number"))(value)) != 2:
        raise TypeError("rows and columns")
    return numbers


def _words(command: Command) -> Sequence[str]:
    words = ("sh", "-c", command) if isinstance(command, str) else checked("command", list_of(as_text), command)
    if not words:
        raise UsageError("The command is empty.", "Give a shell line or a list of strings.")
    check_text(words)
    return words
