"""A unified diff of two streams of any length. difflib needs both in memory, so it gets a window of each at a time."""

from collections import deque
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import IO

CONTEXT = 3
LONGEST_LINE = 1 << 16
"""A longer one is compared in pieces."""
WINDOW_LINES, WINDOW_BYTES = 1000, 1 << 20

Marked = tuple[bytes, bytes]
"""A space, `-` or `+`, and the line."""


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
    before: deque[Marked] = deque(maxlen=CONTEXT)
    hunk: list[Marked] = []
    old_count = new_count = unchanged = size = 0
    for mark, line in _marked(old, new):
        if mark != b" " and not hunk:
            hunk, size = list(before), 0
            before.clear()
            hunk.append((mark, line))
        else:
            (hunk or before).append((mark, line))
        old_count, new_count = old_count + (mark != b"+"), new_count + (mark != b"-")
        unchanged, size = unchanged + 1 if mark == b" " else 0, size + len(line)
        if hunk and (unchanged > 2 * CONTEXT or len(hunk) > WINDOW_LINES or size > WINDOW_BYTES):
            yield from _hunk(hunk, old_count, new_count, unchanged)
            before.extend(hunk[len(hunk) - unchanged + CONTEXT :])
            hunk = []
    if hunk:
        yield from _hunk(hunk, old_count, new_count, unchanged)


def _hunk(lines: list[Marked], old_end: int, new_end: int, unchanged: int) -> Iterator[bytes]:
    """The last `unchanged` lines are context, of which there may be too much."""
    spare = max(unchanged - CONTEXT, 0)
    lines = lines[: len(lines) - spare]
    old_size, new_size = (sum(mark != other for mark, _ in lines) for other in (b"+", b"-"))
    old_start, new_start = old_end - spare - old_size + bool(old_size), new_end - spare - new_size + bool(new_size)
    yield b"@@ -%d,%d +%d,%d @@" % (old_start, old_size, new_start, new_size)
    for mark, line in lines:
        yield mark + line.removesuffix(b"\n")
        if not line.endswith(b"\n"):
            yield b"\\ The line goes on" if len(line) == LONGEST_LINE else b"\\ No newline at end of file"


def _marked(old: Lines, new: Lines) -> Iterator[Marked]:
    while old.left or new.left:
        for same, removed, added in _steps(old, new):
            new.take(same)
            yield from ((b" ", line) for line in old.take(same))
            yield from ((b"-", line) for line in old.take(removed))
            yield from ((b"+", line) for line in new.take(added))


def _steps(old: Lines, new: Lines) -> list[tuple[int, int, int]]:
    """Counts of lines that are the same, removed and added, as far as the windows can tell."""
    ours, theirs = old.window(), new.window()
    if ours[:1] == theirs[:1]:
        unlike = (index for index, (one, other) in enumerate(zip(ours, theirs, strict=False)) if one != other)
        return [(next(unlike, min(len(ours), len(theirs))), 0, 0)]
    steps = [
        (old_end - old_start, 0, 0) if kind == "equal" else (0, old_end - old_start, new_end - new_start)
        for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, ours, theirs).get_opcodes()
    ]
    if len(steps) > 1:
        # A difference at the windows' end may have its match just past them.
        return steps if steps[-1][0] else steps[:-1]
    # Nothing matches. If that is one long insertion, it is in the side that has more left.
    if theirs and new.left - old.left >= sum(map(len, theirs)):
        return [(0, 0, len(theirs))]
    if ours and old.left - new.left >= sum(map(len, ours)):
        return [(0, len(ours), 0)]
    return steps
