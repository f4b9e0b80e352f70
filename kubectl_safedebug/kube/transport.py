"""One authenticated request, sent once.

A new connection costs two round trips, so connections are kept for the next request, and opened ahead of need.
"""

import json
import logging
import math
import re
import socket
import ssl
import threading
import time
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urlencode

from kubectl_safedebug.base.concurrency import Deadline, in_background
from kubectl_safedebug.base.errors import ConnectionLost, SafedebugError
from kubectl_safedebug.base.text import printable
from kubectl_safedebug.kube.config.credentials import Credentials, Identity
from kubectl_safedebug.kube.connection import NETWORK_ERRORS, Call, Connector, Exchange, cause
from kubectl_safedebug.kube.errors import CHECK_THE_WAY, Unanswered, Unreachable, from_answer
from kubectl_safedebug.model.events import Caution, Notify

# A balancer forgets idle connections without a word, and a request on one would wait out its whole timeout.
_LONGEST_IDLE = 25
_MOST_IDLE = 32
log = logging.getLogger("kubectl_safedebug")

Query = Mapping[str, str] | Sequence[tuple[str, str]]

_SPARES = 2
_LONGEST_LINE = 16 << 20
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')


@dataclass(eq=False)
class _Spare:
    tls: ssl.SSLContext | None
    connection: Future[socket.socket]
    call: Call = field(default_factory=Call)
    since: float = field(default_factory=time.time)
    """The age goes by the wall clock, which also runs while a laptop sleeps."""

    def serves(self, tls: ssl.SSLContext | None) -> bool:
        failed = self.connection.done() and self.connection.exception()
        return self.tls is tls and time.time() - self.since < _LONGEST_IDLE and not failed

    def discard(self) -> None:
        self.call.abandon()
        self.connection.add_done_callback(lambda done: None if done.exception() else done.result().close())


class ConnectionPool:
    """Each connection carries what a request would: `tls` holds the client's certificate, if there is one."""

    def __init__(self, connector: Connector) -> None:
        self._connector = connector
        self._lock = threading.Lock()
        self._spares: list[_Spare] = []
        self._closed = False

    def take(self, tls: ssl.SSLContext | None, call: Call) -> socket.socket:
        """Returns an idle connection, or else the one that will be ready first."""
        while spare := self._pop(tls):
            connection = spare.connection.result()
            if _is_open(connection):
                call.uses(connection)
                return connection
            connection.close()
        return self._connect(tls, call)

    def give_back(self, connection: socket.socket, tls: ssl.SSLContext | None) -> None:
        ready: Future[socket.socket] = Future()
        ready.set_result(connection)
        with self._lock:
            if self._closed or len(self._spares) >= _MOST_IDLE:
                connection.close()
            else:
                self._spares.append(_Spare(tls, ready))

    def prepare(self, tls: ssl.SSLContext | None, count: int) -> None:
        """Opens more connections, until so many are idle or on their way."""
        with self._lock:
            self._prune(tls)
            for _ in range(0 if self._closed else count - len(self._spares)):
                call = Call()
                self._spares.append(_Spare(tls, in_background(partial(self._connect, tls, call)), call))

    def clear(self) -> None:
        """When one connection has broken, the others on that route may be dead as well."""
        with self._lock:
            spares, self._spares = self._spares, []
        for spare in spares:
            spare.discard()

    def close(self) -> None:
        """A later request still works, and its connection is not kept."""
        self._closed = True
        self.clear()

    def _connect(self, tls: ssl.SSLContext | None, call: Call) -> socket.socket:
        return self._connector.connect(tls, call, tunnel=not self._connector.forwarded)

    def _pop(self, tls: ssl.SSLContext | None) -> _Spare | None:
        with self._lock:
            self._prune(tls)
            idle = (each for each in reversed(self._spares) if each.connection.done())
            if spare := next(idle, None) or next(iter(self._spares), None):
                self._spares.remove(spare)
            return spare

    def _prune(self, tls: ssl.SSLContext | None) -> None:
        for spare in [each for each in self._spares if not each.serves(tls)]:
            self._spares.remove(spare)
            spare.discard()


def _is_open(connection: socket.socket) -> bool:
    """An idle connection has nothing to say, but for the session tickets that TLS takes itself."""
    connection.setblocking(False)
    try:
        connection.recv(1)
    except (BlockingIOError, ssl.SSLWantReadError):
        return True
    except OSError:
        pass
    return False


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Query | None = field(default=None, repr=False)
    body: object = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class Response:
    status: int
    headers: dict[str, str]
    data: bytes
    rest: Exchange | None = None
    """Set in place of `data` when the connection goes on: with an endless body, or in another protocol."""


class Transport:
    def __init__(self, connector: Connector, credentials: Credentials, notify: Notify) -> None:
        self.connector, self._credentials, self._notify = connector, credentials, notify
        self._lock = threading.Lock()
        self.pool = ConnectionPool(connector)
        self.spares = _SPARES
        """How many connections are kept ready. It is more while several pods are worked on."""
        self.round_trip = 0.0
        """The seconds of the quickest request so far."""
        self._warned: set[str] = set()

    def fetch(self, request: Request, deadline: Deadline, timeout: float | None) -> bytes:
        """The body of a success. Raises ConnectionLost for what may pass, also when the time is up."""
        response = self._exchange(request, deadline, timeout, lambda *given: self._send(request, *given))
        return _accepted(response).data

    def lines(self, request: Request, deadline: Deadline, silence: float) -> Iterator[bytes]:
        """Whole lines of an endless answer."""
        rest = b""
        with closing(self.pieces(request, deadline, silence)) as pieces:
            for piece in pieces:
                *whole, rest = (rest + piece).split(b"\n")
                yield from filter(bytes.strip, whole)
                if len(rest) > _LONGEST_LINE:
                    message = f"The answer from {self.connector.description} has a line without end."
                    raise ConnectionLost(message, CHECK_THE_WAY)

    def pieces(self, request: Request, deadline: Deadline, silence: float) -> Generator[bytes, None, None]:
        """An answer of any length, as it comes. Raises Unanswered after `silence` seconds without a byte."""
        calls: list[Call] = []

        def send(identity: Identity, call: Call) -> Response:
            calls.append(call)
            return self._send(request, identity, call, silence)

        answer = _accepted(self._exchange(request, deadline, silence, send)).rest
        assert answer
        with answer.connection, deadline.cancellation.waking(calls[-1].abandon), self._translating(calls[-1]):
            yield from answer.body()

    def prepare(self, count: int) -> None:
        """Starts to open so many connections, unless the credentials have yet to be fetched."""
        if identity := self._credentials.at_hand:
            self.pool.prepare(identity.tls, count)

    def upgrade(self, request: Request, deadline: Deadline, timeout: float) -> Response:
        """One attempt to switch protocols. After a 101 the connection is the caller's."""

        def send(identity: Identity, call: Call) -> Response:
            if self.connector.forwarded:
                connection = self.connector.connect(identity.tls, call)
            else:
                connection = self.pool.take(identity.tls, call)
                # A stream's connection never comes back, so the next one's is opened now.
                self.pool.prepare(identity.tls, self.spares)
            with ExitStack() as unless_kept:
                unless_kept.enter_context(connection).settimeout(timeout)
                call.uses(connection, sending=True)
                answer = Exchange(connection, request.method, self._target(request), self._headers(request, identity))
                if answer.status == 101:
                    unless_kept.pop_all()
                    return Response(answer.status, answer.headers, b"", answer)
                refusal = answer.start_of_body() if answer.status >= 300 else b""
                if answer.leaves_connection_open and not self.connector.forwarded and call.release():
                    unless_kept.pop_all()
                    self.pool.give_back(connection, identity.tls)
                return Response(answer.status, answer.headers, refusal)

        return self._exchange(request, deadline, timeout, send)

    def close(self) -> None:
        self.pool.close()

    def _exchange(
        self, request: Request, deadline: Deadline, timeout: float | None, send: Callable[[Identity, Call], Response]
    ) -> Response:
        """Run `send`, and once more with renewed credentials after a 401, which means that nothing was done."""
        identity = self._credentials.current(deadline)
        answer = self._run(request, deadline.within(timeout), identity, send)
        if answer.status == 401:
            renewed = self._credentials.current(deadline, rejected=identity)
            if (renewed.headers, renewed.tls) != (identity.headers, identity.tls):
                answer = self._run(request, deadline.within(timeout), renewed, send)
        self._show_warnings(answer.headers.get("Warning", ""))
        return answer

    def _target(self, request: Request) -> str:
        query = urlencode(request.query or (), errors="surrogateescape")
        return self.connector.server.path + request.path + (f"?{query}" if query else "")

    def _headers(self, request: Request, identity: Identity) -> list[tuple[str, str]]:
        common = {
            "Host": self.connector.host_header,
            "User-Agent": "kubectl-safedebug",
            "Accept": "application/json, */*",
        }
        theirs = dict(identity.headers)
        return [
            *(pair for pair in (common | dict(request.headers)).items() if pair[0] not in theirs),
            *identity.headers,
        ]

    def _run(
        self, request: Request, deadline: Deadline, identity: Identity, send: Callable[[Identity, Call], Response]
    ) -> Response:
        call, started, outcome = Call(), time.monotonic(), "failed"
        try:
            with self._translating(call):
                answer = call.run(lambda: send(identity, call), deadline)
            outcome = str(answer.status)
            self.round_trip = min(self.round_trip or math.inf, time.monotonic() - started)
            return answer
        except ConnectionLost as error:
            log.debug("%s", error.message)
            self.pool.clear()
            raise
        finally:
            # A list of pairs is the query of an exec, whose command may hold a secret.
            shown = (
                self._target(request)
                if isinstance(request.query, Mapping)
                else self.connector.server.path + request.path
            )
            log.info("%s %s %s in %d ms", request.method, shown, outcome, (time.monotonic() - started) * 1000)

    def _send(self, request: Request, identity: Identity, call: Call, silence: float | None = None) -> Response:
        target, headers = self._target(request), self._headers(request, identity)
        if self.connector.forwarded and self.connector.proxy:
            target = f"http://{self.connector.host_header}{target}"
            headers += self.connector.proxy.headers.items()
        body = b"" if request.body is None else json.dumps(request.body).encode()
        if body:
            headers.append(("Content-Length", str(len(body))))
        with ExitStack() as unless_kept:
            connection = unless_kept.enter_context(self.pool.take(identity.tls, call))
            connection.settimeout(silence)
            call.uses(connection, sending=True)
            answer = Exchange(connection, request.method, target, headers, body)
            if silence and answer.status < 300:
                unless_kept.pop_all()
                return Response(answer.status, answer.headers, b"", answer)
            data = b"".join(answer.body())
            if answer.leaves_connection_open and call.release():
                unless_kept.pop_all()
                self.pool.give_back(connection, identity.tls)
        compressed = data and answer.headers.get("Content-Encoding") == "gzip"
        return Response(answer.status, answer.headers, zlib.decompress(data, wbits=31) if compressed else data)

    @contextmanager
    def _translating(self, call: Call) -> Iterator[None]:
        try:
            yield
        except (*NETWORK_ERRORS, zlib.error) as error:
            raise self._translated(error, call) from None

    def _translated(self, error: BaseException, call: Call) -> SafedebugError:
        where = self.connector.description
        if refusal := self.connector.tls_error(error):
            return refusal
        if not call.sent:
            return Unreachable(f"Cannot reach {where}: {cause(error)}.")
        if isinstance(error, TimeoutError):
            return Unanswered(f"No answer came from {where} in time.", CHECK_THE_WAY)
        return ConnectionLost(f"The connection to {where} broke: {cause(error)}.", CHECK_THE_WAY)

    def _show_warnings(self, header: str) -> None:
        for quoted in _WARNING.findall(header):
            text = printable(re.sub(r"\\(.)", r"\1", quoted).encode("latin-1", "replace").decode(errors="replace"))
            with self._lock:
                new = text not in self._warned
                self._warned.add(text)
            if new:
                self._notify(Caution(f"The server warns: {text}"))


def _accepted(response: Response) -> Response:
    if response.status >= 300:
        raise from_answer(response.status, response.data, response.headers.get("Retry-After"))
    return response
