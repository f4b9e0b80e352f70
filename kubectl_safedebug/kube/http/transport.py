"""One authenticated request, sent once, over connections that are kept for the next."""

import http.client
import json
import logging
import re
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar
from urllib.parse import urlencode

import urllib3

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import ConnectionLost, SafedebugError
from kubectl_safedebug.base.text import printable
from kubectl_safedebug.kube.cancellable import Call
from kubectl_safedebug.kube.config.credentials import Credentials, Identity
from kubectl_safedebug.kube.errors import CHECK_THE_WAY, Unanswered, Unreachable, from_answer
from kubectl_safedebug.kube.http.connection import Connector, cause
from kubectl_safedebug.model.events import Caution, Notify

log = logging.getLogger("kubectl_safedebug")

Query = Mapping[str, str] | Sequence[tuple[str, str]]

# A balancer forgets idle connections without a word, and a request on one would wait out its whole timeout.
_LONGEST_IDLE = 25
_KEPT_CONNECTIONS = 32
_LONGEST_LINE = 16 << 20
_NETWORK_ERRORS = (OSError, http.client.HTTPException, urllib3.exceptions.HTTPError)
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')
_call: ContextVar[Call] = ContextVar("call")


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


class _Connection(urllib3.connection.HTTPConnection):
    """Plain HTTP as far as urllib3 knows: the route has dealt with proxies and TLS."""

    def __init__(self, *arguments: Any, connector: Connector, identity: Identity, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._connector, self._identity = connector, identity

    def request(self, *arguments: Any, **keywords: Any) -> None:
        call = _call.get()
        if self.sock is None:
            self.sock = self._connector.connect(self._identity.tls, call, tunnel=not self._connector.forwarded)
        call.uses(self.sock, sending=True)
        super().request(*arguments, **keywords)


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Connection

    def __init__(self, connector: Connector, identity: Identity) -> None:
        super().__init__("server", maxsize=_KEPT_CONNECTIONS, retries=False, connector=connector, identity=identity)
        self.tls = identity.tls
        self.last_used = time.time()

    def is_same_host(self, url: str) -> bool:
        return True


class Transport:
    def __init__(self, connector: Connector, credentials: Credentials, notify: Notify) -> None:
        self.connector, self._credentials, self._notify = connector, credentials, notify
        self._lock = threading.Lock()
        self._pool: _Pool | None = None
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

        def send(identity: Identity, call: Call) -> urllib3.BaseHTTPResponse:
            calls.append(call)
            return self._send(request, identity, call, silence)

        response = _accepted(self.exchange(request, deadline, silence, send))
        try:
            with deadline.cancellation.waking(calls[-1].abandon), self._translating(calls[-1]):
                while piece := response.read1(1 << 16):
                    yield piece
        finally:
            response.close()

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

    def close(self) -> None:
        """Close the idle connections, and each other one when its request ends. A later request makes new ones."""
        if pool := self._drop_pool():
            pool.close()

    def _drop_pool(self) -> _Pool | None:
        """Requests that hold it go on. urllib3 closes its connections after the last of them."""
        with self._lock:
            pool, self._pool = self._pool, None
            return pool

    def _run(self, request: Request, deadline: Deadline, identity: Identity, send: Callable[[Identity, Call], A]) -> A:
        call, started, outcome = Call(), time.monotonic(), "failed"
        try:
            with self._translating(call):
                answer = call.run(lambda: send(identity, call), deadline)
            outcome = str(answer.status)
            return answer
        except ConnectionLost as error:
            log.debug("%s", error.message)
            self._drop_pool()
            raise
        finally:
            # A list of pairs is the query of an exec, whose command may hold a secret.
            shown = (
                self.target(request)
                if isinstance(request.query, Mapping)
                else self.connector.server.path + request.path
            )
            log.info("%s %s %s in %d ms", request.method, shown, outcome, (time.monotonic() - started) * 1000)

    def _send(
        self, request: Request, identity: Identity, call: Call, silence: float | None = None
    ) -> urllib3.BaseHTTPResponse:
        _call.set(call)
        target, headers = self.target(request), urllib3.HTTPHeaderDict(self.headers(request, identity))
        if self.connector.forwarded and self.connector.proxy:
            target = f"http://{self.connector.host_header}{target}"
            headers.update(self.connector.proxy.headers)
        body = None if request.body is None else json.dumps(request.body)
        pool = self._pool_for(identity)
        response = pool.urlopen(request.method, target, body, headers, timeout=silence, preload_content=False)
        if not silence or response.status >= 300:
            response.read(cache_content=True)
        return response

    def _pool_for(self, identity: Identity) -> _Pool:
        with self._lock:
            pool = self._pool
            if pool is None or pool.tls is not identity.tls or time.time() - pool.last_used > _LONGEST_IDLE:
                pool = self._pool = _Pool(self.connector, identity)
            pool.last_used = time.time()
            return pool

    @contextmanager
    def _translating(self, call: Call) -> Iterator[None]:
        try:
            yield
        except _NETWORK_ERRORS as error:
            raise self._translated(error, call) from None

    def _translated(self, error: BaseException, call: Call) -> SafedebugError:
        while not isinstance(error, OSError) and (inner := error.__cause__ or error.__context__):
            error = inner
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


def _accepted(response: urllib3.BaseHTTPResponse) -> urllib3.BaseHTTPResponse:
    if response.status >= 300:
        raise from_answer(response.status, response.data, response.headers.get("Retry-After"))
    return response
