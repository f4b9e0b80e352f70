"""A connection that one thread reads while others write.

OpenSSL does not allow that, so the socket never blocks, each use of it is under a lock, and all waiting happens
outside. Frames are queued whole, so a write that is given up half way cannot corrupt the next.
"""

import selectors
import socket
import threading
from collections import deque
from contextlib import suppress

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.kube.connection import NOT_NOW, Selector, hang_up

_BATCH = 64 << 10
"""The allocator gives larger buffers back to the kernel after each use, which costs a seventh more CPU."""


class Duplex:
    def __init__(self, connection: socket.socket) -> None:
        self.received = 0
        self._socket = connection
        self._lock = threading.RLock()
        self._outbox: deque[memoryview] = deque()
        self._broken = self._closed = False
        self._end: OSError | None = None
        self._bell, self._button = socket.socketpair()
        for each in (connection, self._bell, self._button):
            each.setblocking(False)
        self._selector = Selector()
        self._selector.register(connection, selectors.EVENT_READ)
        self._selector.register(self._bell, selectors.EVENT_READ)

    def receive(self) -> bytes:
        """Up to one batch of what has arrived. Raises OSError after the last."""
        pieces, enough = [], self.received + _BATCH
        try:
            with self._lock, suppress(*NOT_NOW):
                while self.received < enough and not self._end:
                    if self._closed or not (data := self._socket.recv(1 << 16)):
                        raise OSError("it was cut")
                    pieces.append(data)
                    self.received += len(data)
        except OSError as error:
            self._end = error
        if self._end and not pieces:
            raise self._end
        return b"".join(pieces)

    def await_data(self, seconds: float) -> None:
        """The reader waits here. Returns early after `wake` or `close`."""
        with suppress(OSError, ValueError):
            if any(key.fileobj is self._bell for key, _ in self._selector.select(seconds)):
                self._bell.recv(1024)

    def wake(self) -> None:
        with suppress(OSError):
            self._button.send(b".")

    def send(self, frames: bytes = b"") -> bool:
        """Queues them, and sends what can go at once. True once nothing is queued."""
        with self._lock:
            if frames:
                self._outbox.append(memoryview(frames))
            while self._outbox and not self._broken:
                try:
                    sent = self._socket.send(self._outbox[0])
                except NOT_NOW:
                    return False
                except OSError:
                    # What has arrived can still be read, and may end in a status.
                    self._broken = True
                else:
                    if rest := self._outbox.popleft()[sent:]:
                        self._outbox.appendleft(rest)
            self._outbox.clear()
            return True

    def drain(self, deadline: Deadline) -> bool:
        """Wait until all that is queued has left. False at the deadline. Raises BrokenPipeError and Cancelled."""
        while not self.send():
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
            self._broken = self._closed = True
            self.wake()
            hang_up(self._socket)
            for each in (self._socket, self._bell, self._button):
                with suppress(OSError):
                    each.close()
