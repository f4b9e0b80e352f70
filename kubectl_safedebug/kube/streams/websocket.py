"""An open websocket that one thread reads while others write.

OpenSSL does not allow that on one connection, so the socket never blocks, each use of it is under a lock, and all
waiting happens outside. Frames are queued whole, so a write that is given up half way cannot corrupt the next.
"""

import selectors
import socket
import ssl
import threading
from collections import deque
from contextlib import suppress

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.kube.cancellable import Selector, hang_up
from kubectl_safedebug.kube.streams import websocket_frames as frames

_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_BATCH = 256 << 10
_LARGEST_FRAME = 8 << 20


class WebSocket:
    def __init__(self, connection: socket.socket) -> None:
        self.received = 0
        """Bytes so far, frames in progress included."""
        self.last_pong = b""
        self._socket = connection
        self._lock = threading.RLock()
        self._outbox: deque[memoryview] = deque()
        self._broken = self._closed = False
        self._buffer = memoryview(bytearray(16 << 10))
        self._unread = self._buffer[:0]
        self._was_full = False
        self._end: OSError | None = None
        self._bell, self._button = socket.socketpair()
        for each in (connection, self._bell, self._button):
            each.setblocking(False)
        self._selector = Selector()
        self._selector.register(connection, selectors.EVENT_READ)
        self._selector.register(self._bell, selectors.EVENT_READ)

    def receive(self) -> list[tuple[bool, memoryview]]:
        """The data frames that have arrived, each with whether it begins a message. Raises OSError after the last.

        They lie in a buffer that the next call overwrites.
        """
        found: list[tuple[bool, memoryview]] = []
        try:
            while not (found or self._end) and self._fill():
                while frame := frames.decode(self._unread):
                    opcode, payload, self._unread = frame
                    if opcode == frames.CLOSE:
                        raise OSError("it was closed from the other side")
                    if opcode == frames.PING:
                        self._post(frames.PONG, bytes(payload))
                    elif opcode == frames.PONG:
                        self.last_pong = bytes(payload)
                    else:
                        found.append((opcode != frames.CONTINUATION, payload))
        except OSError as error:
            self._end = error
        if self._end and not found:
            raise self._end
        return found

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
        self._post(frames.BINARY, message)

    def ping(self, note: bytes) -> None:
        if self._flush():
            self._post(frames.PING, note)

    def drain(self, deadline: Deadline) -> bool:
        """Wait until all that is queued has left. False at the deadline. Raises BrokenPipeError and Cancelled."""
        while not self._flush():
            deadline.raise_if_cancelled()
            if deadline.expired:
                return False
            with suppress(OSError, ValueError), Selector() as selector:
                selector.register(self._socket, selectors.EVENT_WRITE)
                selector.select(deadline.remaining(0.1))
        if self._broken:
            raise BrokenPipeError
        return True

    def close(self) -> None:
        with self._lock:
            self._post(frames.CLOSE, (1000).to_bytes(2))
            self._broken = self._closed = True
            self.wake()
            hang_up(self._socket)
            for each in (self._socket, self._bell, self._button):
                with suppress(OSError):
                    each.close()

    def _fill(self) -> bool:
        """Take all that the socket has and the buffer holds. False if that is nothing."""
        filled = kept = len(self._unread)
        if kept > _LARGEST_FRAME:
            raise OSError("a frame was too large")
        # It grows only for a stream that fills it, so that an idle one stays small.
        if self._was_full and (len(self._buffer) < _BATCH or kept == len(self._buffer)):
            self._buffer = memoryview(bytearray(2 * len(self._buffer)))
        buffer = self._buffer
        buffer[:kept] = self._unread
        try:
            with self._lock:
                while filled < len(buffer):
                    if self._closed or not (count := self._socket.recv_into(buffer[filled:])):
                        raise OSError("it was cut")
                    filled += count
        except _NOT_NOW:
            pass
        except OSError as error:
            self._end = error
        self._unread, self._was_full = buffer[:filled], filled == len(buffer)
        self.received += filled - kept
        return filled > kept

    def _post(self, opcode: int, payload: bytes) -> None:
        frame = memoryview(frames.encode(opcode, payload))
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
