"""One command beside a keeper, through exec and `wrapper.sh`. Only the wrapper's end marks prove that it finished."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import NamedTuple, Protocol

from kubectl_safedebug.base.concurrency import Deadline, in_background
from kubectl_safedebug.base.errors import Cancelled, ConnectionLost, SafedebugError
from kubectl_safedebug.base.process import STDERR, STDOUT
from kubectl_safedebug.base.text import last_lines
from kubectl_safedebug.containers.keeper_link import KeeperLink
from kubectl_safedebug.keeper.commands import Input, Mark, MarkFinder, framed, go_ahead
from kubectl_safedebug.kube.streams.opening import close_when_open
from kubectl_safedebug.kube.streams.stream import Stream

_END_SECONDS = 8
Opened = tuple[Stream, str]
"""An exec's stream, and the nonce that its wrapper was given."""

_FRESH_SECONDS = 3
"""An older exec may have been cut unnoticed, and a cut after the go-ahead fails the command."""
_REFUSAL_SECONDS = 0.02
"""An attach to a container that does not run yet is accepted, and fails within this time."""


class Supervisor(Protocol):
    """What a command's container adds to it."""

    def explain(self, deadline: Deadline, patiently: bool) -> SafedebugError | None:
        """Why the container is gone, or None. `patiently` says that the server ended the stream."""

    def check_end(self, command: "RemoteCommand", exit_code: int, deadline: Deadline) -> None:
        """Raises if the exit code is not the command's own doing."""

    def check_output(self, data: bytes) -> None:
        """Is shown each piece of stderr, or of a terminal, once its reader has had it."""

    def survived(self, count: int) -> None:
        """So many of its processes could not be ended."""


def new_nonce() -> str:
    return os.urandom(8).hex()


class RemoteCommand:
    """A Process."""

    def __init__(self, stream: Stream, nonce: str, input: Input, link: KeeperLink, supervisor: Supervisor) -> None:
        self._stream, self._link, self._supervisor = stream, link, supervisor
        # Only this stream can tell: the keeper's may have another transport.
        self._input: Input = "framed" if input == "stream" and not stream.can_close_stdin else input
        self._unchecked = b""
        self._next_alert = Deadline.after(0)
        self._finders = {STDOUT: MarkFinder(nonce), STDERR: MarkFinder(nonce)}
        self._unfinished = {STDOUT} if input == "terminal" else {STDOUT, STDERR}
        self._output: deque[tuple[int, bytes]] = deque()
        self._lock = threading.Lock()
        self._wrapper: int | None = None
        self._begun = False
        self._code: int | None = None
        self._aborted: SafedebugError | None = None
        self.earlier_overruns = len(link.state.overruns)
        self.closed = False
        self.exit_code: int | None = None

    def await_wrapper(self, deadline: Deadline) -> int:
        """Returns its PID. Nothing has run yet, so after a failure here another exec is safe."""
        while self._wrapper is None:
            if not self._receive(deadline):
                said = self._stream.failure or last_lines(b"".join(data for _, data in self._output), 3)
                raise ConnectionLost(f"Exec failed: {said or 'the stream ended'}", "Try again.")
        return self._wrapper

    def begin(self, target_pid: int | None, ledger: str | None, env: str | None, deadline: Deadline) -> None:
        self._link.tell("run", self._wrapper)
        with suppress(BrokenPipeError):
            self._stream.write(go_ahead(self._input, target_pid, ledger, env), deadline)
        # A terminal echoes the go-ahead, and that must be over before the first key is sent.
        while self._input == "terminal" and not self._begun:
            self._receive_or_explain(deadline)

    def read(self, deadline: Deadline) -> tuple[int, bytes] | None:
        if self._unchecked:
            self._supervisor.check_output(self._unchecked)
            self._unchecked = b""
        while not self._output and self._unfinished:
            self._receive_or_explain(deadline)
        if self._output:
            channel, data = self._output.popleft()
            if channel == STDERR or self._input == "terminal":
                self._unchecked = data
            return channel, data
        if self.exit_code is None:
            self.close()
            self._supervisor.check_end(self, self._code or 0, deadline)
            self.exit_code = self._code
        return None

    def write(self, data: bytes, deadline: Deadline) -> None:
        if data:
            if self._link.state.allowance and self._next_alert.expired and (b"\r" in data or b"\n" in data):
                # A line may start something large, and a guard that has been idle looks less often.
                self._next_alert = Deadline.after(0.1)
                self._link.tell("typed", "-")
            self._stream.write(framed(data) if self._input == "framed" else data, deadline)

    def close_stdin(self, deadline: Deadline) -> None:
        with suppress(BrokenPipeError):
            if self._input == "stream":
                self._stream.close_stdin(deadline)
            elif self._input != "none":
                self._stream.write(b"\x04" if self._input == "terminal" else framed(b""), deadline)

    def resize(self, columns: int, rows: int) -> None:
        if self._input == "terminal":
            self._stream.resize(columns, rows)

    def send_signal(self, name: str) -> bool:
        if self.closed or not (self._link.connected and self._link.generation):
            return False
        self._link.tell("signal", f"{name}:{self._wrapper}")
        return True

    def abort(self, error: SafedebugError) -> None:
        """End the command, and give its reader `error`."""
        self._aborted = error
        self.close()

    def close(self) -> None:
        with self._lock:
            was_closed, self.closed = self.closed, True
        if was_closed:
            return
        if self._wrapper is not None:
            if self._unfinished and self._link.connected:
                with suppress(SafedebugError):
                    left = self._link.ask("end", self._wrapper, Deadline.after(_END_SECONDS))
                    if left and left[0].isdecimal() and int(left[0]):
                        self._supervisor.survived(int(left[0]))
            else:
                self._link.tell("end" if self._unfinished else "done", self._wrapper)
        self._stream.close()

    def _receive(self, deadline: Deadline) -> bool:
        if (item := self._stream.read(deadline)) is None:
            return False
        channel, chunk = item
        for piece in self._finders[channel].feed(chunk):
            if isinstance(piece, Mark):
                self._note(channel, piece)
            elif channel in self._unfinished and (self._begun or self._input != "terminal"):
                self._output.append((channel, piece))
        return True

    def _note(self, channel: int, mark: Mark) -> None:
        if mark.kind == "P" and self._wrapper is None:
            self._wrapper = mark.value
        elif mark.kind == "B":
            self._begun = True
        elif mark.kind == "E":
            self._code = mark.value
            self._unfinished.discard(channel)

    def _receive_or_explain(self, deadline: Deadline) -> None:
        try:
            if self._receive(deadline):
                return
            cut, why = False, self._stream.failure or "it ended early"
        except ConnectionLost as error:
            cut, why = True, error.message
        if self.closed:
            raise self._aborted or Cancelled("The command was closed before its end.")
        raise self._supervisor.explain(deadline, not cut) or ConnectionLost(
            f"The command's stream broke, so its output may be cut short and its exit code is unknown: {why}",
            f"It was not run again; repeat it if that is safe. {self._link.advice()}",
        )


class ComingCommand(NamedTuple):
    command: Sequence[str]
    stdin: bool = False
    terminal: bool = False


class EarlyExec:
    """An exec that is opened while we still wait for something else. Its wrapper runs nothing without our go-ahead."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._opened: dict[tuple[tuple[str, ...], Input], tuple[Future[Stream], str, Deadline]] = {}

    def open(self, command: Sequence[str], input: Input, nonce: str, opener: Callable[[], Stream]) -> None:
        with self._lock:
            if (key := (tuple(command), input)) not in self._opened:
                self._opened[key] = in_background(opener), nonce, Deadline.after(_FRESH_SECONDS)

    def take(self, command: Sequence[str], input: Input) -> Opened | None:
        with self._lock:
            if not (found := self._opened.pop((tuple(command), input), None)):
                return None
        opening, nonce, fresh = found
        if fresh.expired:
            close_when_open(opening)
            return None
        try:
            return opening.result(), nonce
        except SafedebugError:
            return None

    def close(self) -> None:
        with self._lock:
            unused, self._opened = self._opened, {}
        for opening, _, _ in unused.values():
            close_when_open(opening)

    @contextmanager
    def unless_refused(self, begin: Callable[[], object]) -> Iterator[None]:
        """Goes around a greeting, and calls `begin` once the greeting seems to have reached a container that runs."""
        timer = threading.Timer(_REFUSAL_SECONDS, begin)
        timer.daemon = True
        timer.start()
        try:
            yield
        except BaseException:
            timer.cancel()
            timer.join()
            self.close()
            raise
        timer.cancel()
        timer.join()
