"""A TLS endpoint before a real API server. It passes each caller's token on, so RBAC stays real."""

import base64
import contextlib
import json
import select
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import urllib3

from lab.keys import write_keys
from tests.support.cluster import unique

_HOP_BY_HOP = {"host", "accept-encoding", "connection", "content-length", "transfer-encoding"}


class Upstream:
    """With `as_admin`, the caller's own credentials are replaced."""

    def __init__(self, cluster, *, as_admin=False):
        self.server = cluster.server
        self.credentials = {"authorization": cluster.token and f"Bearer {cluster.token}"} if as_admin else {}
        self.tls = cluster.tls() if as_admin else _without_client_certificate(cluster)
        self.pool = urllib3.PoolManager(ssl_context=self.tls, maxsize=16, retries=False)


def _without_client_certificate(cluster):
    authority = cluster.config["clusters"][0]["cluster"]["certificate-authority-data"]
    context = ssl.create_default_context(cadata=base64.b64decode(authority).decode())
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


class Exchange(BaseHTTPRequestHandler):
    """One request. The front's `serve` function must `answer` or `forward` it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError, urllib3.exceptions.HTTPError):
            self.connection.do_handshake()
            super().handle()

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path))
        self.server.serve(self)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *arguments):
        pass

    def answer(self, status, document):
        self._send(status, {"Content-Type": "application/json"}, json.dumps(document).encode())

    def refuse(self, status, message, reason="Forbidden"):
        self.answer(
            status, {"kind": "Status", "status": "Failure", "code": status, "reason": reason, "message": message}
        )

    def ask(self, upstream, method, path, body):
        """Another request, with this caller's token."""
        headers = {"Authorization": self.headers["Authorization"], "Content-Type": "application/json"}
        return upstream.pool.request(method, upstream.server + path, body=json.dumps(body), headers=headers).json()

    def forward(self, upstream, path=None, rewrite=lambda data: data):
        path = path or self.path
        merged = {name.lower(): value for name, value in self.headers.items()} | upstream.credentials
        headers = {name: value for name, value in merged.items() if value and name not in _HOP_BY_HOP}
        if "upgrade" in headers:
            return self._tunnel(upstream, path, headers)
        response = upstream.pool.request(
            self.command, upstream.server + path, body=self.body or None, headers=headers, preload_content=False
        )
        passed = {name: value for name, value in response.headers.items() if name.lower() not in _HOP_BY_HOP}
        if "watch=" in path or "follow=" in path:
            self._stream(response, passed, rewrite)
        else:
            self._send(response.status, passed, rewrite(response.read()))
            response.release_conn()

    def _send(self, status, headers, body=None):
        self.send_response_only(status)
        size = {"Transfer-Encoding": "chunked"} if body is None else {"Content-Length": len(body)}
        for name, value in (headers | size).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body or b"")

    def _stream(self, response, headers, rewrite):
        self.close_connection = True
        with contextlib.closing(response):
            self._send(response.status, headers)
            rest = b""
            while data := response.read1():
                lines, newline, rest = (rest + data).rpartition(b"\n")
                self._chunk(rewrite(lines + newline))
            self._chunk(rest)
            self.wfile.write(b"0\r\n\r\n")

    def _chunk(self, data):
        if data:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _tunnel(self, upstream, path, headers):
        """One thread for both directions, since a TLS socket is not safe for two."""
        self.close_connection = True
        address = urlsplit(upstream.server)
        plain = socket.create_connection((address.hostname, address.port or 443))
        with upstream.tls.wrap_socket(plain, server_hostname=address.hostname) as server:
            headers |= {"host": address.netloc, "connection": "Upgrade"}
            lines = [f"{self.command} {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
            server.sendall("\r\n".join([*lines, "", ""]).encode())
            other = {server: self.connection, self.connection: server}
            while True:
                for source in [end for end in other if end.pending()] or select.select(list(other), [], [])[0]:
                    source.setblocking(False)
                    try:
                        data = source.recv(1 << 16)
                    except ssl.SSLWantReadError:
                        continue
                    finally:
                        source.setblocking(True)
                    if not data:
                        return
                    other[source].sendall(data)


class Front(ThreadingHTTPServer):
    """`requests` lists the method and path of all that it was asked."""

    request_queue_size = 64

    def __init__(self, folder, serve, certificate_names=()):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.serve, self.requests = serve, []
        keys = folder / unique("keys")
        keys.mkdir()
        write_keys(keys, ["IP:127.0.0.1", *(f"DNS:{name}" for name in certificate_names)])
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(keys / "api.crt", keys / "api.key")
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.fields = {
            "server": f"https://127.0.0.1:{self.server_port}",
            "certificate_authority_data": base64.b64encode((keys / "ca.crt").read_bytes()).decode(),
        }
        """For RealCluster.write_kubeconfig."""
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
