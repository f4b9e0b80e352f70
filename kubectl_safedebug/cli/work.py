"""The user's work in one debug session: a command, a shell, a script or nothing, and its outcome."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from kubectl_safedebug import api
from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import ConnectionLost, DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.events import Caution, Notice
from kubectl_safedebug.base.hooks import Hooks
from kubectl_safedebug.base.options import Options
from kubectl_safedebug.base.outcome import PodOutcome, StepResult
from kubectl_safedebug.base.process import Process, Sink
from kubectl_safedebug.cli.invocation import Invocation
from kubectl_safedebug.local import stdio, terminal
from kubectl_safedebug.local.relay import relay
from kubectl_safedebug.plan.validation import runs_direct

if TYPE_CHECKING:
    from kubectl_safedebug.scripting.recorder import Recorder

SHELL = ("sh", "-c", "command -v bash >/dev/null && exec bash; exec sh")


@dataclass(frozen=True)
class Work:
    call: Invocation
    options: Options
    hooks: Hooks
    sink: Sink
    source: stdio.Source = stdio.read_stdin
    recorder: "Recorder | None" = None
    label: str = ""
    flush: Callable[[], None] = lambda: None

    def carry_out(self, session: api.Session) -> PodOutcome:
        """Never raises. The outcome has been shown, and is in the report."""
        code, error, steps = None, None, list[StepResult]()
        self.call.report.follow(session, session.outcome)
        try:
            with session:
                try:
                    code = self._within_command_timeout(session, steps)
                finally:
                    self.flush()
        except Exception as caught:
            error = self._show(caught, session.outcome())
        outcome = replace(session.outcome(), exit_code=code, error=error, steps=tuple(steps))
        self.call.report.add(outcome, session)
        return outcome

    def _show(self, caught: Exception, outcome: PodOutcome) -> SafedebugError:
        screen = self.call.screen
        if isinstance(caught, stdio.OutputClosed):
            return caught
        error = screen.failure(caught, self.label)
        if outcome.session is None:
            screen.remark("Nothing was changed.", self.label)
        elif added := [name for name in error.added if name != error.unconfirmed]:
            screen.remark(f"Added to pod {outcome.pod}: {', '.join(added)}.", self.label)
        return error

    def _within_command_timeout(self, session: api.Session, steps: list[StepResult]) -> int | None:
        seconds = self.options.command_timeout
        deadline = Deadline.after(seconds, self.hooks.cancellation)
        try:
            return self._run(session, deadline, steps)
        except DeadlineExceeded:
            if seconds is not None and deadline.expired:
                raise api.command_timeout(seconds) from None
            raise

    def _run(self, session: api.Session, deadline: Deadline, steps: list[StepResult]) -> int | None:
        options = self.options
        if self.call.steps:
            from kubectl_safedebug.scripting.runner import run_steps

            return run_steps(
                session,
                self.call.steps,
                deadline,
                self.hooks.notify,
                output=self.sink,
                on_result=steps.append,
                recorder=self.recorder,
            )
        if not options.attach:
            return None
        if runs_direct(options):
            return self._relay(session.main_process(deadline.within(options.timeout), self._size()), deadline)
        if options.command:
            return self._command(session, options.command, deadline)
        if options.tty:
            return self._shell(session, deadline)
        if options.stdin:
            return self._command(session, ["sh"], deadline)
        if options.watch:
            self.hooks.notify(Notice("Following local changes until you press Ctrl-C."))
            return self._command(session, ["sh", "-c", "while sleep 3600; do :; done"], deadline)
        return None

    def _size(self) -> tuple[int, int] | None:
        return terminal.size() if self.options.tty else None

    def _command(self, session: api.Session, command: Sequence[str], deadline: Deadline) -> int:
        starting = deadline.within(self.options.timeout)
        process = session.place().start(command, starting, stdin=self.options.stdin, terminal=self._size())
        return self._relay(process, deadline)

    def _shell(self, session: api.Session, deadline: Deadline) -> int:
        for line in session.greeting():
            self.hooks.notify(Notice(line))
        while True:
            starting = deadline.within(max(self.options.timeout, self.options.lease))
            process = session.place().start(SHELL, starting, terminal=self._size())
            try:
                return self._relay(process, deadline)
            except ConnectionLost:
                self.hooks.notify(Caution("The connection broke. Opening a new shell in the same container."))
                deadline.sleep(0.5)

    def _relay(self, process: Process, deadline: Deadline) -> int:
        options, recorder = self.options, self.recorder

        def sink(channel: int, data: bytes) -> None:
            self.sink(channel, data)
            if recorder:
                (recorder.write if options.tty else recorder.write_plain)(data)

        def on_resize(columns: int, rows: int) -> None:
            if recorder:
                recorder.resize(columns, rows)

        interactive = options.tty and options.stdin
        with terminal.raw_mode() if interactive else nullcontext():
            source = self.source if options.stdin else None
            return relay(process, deadline, sink, source, on_resize if interactive else None)


@contextmanager
def recording(call: Invocation) -> Iterator["Recorder | None"]:
    if not (path := call.text("record")):
        yield None
        return
    from kubectl_safedebug.scripting.recorder import Recorder

    recorder = Recorder(path, *terminal.size())
    try:
        yield recorder
    finally:
        recorder.close()


def step_files(call: Invocation) -> tuple[list[str], list[str]]:
    """What the script's steps collect, and what they push."""
    if not call.steps:
        return [], []
    from kubectl_safedebug.scripting.steps import collects_of, pushes_of

    return collects_of(call.steps), pushes_of(call.steps)
