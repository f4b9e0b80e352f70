"""Running one of our shell programs in a container: its output as bytes, its progress, and another try after a cut."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from typing import TypeVar

from kubectl_safedebug.base.concurrency import Deadline, backoff
from kubectl_safedebug.base.errors import ConnectionLost, DeadlineExceeded, NotCollectable, SafedebugError
from kubectl_safedebug.base.process import STDOUT, Executor, Process, load_program
from kubectl_safedebug.base.text import last_lines
from kubectl_safedebug.model.events import Notice, Notify, TransferProgress, ignore

STALL_SECONDS = 45.0
"""A stream that moves no byte for this long counts as cut."""
FRUITLESS_ATTEMPTS = 5
_LONGEST_RECORD = 1 << 20

T = TypeVar("T")
FOR_COLLECTING = ("cat", "dd", "find", "readlink", "stat", "tar", "xargs")
FOR_PUSHING = ("mkdir", "mv", "rm", "tar", "xargs")
_INTERVAL = 0.1


def shell(program: str, *arguments: str) -> list[str]:
    return ["sh", "-c", load_program(__package__, program), "sh", *arguments]


def garbled(what: str) -> SafedebugError:
    return SafedebugError(
        "bad-transfer",
        f"The container sent {what}, which was refused.",
        "Use a debug image that you trust, with standard tools.",
    )


class Restart(Exception):
    """Nothing has failed, but the work is to go on in another stream."""


class Output:
    """A process's stdout, read forward only. The end of its stderr is kept for error messages."""

    def __init__(self, process: Process, deadline: Deadline) -> None:
        self.process = process
        self.errors = b""
        self._deadline = deadline
        self._chunk = b""
        self._used = 0
        self._ended = False

    def _receive(self) -> bytes:
        deadline = self._deadline.within(STALL_SECONDS)
        while not self._ended:
            deadline.raise_if_cancelled()
            item = self.process.read(deadline)
            if item is None:
                self._ended = True
            elif item[0] == STDOUT:
                return item[1]
            else:
                self.errors = (self.errors + item[1])[-65536:]
                if deadline.expired:
                    raise DeadlineExceeded("The container sent nothing but errors.", "Try again.")
        return b""

    def await_errors(self, end: bytes) -> bool:
        """Reads stderr up to `end`, while stdout must be silent. False if the process ends first."""
        deadline = self._deadline.within(STALL_SECONDS)
        while not self.errors.endswith(end):
            if (item := self.process.read(deadline)) is None:
                return False
            if item[0] == STDOUT or deadline.expired:
                raise garbled("more than was asked for")
            self.errors = (self.errors + item[1])[-65536:]
        return True

    def send(self, pieces: Iterable[bytes]) -> None:
        """Write all of stdin, small pieces together. Raises BrokenPipeError."""
        waiting = b""
        for piece in pieces:
            waiting += piece
            if len(waiting) >= 32768:
                self._deadline.raise_if_cancelled()
                self.process.write(waiting, self._deadline.within(STALL_SECONDS))
                waiting = b""
        if waiting:
            self.process.write(waiting, self._deadline.within(STALL_SECONDS))
        self.process.close_stdin(self._deadline.within(STALL_SECONDS))

    def some(self, at_most: int) -> bytes:
        """Whatever is at hand, which is nothing only at the end."""
        if self._used == len(self._chunk):
            self._chunk, self._used = self._receive(), 0
        piece = self._chunk[self._used : self._used + at_most]
        self._used += len(piece)
        return piece

    def read(self, size: int) -> bytes:
        """`size` bytes, or fewer at the end."""
        data = self._chunk[self._used : self._used + size]
        self._used += len(data)
        while len(data) < size and (more := self.some(size - len(data))):
            data += more
        return data

    def until(self, mark: bytes) -> Iterator[bytes]:
        """The pieces before `mark`, which is consumed. Raises EOFError if it never comes."""
        while (found := self._chunk.find(mark, self._used)) < 0:
            # Only a tail that could be the start of the mark is held back.
            held = self._chunk.find(mark[:1], max(self._used, len(self._chunk) - len(mark) + 1))
            end = len(self._chunk) if held < 0 else held
            if end > self._used:
                yield self.some(end - self._used)
            if not (more := self._receive()):
                raise EOFError
            self._chunk, self._used = self._chunk[self._used :] + more, 0
        piece, self._used = self._chunk[self._used : found], found + len(mark)
        yield piece

    def record(self, end: bytes) -> bytes:
        """Returns the bytes before `end`, which must come soon."""
        data = b""
        for piece in self.until(end):
            data += piece
            if len(data) > _LONGEST_RECORD:
                raise garbled("a record of impossible length")
        return data

    def finish(self) -> int | None:
        """The exit code, which also proves that the output was whole."""
        if len(self.read(_LONGEST_RECORD)) == _LONGEST_RECORD:
            raise garbled("more than was asked for")
        return self.process.exit_code

    def failure(self, action: str) -> SafedebugError:
        return SafedebugError(
            "copy-failed",
            f"{action} failed: {last_lines(self.errors, 3) or f'exit code {self.process.exit_code}'}",
            "Try again, or use a debug image with standard tools, such as busybox.",
        )


def started(place: Executor, command: Sequence[str], deadline: Deadline, *, stdin: bool) -> Process:
    deadline.raise_if_cancelled()
    return place.start(command, deadline.within(STALL_SECONDS), stdin=stdin)


@contextmanager
def running(
    place: Executor, command: Sequence[str], deadline: Deadline, *, stdin: bool = False
) -> Generator[Output, None, None]:
    process = started(place, command, deadline, stdin=stdin)
    try:
        yield Output(process, deadline)
    finally:
        process.close()


class Retries:
    """Repeats an attempt after a cut or a stall, for as long as attempts get further."""

    def __init__(self, action: str, deadline: Deadline, notify: Notify = ignore) -> None:
        self._action = action
        self.deadline = deadline
        self._notify = notify

    def run(self, attempt: Callable[[], T], reached: Callable[[], int] = lambda: 0) -> T:
        """`reached` measures the work that a cut cannot undo."""
        furthest, since, fruitless, pauses = reached(), time.monotonic(), 0, backoff()
        while True:
            try:
                return attempt()
            except Restart:
                continue
            except (ConnectionLost, DeadlineExceeded) as error:
                if self.deadline.expired:
                    raise
                if reached() > furthest:
                    furthest, since, fruitless, pauses = reached(), time.monotonic(), 0, backoff()
                else:
                    fruitless += 1
                overdue = fruitless > 1 and time.monotonic() - since > 2 * STALL_SECONDS
                if fruitless >= FRUITLESS_ATTEMPTS or overdue:
                    raise SafedebugError(
                        "copy-failed",
                        f"{self._action} got no further in {fruitless} attempts. {error.message}",
                        error.fix,
                    ) from error
                self._notify(Notice(f"{self._action} was interrupted; trying again."))
                self.deadline.sleep(next(pauses))


def check_tools(
    place: Executor, deadline: Deadline, *, collect: bool, push: bool, seen: Set[str] = frozenset()
) -> None:
    """Asked at the start, not when files are at stake. Only tools that the keeper has not just `seen` take an exec."""
    needed = sorted({*(FOR_COLLECTING if collect else ()), *(FOR_PUSHING if push else ())} - seen)
    if not needed:
        return

    def ask() -> list[str]:
        with running(place, shell("tools.sh", *needed), deadline) as output:
            answer = output.read(4096).decode(errors="replace").split()
            if output.finish() != 0:
                raise output.failure(f"Looking for tools in {place.name}")
        return [tool for tool in needed if tool in answer]

    if missing := Retries(f"Looking for tools in {place.name}", deadline).run(ask):
        raise NotCollectable(
            "missing-tool",
            f"The image of {place.name} lacks {', '.join(missing)}, which copying files needs.",
            "Use an image that has them, such as busybox.",
        )


class Progress:
    def __init__(self, label: str, total: int, notify: Notify) -> None:
        self.done = 0
        self._label = label
        self._total = total
        self._notify = notify
        self._due = 0.0
        self._furthest = 0

    def advance(self, count: int) -> None:
        self.done += count
        self._furthest = max(self._furthest, self.done)
        if (now := time.monotonic()) >= self._due:
            self._due = now + _INTERVAL
            self._notify(TransferProgress(self._label, self.done, max(self._total, self.done)))

    def finish(self, *, whole: bool) -> None:
        """Takes the bar down, if there is one. After a failure `total` is None."""
        if whole:
            self._notify(TransferProgress(self._label, self.done, self.done, finished=True))
        elif self._due:
            self._notify(TransferProgress(self._label, self._furthest, None, finished=True))
