"""The outputs of many pods: whole lines with a prefix, or each distinct output kept once and compared.

They lie in nameless files, which even a kill removes. difflib needs both sides in memory, so it gets a window of each.
"""

import hashlib
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from difflib import SequenceMatcher
from typing import IO, NamedTuple

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.process import STDERR, STDOUT, Sink

LONGEST_PREFIXED_LINE = 1 << 20
"""A longer line is broken, since memory must not follow what a pod sends."""
CONTEXT = 3
LONGEST_LINE = 1 << 16
"""A longer line is compared in pieces."""
WINDOW_LINES, WINDOW_BYTES = 1000, 1 << 20


class PrefixedLines:
    """A Sink. Each call of `sink` gets whole lines only."""

    def __init__(self, prefixes: dict[int, bytes], sink: Sink) -> None:
        self._prefixes, self._sink = prefixes, sink
        self._partial = {STDOUT: b"", STDERR: b""}

    def __call__(self, channel: int, data: bytes) -> None:
        whole, newline, self._partial[channel] = (self._partial[channel] + data).rpartition(b"\n")
        if newline:
            self._emit(channel, whole)
        if len(self._partial[channel]) > LONGEST_PREFIXED_LINE:
            self._end_line(channel)

    def flush(self) -> None:
        for channel, partial in self._partial.items():
            if partial:
                self._end_line(channel)

    def _end_line(self, channel: int) -> None:
        line, self._partial[channel] = self._partial[channel], b""
        self._emit(channel, line)

    def _emit(self, channel: int, lines: bytes) -> None:
        prefix = self._prefixes[channel]
        self._sink(channel, prefix + lines.replace(b"\n", b"\n" + prefix) + b"\n")


class Lines:
    """The next `size` bytes of a file, with a view of the lines ahead."""

    def __init__(self, file: IO[bytes], start: int, size: int) -> None:
        self._file, self._position, self._end = file, start, start + size
        self._ahead: list[bytes] = []
        self.left = size

    def window(self) -> list[bytes]:
        room = WINDOW_BYTES - sum(map(len, self._ahead))
        self._file.seek(self._position)
        while len(self._ahead) < WINDOW_LINES and room > 0 and self._position < self._end:
            self._ahead.append(line := self._file.readline(min(LONGEST_LINE, self._end - self._position)))
            self._position += len(line)
            room -= len(line)
        return self._ahead

    def take(self, count: int) -> list[bytes]:
        taken, self._ahead = self._ahead[:count], self._ahead[count:]
        self.left -= sum(map(len, taken))
        return taken


def unified(old: Lines, new: Lines) -> Iterator[bytes]:
    """Each line of the hunks, without its newline."""
    old_line = new_line = 0
    while old.left or new.left:
        old_count, new_count = _cut(old, new)
        ours, theirs = old.take(old_count), new.take(new_count)
        for hunk in () if ours == theirs else SequenceMatcher(None, ours, theirs).get_grouped_opcodes(CONTEXT):
            (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
            yield b"@@ -%s +%s @@" % (_span(old_line, old_start, old_end), _span(new_line, new_start, new_end))
            for kind, old_start, old_end, new_start, new_end in hunk:
                yield from _marked(b" " if kind == "equal" else b"-", ours[old_start:old_end])
                yield from _marked(b"+", [] if kind == "equal" else theirs[new_start:new_end])
        old_line, new_line = old_line + old_count, new_line + new_count


def _cut(old: Lines, new: Lines) -> tuple[int, int]:
    """How many lines of each side to compare next. A cut inside a run of equal lines splits no hunk."""
    ours, theirs = old.window(), new.window()
    old_bytes, new_bytes = sum(map(len, ours)), sum(map(len, theirs))
    if (old_bytes, new_bytes) == (old.left, new.left):
        return len(ours), len(theirs)
    runs = [(0, 0, len(ours))] if ours == theirs else SequenceMatcher(None, ours, theirs).get_matching_blocks()[:-1]
    if runs:
        old_start, new_start, length = ([run for run in runs if run[2] > 2 * CONTEXT] or runs)[-1]
        length -= CONTEXT if length > 2 * CONTEXT else 0
        return old_start + length, new_start + length
    # Nothing matches. If that is one long insertion, it is in the side that has more left.
    if theirs and new.left - old.left >= new_bytes:
        return 0, len(theirs)
    if ours and old.left - new.left >= old_bytes:
        return len(ours), 0
    return len(ours), len(theirs)


def _span(lines_before: int, start: int, end: int) -> bytes:
    return b"%d,%d" % (lines_before + start + (end > start), end - start)


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + line.removesuffix(b"\n")
        if not line.endswith(b"\n"):
            yield b"\\ The line goes on" if len(line) == LONGEST_LINE else b"\\ No newline at end of file"


class Stored(NamedTuple):
    """Where one output lies in the file. Equal outputs have equal places."""

    start: int
    size: int


class Capture:
    """A Sink for one pod, while its command runs."""

    def __init__(self) -> None:
        with _temporary_files():
            self.files = {channel: tempfile.TemporaryFile() for channel in (STDOUT, STDERR)}  # noqa: SIM115 (see `close`)

    def __call__(self, channel: int, data: bytes) -> None:
        with _temporary_files():
            self.files[channel].write(data)

    def close(self) -> None:
        for file in self.files.values():
            with suppress(OSError):
                file.close()


class Outputs:
    """One file holds all outputs, since a thousand pods may have more of them than we may have open files."""

    def __init__(self) -> None:
        with _temporary_files():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the program)
        self._lock = threading.Lock()
        self._known: dict[bytes, Stored] = {}
        self._size = 0

    def store(self, capture: Capture, channel: int) -> Stored:
        source = capture.files[channel]
        with _temporary_files():
            source.seek(0)
            digest = hashlib.file_digest(source, "sha256").digest()
            with self._lock:
                if digest not in self._known:
                    source.seek(0)
                    self._file.seek(self._size)
                    shutil.copyfileobj(source, self._file)
                    self._file.flush()
                    self._known[digest] = Stored(self._size, self._file.tell() - self._size)
                    self._size = self._file.tell()
                return self._known[digest]

    def lines(self, stored: Stored) -> Lines:
        """Call this only once all outputs have been stored."""
        return Lines(self._file, *stored)


@contextmanager
def _temporary_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot keep the output for --compare in a temporary file: {error.strerror}."
        raise SafedebugError("local-write", message, "Set TMPDIR to a folder with room.") from error
