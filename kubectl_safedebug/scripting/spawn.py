"""pexpect over a command in a container."""

import codecs
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pexpect import EOF, TIMEOUT
from pexpect.spawnbase import SpawnBase

from kubectl_safedebug.base.concurrency import Cancellation, Deadline
from kubectl_safedebug.base.errors import DeadlineExceeded
from kubectl_safedebug.base.process import Process

if TYPE_CHECKING:
    _Base = SpawnBase[Any]
else:
    _Base = SpawnBase

_SHORTEST_WAIT = 0.01


class Spawn(_Base):
    """Works like `pexpect.spawn`: `expect`, `sendline`, `before`, `logfile`, `exitstatus` and so on.

    `expect` raises pexpect's TIMEOUT and EOF. A lost connection or container is a SafedebugError, never EOF.
    """

    def __init__(
        self,
        process: Process,
        *,
        timeout: float = 30,
        encoding: str | None = "utf-8",
        cancellation: Cancellation | None = None,
    ) -> None:
        super().__init__(timeout=timeout, maxread=32768, encoding=encoding, codec_errors="replace")
        self._process = process
        self._cancellation = cancellation
        self._unread = b""
        self._decode = codecs.getincrementaldecoder(encoding)("replace").decode if encoding else bytes
        self._encode = codecs.getincrementalencoder(encoding or "utf-8")("replace").encode
        self.closed = self.terminated = False
        self.delayafterread = self.delaybeforesend = None
        # The other end is never Windows, whatever this one is.
        self.linesep = "\n" if encoding else b"\n"

    def read_nonblocking(self, size: int = 1, timeout: float | None = -1) -> Any:
        if not self._unread and not self._receive(self._deadline(timeout)):
            raise EOF("The command has ended.")
        data, self._unread = self._unread[:size], self._unread[size:]
        text = self._decode(data)
        self._write_logs(text, self.logfile_read)
        return text

    def send(self, text: str | bytes) -> int:
        """Returns the number of bytes sent: 0 once the command has ended, which the next `expect` will show."""
        data = text if isinstance(text, bytes) else self._encode(text)
        self._write_logs(text if self.encoding else data, self.logfile_send)
        try:
            self._process.write(data, self._deadline(-1))
        except BrokenPipeError:
            return 0
        except DeadlineExceeded:
            raise TIMEOUT("The command does not take its input.") from None
        return len(data)

    def sendline(self, text: str | bytes = "") -> int:
        return self.send(text + b"\n" if isinstance(text, bytes) else text + "\n")

    def sendcontrol(self, character: str) -> int:
        """`sendcontrol("c")` is Ctrl-C."""
        if len(character) != 1 or not "?" <= character.upper() <= "_":
            raise ValueError(f"There is no Ctrl-{character}.")
        return self.send(chr(ord(character.upper()) ^ 0x40))

    def sendintr(self) -> None:
        self.sendcontrol("c")

    def sendeof(self) -> None:
        self.sendcontrol("d")

    def write(self, text: str | bytes) -> None:
        self.send(text)

    def writelines(self, lines: Iterable[str | bytes]) -> None:
        for line in lines:
            self.send(line)

    def setwinsize(self, rows: int, cols: int) -> None:
        self._process.resize(cols, rows)

    def isatty(self) -> bool:
        return True

    def eof(self) -> bool:
        return bool(self.flag_eof) and not self._unread

    def isalive(self) -> bool:
        with suppress(TIMEOUT):
            self._receive_all(self._deadline(0))
        return not self.terminated

    def wait(self, timeout: float | None = -1) -> int | None:
        """The exit code. Output stays to be read. Unlike pexpect's own, this raises TIMEOUT in the end."""
        self._receive_all(self._deadline(timeout))
        return self.exitstatus

    def close(self, force: bool = True) -> None:
        """Ends the command if it still runs. `exitstatus` then stays None."""
        self.closed = self.terminated = True
        self._process.close()

    def terminate(self, force: bool = False) -> bool:
        self.close()
        return True

    def _write_logs(self, text: str | bytes, one_way_log: Any) -> None:
        for log in (self.logfile, one_way_log):
            if log is not None:
                log.write(text)
                log.flush()

    def _deadline(self, timeout: float | None) -> Deadline:
        seconds = self.timeout if timeout == -1 else timeout
        return Deadline.after(None if seconds is None else max(seconds, _SHORTEST_WAIT), self._cancellation)

    def _receive_all(self, deadline: Deadline) -> None:
        while self._receive(deadline):
            if deadline.expired:
                raise TIMEOUT("The command is still running.")

    def _receive(self, deadline: Deadline) -> bool:
        """False at the end of the output."""
        if self.terminated:
            return False
        try:
            output = self._process.read(deadline)
        except DeadlineExceeded:
            raise TIMEOUT("Timeout exceeded.") from None
        if output is None:
            self.flag_eof = self.terminated = True
            self.exitstatus = self._process.exit_code
            return False
        self._unread += output[1]
        return True
