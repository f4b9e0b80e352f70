"""The application's process, as a runtime asks it. A reply is untrusted, so each has a limit in time and in size."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from kubectl_safedebug.base.concurrency import Cancellation, Deadline
from kubectl_safedebug.base.errors import Cancelled, DeadlineExceeded
from kubectl_safedebug.base.process import STDOUT, Process
from kubectl_safedebug.base.text import MI, format_duration, last_lines, size
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.recipes.place import LONGEST_OUTAGE, Containers, Shell
from kubectl_safedebug.recipes.saving import Saving
from kubectl_safedebug.recipes.target.pause import BEAT_SECONDS, Watchdog, taking_turns, weigh

Write = Callable[[bytes], object]
PATIENCE = 60
"""Seconds for one reply, beyond the time that it was asked to take."""
LARGEST_REPLY = 64 * MI
"""For one that is held in memory. A file may have eight times as much, and a heap dump any size."""
_MEASURING = b"safedebug: measuring\n"
"""A command says this on stderr once SIGINT would make it answer early."""


class WayShut(Exception):
    """Why the runtime cannot be asked, and what would change that."""

    def __init__(self, why: str, fix: str = "") -> None:
        super().__init__(why)
        self.why, self.fix = why, fix

    def as_note(self) -> str:
        return f"This is the kernel's view. {self.why} {self.fix}".strip()


class Silent(WayShut):
    """No answer came in time."""


class Candidate(NamedTuple):
    """One of the target's processes."""

    pid: int
    parent: int
    uid: int
    gid: int
    resident: int
    ticks: int
    listens: tuple[tuple[str, int], ...]
    """Its own TCP sockets, each with an address that reaches it from inside the pod."""
    runtime: str
    """A runtime's name; `other`; `unreadable` for us; or `sealed`, which its own user may not read either."""
    name: str

    def __str__(self) -> str:
        return f"{self.name} (PID {self.pid})"


@dataclass
class Application:
    containers: Containers
    process: Candidate
    family: tuple[Candidate, ...]
    """The process, and its workers."""
    shell: Shell
    deadline: Deadline
    interruption: Cancellation
    """Ctrl-C, which ends a measurement early. Its result is still fetched, under `deadline`."""
    seconds: int
    port: int | None
    show: Callable[[str], object] = len
    findings: list[Finding] = field(default_factory=list)

    def find(self, check: str, message: str, fix: str = "") -> None:
        if all(each.message != message for each in self.findings):
            self.findings.append(Finding(check, "warning", message, fix))

    def wait(self, seconds: float) -> None:
        self.interruption.wait(self.deadline.remaining(seconds))
        self.deadline.raise_if_cancelled()

    def require_memory(self, needed: int, what: str, *, forcible: bool = True) -> None:
        """For what the application itself allocates to answer, where no budget of ours can stop it."""
        if (free := int(self.run('target_free_memory; echo "$free"'))) < needed and not (
            forcible and self.containers.force
        ):
            fix = "Raise its memory limit." + " Or accept the risk with --force." * forcible
            raise WayShut(f"{what} may take {size(needed)} in the application, and {size(free)} are free.", fix)

    def run(self, line: str, seconds: float = 0) -> str:
        """The output of a shell line. If it fails, its last two lines on stderr are the cause and the fix."""
        reply = bytearray()
        self.stream(line, reply.extend, seconds, LARGEST_REPLY)
        return reply.decode(errors="backslashreplace")

    def stream(self, line: str, write: Write, seconds: float = 0, largest: int = 8 * LARGEST_REPLY) -> None:
        with self.talking(line, seconds, largest, stdin=False, on_ctrl_c=Command.interrupt) as command:
            for data in command:
                write(data)

    @contextmanager
    def talking(
        self,
        line: str,
        seconds: float,
        largest: float,
        *,
        stdin: bool = True,
        watchdog: Watchdog | None = None,
        on_ctrl_c: Callable[["Command"], object] = id,
        **variables: object,
    ) -> Iterator["Command"]:
        """`on_ctrl_c` may tell the command to answer early. No measurement begins after Ctrl-C."""
        if self.interruption.cancelled and seconds > 0:
            raise Cancelled
        words = self.shell.plus(**{name: str(value) for name, value in variables.items()}).words(line)
        start = partial(self.containers.container("debug").start, stdin=stdin)
        # A look that follows Ctrl-C fetches the result, and must not be cut short by it.
        interruption = Cancellation() if self.interruption.cancelled else self.interruption
        with closing(start(watchdog.words(words) if watchdog else words, self.deadline.within(LONGEST_OUTAGE))) as it:
            yield Command(it, self.deadline, seconds + PATIENCE, largest, interruption, on_ctrl_c, watchdog)

    @contextmanager
    def pausing(self, seconds: float, count_bytes: str = "") -> Iterator[Watchdog | None]:
        """Goes around whatever makes the application stand still. Raises unless that is safe, or accepted."""
        words = self.shell.words(count_bytes) if count_bytes else None
        with taking_turns(self.deadline):
            yield weigh(self.containers, self.containers.container("debug"), seconds, words, self.deadline)

    def saving(self, name: str, format: str = "", *, quiet: bool = True) -> AbstractContextManager[Saving]:
        """Raises Damaged unless the file is whole. With `quiet`, the format's own summary is left out."""
        return Saving(self.containers, name, format, None if quiet else self.show).whole()


class Command:
    """Iterating gives its stdout as it comes."""

    def __init__(
        self,
        process: Process,
        deadline: Deadline,
        seconds: float,
        largest: float,
        interruption: Cancellation,
        on_ctrl_c: Callable[["Command"], object],
        watchdog: Watchdog | None,
    ) -> None:
        self._process, self._whole, self._seconds, self._largest = process, deadline, seconds, largest
        self._interruption, self._on_ctrl_c, self._watchdog = interruption, on_ctrl_c, watchdog
        self._deadline, self._beat, self._received = deadline.within(seconds), Deadline.after(0), 0
        self.errors, self._is_measuring = b"", False

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.receive, b"")

    def send(self, data: bytes) -> None:
        try:
            self._process.write(data, self._deadline)
        except BrokenPipeError:
            return  # The next `receive` tells why.

    def interrupt(self) -> None:
        """One that is not measuring yet would miss the signal, and has nothing to tell."""
        if not (self._is_measuring and self._process.send_signal("INT")):
            raise Cancelled

    def close_stdin(self) -> None:
        self._process.close_stdin(self._deadline)

    def renew_limits(self) -> None:
        """For a clean-up, which must outlast Ctrl-C and whatever limit has ended the work."""
        self._whole, self._beat, self._largest = Deadline(), Deadline.after(0), math.inf
        self._deadline = self._whole.within(PATIENCE)

    def hang_up(self) -> None:
        """Ends its input, and waits for its end."""
        self.close_stdin()
        for _ in self:
            pass

    def receive(self) -> bytes:
        """Nothing only at the end."""
        while item := self._read():
            if item[0] != STDOUT:
                self._is_measuring |= _MEASURING in (errors := self.errors + item[1])
                self.errors = errors.replace(_MEASURING, b"")[-4096:]
            elif (received := self._received + len(item[1])) > self._largest:
                raise WayShut(f"Its reply is larger than {size(self._largest)}.")
            else:
                self._received = received
                return item[1]
        if self._watchdog:
            self._watchdog.check(self._process.exit_code)
        if self._process.exit_code:
            raise WayShut(
                *last_lines(self.errors, 2).splitlines() or [f"Asking it failed ({self._process.exit_code})."]
            )
        return b""

    def _read(self) -> tuple[int, bytes] | None:
        while not self._deadline.expired:
            if self._interruption.cancelled:
                self._interruption = Cancellation()
                self._on_ctrl_c(self)
            if self._beat.expired:
                self._beat = self._deadline.within(BEAT_SECONDS)
                if self._watchdog:
                    self._watchdog.beat(self._process, self._deadline)
            try:
                return self._process.read(self._beat)
            except DeadlineExceeded:
                if not self._beat.expired:
                    raise
        if self._whole.expired:
            raise DeadlineExceeded("Time ran out before the application had answered.", "Raise --command-timeout.")
        raise Silent(f"It did not answer within {format_duration(self._seconds)}.")
