"""python -m bench.distance HOST PORT ROUND_TRIP BITS_PER_SECOND: a relay that makes a nearby server a far one.

It prints its port, and ends with its stdin. Each byte takes half the round trip. A new connection takes a whole one
first, for the handshake that the kernel answers at once on loopback. All connections share one line each way.
"""

import contextlib
import queue
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

from lab.relay import background

_PIECE = 1 << 18
_WINDOW = 6 << 20
"""The most that is under way in one direction of a connection, as with Linux's largest TCP window."""


class _Line:
    """One direction."""

    def __init__(self, delay: float, rate: float) -> None:
        self._delay, self._rate, self._free_at, self._lock = delay, rate, 0.0, threading.Lock()
        self.piece = 1 << 14 if rate else _PIECE

    def send(self, size: int) -> float:
        """Waits until so many bytes have left, and returns when they arrive."""
        with self._lock:
            # What sleeping overshot is made up for, so that the rate holds.
            left = self._free_at = max(self._free_at, time.monotonic() - 0.01) + (self._rate and size * 8 / self._rate)
        _sleep_until(left)
        return time.monotonic() + self._delay


@contextlib.contextmanager
def far_away(server: str, round_trip: float, bits_per_second: float = 0) -> Iterator[str]:
    """The URL of `server` behind such a relay, which has a process of its own."""
    url = urlsplit(server)
    command = [sys.executable, "-m", __name__, *map(str, (url.hostname, url.port, round_trip, bits_per_second))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as relay:
        yield f"{url.scheme}://127.0.0.1:{int(relay.stdout.readline())}"


def _sleep_until(moment: float) -> None:
    if (seconds := moment - time.monotonic()) > 0:
        time.sleep(seconds)


def _carry(source: socket.socket, sink: socket.socket, line: _Line) -> None:
    under_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
    room, held = threading.Condition(), 0

    def deliver() -> None:
        nonlocal held
        data = b"-"
        while data:
            arrival, data = under_way.get()
            _sleep_until(arrival)
            with contextlib.suppress(OSError):
                sink.sendall(data) if data else sink.shutdown(socket.SHUT_WR)
            with room:
                held -= len(data)
                room.notify()

    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    delivering = background(deliver)
    with contextlib.suppress(OSError):
        while data := source.recv(line.piece):
            with room:
                held += len(data)
            under_way.put((line.send(len(data)), data))
            with room:
                while held >= _WINDOW // 2:
                    room.wait()
    under_way.put((line.send(0), b""))
    delivering.join()


def _serve(client: socket.socket, address: tuple[str, int], round_trip: float, up: _Line, down: _Line) -> None:
    time.sleep(round_trip)
    with client, contextlib.suppress(OSError), socket.create_connection(address) as server:
        upward = background(_carry, client, server, up)
        _carry(server, client, down)
        upward.join(5)


def _main(host: str, port: str, *numbers: str) -> None:
    round_trip, rate = map(float, numbers)
    lines = _Line(round_trip / 2, rate), _Line(round_trip / 2, rate)
    listener = socket.create_server(("127.0.0.1", 0), backlog=512)

    def accept() -> None:
        while True:
            background(_serve, listener.accept()[0], (host, int(port)), round_trip, *lines)

    background(accept)
    print(listener.getsockname()[1], flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _main(*sys.argv[1:])
