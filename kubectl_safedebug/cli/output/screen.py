"""Everything that we say: progress, warnings, errors and questions on stderr, results on stdout.

All text passes through `printable`, and none is ever read as markup.
"""

import os
import threading
import zlib
from collections import deque
from collections.abc import Iterable, Sequence

from kubectl_safedebug.base.deadline import Cancellation
from kubectl_safedebug.base.errors import Cancelled, SafedebugError, as_ours
from kubectl_safedebug.base.process import STDERR, STDOUT
from kubectl_safedebug.base.text import printable
from kubectl_safedebug.cli.output.progress_display import ProgressDisplay
from kubectl_safedebug.cli.output.styles import error_lines, styled
from kubectl_safedebug.cli.output.writer import Writer
from kubectl_safedebug.local import stdio
from kubectl_safedebug.model.events import (
    Caution,
    ContainerProgress,
    Event,
    Notice,
    StepProgress,
    TransferProgress,
)
from kubectl_safedebug.model.outcome import StepResult

_POD_COLORS = ("cyan", "green", "magenta", "blue", "bright_cyan", "bright_green", "bright_magenta", "bright_blue")
_NARROWEST_CUT = 12


class Screen:
    def __init__(self) -> None:
        self.quiet = False
        self.cancellation = Cancellation()
        self._verbose = False
        self._warnings: deque[tuple[str, str]] = deque(maxlen=100)
        self._asking = threading.Lock()
        self._writer = Writer()
        self.progress = ProgressDisplay(self._writer)
        self.output, self.hurry, self.close = self._writer.output, self._writer.hurry, self._writer.close

    @property
    def can_ask(self) -> bool:
        return os.isatty(0) and os.isatty(STDERR)

    def notify(self, event: Event, *, fresh_line: bool = False) -> None:
        pod = event.pod
        if isinstance(event, Caution):
            self.warn(event.text, pod)
        elif isinstance(event, StepProgress) and event.result:
            self._step(event.result, pod)
        elif self.quiet:
            return
        elif isinstance(event, Notice):
            self._say("", event.text, pod=pod, fresh_line=fresh_line)
        elif isinstance(event, ContainerProgress | TransferProgress) and (line := self.progress.show(event, pod)):
            self._say(*line, pod=pod)

    def warn(self, text: str, pod: str = "") -> None:
        self._warnings.append((pod, text))
        self._say("Warning: ", text, "yellow", pod=pod)

    def failure(self, caught: Exception, pod: str = "") -> SafedebugError:
        """Show it, and return it as one of ours."""
        error = as_ours(caught)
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
                if self.cancellation.cancelled:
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

    def log_requests(self, level: int) -> None:
        import logging

        say = self._say
        self._verbose = True

        class Handler(logging.Handler):
            def emit(self, record: logging.LogRecord) -> None:
                say("", f"{record.relativeCreated / 1000:7.3f} {record.getMessage()}")

        logger = logging.getLogger("kubectl_safedebug")
        logger.addHandler(Handler())
        logger.setLevel(logging.DEBUG if level > 6 else logging.INFO)

    def _step(self, step: StepResult, pod: str) -> None:
        if not step.ok:
            output = f"\nIts last output:\n{step.last_output}" if step.last_output else ""
            self._say("FAILED ", f"{step.name}\n{step.problem}".rstrip() + output, "red", pod=pod)
        elif not self.quiet:
            self._say("ok ", step.name, "green", pod=pod)

    def _say(self, head: str, text: str, color: str | None = None, *, pod: str = "", fresh_line: bool = False) -> None:
        prefix = self.prefix(pod, STDERR)
        lines = (styled(head, color, STDERR) + printable(text)).split("\n")
        self._writer.say("".join(f"{prefix}{line}\n" for line in lines), fresh_line=fresh_line)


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
