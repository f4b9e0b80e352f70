"""Everything that we say: progress, warnings, errors and questions on stderr, results on stdout.

All text passes through `printable`, and none is ever read as markup.
"""

import os
import threading
import zlib
from collections import deque
from collections.abc import Iterable, Sequence

from kubectl_safedebug.api.console import stdio
from kubectl_safedebug.cli.output.styles import Line, error_lines, styled
from kubectl_safedebug.cli.output.writer import ProgressDisplay, Writer
from kubectl_safedebug.model import STDERR, STDOUT, Cancellation, Cancelled, SafedebugError, as_ours, printable
from kubectl_safedebug.model.events import (
    Caution,
    Change,
    ContainerProgress,
    Event,
    Fact,
    Notice,
    StepProgress,
    TransferProgress,
    Triggered,
    Waiting,
)
from kubectl_safedebug.model.outcome import StepResult

_POD_COLORS = ("cyan", "green", "magenta", "blue", "bright_cyan", "bright_green", "bright_magenta", "bright_blue")
_NARROWEST_CUT = 12
_MOST_HELD = 200


class _HeldLines:
    """By pod, what has not been said yet. Each line is a fact, or else progress."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lines: dict[str, list[tuple[Line, bool]]] = {}

    def add(self, line: Line, pod: str, *, is_fact: bool) -> None:
        with self._lock:
            if len(lines := self._lines.setdefault(pod, [])) < _MOST_HELD or (is_fact and not pod):
                lines.append((line, is_fact))

    def take_facts(self) -> list[str]:
        """Those about the run as a whole. One of many pods has no line of its own unless it fails."""
        with self._lock:
            lines = self._lines.get("", [])
            self._lines[""] = [(line, is_fact) for line, is_fact in lines if not is_fact]
        return [line[1] for line, is_fact in lines if is_fact]

    def take_all(self, pod: str) -> list[Line]:
        with self._lock:
            return [line for line, _ in self._lines.pop(pod, [])]


class Screen:
    def __init__(self, cancellation: Cancellation) -> None:
        self.quiet = False
        self._cancellation = cancellation
        self.is_terse = not os.isatty(STDERR)
        """In a log, a run that succeeds takes few lines. How far it came is told only if it fails."""
        self._held = _HeldLines()
        self._verbose = False
        self._warnings: deque[tuple[str, str]] = deque(maxlen=100)
        self._asking = threading.Lock()
        self._writer = Writer()
        self.progress = ProgressDisplay(self._writer)
        self.output, self.hurry, self.take_stdout = self._writer.output, self._writer.hurry, self._writer.take_stdout

    @property
    def can_ask(self) -> bool:
        return os.isatty(0) and os.isatty(STDERR)

    def notify(self, event: Event, *, fresh_line: bool = False) -> None:
        pod = event.pod
        if isinstance(event, Caution):
            self.warn(event.text, pod)
        elif isinstance(event, StepProgress) and event.result:
            self._step(event.result, event.error, pod)
        elif self.quiet:
            return
        elif isinstance(event, Waiting):
            self.progress.waiting(event)
        elif isinstance(event, Change):
            if isinstance(event, Triggered):
                self.progress.waiting(Waiting("", None, pod=pod))
            self._say("", _one_line([*self._held.take_facts(), event.text]), pod=pod)
        elif isinstance(event, ContainerProgress | TransferProgress) and (line := self.progress.show(event, pod)):
            self._aside(line, pod)
        elif isinstance(event, Notice) and self.is_terse and (pod or isinstance(event, Fact)):
            self._held.add(("", event.text, None), pod, is_fact=True)
        elif isinstance(event, Notice):
            self._say("", _one_line([*self._held.take_facts(), event.text]), pod=pod, fresh_line=fresh_line)

    def say_facts(self) -> None:
        if facts := self._held.take_facts():
            self._say("", _one_line(facts))

    def close(self) -> None:
        self.say_facts()
        self._writer.close()

    def warn(self, text: str, pod: str = "") -> None:
        self._warnings.append((pod, text))
        self._say("Warning: ", text, "yellow", pod=pod)

    def failure(self, caught: Exception, pod: str = "", *, state: str = "") -> SafedebugError:
        """Show it last, after the `state` in which it leaves the pod. Returns it as one of ours."""
        error = as_ours(caught)
        self._say_held(pod)
        if state:
            self.remark(state, pod)
        if self._verbose:
            import traceback

            self._say("", "".join(traceback.format_exception(caught)).rstrip(), pod=pod)
        if isinstance(error, Cancelled):
            self._say("", error.message, pod=pod)
        else:
            message, fix = error_lines(error)
            warned = [text for about, text in self._warnings.copy() if about in (pod, "") and error.message in text]
            self._say(
                message[0], "Stopped for the reason in the warning above." if warned else message[1], "red", pod=pod
            )
            if not any(fix[1] in text for text in warned):
                self._say(*fix, pod=pod)
        return error

    def remark(self, text: str, pod: str = "") -> None:
        """Part of an error, so shown even with -q."""
        self._say("", text, pod=pod)

    def prefix(self, pod: str, channel: int) -> str:
        color = _POD_COLORS[zlib.crc32(pod.encode(errors="replace")) % len(_POD_COLORS)]
        return styled(f"[{printable(pod)}]", color, channel) + " " if pod else ""

    def prompt(self, question: str) -> str:
        """A line from the terminal, or nothing at its end."""
        with self._asking, self._writer.undisturbed():
            self._writer.say(printable(question))
            while (answer := stdio.read_stdin(0.1)) is None:
                if self._cancellation.cancelled:
                    raise Cancelled
            self._writer.line_ended()
        return answer.decode(errors="replace").strip()

    def ask(self, question: str) -> bool:
        return self.prompt(f"{question} [y/N] ").lower() in ("y", "yes")

    def consent(self, harm: str) -> bool:
        self.warn(harm)
        return self.ask("Go on all the same?")

    def result(self, text: str) -> None:
        self.output(STDOUT, printable(text).encode() + b"\n")

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[str]], expendable: Sequence[str] = ()) -> None:
        """On a terminal the `expendable` columns are cut or dropped, and then long cells wrap. Elsewhere none is."""
        cells = [[" ".join(printable(cell).split()) for cell in row] for row in (headers, *rows)]
        width = os.get_terminal_size(STDOUT).columns if os.isatty(STDOUT) else 0
        lines = columns(cells := _fitted(cells, width, expendable) if width else cells)
        if max(map(len, lines)) > width > 0:
            from kubectl_safedebug.cli.output.drawing import wrapped_table

            lines = wrapped_table(cells, width)
        self.output(STDOUT, "\n".join([styled(lines[0], "bold", STDOUT), *lines[1:], ""]).encode())

    def document(self, value: object, format: str | None = "json") -> None:
        import json

        text = json.dumps(value, indent=2)
        if format == "yaml":
            import yaml

            # By way of JSON, so that a value used twice gets no alias.
            text = yaml.safe_dump(json.loads(text), sort_keys=False).rstrip("\n")
        self.result(text)

    def set_detail(self, *, quiet: bool, level: int) -> None:
        """From -q and -v, which a script or a preset may also give."""
        self.quiet = quiet
        if not level:
            return
        import logging

        say = self._say
        self._verbose, self.is_terse = True, False

        class Handler(logging.Handler):
            def emit(self, record: logging.LogRecord) -> None:
                say("", f"{record.relativeCreated / 1000:7.3f} {record.getMessage()}")

        logger = logging.getLogger("kubectl_safedebug")
        logger.addHandler(Handler())
        logger.setLevel(logging.DEBUG if level > 6 else logging.INFO)

    def _step(self, step: StepResult, error: str, pod: str) -> None:
        """An error is left out here, since it comes last."""
        if not step.ok:
            self._say_held(pod)
            output = f"\nIts last output:\n{step.last_output}" if step.last_output else ""
            problem = step.problem.removesuffix(f": {error}")
            self._say("FAILED ", f"{step.name}\n{problem}".rstrip() + output, "red", pod=pod)
        elif not self.quiet:
            self._aside(("ok ", step.name, "green"), pod)

    def _aside(self, line: Line, pod: str) -> None:
        if self.is_terse:
            self._held.add(line, pod, is_fact=False)
        else:
            self._say(*line, pod=pod)

    def _say_held(self, pod: str) -> None:
        for line in self._held.take_all(pod):
            self._say(*line, pod=pod)

    def _say(self, head: str, text: str, color: str | None = None, *, pod: str = "", fresh_line: bool = False) -> None:
        prefix = self.prefix(pod, STDERR)
        lines = (styled(head, color, STDERR) + printable(text)).split("\n")
        self._writer.say("".join(f"{prefix}{line}\n" for line in lines), fresh_line=fresh_line)


def _one_line(texts: Sequence[str]) -> str:
    """A full stop after a path or a command would look like a part of it."""
    return " ".join([*(text if text.endswith(".") else f"{text};" for text in texts[:-1]), texts[-1]])


def _fitted(cells: list[list[str]], width: int, expendable: Sequence[str]) -> list[list[str]]:
    """The first of `expendable` gives way first."""
    for header in (each for each in expendable if each in cells[0]):
        widths, index = [max(map(len, column)) for column in zip(*cells, strict=True)], cells[0].index(header)
        room = width - (sum(widths) + 2 * (len(widths) - 1) - widths[index])
        for row in cells:
            if room < min(widths[index], _NARROWEST_CUT):
                del row[index]
            elif len(row[index]) > room:
                row[index] = row[index][: room - 1] + "…"
    return cells


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
