"""The one way to the server, for requests and streams alike: TCP, perhaps a proxy, then TLS.

Name lookups cannot be interrupted, and a socket's timeout starts again with every byte. So a Call runs in a thread of
its own, and the caller waits for that thread, its deadline or its cancellation.
"""

import selectors
import socket
import ssl
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from selectors import EVENT_READ, EVENT_WRITE
from typing import TypeVar
from urllib.parse import SplitResult, unquote

import h11

from kubectl_safedebug.base.concurrency import Deadline, in_background
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.text import printable
from kubectl_safedebug.kube.config.resolve import Access, Proxy, address_of, shown
from kubectl_safedebug.kube.config.tls import client_context
from kubectl_safedebug.kube.errors import Unreachable

T = TypeVar("T")
Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
"""select() takes no descriptor above 1023, and epoll would cost one of its own."""
NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
"""A socket that does not block raises one of these where it would have waited."""
NETWORK_ERRORS = (OSError, h11.RemoteProtocolError)

_STEP_TIMEOUT = 15
_TIMEOUT_WITH_ADDRESSES_LEFT = 3
_LONGEST_HEAD = _PIECE = 64 << 10
_PROXY_FIX = "Check proxy-url in the kubeconfig, or HTTPS_PROXY and NO_PROXY, and the proxy's password."
# No delay for keystrokes, and client-go's keepalive. macOS calls the idle time TCP_KEEPALIVE.
_TCP_OPTIONS = {"TCP_NODELAY": 1, "TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 9}


def hang_up(connection: socket.socket) -> None:
    """Wakes whoever is blocked on it. SSLSocket's own method would switch a concurrent writer to plain text."""
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


class Call:
    """One request's use of the network. Once abandoned, it sends nothing more."""

    def __init__(self) -> None:
        self.sent = False
        """Whether any of the request may have left."""
        self._lock = threading.RLock()
        self._socket: socket.socket | None = None
        self._abandoned = False

    def uses(self, connection: socket.socket, *, sending: bool = False) -> None:
        with self._lock:
            if self._abandoned:
                connection.close()
                raise ConnectionAbortedError
            self._socket = connection
            self.sent |= sending

    def release(self) -> bool:
        """Lets go of its socket, for another request. False if it is too late for that."""
        with self._lock:
            self._socket = None
            return not self._abandoned

    def abandon(self) -> None:
        with self._lock:
            self._abandoned = True
            if self._socket:
                hang_up(self._socket)

    def run(self, work: Callable[[], T], deadline: Deadline) -> T:
        """Raises what `work` raises, Cancelled, or TimeoutError."""
        deadline.raise_if_cancelled()
        if deadline.expired:
            raise TimeoutError
        attempt, over = in_background(work), threading.Event()
        attempt.add_done_callback(lambda _: over.set())
        try:
            with deadline.cancellation.waking(over.set):
                over.wait(deadline.remaining())
        finally:
            if not (finished := attempt.done()):
                self.abandon()
        if not finished or attempt.exception():
            deadline.raise_if_cancelled()
        if not finished:
            raise TimeoutError
        return attempt.result()


class Connector:
    def __init__(self, access: Access, proxy: Proxy | None) -> None:
        self.server, self.proxy = access.server, proxy
        self.description = shown(self.server) + (f" through the proxy {shown(proxy.url)}" if proxy else "")
        self.forwarded = bool(proxy and proxy.url.scheme.startswith("http") and self.server.scheme == "http")
        """Whether requests are handed to the proxy as they are. Everything else is tunnelled."""
        self.certificate: bytes | None = None
        """The server's certificate, as last seen."""
        self._server_name = access.cluster.get("tls-server-name")

    @property
    def host_header(self) -> str:
        return _authority(self.server, self.server.port)

    def connect(self, tls: ssl.SSLContext | None, call: Call, *, tunnel: bool = True) -> socket.socket:
        """Raises Unreachable, or an error that trying again would not fix."""
        try:
            connection = self._reach(tls, call, tunnel)
            if tls:
                connection = _secure(connection, tls, self._server_name or self.server.hostname, call)
                self.certificate = connection.getpeercert(binary_form=True)
            return connection
        except (*NETWORK_ERRORS, ValueError) as error:
            raise self.tls_error(error) or Unreachable(f"Cannot reach {self.description}: {cause(error)}.") from None

    def tls_error(self, error: BaseException) -> SafedebugError | None:
        if isinstance(error, ssl.SSLCertVerificationError):
            message = f"The certificate of {self.description} is not trusted: {error.verify_message.rstrip('.')}."
            return SafedebugError("tls", message, "Check the context, --certificate-authority and --tls-server-name.")
        reason = str(error.reason) if isinstance(error, ssl.SSLError) and hasattr(error, "reason") else ""
        if any(
            word in reason for word in ("CERTIFICATE", "UNKNOWN_CA", "HANDSHAKE_FAILURE", "VERSION", "RECORD_LAYER")
        ):
            message = f"TLS with {self.description} failed: {cause(error)}."
            return SafedebugError("tls", message, "Check that it speaks https, and accepts your client certificate.")
        return None

    def _reach(self, tls: ssl.SSLContext | None, call: Call, tunnel: bool) -> socket.socket:
        proxy = self.proxy
        if proxy is None:
            return _dial(address_of(self.server), call)
        if proxy.url.scheme.startswith("socks"):
            return _through_socks(proxy.url, address_of(self.server), call)
        connection = _dial(address_of(proxy.url), call)
        if proxy.tls:
            connection = _secure(connection, proxy.tls, proxy.url.hostname, call)
        elif proxy.url.scheme == "https":
            connection = _secure(connection, tls or client_context(), self._server_name or proxy.url.hostname, call)
        if tunnel:
            try:
                _ask_for_tunnel(connection, proxy, _authority(self.server, address_of(self.server)[1]))
            except BaseException:
                connection.close()
                raise
            if isinstance(connection, ssl.SSLSocket):
                return _decrypted(connection)
        return connection


def cause(error: BaseException) -> str:
    """Says in a few words why the network failed."""
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, ssl.SSLError):
        return str(getattr(error, "reason", None) or "TLS ended early").lower().replace("_", " ")
    if isinstance(error, h11.RemoteProtocolError):
        return "the answer was cut short, or was not HTTP"
    words = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return printable(words[:1].lower() + words[1:200])


class Exchange:
    """One HTTP request, sent at once, and its answer. Raises NETWORK_ERRORS."""

    def __init__(
        self, connection: socket.socket, method: str, target: str, headers: Iterable[tuple[str, str]], body: bytes = b""
    ) -> None:
        self.connection = connection
        self._http = h11.Connection(h11.CLIENT, _LONGEST_HEAD)
        fields = [(name.encode(), value.encode("latin-1")) for name, value in headers]
        events = h11.Request(method=method, target=target, headers=fields), h11.Data(body), h11.EndOfMessage()
        connection.sendall(b"".join(self._http.send(event) or b"" for event in events))
        # What follows the headers may belong to another protocol, and must then stay in the socket.
        step = _PIECE if self._http.our_state in (h11.DONE, h11.MUST_CLOSE) else 1
        head = self._next_event(step)
        while isinstance(head, h11.InformationalResponse) and head.status_code != 101:
            head = self._next_event(step)
        assert isinstance(head, h11.Response | h11.InformationalResponse)
        self.status, self.reason = head.status_code, head.reason.decode("latin-1")
        self.headers: dict[str, str] = {}
        for name, value in ((name.decode().title(), value.decode("latin-1")) for name, value in head.headers):
            self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value

    def body(self) -> Iterator[bytes]:
        """Yields the answer's body in pieces, as they come."""
        while isinstance(event := self._next_event(_PIECE), h11.Data):
            yield bytes(event.data)

    def start_of_body(self) -> bytes:
        """Reads enough of the body to quote a refusal. One that is cut short still tells why."""
        start = b""
        with suppress(h11.RemoteProtocolError):
            for piece in self.body():
                if len(start := start + piece) >= _PIECE:
                    break
        return start

    @property
    def leaves_connection_open(self) -> bool:
        return self._http.their_state is h11.DONE and not self._http.trailing_data[0]

    def _next_event(self, step: int) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(self.connection.recv(step))
        return event


def _authority(url: SplitResult, port: int | None) -> str:
    host = (url.hostname or "").encode("idna").decode()
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


def _dial(address: tuple[str, int], call: Call) -> socket.socket:
    candidates = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
    failure = OSError("the name has no address")
    for candidate in candidates:
        try:
            connection = _tuned(socket.socket(candidate[0]), call)
        except OSError as error:
            failure = error
            continue
        try:
            connection.settimeout(_STEP_TIMEOUT if candidate is candidates[-1] else _TIMEOUT_WITH_ADDRESSES_LEFT)
            connection.connect(candidate[4])
        except OSError as error:
            connection.close()
            failure = error
        else:
            connection.settimeout(_STEP_TIMEOUT)
            return connection
    raise failure


def _tuned(connection: socket.socket, call: Call) -> socket.socket:
    call.uses(connection)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _TCP_OPTIONS.items():
        with suppress(AttributeError, OSError):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return connection


def _secure(connection: socket.socket, tls: ssl.SSLContext, name: str | None, call: Call) -> ssl.SSLSocket:
    secured = tls.wrap_socket(connection, server_hostname=name, do_handshake_on_connect=False)
    try:
        call.uses(secured)
        secured.do_handshake()
    except BaseException:
        secured.close()
        raise
    return secured


def _ask_for_tunnel(connection: socket.socket, proxy: Proxy, target: str) -> None:
    answer = Exchange(connection, "CONNECT", target, ({"Host": target} | proxy.headers).items())
    words = f"{answer.status} {printable(answer.reason)}"
    if answer.status >= 500 or answer.status == 429:
        raise OSError(f"the proxy answered {words}")
    if answer.status != 200:
        raise SafedebugError("proxy-refused", f"The proxy {shown(proxy.url)} refused {target}: {words}.", _PROXY_FIX)


def _through_socks(proxy: SplitResult, target: tuple[str, int], call: Call) -> socket.socket:
    import socks

    host, port = address_of(proxy)
    # A proxy on `localhost` often listens on IPv4 alone.
    family = min(found[0] for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    login = [unquote(part) if part else None for part in (proxy.username, proxy.password)]
    with socks.socksocket(family) as connection:
        connection.set_proxy(socks.SOCKS5, host, port, True, login[0], login[1])
        _tuned(connection, call).settimeout(_STEP_TIMEOUT)
        try:
            connection.connect(target)
        except socks.ProxyError as error:
            if isinstance(error.socket_err or error, socks.SOCKS5AuthError):
                message = f"The proxy {shown(proxy)} refused our user and password."
                raise SafedebugError("proxy-refused", message, _PROXY_FIX) from None
            raise OSError(str(error.socket_err or error)) from None
        plain = socket.socket(fileno=connection.detach())
    plain.settimeout(_STEP_TIMEOUT)
    return plain


def _decrypted(outer: ssl.SSLSocket) -> socket.socket:
    """A plain socket for what flows inside `outer`. The ssl module cannot put TLS inside TLS."""
    ours, theirs = socket.socketpair()
    ours.settimeout(_STEP_TIMEOUT)
    threading.Thread(target=_relay, args=(outer, theirs), name="safedebug-proxy", daemon=True).start()
    return ours


def _relay(one: socket.socket, other: socket.socket) -> None:
    """One thread serves both directions, since a TLS connection must not be used by two at once."""
    directions = ((one, other), (other, one))
    owed = {one: b"", other: b""}
    with one, other, suppress(OSError, ValueError):
        one.setblocking(False)
        other.setblocking(False)
        while True:
            with Selector() as selector:
                for source, sink in directions:
                    if events := (0 if owed[sink] else EVENT_READ) | (EVENT_WRITE if owed[source] else 0):
                        selector.register(source, events)
                selector.select()
            for source, sink in directions:
                with suppress(*NOT_NOW):
                    owed[sink] = owed[sink] or source.recv(1 << 16)
                    if not owed[sink]:
                        return
                    owed[sink] = owed[sink][sink.send(owed[sink]) :]
