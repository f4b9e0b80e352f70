"""Servers that note who reached them and how: just enough of an API server for `kubectl exec`, and proxies."""

import base64
import hashlib
import http.server
import json
import select
import socket
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

_PODS = {"name": "pods", "singularName": "pod", "namespaced": True, "kind": "Pod", "verbs": ["get"]}
_DISCOVERY = {
    "api": {"kind": "APIVersions", "versions": ["v1"]},
    "apis": {"kind": "APIGroupList", "apiVersion": "v1", "groups": []},
    "v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": [_PODS]},
}


@dataclass(frozen=True)
class Visit:
    server: str
    websocket: bool
    prefix: str
    namespace: str
    host: str
    server_name: str | None
    certificate: str | None
    authorization: str | None
    impersonation: tuple
    proxy: str | None


class _Server(http.server.ThreadingHTTPServer):
    def __init__(self, handler, tls):
        super().__init__(("127.0.0.1", 0), handler)
        self.port, self.tls = self.server_address[1], tls
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def finish_request(self, request, address):
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) if self.tls else request as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            super().finish_request(connection, address)

    def close(self):
        self.shutdown()
        self.server_close()


def server_tls(keys, name="api"):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(keys / f"{name}.crt", keys / f"{name}.key")
    tls.load_verify_locations(keys / "ca.crt")
    tls.verify_mode = ssl.CERT_OPTIONAL
    tls.sni_callback = lambda connection, name, _: setattr(connection, "asked_for", name)
    return tls


class Recorder(_Server):
    """Adds each request about a pod to `visits`. `routes` tells which proxy a source port belongs to."""

    def __init__(self, name, tls, visits, routes):
        super().__init__(_Api, tls)
        self.name, self.visits, self.routes = name, visits, routes
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.accepts = lambda visit: True
        self.extra_headers = {}


class _Quiet(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def answer(self, status, body=None, **headers):
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | ({"Content-Length": len(data)} if status != 101 else {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)


class _Api(_Quiet):
    def do_GET(self):
        path = urlsplit(self.path).path
        prefix, about_pods, rest = path.partition("/api/v1/namespaces/")
        if not about_pods or "/pods/web" not in rest:
            known = _DISCOVERY.get(path.rpartition("/")[2])
            return self.reply(200, known) if known else self.reply(404, {"kind": "Status", "code": 404})
        visit = self.visit(prefix, rest.partition("/")[0])
        self.server.visits.append(visit)
        if not self.server.accepts(visit):
            return self.reply(401, {"kind": "Status", "code": 401, "reason": "Unauthorized", "message": "Unauthorized"})
        if visit.websocket:
            return self.succeed_over_websocket()
        metadata = {"name": "web", "namespace": visit.namespace, "uid": "1"}
        pod = {"kind": "Pod", "apiVersion": "v1", "metadata": metadata, "spec": {"containers": [{"name": "app"}]}}
        self.reply(200, pod | {"status": {"phase": "Running"}})

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.reply(403, {"kind": "Status", "code": 403, "reason": "Forbidden", "message": "only a recorder"})

    do_PATCH = do_POST

    def reply(self, status, body):
        self.answer(status, body, **{"Content-Type": "application/json"}, **self.server.extra_headers)

    def visit(self, prefix, namespace):
        peer = self.connection.getpeercert() if self.server.tls else None
        acting = [(name.lower(), value) for name, value in self.headers.items() if "impersonate" in name.lower()]
        return Visit(
            server=self.server.name,
            websocket=self.headers.get("Upgrade") == "websocket",
            prefix=prefix,
            namespace=namespace,
            host=self.headers["Host"],
            server_name=getattr(self.connection, "asked_for", None),
            certificate=peer["subject"][-1][0][1] if peer else None,
            authorization=self.headers.get("Authorization"),
            impersonation=tuple(sorted(acting)),
            proxy=self.server.routes.get(self.client_address[1]),
        )

    def succeed_over_websocket(self):
        digest = hashlib.sha1(self.headers["Sec-WebSocket-Key"].encode() + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11")
        headers = {"Sec-WebSocket-Accept": base64.b64encode(digest.digest()).decode()}
        headers["Sec-WebSocket-Protocol"] = "v5.channel.k8s.io"
        self.answer(101, Upgrade="websocket", Connection="Upgrade", **headers)
        status = b'\x03{"status": "Success"}'
        self.wfile.write(bytes([0x82, len(status)]) + status + b"\x88\x02\x03\xe8")
        self.rfile.read(1)
        self.close_connection = True


class Proxy(_Server):
    """Speaks `scheme`: http, https or socks5. Whatever host is asked for, it connects to that port on loopback."""

    def __init__(self, scheme, tls, routes):
        super().__init__(_Socks if scheme == "socks5" else _Connect, tls)
        self.scheme, self.routes = scheme, routes
        self.address = f"127.0.0.1:{self.port}"
        self.login = None
        """`user:password`, if it demands one."""

    def relay(self, client, host, port, login, first=b""):
        with socket.create_connection(("127.0.0.1", port)) as server:
            source = server.getsockname()[1]
            self.routes[source] = f"{self.scheme} to {host} as {login}"
            server.sendall(first)
            try:
                while ready := select.select([client, server], [], [], 60)[0]:
                    if not (data := ready[0].recv(1 << 16)):
                        return
                    (server if ready[0] is client else client).sendall(data)
            finally:
                threading.Timer(0.5, self.routes.pop, (source, None)).start()


class _Connect(_Quiet):
    def do_CONNECT(self):
        self.pass_on(urlsplit(f"//{self.path}"), b"")

    def do_GET(self):
        self.pass_on(urlsplit(self.path), f"{self.requestline}\r\n{self.headers}".replace("\r", "").encode())

    def pass_on(self, target, first):
        self.close_connection = True
        login = base64.b64decode(self.headers.get("Proxy-Authorization", "").removeprefix("Basic ")).decode() or None
        if login != self.server.login:
            return self.answer(407)
        if not first:
            self.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
        self.server.relay(self.connection, target.hostname, target.port, login, first)


class _Socks(_Quiet):
    def handle(self):
        read, login = self.rfile.read, None
        read(read(2)[1])
        self.wfile.write(b"\x05\x02" if self.server.login else b"\x05\x00")
        if self.server.login:
            login = f"{read(read(2)[1]).decode()}:{read(read(1)[0]).decode()}"
            self.wfile.write(b"\x01\x00" if login == self.server.login else b"\x01\x01")
            if login != self.server.login:
                return
        host = read(read(1)[0]).decode() if read(4)[3] == 3 else socket.inet_ntoa(read(4))
        port = int.from_bytes(read(2))
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        self.server.relay(self.connection, host, port, login)
