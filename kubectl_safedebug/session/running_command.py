"""A command in a container, with the face of `subprocess.Popen`."""

import io
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any, Self

from kubectl_safedebug.base.concurrency import Deadline, in_background
from kubectl_safedebug.base.errors import Cancelled, DeadlineExceeded, SafedebugError, UsageError
from kubectl_safedebug.base.process import STDERR, STDOUT, Process, pass_on_ctrl_c
from kubectl_safedebug.base.text import format_duration

_GLANCE = 0.02


@contextmanager
def limited_to(seconds: float | None, deadline: Deadline) -> Iterator[None]:
    """Names --command-timeout as the cause, if it was that which ran out."""
    try:
        yield
    except DeadlineExceeded:
        if seconds is None or not deadline.expired:
            raise
        raise CommandTimeout(seconds) from None


class CommandTimeout(DeadlineExceeded):
    def __init__(self, seconds: float) -> None:
        self._too_slow = f"The command did not end within {format_duration(seconds)}"
        super().__init__(f"{self._too_slow}, and was stopped.", "Give a longer --command-timeout.", "command-timeout")

    def admit_survivors(self) -> None:
        self.message = f"{self._too_slow}, and could not be stopped."


class RunningCommand:
    """`stdout` and `stderr` are binary files. While one is read, what comes on the other is kept in memory."""

    def __init__(self, process: Process, deadline: Deadline, seconds: float | None, *, stdin: bool) -> None:
        self.process, self.deadline = process, deadline
        self._seconds = seconds
        self._receiving = threading.Lock()
        self._unread: dict[int, deque[bytes]] = {STDOUT: deque(), STDERR: deque()}
        self._failure: SafedebugError | None = None
        self.returncode: int | None = None
        self.stdout, self.stderr = (io.BufferedReader(_Reader(self, channel)) for channel in (STDOUT, STDERR))
        self.stdin = _Writer(self) if stdin else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Ends the command if it still runs."""
        with closing(self.process), limited_to(self._seconds, self.deadline):
            if isinstance(error, KeyboardInterrupt) or (isinstance(error, Cancelled) and self._by_keyboard):
                pass_on_ctrl_c(self.process, lambda *_: None)
            if isinstance(error, DeadlineExceeded):
                raise error

    def poll(self) -> int | None:
        with suppress(WaitExpired):
            self.wait(_GLANCE)
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        """The exit code, which is 128 + N after signal N. After `timeout` the command runs on."""
        deadline = self.deadline.within(timeout)
        while self.returncode is None:
            self._receive(deadline)
            if self.returncode is None and deadline.expired and not self.deadline.expired:
                raise WaitExpired(f"The command still runs after {timeout}s.", "Wait for longer, or end it.")
        return self.returncode

    def communicate(self, input: bytes | None = None) -> tuple[bytes, bytes]:
        if self.stdin:
            in_background(partial(self._feed, self.stdin, input or b""))
        self.wait()
        return self.stdout.read(), self.stderr.read()

    def send_signal(self, number: int) -> None:
        """To all of its processes. Nothing happens once it has ended."""
        if number not in signal.valid_signals():
            raise UsageError(f"{number!r} is not a signal.", "Pass one such as signal.SIGINT.")
        if not self.process.send_signal(signal.Signals(number).name.removeprefix("SIG")) and self.poll() is None:
            raise SafedebugError(
                "cannot-signal",
                "The command cannot be signalled: its container is direct, of an earlier release, or out of reach.",
                "Leave its `with` block, or the session's, to end it.",
            )

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    @property
    def _by_keyboard(self) -> bool:
        return self.deadline.cancellation.by_keyboard

    def _feed(self, stdin: "_Writer", data: bytes) -> None:
        # Whatever goes wrong here, the reader sees too.
        with suppress(OSError, SafedebugError), stdin:
            stdin.write(data)

    def _take(self, channel: int, most: int) -> bytes:
        unread = self._unread[channel]
        while not unread and self.returncode is None:
            self._receive(self.deadline, unread)
        data = unread.popleft() if unread else b""
        if len(data) > most:
            unread.appendleft(data[most:])
        return data[:most]

    def _receive(self, deadline: Deadline, awaited: deque[bytes] | None = None) -> None:
        """One piece, for whichever thread wants it."""
        if not self._receiving.acquire(timeout=_GLANCE):
            return
        try:
            if self._failure:
                raise self._failure
            if not awaited and self.returncode is None:
                with limited_to(self._seconds, self.deadline):
                    self._read(deadline)
        except SafedebugError as error:
            self._failure = error
            if not (isinstance(error, Cancelled) and self._by_keyboard):
                self.process.close()
            raise
        finally:
            self._receiving.release()

    def _read(self, deadline: Deadline) -> None:
        try:
            if (item := self.process.read(deadline)) is None:
                self.returncode = self.process.exit_code or 0
                return
            self._unread[item[0]].append(item[1])
        except DeadlineExceeded:
            if not deadline.expired:
                raise
        if self.deadline.expired:
            raise DeadlineExceeded("The command did not end in time.", "Wait for longer.")


class WaitExpired(DeadlineExceeded):
    """The command itself is unaffected."""


class _Reader(io.RawIOBase):
    def __init__(self, command: RunningCommand, channel: int) -> None:
        self._take = partial(command._take, channel)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(partial(self._take, sys.maxsize), b""))


class _Writer(io.RawIOBase):
    """Unbuffered. Closing it ends the command's input."""

    def __init__(self, command: RunningCommand) -> None:
        self._process, self._deadline = command.process, command.deadline

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        for start in range(0, len(view), 65536):
            self._process.write(bytes(view[start : start + 65536]), self._deadline)
        return len(view)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._process.close_stdin(self._deadline)

    def __del__(self) -> None:
        """Being collected must not write to the network, least of all in a forked child."""
