"""A script's steps, one after another, until the first that fails."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Protocol

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.durations import format_duration
from kubectl_safedebug.base.errors import Cancelled, DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.events import Notify, StepFinished
from kubectl_safedebug.base.outcome import StepResult
from kubectl_safedebug.base.process import STDERR, STDOUT, Process, Sink, Workplace, pass_on_ctrl_c
from kubectl_safedebug.base.text import last_lines, printable
from kubectl_safedebug.scripting.masking import Masker
from kubectl_safedebug.scripting.patterns import Pattern
from kubectl_safedebug.scripting.recorder import Recorder
from kubectl_safedebug.scripting.steps import Collect, Dialog, Push, Run, Step, secret_variables

MATCH_WINDOW = 1 << 20

_LONGEST_OUTAGE = 120
_COLUMNS, _ROWS = 160, 50
_KEPT_OUTPUT = 4096


class Stage(Protocol):
    def place(self, where: str = "debug") -> Workplace: ...

    def push(self, spec: str) -> None: ...

    def collect(self, path: str) -> object: ...


def run_steps(
    stage: Stage,
    steps: Sequence[Step],
    deadline: Deadline,
    notify: Notify,
    *,
    output: Sink,
    on_result: Callable[[StepResult], None],
    recorder: Recorder | None = None,
) -> int:
    """0, or 1 after a failed step. A failure of ours is raised, after that step's result."""
    secrets = [os.environ.get(variable, "") for variable in secret_variables(steps)]

    def finish(result: StepResult) -> None:
        on_result(result)
        notify(StepFinished(result))

    for step in steps:
        deadline.raise_if_cancelled()
        shown = _Shown(output, recorder, secrets)
        if recorder:
            recorder.write_plain(f"\x1b[1m# {printable(step.name)}\x1b[0m\n".encode())
        try:
            with closing(shown):
                exit_code, problem = _perform(stage, step, deadline, shown)
        except SafedebugError as error:
            finish(StepResult(step.name, False, None, f"{step.origin}: {error.message}", shown.last_lines()))
            raise
        if problem:
            finish(StepResult(step.name, False, exit_code, f"{step.origin}: {problem}.", shown.last_lines()))
            return 1
        finish(StepResult(step.name, True, exit_code))
    return 0


class _Shown:
    """One step's output on its way to the user, the recording and a failure's message. No secret gets past it."""

    def __init__(self, output: Sink, recorder: Recorder | None, secrets: Sequence[str]) -> None:
        self.longest_secret = max(map(len, secrets), default=0)
        self._output, self._recorder = output, recorder
        self._in_a_line: set[int] = set()
        self._maskers = {channel: Masker(secrets) for channel in (STDOUT, STDERR)}
        self._tail = b""

    def write(self, channel: int, data: bytes) -> None:
        self._pass_on(channel, self._maskers[channel].feed(data))

    def close(self) -> None:
        for channel, masker in self._maskers.items():
            self._pass_on(channel, masker.flush())
            # Or the step's result, and the next step's output, would start in the middle of a line.
            self._pass_on(channel, b"\n" if channel in self._in_a_line else b"")

    def last_lines(self) -> str:
        return last_lines(self._tail)

    def _pass_on(self, channel: int, data: bytes) -> None:
        if data:
            (self._in_a_line.discard if data.endswith(b"\n") else self._in_a_line.add)(channel)
            self._tail = (self._tail + data[-_KEPT_OUTPUT:])[-_KEPT_OUTPUT:]
            if self._recorder:
                self._recorder.write_plain(data)
            self._output(channel, data)


class _Search:
    """Looks for a pattern in output of any length. Past twice the window, it does so in pieces that overlap."""

    def __init__(self, pattern: Pattern | None) -> None:
        self._pattern = pattern
        self._data = bytearray()

    def feed(self, data: bytes) -> None:
        if self._pattern is None:
            return
        self._data += data
        if len(self._data) > 2 * MATCH_WINDOW:
            # Cut between lines where there are any, so that ^ and $ keep their meaning.
            end = self._data.rfind(b"\n", -MATCH_WINDOW // 2)
            if self._finds(self._data[:end]):
                self._pattern = None
            start = self._data.rfind(b"\n", MATCH_WINDOW // 2, MATCH_WINDOW) + 1 or MATCH_WINDOW
            del self._data[:start]

    def found(self) -> bool:
        return self._finds(self._data)

    def _finds(self, data: bytearray) -> bool:
        return self._pattern is None or bool(self._pattern.search(data.decode(errors="replace").replace("\r\n", "\n")))


def _perform(stage: Stage, step: Step, deadline: Deadline, shown: _Shown) -> tuple[int | None, str]:
    """The exit code if there is one, and the expectation that failed, if any."""
    if deadline.expired:
        raise _out_of_time(step)
    if isinstance(step, Push):
        stage.push(step.spec)
        return None, ""
    if isinstance(step, Collect):
        stage.collect(step.spec)
        return None, ""
    # Wide enough that a line editor never wraps a secret, which would get it past the mask.
    terminal = (min(_COLUMNS + shown.longest_secret, 0xFFFF), _ROWS) if isinstance(step, Dialog) else None
    process = stage.place(step.where).start(
        ["sh", "-c", step.command], deadline.within(_LONGEST_OUTAGE), stdin=bool(terminal), terminal=terminal
    )
    with closing(process):
        try:
            if isinstance(step, Run):
                problem = _run(step, process, deadline, shown)
            else:
                problem = _converse(step, process, deadline, shown)
        except Cancelled:
            if deadline.cancellation.by_keyboard:
                pass_on_ctrl_c(process, shown.write)
            raise
        exit_code = process.exit_code
    if problem and exit_code is None and deadline.expired:
        raise _out_of_time(step)
    return exit_code, problem


def _run(step: Run, process: Process, deadline: Deadline, shown: _Shown) -> str:
    deadline, search = deadline.within(step.timeout), _Search(step.match)
    too_slow = f"expected it to end within {format_duration(step.timeout or 0)}, but it still ran"
    try:
        while (output := process.read(deadline)) is not None:
            shown.write(*output)
            if output[0] == STDOUT:
                search.feed(output[1])
            if deadline.expired:
                return too_slow
    except DeadlineExceeded:
        if not deadline.expired:
            raise
        return too_slow
    if problem := _wrong_exit(step, process.exit_code):
        return problem
    return f"expected stdout to match /{step.match.pattern}/" if step.match and not search.found() else ""


def _converse(step: Dialog, process: Process, deadline: Deadline, shown: _Shown) -> str:
    from kubectl_safedebug.scripting.dialog import converse

    problem = converse(step, process, deadline, lambda data: shown.write(STDOUT, data))
    return problem or ("" if step.hangs_up else _wrong_exit(step, process.exit_code))


def _wrong_exit(step: Run | Dialog, exit_code: int | None) -> str:
    if step.exits is None or exit_code in step.exits:
        return ""
    return f"expected exit code {' or '.join(map(str, step.exits))}, but got {exit_code}"


def _out_of_time(step: Step) -> DeadlineExceeded:
    return DeadlineExceeded(
        f"The script ran out of time in step {step.name!r}.", "Raise --command-timeout, which covers the whole script."
    )
