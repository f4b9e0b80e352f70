"""One authenticated request, sent once, over connections that are kept for the next."""

import http.client
import json
import logging
import math
import re
import socket
import threading
import time
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Protocol, TypeVar
from urllib.parse import urlencode

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import ConnectionLost, SafedebugError
from kubectl_safedebug.base.text import printable
from kubectl_safedebug.kube.cancellable import Call
from kubectl_safedebug.kube.config.credentials import Credentials, Identity
from kubectl_safedebug.kube.errors import CHECK_THE_WAY, Unanswered, Unreachable, from_answer
from kubectl_safedebug.kube.http.connection import Connector, cause, header_fields
from kubectl_safedebug.kube.http.pool import ConnectionPool
from kubectl_safedebug.model.events import Caution, Notify

log = logging.getLogger("kubectl_safedebug")

Query = Mapping[str, str] | Sequence[tuple[str, str]]

_SPARES = 2
_LONGEST_LINE = 16 << 20
_NETWORK_ERRORS = (OSError, http.client.HTTPException, zlib.error)
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Query | None = field(default=None, repr=False)
    body: object = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict)


class Answer(Protocol):
    @property
    def status(self) -> int: ...

    @property
    def headers(self) -> Mapping[str, str]: ...


A = TypeVar("A", bound=Answer)


@dataclass(frozen=True, repr=False)
class _Response:
    status: int
    headers: dict[str, str]
    data: bytes
    rest: http.client.HTTPResponse | None = None
    """The body, if that is to be read as it comes."""


class Transport:
    def __init__(self, connector: Connector, credentials: Credentials, notify: Notify) -> None:
        self.connector, self._credentials, self._notify = connector, credentials, notify
        self._lock = threading.Lock()
        self.pool = ConnectionPool(connector)
        self.round_trip = 0.0
        """The seconds of the quickest request so far."""
        self._warned: set[str] = set()

    def fetch(self, request: Request, deadline: Deadline, timeout: float | None) -> bytes:
        """The body of a success. Raises ConnectionLost for what may pass, also when the time is up."""
        response = self.exchange(request, deadline, timeout, lambda *given: self._send(request, *given))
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

        def send(identity: Identity, call: Call) -> _Response:
            calls.append(call)
            return self._send(request, identity, call, silence)

        body = _accepted(self.exchange(request, deadline, silence, send)).rest
        assert body
        with body, deadline.cancellation.waking(calls[-1].abandon), self._translating(calls[-1]):
            while piece := body.read1(1 << 16):
                yield piece
            if body.length:
                raise http.client.IncompleteRead(b"")

    def exchange(
        self, request: Request, deadline: Deadline, timeout: float | None, send: Callable[[Identity, Call], A]
    ) -> A:
        """Run `send`, and once more with renewed credentials after a 401, which means that nothing was done."""
        identity = self._credentials.current(deadline)
        answer = self._run(request, deadline.within(timeout), identity, send)
        if answer.status == 401:
            renewed = self._credentials.current(deadline, rejected=identity)
            if (renewed.headers, renewed.tls) != (identity.headers, identity.tls):
                answer = self._run(request, deadline.within(timeout), renewed, send)
        self._show_warnings(answer.headers.get("Warning", ""))
        return answer

    def target(self, request: Request) -> str:
        query = urlencode(request.query or (), errors="surrogateescape")
        return self.connector.server.path + request.path + (f"?{query}" if query else "")

    def headers(self, request: Request, identity: Identity) -> list[tuple[str, str]]:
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

    def prepare(self, count: int) -> None:
        """Starts to open so many connections, unless the credentials have yet to be fetched."""
        if identity := self._credentials.at_hand:
            self.pool.prepare(identity.tls, count)

    def connection_for_stream(self, identity: Identity, call: Call) -> socket.socket:
        """It never comes back, so the next stream's is opened now."""
        if self.connector.forwarded:
            return self.connector.connect(identity.tls, call)
        connection = self.pool.take(identity.tls, call)
        self.pool.prepare(identity.tls, _SPARES)
        return connection

    def close(self) -> None:
        self.pool.close()

    def _run(self, request: Request, deadline: Deadline, identity: Identity, send: Callable[[Identity, Call], A]) -> A:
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
                self.target(request)
                if isinstance(request.query, Mapping)
                else self.connector.server.path + request.path
            )
            log.info("%s %s %s in %d ms", request.method, shown, outcome, (time.monotonic() - started) * 1000)

    def _send(self, request: Request, identity: Identity, call: Call, silence: float | None = None) -> _Response:
        target, headers = self.target(request), self.headers(request, identity)
        if self.connector.forwarded and self.connector.proxy:
            target = f"http://{self.connector.host_header}{target}"
            headers += self.connector.proxy.headers.items()
        body = None if request.body is None else json.dumps(request.body).encode()
        if body is not None:
            headers.append(("Content-Length", str(len(body))))
        # Plain HTTP as far as http.client knows: the connector has dealt with proxies and TLS.
        exchange = http.client.HTTPConnection("server")
        exchange.putrequest(request.method, target, skip_host=True, skip_accept_encoding=True)
        for name, value in headers:
            exchange.putheader(name, value)
        exchange.sock = connection = self.pool.take(identity.tls, call)
        try:
            connection.settimeout(silence)
            call.uses(connection, sending=True)
            exchange.endheaders(body)
            response = exchange.getresponse()
            fields = header_fields(response)
            if silence and response.status < 300:
                # The socket stays open for the response's file, and goes with that.
                return _Response(response.status, fields, b"", response)
            data = response.read()
            if not response.will_close and call.release():
                self.pool.give_back(connection, identity.tls)
                exchange.sock = None
        finally:
            if exchange.sock:
                connection.close()
        compressed = data and fields.get("Content-Encoding") == "gzip"
        return _Response(response.status, fields, zlib.decompress(data, wbits=31) if compressed else data)

    @contextmanager
    def _translating(self, call: Call) -> Iterator[None]:
        try:
            yield
        except _NETWORK_ERRORS as error:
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


def _accepted(response: _Response) -> _Response:
    if response.status >= 300:
        raise from_answer(response.status, response.data, response.headers.get("Retry-After"))
    return response
