"""A Stream as numbered channels over a websocket."""

import json
import socket
import threading
import time
from collections import deque
from contextlib import suppress

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import ConnectionLost
from kubectl_safedebug.base.process import STDERR, STDOUT
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.http.connection import cause
from kubectl_safedebug.kube.streams import status
from kubectl_safedebug.kube.streams.handshake import V5, StreamRequest, upgrade_to_websocket
from kubectl_safedebug.kube.streams.silence import CLOSED_BY_US, PING_EVERY, Silence, broke, input_stalled, sole_writer
from kubectl_safedebug.kube.streams.websocket import WebSocket

_STDIN, _STATUS, _RESIZE, _CLOSE = 0, 3, 4, 255
_PIECE = 32 << 10
"""What the server passes on at a time. It divides a write from a file, which leaves no message of a few bytes."""
_BULK = 8 << 10
_GATHER = 0.002


def open_websocket(client: Client, wanted: StreamRequest, deadline: Deadline) -> "WebSocketStream":
    return WebSocketStream(client, wanted.subresource, *upgrade_to_websocket(client, wanted, deadline))


class WebSocketStream:
    def __init__(self, client: Client, subresource: str, connection: socket.socket, protocol: str) -> None:
        self.can_close_stdin = protocol == V5
        self.exit_code: int | None = None
        self.failure = ""
        self._client, self._subresource = client, subresource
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
        self.silence = Silence(client)
        threading.Thread(target=self._ping, name="safedebug-ping", daemon=True).start()

    def read(self, deadline: Deadline) -> tuple[int, bytes] | None:
        while not (self._output or self._finished):
            if self._lost:
                raise broke(self._client, self._lost)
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
            self.exit_code, self.failure = status.verdict(self._status, self._subresource)
            return None
        channel, pieces = self._output.popleft()
        return channel, b"".join(pieces)

    def write(self, data: bytes, deadline: Deadline) -> None:
        with sole_writer(self._writing, deadline):
            for start in range(0, len(data), _PIECE):
                deadline.raise_if_cancelled()
                piece = data[start : start + _PIECE]
                self._send(bytes([_STDIN]) + piece, deadline, len(piece))

    def close_stdin(self, deadline: Deadline) -> None:
        if self.can_close_stdin:
            with suppress(BrokenPipeError):
                self._send(bytes([_CLOSE, _STDIN]), deadline)

    def resize(self, columns: int, rows: int) -> None:
        self._websocket.send(bytes([_RESIZE]) + json.dumps({"Width": columns, "Height": rows}).encode())

    def close(self) -> None:
        self._lose(CLOSED_BY_US)

    def _send(self, message: bytes, deadline: Deadline, counted: int = 0) -> None:
        self._websocket.send(message)
        self._written += counted
        if not self._websocket.drain(deadline):
            raise input_stalled()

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
            self._status = (self._status + data)[: status.LONGEST_STATUS]
            if status.is_whole(self._status):
                self._finished = True
                self.close()

    def _wait(self, deadline: Deadline) -> None:
        if self.silence.news(self._websocket.received) >= _BULK:
            # Letting data gather costs less than waking for each frame. Keystrokes never come here.
            time.sleep(deadline.remaining(_GATHER))
        elif self.silence.too_long:
            unanswered = self._written - int.from_bytes(self._websocket.last_pong[:8])
            if why := self.silence.why_dead(deadline, written=self._written, unanswered=unanswered):
                self._lose(why)
        else:
            with self.silence.waiting(deadline) as seconds, deadline.cancellation.waking(self._websocket.wake):
                self._websocket.await_data(seconds)

    def _lose(self, why: str) -> None:
        self._lost = self._lost or why
        self._over.set()
        self._websocket.close()

    def _ping(self) -> None:
        # The pong repeats the note, and so tells how much input the server has got past.
        while not self._over.wait(PING_EVERY):
            self._websocket.ping(self._written.to_bytes(8))
