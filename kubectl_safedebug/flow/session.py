"""The live handle of one debug session."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.durations import format_duration
from kubectl_safedebug.base.errors import Cancelled, DeadlineExceeded, SafedebugError, UsageError
from kubectl_safedebug.base.events import Caution, Notice
from kubectl_safedebug.base.hooks import Hooks
from kubectl_safedebug.base.options import Options
from kubectl_safedebug.base.outcome import CollectedFile, HostResult, PodOutcome, Result
from kubectl_safedebug.base.process import STDERR, STDOUT, Process, Workplace, pass_on_ctrl_c
from kubectl_safedebug.cluster.advice import command_line, logs_line
from kubectl_safedebug.flow import teardown
from kubectl_safedebug.flow.application import Incident
from kubectl_safedebug.flow.files import Files
from kubectl_safedebug.flow.footprint import Footprint
from kubectl_safedebug.flow.lookout import Lookout
from kubectl_safedebug.flow.subject import Subject
from kubectl_safedebug.plan.sight import blindness, greeting
from kubectl_safedebug.plan.validation import check_text

if TYPE_CHECKING:
    from kubectl_safedebug.scripting.spawn import Spawn

_ENDED_WITH_THE_APPLICATION = ("target-restarted", "pod-finished")

Opener = Callable[[Footprint, Subject, Options, Hooks], Deadline]


class Session:
    """Entering it adds the containers; leaving it collects and stops them. Safe from several threads."""

    def __init__(
        self,
        subject: Subject,
        options: Options,
        hooks: Hooks,
        opener: Opener,
        *,
        later_collects: Sequence[str] = (),
        later_pushes: Sequence[str] = (),
    ) -> None:
        self._subject, self._options, self._hooks, self._opener = subject, options, hooks, opener
        self._collects, self._pushes = [*options.collect, *later_collects], [*options.push, *later_pushes]
        self._footprint = Footprint(subject.client)
        self._files = Files(self._footprint, options, hooks.notify)
        self._lookout = Lookout(self._footprint, hooks.notify, collects=bool(options.collect))
        self._closing = threading.Lock()
        self._state = "new"

    @property
    def id(self) -> str:
        return self._footprint.session or ""

    @property
    def pod(self) -> str:
        """Where the containers are: for a copy or a node, the pod that was created."""
        return self._footprint.pod.name if self._footprint.pod else self._subject.name

    @property
    def namespace(self) -> str:
        return self._subject.namespace

    @property
    def host(self) -> HostResult:
        return self._footprint.host.result() if self._footprint.host else HostResult()

    def __enter__(self) -> Self:
        if self._state != "new":
            raise UsageError("This debug session was entered before.", "Start another.")
        self._state = "opening"
        try:
            self._open()
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        with self._closing:
            before, self._state = self._state, "closed"
            if before == "closed":
                return
            self._lookout.stop()
            failures, incidents = teardown.unwind(
                self._footprint,
                self._files,
                self._options,
                self._hooks.notify,
                started=before == "open",
                interrupted=isinstance(error, Cancelled | KeyboardInterrupt),
            )
        self._tell(incidents, error)
        for each in (error, *failures):
            if isinstance(each, SafedebugError) and not (self._footprint.resumed or self._footprint.deleted):
                each.added = tuple(container.name for container in self._footprint.containers)
        for failure in failures[0 if error else 1 :]:
            self._hooks.notify(Caution(f"{failure.message} {failure.fix}"))
        if failures and not error:
            raise failures[0]

    def close(self) -> None:
        """Collect and stop now. Raises if the final copy fails."""
        self.__exit__(None, None, None)

    def run(
        self,
        command: str | Sequence[str],
        *,
        input: bytes | None = None,
        container: str = "debug",
        timeout: float | None = None,
    ) -> Result:
        """Run a list of arguments, or a shell line, to its end. A non-zero exit is a result, not an error."""
        seconds = self._options.command_timeout if timeout is None else timeout
        deadline = Deadline.after(seconds, self._hooks.cancellation)
        process = self.place(container).start(_words(command), deadline, stdin=input is not None)
        output = {STDOUT: bytearray(), STDERR: bytearray()}
        try:
            if input is not None:
                in_background(partial(_feed, process, input, deadline))
            while item := process.read(deadline):
                output[item[0]] += item[1]
                if deadline.expired:
                    raise DeadlineExceeded("", "")
        except DeadlineExceeded as error:
            raise command_timeout(seconds) if seconds is not None and deadline.expired else error from None
        except KeyboardInterrupt:
            pass_on_ctrl_c(process, lambda *_: None)
            raise
        finally:
            process.close()
        return Result(process.exit_code or 0, bytes(output[STDOUT]), bytes(output[STDERR]))

    def spawn(
        self,
        command: str | Sequence[str],
        *,
        container: str = "debug",
        timeout: float = 30,
        encoding: str | None = "utf-8",
        dimensions: tuple[int, int] = (24, 80),
    ) -> "Spawn":
        """Start it on a terminal of so many rows and columns, as a pexpect object."""
        from kubectl_safedebug.scripting.spawn import Spawn

        cancellation = self._hooks.cancellation
        deadline = Deadline.after(self._options.timeout, cancellation)
        process = self.place(container).start(_words(command), deadline, terminal=(dimensions[1], dimensions[0]))
        return Spawn(process, timeout=timeout, encoding=encoding, cancellation=cancellation)

    def collect(self, path: str, to: str | os.PathLike[str] | None = None) -> list[CollectedFile]:
        """Copy `[WHERE:]PATH` to `to/WHERE/PATH` now."""
        self._require_open()
        return self._files.collect(path, self._hooks.cancellation, None if to is None else Path(to))

    def push(self, spec: str, *, container: str = "debug") -> None:
        """Upload `LOCAL:REMOTE`."""
        self._require_open()
        self._files.push(spec, self._hooks.cancellation, container)

    def place(self, where: str = "debug") -> Workplace:
        """For streaming: starts commands whose output is read piece by piece."""
        self._require_open()
        return self._footprint.container(where)

    def main_process(self, deadline: Deadline, terminal: tuple[int, int] | None = None) -> Process:
        """Attach to a direct debug container."""
        from kubectl_safedebug.flow.direct import MainProcess

        self._require_open()
        process = MainProcess(self._footprint.client, self._footprint.container("debug"), self._hooks.notify)
        process.attach(deadline, terminal)
        return process

    def greeting(self) -> tuple[str, str]:
        """What can be seen from the debug container, and where."""
        debug = self._footprint.container("debug")
        return greeting(debug.sight, debug.pod, debug.name, debug.marks.target)

    def outcome(self) -> PodOutcome:
        """What is known here. Whoever ran the command adds its exit code, error and steps."""
        return PodOutcome(
            self._subject.context,
            self.namespace,
            self.pod,
            self._footprint.session,
            containers=tuple((each.name, each.marks.role) for each in self._footprint.containers),
            host=self.host,
            files=tuple(self._files.collected),
            budget=self._footprint.budget,
            application=self._footprint.application,
        )

    def _tell(self, incidents: Sequence[Incident], error: BaseException | None) -> None:
        """What ended the debug session is told as part of its error."""
        targets = {None, *(each.marks.target for each in self._footprint.containers)}
        caused = error if isinstance(error, SafedebugError) and error.code in _ENDED_WITH_THE_APPLICATION else None
        for incident in incidents:
            if caused and incident.subject in targets:
                caused.message = f"{caused.message} {incident.our_part}".strip()
                caused.fix = f"{caused.fix}\n{incident.advice}".strip()
                caused.args = (caused.message,)
            else:
                self._hooks.notify(Caution(str(incident)))
        if isinstance(error, DeadlineExceeded) and any(each.survivors for each in self._footprint.containers):
            error.message = error.message.replace("and was stopped", "and could not be stopped")
            error.args = (error.message,)

    def _require_open(self) -> None:
        if self._state != "open":
            raise UsageError("This debug session is not open.", "Use it inside its `with` block.")

    def _open(self) -> None:
        footprint, options = self._footprint, self._options
        with_steps = replace(options, collect=self._collects, push=self._pushes)
        deadline = self._opener(footprint, self._subject, with_steps, self._hooks)
        self._files.check_remote(self._collects, self._pushes, deadline)
        self._warn_of_blindness()
        self._lookout.start()
        self._files.push_at_start(self._hooks.cancellation)
        if options.keep or not options.attach:
            self._leave_running(Deadline.after(options.timeout, self._hooks.cancellation))
        self._state = "open"

    def _warn_of_blindness(self) -> None:
        for each in self._footprint.keepers:
            if each.marks.target and (trouble := blindness(each.sight, each.pod, each.name, each.marks.target)):
                # On a virtual cluster a dropped target has been explained already.
                host = self._footprint.host
                if not (host and host.virtual and each.sight.keeper_pid == 1):
                    self._hooks.notify(Caution(" ".join(trouble)))

    def _leave_running(self, deadline: Deadline) -> None:
        footprint, notify = self._footprint, self._hooks.notify
        if failures := teardown.hold(footprint.keepers, deadline):
            raise failures[0]
        debug = next((each for each in footprint.containers if each.marks.role == "debug"), None)
        detached = debug and not self._options.attach
        if debug and detached and debug.link:
            debug.ask("finish", "-", deadline)
        footprint.held = True
        if not footprint.pod:
            return
        if debug and detached:
            notify(Notice(f"To see its output: {logs_line(footprint.client, footprint.pod, debug.name)}"))
        lines = {verb: command_line(verb, footprint.client, footprint.pod, self.id) for verb in ("resume", "stop")}
        if footprint.keepers and not detached:
            notify(Notice(f"To come back: {lines['resume']}"))
        if footprint.keepers or footprint.owns_pod:
            left = format_duration(round(footprint.expires - time.monotonic(), -1) or 1)
            notify(Notice(f"It is held for up to {left}. To end it sooner: {lines['stop']}"))


def command_timeout(seconds: float) -> DeadlineExceeded:
    return DeadlineExceeded(
        f"The command did not end within {format_duration(seconds)}, and was stopped.",
        "Give a longer --command-timeout.",
        "command-timeout",
    )


def _words(command: str | Sequence[str]) -> list[str]:
    words = ["sh", "-c", command] if isinstance(command, str) else list(command)
    if not words or not all(isinstance(word, str) for word in words):
        raise UsageError("A command is a shell line or a list of strings.", "Pass binary data as input.")
    check_text(words)
    return words


def _feed(process: Process, data: bytes, deadline: Deadline) -> None:
    # Whatever goes wrong here, the reader sees too.
    with suppress(OSError, SafedebugError):
        for start in range(0, len(data), 65536):
            process.write(data[start : start + 65536], deadline)
        process.close_stdin(deadline)
