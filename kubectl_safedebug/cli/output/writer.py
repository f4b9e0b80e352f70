"""The one writer of stdout and stderr, which keeps lines whole; and what is under way.

That is live rows on a terminal, which stay out of everything's way, and otherwise a plain line for each change.
"""

import os
import select
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from kubectl_safedebug.api.console import stdio, terminal
from kubectl_safedebug.cli.output.styles import Line, has_color, takes_escapes
from kubectl_safedebug.model import STDERR, STDOUT, SafedebugError, size
from kubectl_safedebug.model.events import ContainerProgress, TransferProgress, Waiting

_FRAME_SECONDS = 0.1
_PATIENCE_WHEN_HURRIED = 1
_ROUTINE = ("waiting for the kubelet",)


class Writer:
    def __init__(self) -> None:
        self._look_at_streams()
        self._mid_line = False
        self._drawn = 0
        self._paused = 0
        self._hurried = False
        self._painter: threading.Thread | None = None

    def take_stdout(self) -> int:
        """A descriptor for it. Whatever would have gone there now goes to stderr."""
        taken = os.dup(STDOUT)
        os.dup2(STDERR, STDOUT)
        self._look_at_streams()
        return taken

    def hurry(self) -> None:
        """From now on a message that nobody reads is dropped, so that it cannot hold up the clean-up."""
        self._hurried = True

    def output(self, channel: int, data: bytes) -> None:
        """A command's own bytes, unchanged. Raises if they cannot be written."""
        with self._locks[channel]:
            if channel == STDERR or self._shared:
                self._erase()
                self._mid_line = not data.endswith(b"\n")
            stdio.write_all(channel, data)

    def say(self, text: str, *, fresh_line: bool = False) -> None:
        """Our own words, on stderr. Never raises: a closed terminal must not stop the clean-up."""
        with self._turn() as granted, suppress(SafedebugError):
            if granted:
                self._erase()
                if self._mid_line or (fresh_line and self._is_terminal[STDERR]):
                    text = "\n" + text
                self._mid_line = not text.endswith("\n")
                in_raw_mode = terminal.is_raw() and self._is_terminal[STDERR]
                stdio.write_all(STDERR, (text.replace("\n", "\r\n") if in_raw_mode else text).encode(errors="replace"))

    def line_ended(self) -> None:
        self._mid_line = False

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        """No live rows for now."""
        self._paused += 1
        try:
            yield
        finally:
            self._paused -= 1

    def animate(self, frame: Callable[[], list[str]]) -> None:
        """Keep the lines that `frame` returns at the bottom of the terminal."""
        if self.is_live and self._painter is None:
            self._painter = threading.Thread(target=self._paint, args=(frame,), name="painter", daemon=True)
            self._painter.start()

    def close(self) -> None:
        self._paused += 1
        with self._turn() as granted, suppress(SafedebugError):
            if granted:
                self._erase()

    def _look_at_streams(self) -> None:
        self._is_terminal = {channel: os.isatty(channel) for channel in (STDOUT, STDERR)}
        # Whoever reads our pipe may write to the same terminal, and erasing our rows would erase their lines.
        piped = stat.S_IFMT(os.fstat(STDOUT).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK)
        self.is_live = takes_escapes(STDERR) and not piped
        # A full pipe on stdout must not silence stderr, unless they are the same.
        self._shared = all(self._is_terminal.values()) or os.path.sameopenfile(STDOUT, STDERR)
        self._locks = {STDERR: threading.RLock()}
        self._locks[STDOUT] = self._locks[STDERR] if self._shared else threading.RLock()

    def _paint(self, frame: Callable[[], list[str]]) -> None:
        with suppress(SafedebugError):
            while True:
                lines = frame()
                with self._locks[STDERR]:
                    if (lines or self._drawn) and not (self._paused or terminal.is_raw()):
                        start = "\n" if self._mid_line else self._erasure()
                        self._drawn, self._mid_line = len(lines), False
                        stdio.write_all(STDERR, (start + "".join(f"{line}\n" for line in lines)).encode())
                time.sleep(_FRAME_SECONDS)

    def _erasure(self) -> str:
        return f"\r\x1b[{self._drawn}A\x1b[J" if self._drawn else ""

    def _erase(self) -> None:
        if erasure := self._erasure():
            self._drawn = 0
            stdio.write_all(STDERR, erasure.encode())

    @contextmanager
    def _turn(self) -> Iterator[bool]:
        lock, waited = self._locks[STDERR], 0.0
        while waited < _PATIENCE_WHEN_HURRIED:
            if lock.acquire(timeout=0.1):
                try:
                    if sys.platform == "win32" or select.select([], [STDERR], [], 0.1)[1]:
                        yield True
                        return
                finally:
                    lock.release()
            waited += 0.1 * self._hurried
        yield False


@dataclass
class Row:
    """One thing that is under way."""

    name: str
    state: str = ""
    fraction: float | None = None
    since: float = field(default_factory=time.monotonic)

    @property
    def elapsed(self) -> str:
        return f"{time.monotonic() - self.since:.1f}s"


class ProgressDisplay:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._lock = threading.Lock()
        self._rows: dict[str, Row] = {}
        self.footer = ""

    def begin_pod(self, pod: str) -> None:
        self._row(pod).state = "checking"

    def end_pod(self, pod: str) -> None:
        with self._lock:
            self._rows.pop(pod, None)

    def waiting(self, event: Waiting) -> None:
        """With no text, the wait has given way to the work."""
        if not (event.text or event.pod):
            return self.end_pod("")
        row = self._row(event.pod)
        row.state, row.fraction = event.text or "running", event.nearness

    def show(self, event: ContainerProgress | TransferProgress, pod: str) -> Line | None:
        """Returns a line that should stay. Over many pods, each has one row and none stays."""
        if isinstance(event, TransferProgress):
            return self._transfer(event, pod)
        row = self._row(pod or event.container)
        doing = f"adding {event.detail}" if event.state == "adding" else event.detail
        if pod:
            row.state = "running" if event.state == "ready" else f"{event.container}: {doing}"
            return None
        row.state = doing
        if event.state in ("ready", "failed"):
            self.end_pod(event.container)
            mark, color = ("✓ ", "green") if event.state == "ready" else ("✗ ", "red")
            return mark * self._writer.is_live, f"{event.container}: {event.state} ({row.elapsed})", color
        return None if self._writer.is_live or doing in _ROUTINE else ("", f"{event.container}: {doing}", None)

    def _transfer(self, event: TransferProgress, pod: str) -> Line | None:
        row = self._row(pod or event.label)
        amount = size(event.done) + (f" of {size(event.total)}" if event.total and not event.finished else "")
        row.state = f"{event.label}: {amount}" if pod else amount
        row.fraction = event.done / event.total if event.total and not event.finished else None
        if pod or not event.finished:
            return None
        self.end_pod(event.label)
        return "", f"{event.label}: {'failed after ' * (event.total is None)}{amount} ({row.elapsed})", None

    def _row(self, name: str) -> Row:
        with self._lock:
            self._writer.animate(self._frame)
            return self._rows.setdefault(name, Row(name))

    def _frame(self) -> list[str]:
        with self._lock:
            rows = list(self._rows.values())
        if not rows:
            return []
        from kubectl_safedebug.cli.output.drawing import live_rows

        lines = live_rows(rows, self.footer, color=has_color(STDERR))
        # Drawing takes a moment, in which the last row may have gone and a shell begun.
        return lines if self._rows else []
