"""A stream's numbered channels as bytes on the wire, in either protocol. Nothing here touches a socket."""

import struct
import zlib
from collections.abc import Iterator
from typing import Protocol

from wsproto.connection import Connection, ConnectionState, ConnectionType
from wsproto.events import BytesMessage, CloseConnection, Event, Message, Ping, Pong
from wsproto.frame_protocol import CloseReason
from wsproto.utilities import LocalProtocolError

from kubectl_safedebug.base.process import STDERR, STDOUT

STDIN, STATUS, RESIZE = 0, 3, 4
PONG, REPLY = -1, -2
"""In place of a channel: the note of a ping of ours that came back, and bytes that the peer is owed."""
_CLOSE = 255
_CLOSED = "it was closed from the other side"

_STREAM_TYPES = {STATUS: b"error", STDIN: b"stdin", STDOUT: b"stdout", STDERR: b"stderr", RESIZE: b"resize"}
_SYN_STREAM, _SYN_REPLY, _RST_STREAM, _PING = (0x80030000 + kind for kind in (1, 2, 3, 6))
_HEADER, _FIN = struct.Struct(">II"), 1 << 24


class Framing(Protocol):
    can_close_stdin: bool
    pings_at_once: int
    unopened: int
    """The channels that the server has yet to accept."""

    def opening(self) -> bytes: ...

    def data(self, channel: int, data: bytes) -> bytes: ...

    def end_of_stdin(self) -> bytes: ...

    def ping(self, note: bytes) -> bytes:
        """`note` is an odd number, in four bytes."""

    def farewell(self) -> bytes: ...

    def feed(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Yields what has arrived, by channel. Raises OSError where the peer ends the connection."""


class WebSocket:
    """A message's first byte names its channel. Once either side has closed it, sending raises BrokenPipeError."""

    pings_at_once, unopened = 1, 0

    def __init__(self, *, can_close_stdin: bool) -> None:
        self.can_close_stdin = can_close_stdin
        self._protocol = Connection(ConnectionType.CLIENT)
        self._channel: int | None = None

    def opening(self) -> bytes:
        return b""

    def data(self, channel: int, data: bytes) -> bytes:
        return self._encode(BytesMessage(bytes([channel]) + data))

    def end_of_stdin(self) -> bytes:
        return self.data(_CLOSE, bytes([STDIN]))

    def ping(self, note: bytes) -> bytes:
        return self._encode(Ping(note))

    def farewell(self) -> bytes:
        return self._encode(CloseConnection(CloseReason.NORMAL_CLOSURE))

    def feed(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        self._protocol.receive_data(data)
        for event in self._protocol.events():
            if isinstance(event, Message):
                data = event.data.encode() if isinstance(event.data, str) else event.data
                if self._channel is None and data:
                    self._channel, data = data[0], data[1:]
                if self._channel is not None:
                    yield self._channel, data
                if event.message_finished:
                    self._channel = None
            elif isinstance(event, Ping):
                yield REPLY, self._encode(event.response())
            elif isinstance(event, Pong):
                yield PONG, bytes(event.payload)
            else:
                # wsproto reports a frame that it cannot parse as a close, but does not change its state.
                garbled = self._protocol.state is ConnectionState.OPEN
                raise OSError("what arrived was not a websocket frame" if garbled else _CLOSED)

    def _encode(self, event: Event) -> bytes:
        try:
            return self._protocol.send(event)
        except LocalProtocolError:
            raise BrokenPipeError from None


class Spdy:
    """The part of SPDY/3.1 that Kubernetes uses: a stream for each channel, and no flow control."""

    can_close_stdin = True
    pings_at_once = 5
    """The server's five workers take pings in turn, so only five answers show that none is stuck with input."""

    def __init__(self, *, stdin: bool, tty: bool) -> None:
        channels = [STATUS, *([STDIN] if stdin else []), STDOUT, RESIZE if tty else STDERR]
        # A client's streams have odd numbers.
        self._streams = {channel: 2 * index + 1 for index, channel in enumerate(channels)}
        self._channels = {stream: channel for channel, stream in self._streams.items()}
        self._unread = bytearray()
        self.unopened = len(channels)

    def opening(self) -> bytes:
        """All headers of a connection share one zlib stream. SPDY's dictionary for it is optional."""
        packer, frames = zlib.compressobj(), b""
        for channel, stream in self._streams.items():
            fields = (len(text).to_bytes(4) + text for text in (b"streamtype", _STREAM_TYPES[channel]))
            headers = packer.compress((1).to_bytes(4) + b"".join(fields)) + packer.flush(zlib.Z_SYNC_FLUSH)
            # The six zeros say that it has no parent, and the highest priority.
            frames += _frame(_SYN_STREAM, stream.to_bytes(4) + bytes(6) + headers)
        return frames

    def data(self, channel: int, data: bytes) -> bytes:
        return _frame(self._streams[channel], data) if channel in self._streams else b""

    def end_of_stdin(self) -> bytes:
        return _HEADER.pack(self._streams[STDIN], _FIN) if STDIN in self._streams else b""

    def ping(self, note: bytes) -> bytes:
        return _frame(_PING, note)

    def farewell(self) -> bytes:
        return b""

    def feed(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """A frame begins with its stream's number or its kind, and then has a byte of flags and three of length."""
        self._unread += data
        while len(self._unread) >= _HEADER.size:
            kind, length = _HEADER.unpack_from(self._unread)
            if len(self._unread) < (end := _HEADER.size + length % _FIN):
                return
            payload = bytes(self._unread[_HEADER.size : end])
            del self._unread[:end]
            self.unopened -= kind == _SYN_REPLY
            if kind in self._channels:
                yield self._channels[kind], payload
            elif kind == _PING:
                yield (PONG, payload) if int.from_bytes(payload) % 2 else (REPLY, self.ping(payload))
            elif kind == _RST_STREAM and int.from_bytes(payload[:4]) == self._streams[STATUS]:
                raise OSError(_CLOSED)


def _frame(kind: int, payload: bytes) -> bytes:
    return _HEADER.pack(kind, len(payload)) + payload
