"""An open websocket that one thread reads while others write.

OpenSSL does not allow that on one connection, so the socket never blocks, each use of it is under a lock, and all
waiting happens outside. Frames are queued whole, so a write that is given up half way cannot corrupt the next.
"""

import os
import selectors
import socket
import ssl
import threading
from collections import deque
from contextlib import suppress
from functools import cache

from urllib3.util import wait_for_write
from websocket import ABNF, WebSocketException, frame_buffer

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.cluster.calls import hang_up

_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_LARGEST_FRAME = 16 << 20
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Wire:
    def __init__(self, connection: socket.socket) -> None:
        self.received = 0
        """Bytes so far, frames in progress included."""
        self.last_pong = b""
        self._socket = connection
        self._lock = threading.RLock()
        self._outbox: deque[memoryview] = deque()
        self._broken = self._closed = False
        self._frames = frame_buffer(self._receive_bytes, skip_utf8_validation=True)
        self._bell, self._button = socket.socketpair()
        for each in (connection, self._bell, self._button):
            each.setblocking(False)
        self._selector = _Selector()
        self._selector.register(connection, selectors.EVENT_READ)
        self._selector.register(self._bell, selectors.EVENT_READ)

    def receive(self) -> tuple[bool, bytes] | None:
        """Whether it begins a message, and the data of the next frame. None if none is whole yet. Raises OSError."""
        while True:
            try:
                with self._lock:
                    frame = self._frames.recv_frame()
            except _NOT_NOW:
                return None
            except WebSocketException:
                raise OSError("what arrived was not a websocket frame") from None
            data = frame.data if isinstance(frame.data, bytes) else frame.data.encode()
            if frame.opcode == ABNF.OPCODE_CLOSE:
                raise OSError("it was closed from the other side")
            if frame.opcode == ABNF.OPCODE_PING:
                self._post(ABNF.OPCODE_PONG, data)
            elif frame.opcode == ABNF.OPCODE_PONG:
                self.last_pong = data
            else:
                return frame.opcode != ABNF.OPCODE_CONT, data

    def await_data(self, seconds: float) -> None:
        """For the reader. Returns early after `wake` or `close`."""
        with suppress(OSError, ValueError):
            if any(key.fileobj is self._bell for key, _ in self._selector.select(seconds)):
                self._bell.recv(1024)

    def wake(self) -> None:
        with suppress(OSError):
            self._button.send(b".")

    def send(self, message: bytes) -> None:
        """Queue it, and send what can go at once."""
        self._post(ABNF.OPCODE_BINARY, message)

    def ping(self, note: bytes) -> None:
        if self._flush():
            self._post(ABNF.OPCODE_PING, note)

    def drain(self, deadline: Deadline) -> bool:
        """Wait until all that is queued has left. False at the deadline. Raises BrokenPipeError and Cancelled."""
        while not self._flush():
            deadline.raise_if_cancelled()
            if deadline.expired:
                return False
            with suppress(OSError, ValueError):
                wait_for_write(self._socket, deadline.remaining(0.1))
        if self._broken:
            raise BrokenPipeError
        return True

    def close(self) -> None:
        with self._lock:
            self._post(ABNF.OPCODE_CLOSE, (1000).to_bytes(2))
            self._broken = self._closed = True
            self.wake()
            hang_up(self._socket)
            for each in (self._socket, self._bell, self._button):
                with suppress(OSError):
                    each.close()

    def _receive_bytes(self, count: int) -> bytes:
        if (self._frames.length or 0) > _LARGEST_FRAME:
            raise OSError("a frame was too large")
        data = b"" if self._closed else self._socket.recv(count)
        if not data:
            raise OSError("it was cut")
        self.received += len(data)
        return data

    def _post(self, opcode: int, payload: bytes) -> None:
        frame = memoryview(encode_frame(opcode, payload))
        with self._lock:
            self._outbox.append(frame)
            self._flush()

    def _flush(self) -> bool:
        """True once nothing is queued."""
        with self._lock:
            while self._outbox and not self._broken:
                try:
                    sent = self._socket.send(self._outbox[0])
                except _NOT_NOW:
                    return False
                except OSError:
                    # What has arrived can still be read, and may end in a status.
                    self._broken = True
                else:
                    if rest := self._outbox.popleft()[sent:]:
                        self._outbox.appendleft(rest)
            self._outbox.clear()
            return True


def encode_frame(opcode: int, payload: bytes) -> bytearray:
    """Masks through four look-up tables, which is quicker than the library's arithmetic on huge numbers."""
    size, key = len(payload), os.urandom(4)
    code, width = (size, 0) if size < 126 else (126, 2) if size < 1 << 16 else (127, 8)
    frame = bytearray([0x80 | opcode, 0x80 | code]) + (size.to_bytes(width) if width else b"") + key
    start = len(frame)
    frame += payload
    for offset, byte in enumerate(key, start):
        frame[offset::4] = frame[offset::4].translate(_xor_table(byte))
    return frame


@cache
def _xor_table(key: int) -> bytes:
    return bytes(byte ^ key for byte in range(256))
