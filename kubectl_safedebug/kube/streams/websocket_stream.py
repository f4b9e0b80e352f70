"""A Stream as numbered channels over a websocket."""

import json
import socket
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import ConnectionLost, DeadlineExceeded
from kubectl_safedebug.base.process import STDERR, STDOUT
from kubectl_safedebug.base.text import printable
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.errors import CHECK_THE_WAY, ApiError
from kubectl_safedebug.kube.http.connection import cause
from kubectl_safedebug.kube.paths import resource_path
from kubectl_safedebug.kube.streams.websocket import WebSocket
from kubectl_safedebug.kube.streams.websocket_handshake import V5, upgrade

_STDIN, _STATUS, _RESIZE, _CLOSE = 0, 3, 4, 255
_PIECE = (32 << 10) - 1
_BULK = 8 << 10
_GATHER = 0.002
_PING_EVERY = 5
_DEAD_AFTER = 22
_PROBE_TIMEOUT = 5
_DEAD_AFTER_WITH_INPUT_QUEUED = 300
_TRICKLE = 4 << 10
"""Less unanswered input than this is keystrokes or heartbeats, which do not clog a stream."""


def open_websocket(
    client: Client,
    namespace: str,
    pod_name: str,
    container: str,
    command: Sequence[str] | None,
    deadline: Deadline,
    *,
    stdin: bool,
    tty: bool,
) -> "WebSocketStream":
    """With no command it attaches."""
    channels = {"stdin": stdin, "stdout": True, "stderr": not tty, "tty": tty}
    query = [("container", container), *((name, "true") for name, on in channels.items() if on)]
    query += [("command", word) for word in command or ()]
    path = resource_path("pods", namespace, pod_name, "attach" if command is None else "exec")
    return WebSocketStream(client, *upgrade(client, path, query, deadline))


class WebSocketStream:
    def __init__(self, client: Client, connection: socket.socket, protocol: str) -> None:
        self.can_close_stdin = protocol == V5
        self.exit_code: int | None = None
        self.failure = ""
        self._client = client
        try:
            self._websocket = WebSocket(connection)
        except OSError as error:
            connection.close()
            raise ConnectionLost(f"Cannot keep a stream open: {cause(error)}.", "Use a lower --parallel.") from None
        self._writing = threading.Lock()
        self._over = threading.Event()
        self._lost = ""
        self._finished = False
        self._channel = -1
        self._output: deque[tuple[int, list[memoryview]]] = deque()
        self._status = b""
        self._written = 0
        self._received = 0
        self._silence = 0.0
        self._next_verdict = _DEAD_AFTER
        threading.Thread(target=self._ping, name="safedebug-ping", daemon=True).start()

    def read(self, deadline: Deadline) -> tuple[int, bytes] | None:
        while not (self._output or self._finished):
            if self._lost:
                raise ConnectionLost(f"The stream from {self._client.server} broke: {self._lost}.", CHECK_THE_WAY)
            deadline.raise_if_cancelled()
            try:
                arrived = self._websocket.receive()
            except OSError as error:
                self._lose(cause(error))
                continue
            for first, data in arrived:
                self._take(first, data)
            if not arrived:
                self._wait(deadline)
        if not self._output:
            return None
        channel, pieces = self._output.popleft()
        return channel, b"".join(pieces)

    def write(self, data: bytes, deadline: Deadline) -> None:
        while not self._writing.acquire(timeout=deadline.remaining(0.1)):
            deadline.raise_if_cancelled()
            if deadline.expired:
                raise _input_stalled()
        try:
            for start in range(0, len(data), _PIECE):
                deadline.raise_if_cancelled()
                piece = data[start : start + _PIECE]
                self._send(bytes([_STDIN]) + piece, deadline, len(piece))
        finally:
            self._writing.release()

    def close_stdin(self, deadline: Deadline) -> None:
        if self.can_close_stdin:
            with suppress(BrokenPipeError):
                self._send(bytes([_CLOSE, _STDIN]), deadline)

    def resize(self, columns: int, rows: int) -> None:
        self._websocket.send(bytes([_RESIZE]) + json.dumps({"Width": columns, "Height": rows}).encode())

    def close(self) -> None:
        self._lose("we closed it")

    def _send(self, message: bytes, deadline: Deadline, counted: int = 0) -> None:
        self._websocket.send(message)
        self._written += counted
        if not self._websocket.drain(deadline):
            raise _input_stalled()

    def _take(self, first: bool, data: memoryview) -> None:
        if first:
            self._channel = -1
        if self._channel < 0 and data:
            self._channel, data = data[0], data[1:]
        if data and self._channel in (STDOUT, STDERR):
            if not self._output or self._output[-1][0] != self._channel:
                self._output.append((self._channel, []))
            self._output[-1][1].append(data)
        elif data and self._channel == _STATUS:
            self._status = (self._status + data)[: 1 << 20]
            with suppress(ValueError, LookupError, TypeError, AttributeError):  # The rest may be yet to come.
                self.exit_code, self.failure = _verdict(self._status)
                self._finished = True
                self.close()

    def _wait(self, deadline: Deadline) -> None:
        """Only time spent here counts as the peer's silence: not a slow pipe's, nor that of a suspended laptop."""
        if news := self._websocket.received - self._received:
            self._received, self._silence, self._next_verdict = self._received + news, 0, _DEAD_AFTER
            if news >= _BULK:
                # Letting data gather costs less than waking for each frame. Keystrokes never come here.
                time.sleep(deadline.remaining(_GATHER))
                return
        if self._silence >= self._next_verdict:
            self._judge_silence(deadline)
            return
        if deadline.expired:
            raise DeadlineExceeded("The container sent nothing more in time.", "Allow more time.")
        began, seconds = time.monotonic(), deadline.remaining(1)
        with deadline.cancellation.waking(self._websocket.wake):
            self._websocket.await_data(seconds)
        self._silence += min(time.monotonic() - began, seconds)

    def _judge_silence(self, deadline: Deadline) -> None:
        """Pings queue behind input, so a command that does not read its input looks just like a dead peer."""
        if self._written - int.from_bytes(self._websocket.last_pong[:8]) < _TRICKLE:
            self._lose(f"it answered no ping for {self._silence:.0f} s")
        elif self._silence >= _DEAD_AFTER_WITH_INPUT_QUEUED:
            self._lose(f"it took no input and answered no ping for {self._silence:.0f} s")
        elif self._server_answers(Deadline.after(_PROBE_TIMEOUT, deadline.cancellation)):
            self._next_verdict += _DEAD_AFTER
        else:
            self._lose("the server no longer answers")

    def _server_answers(self, deadline: Deadline) -> bool:
        try:
            self._client.get_bytes("/version", deadline, retry=False)
        except (ConnectionLost, DeadlineExceeded):
            return False
        except ApiError:
            pass
        return True

    def _lose(self, why: str) -> None:
        self._lost = self._lost or why
        self._over.set()
        self._websocket.close()

    def _ping(self) -> None:
        # The pong repeats the note, and so tells how much input the server has got past.
        while not self._over.wait(_PING_EVERY):
            self._websocket.ping(self._written.to_bytes(8))


def _verdict(text: bytes) -> tuple[int | None, str]:
    status = json.loads(text)
    if status["status"] == "Success":
        return 0, ""
    causes = (status.get("details") or {}).get("causes") or []
    codes = [str(entry.get("message")) for entry in causes if entry.get("reason") == "ExitCode"]
    code = int(codes[0]) if codes and codes[0].isdecimal() else None
    return code, printable(str(status.get("message") or "The server reported a failure and gave no reason."))


def _input_stalled() -> DeadlineExceeded:
    return DeadlineExceeded("The container took no more input in time.", "Check that the command reads its input.")
