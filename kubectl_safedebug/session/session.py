"""The live handle of one debug session."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from kubectl_safedebug.base.concurrency import Cleanup, Deadline
from kubectl_safedebug.base.errors import Cancelled, NotCollectable, SafedebugError, UsageError
from kubectl_safedebug.base.process import STDOUT, Process, Sink
from kubectl_safedebug.containers.live_container import LiveContainer, UserCommands
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.keeper.commands import shell_command
from kubectl_safedebug.kube.suggested_commands import debug_line
from kubectl_safedebug.launch.chosen_pod import ChosenPod
from kubectl_safedebug.launch.in_order import launch
from kubectl_safedebug.launch.prepare import prepare, rejoin
from kubectl_safedebug.model.events import Caution, Fact, Hooks, ignore
from kubectl_safedebug.model.needs import TO_STDOUT, Needs, Step
from kubectl_safedebug.model.option import as_seconds, as_text, checked, instance_of, list_of
from kubectl_safedebug.model.outcome import CollectedFile, HostResult, Outcome, Result, StepResult
from kubectl_safedebug.model.request import Request, Sidecar, as_params
from kubectl_safedebug.plan.environment import for_keeper
from kubectl_safedebug.plan.limits import least_pause
from kubectl_safedebug.plan.status.target_view import greeting
from kubectl_safedebug.plan.validation import check_text
from kubectl_safedebug.session import teardown
from kubectl_safedebug.session.checks import check_locally
from kubectl_safedebug.session.files import Files
from kubectl_safedebug.session.further import FurtherContainers, requests_of_steps
from kubectl_safedebug.session.in_target import InTarget
from kubectl_safedebug.session.monitor import Monitor
from kubectl_safedebug.session.running_command import CommandTimeout, RunningCommand, limited_to
from kubectl_safedebug.session.teardown import Review

if TYPE_CHECKING:
    from kubectl_safedebug.scripting.spawn import Spawn
    from kubectl_safedebug.session.evidence import Evidence
    from kubectl_safedebug.session.step_place import StepPlace

_MOST_SUMMED_UP = 1 << 16

Command = str | Sequence[str]
"""A shell line, or a list of arguments."""


class Session:
    """Entering it adds the containers; leaving it collects and stops them. Safe from several threads."""

    def __init__(
        self,
        chosen: ChosenPod,
        request: Request,
        hooks: Hooks,
        label: str = "",
        on_idle: Callable[[], object] = int,
        is_last_ready: Callable[[], bool] = bool,
    ) -> None:
        """`on_idle` is called once nothing of the user's runs in the pod, and only the containers' stop is left."""
        self._chosen, self._request, self._hooks, self._on_idle = chosen, request, hooks, on_idle
        self._cleanup = Cleanup()
        self._resources = Resources(chosen.client, hooks.notify)
        self._files = Files(self._resources, request, hooks.notify)
        self._further = FurtherContainers(self._resources, request, hooks)
        self._target = InTarget(self._resources, self._further, request, hooks)
        self._review = Review(self._resources)
        self._evidence: Evidence | None = None
        if request.evidence:
            from kubectl_safedebug.session import evidence

            self._evidence = evidence.Evidence(chosen, self._resources, self._files, request)
        self._is_last_ready, self._printed = is_last_ready, bytearray()
        self._to_collect = list(request.collect)
        self._steps: list[StepResult] = []
        self._failures: list[SafedebugError] = []
        self._closing = threading.Lock()
        self._closed = False
        self.begun_steps: list[Step] = []
        """Of every script that was run."""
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
        if self._resources.started or self._closed:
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
        failures += self._save_summary()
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
                executor = self._target if in_target else UserCommands(place)
                process = executor.start(words, starting, stdin=stdin, terminal=terminal)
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

        self._require_open()
        script = self._request.script if path is None else load_script(checked("path", as_text, path))
        if script is None:
            raise UsageError("There is no script to run.", "Give its path.")
        script = script.with_params({} if params is None else checked("params", as_params, params))
        is_checked = path is None and not self._request.resume
        self.place.accepted_pause = least_pause([step.needs for step in script.steps]) if is_checked else 0
        seconds, results = self._request.command_timeout, list[StepResult]()
        deadline = Deadline.after(seconds, self._hooks.cancellation)
        if not is_checked:
            check_locally(request := self._as_it_runs()._replace(script=script))
            self._files.check_remote(Needs.of(request), deadline.within(self._request.timeout))

        def show(channel: int, data: bytes) -> None:
            if channel == STDOUT and self._has_summary and path is None:
                self._printed += data[: _MOST_SUMMED_UP - len(self._printed)]
            if output:
                output(channel, data)

        self.begun_steps += script.steps
        try:
            with limited_to(seconds, deadline):
                run_steps(self.place, script.steps, deadline, self._hooks.notify, output=show, on_result=results.append)
        finally:
            self._steps += results
        return results

    @cached_property
    def place(self) -> "StepPlace":
        """This debug session as steps use it."""
        from kubectl_safedebug.session.step_place import StepPlace

        parts = self._resources, self._files, self._target, self._further
        return StepPlace(*parts, self._request, self._hooks, self._is_last_ready)

    def rehearse(self) -> None:
        """Settles the containers and tools that its steps will need."""
        from kubectl_safedebug.scripting.runner import rehearse

        if script := self._request.script:
            rehearse(self.place, script.steps, Deadline.after(self._request.timeout, self._hooks.cancellation))

    def begin_work(self, folder: Path) -> None:
        """After a wait. Its files go into `folder`."""
        self._files.chosen_folder, self._to_collect = folder, list(self._request.collect)
        self._files.expect_work()

    def end_work(self) -> None:
        """Collects its files before the next work can replace them. A sidecar's are whole only at the end."""
        for text in [each for each in self._to_collect if self._files.parse(each).where in ("debug", "target")]:
            # The final copy tries again, and tells what is wrong.
            with suppress(NotCollectable):
                self._files.collect(text, self._hooks.cancellation)
                self._to_collect.remove(text)

    def collect(self, path: str, to: str | os.PathLike[str] | None = None) -> list[CollectedFile]:
        """Copy `[WHERE:]PATH` to `to/WHERE/PATH` now."""
        self._require_open()
        folder = None if to is None else Path(checked("to", as_text, to))
        files: list[CollectedFile] = []
        self._files.collect(checked("path", as_text, path), self._hooks.cancellation, folder, files.append)
        return files

    def push(self, spec: str, *, container: str = "debug") -> None:
        """Upload `LOCAL:REMOTE`."""
        place = self._container(container)
        self._files.push(checked("spec", as_text, spec), self._hooks.cancellation, place)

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
            containers=tuple((each.name, each.marks.role) for each in (*self._resources.added, *self._further.added)),
            host=self.host,
            files=self._files.collected.so_far(),
            steps=tuple(self._steps),
            budget=self._resources.budget,
            application=self._review.result,
            uncollected=tuple(self._files.uncollected),
            printed=self._printed.decode(errors="replace"),
        )

    def _open(self) -> None:
        resources, request, hooks, cleanup = self._resources, self._request, self._hooks, self._cleanup
        # These run from the bottom up, each whatever became of the one before.
        cleanup.callback(self._files.mention_unremoved)
        cleanup.enter_context(resources.cleanup)
        if self._evidence:
            cleanup.callback(self._evidence.save_created_pod)
        cleanup.callback(self._review.begin)
        cleanup.callback(self._note_idle)
        cleanup.callback(self._final_copy)
        if request.resume:
            cleanup.callback(teardown.stay_for_other_clients, resources)
        cleanup.callback(teardown.end_commands, resources)

        for other in () if request.resume else requests_of_steps(request):
            # A later recipe's container is checked now, before the first is added.
            prepare(self._chosen, other, Deadline.after(request.timeout, hooks.cancellation), ignore)
        deadline = (rejoin if request.resume else launch)(resources, self._chosen, request, hooks)
        if request.env and resources.containers and not request.resume:
            resources.container("debug").set_variables(for_keeper(request), deadline)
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
        resources.started = True

    @cached_property
    def _has_summary(self) -> bool:
        saves = {name for step in self._request.steps for name in step.needs.saves}
        return bool(self._request.recipe or self._request.when) and not saves & {TO_STDOUT, "summary.md"}

    def _save_summary(self) -> list[SafedebugError]:
        """Returns the failure. A wait saves one of its own, over all of its debug sessions."""
        if not (self._has_summary and self._printed and self._resources.pod) or self._request.when:
            return []
        from kubectl_safedebug.recipes import summary

        command = debug_line(self._resources.client, self._resources.pod, *summary.options(self._request))
        try:
            page = summary.page(self.outcome(), self._request, command, self._files.folder, self.begun_steps)
            self._files.collected.append(summary.save(self._files.folder, summary.NAME, page))
        except SafedebugError as error:
            return [error]
        self._hooks.notify(Fact(f"Saved {self._files.collected[-1].local}."))
        return []

    def _note_idle(self) -> None:
        """A sidecar's command runs until the stop, and evidence is saved after it."""
        if not (self._request.sidecars or self._request.resume or self._evidence):
            self._on_idle()

    def _final_copy(self) -> None:
        self._failures += teardown.final_copy(self._resources, self._files, self._to_collect)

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
        if self._closed or not self._resources.started or self._cleanup.inherited:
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
