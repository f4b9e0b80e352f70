"""The one way to the server, for requests and websockets alike: TCP, perhaps a proxy, then TLS."""

import http.client
import io
import socket
import ssl
import threading
from collections.abc import Iterable
from contextlib import suppress
from selectors import EVENT_READ, EVENT_WRITE
from urllib.parse import SplitResult, unquote

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.text import printable
from kubectl_safedebug.kube.cancellable import Call, Selector
from kubectl_safedebug.kube.config.proxies import Proxy, address_of, shown
from kubectl_safedebug.kube.config.resolve import Access
from kubectl_safedebug.kube.config.tls import client_context
from kubectl_safedebug.kube.errors import Unreachable

_STEP_TIMEOUT = 15
_TIMEOUT_WITH_ADDRESSES_LEFT = 3
_LONGEST_HEAD = 64 << 10
_PROXY_FIX = "Check proxy-url in the kubeconfig, or HTTPS_PROXY and NO_PROXY, and the proxy's password."
# No delay for keystrokes, and client-go's keepalive. macOS calls the idle time TCP_KEEPALIVE.
_TCP_OPTIONS = {"TCP_NODELAY": 1, "TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 9}


class Connector:
    def __init__(self, access: Access, proxy: Proxy | None) -> None:
        self.server, self.proxy = access.server, proxy
        self.description = shown(self.server) + (f" through the proxy {shown(proxy.url)}" if proxy else "")
        self.forwarded = bool(proxy and proxy.url.scheme.startswith("http") and self.server.scheme == "http")
        """Whether requests are handed to the proxy as they are. Everything else is tunnelled."""
        self.certificate: bytes | None = None
        """The server's, as last seen."""
        self._server_name = access.cluster.get("tls-server-name")
        self._session: tuple[ssl.SSLContext, ssl.SSLSession] | None = None

    @property
    def host_header(self) -> str:
        return _authority(self.server, self.server.port)

    def connect(self, tls: ssl.SSLContext | None, call: Call, *, tunnel: bool = True) -> socket.socket:
        """Raises Unreachable, or an error that trying again would not fix."""
        try:
            connection = self._reach(tls, call, tunnel)
            if tls:
                session = last[1] if (last := self._session) and last[0] is tls else None
                connection = _secure(connection, tls, self._server_name or self.server.hostname, call, session)
                self.certificate = connection.getpeercert(binary_form=True)
            return connection
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise self.tls_error(error) or Unreachable(f"Cannot reach {self.description}: {cause(error)}.") from None

    def remember_session(self, connection: socket.socket) -> None:
        """Resuming it spares both sides their signatures and, before TLS 1.3, a round trip."""
        if self.forwarded or not isinstance(connection, ssl.SSLSocket):
            return
        if not (self._session and self._session[0] is connection.context) and (session := connection.session):
            self._session = connection.context, session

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
    """A few words, without the wrappers' reprs."""
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, ssl.SSLError):
        return str(getattr(error, "reason", None) or "TLS ended early").lower().replace("_", " ")
    if isinstance(error, http.client.HTTPException):
        return "the answer was cut short, or was not HTTP"
    words = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return printable(words[:1].lower() + words[1:200])


def request_head(method: str, target: str, headers: Iterable[tuple[str, str]]) -> bytes:
    lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in headers), "", ""]
    return "\r\n".join(lines).encode("latin-1")


def header_fields(response: http.client.HTTPResponse) -> dict[str, str]:
    return {name.title(): ", ".join(response.headers.get_all(name, ())) for name in response.headers}


class ResponseHead(http.client.HTTPResponse):
    """Reads not one byte beyond the headers, since what follows belongs to another protocol."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__(connection)
        try:
            head = _read_head(connection)
        except BaseException:
            self.close()
            raise
        self.fp.close()
        self.fp = io.BufferedReader(io.BytesIO(head))
        self.begin()
        self._connection = connection

    def body(self) -> bytes:
        self.fp = self._connection.makefile("rb")
        return self.read(1 << 16)


def _read_head(connection: socket.socket) -> bytes:
    head = b""
    while not head.endswith((b"\n\r\n", b"\n\n")):
        # http.client would take a cut for the end of the headers.
        if len(head) > _LONGEST_HEAD or not (byte := connection.recv(1)):
            raise http.client.IncompleteRead(b"")
        head += byte
    return head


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


def _secure(
    connection: socket.socket, tls: ssl.SSLContext, name: str | None, call: Call, session: ssl.SSLSession | None = None
) -> ssl.SSLSocket:
    secured = tls.wrap_socket(connection, server_hostname=name, do_handshake_on_connect=False, session=session)
    try:
        call.uses(secured)
        secured.do_handshake()
    except BaseException:
        secured.close()
        raise
    return secured


def _ask_for_tunnel(connection: socket.socket, proxy: Proxy, target: str) -> None:
    connection.sendall(request_head("CONNECT", target, ({"Host": target} | proxy.headers).items()))
    with ResponseHead(connection) as answer:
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
    """One thread for both directions, since a TLS connection must not be used by two at once."""
    not_now = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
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
                with suppress(*not_now):
                    owed[sink] = owed[sink] or source.recv(1 << 16)
                    if not owed[sink]:
                        return
                    owed[sink] = owed[sink][sink.send(owed[sink]) :]
