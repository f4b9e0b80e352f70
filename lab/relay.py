"""Carry connections across the border of a network namespace."""

import contextlib
import socket
import threading
from collections.abc import Callable


def background(function: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def relay(listener: socket.socket, address: tuple[str, int]) -> None:
    while True:
        background(_serve, listener.accept()[0], address)


def _serve(client: socket.socket, address: tuple[str, int]) -> None:
    with client, contextlib.suppress(OSError), socket.create_connection(address) as server:
        splice(client, server)


def splice(client: socket.socket, server: socket.socket) -> None:
    """Each direction has its own thread, since one loop for both stalls on heavy two-way traffic."""
    upward = background(_pump, client, server)
    _pump(server, client)
    upward.join(5)


def _pump(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 18):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
