"""Where one kubectl picks up its connection: a loopback port that is open for a moment, behind a secret path."""

import hmac
import json
import secrets
import socket
import socketserver
import tempfile
from concurrent.futures import Future, InvalidStateError
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import urlsplit

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import ConnectionLost
from kubectl_safedebug.kube.streams.handshake import SPDY_HEADERS
from kubectl_safedebug.kube.streams.kubectl.program import Kubectl, exec_arguments

_NAME = "safedebug"
_POD = f"/api/v1/namespaces/{_NAME}/pods/{_NAME}"
# What `kubectl exec` looks up before it asks for the stream.
_LOOKUPS = {
    "/api": {"kind": "APIVersions", "versions": ["v1"]},
    "/apis": {"kind": "APIGroupList", "groups": []},
    "/api/v1": {"groupVersion": "v1", "resources": [{"name": "pods", "kind": "Pod", "namespaced": True}]},
    _POD: {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": _NAME, "namespace": _NAME},
        "spec": {"containers": [{"name": _NAME}]},
    },
}


def start_kubectl(deadline: Deadline, *, stdin: bool, tty: bool) -> tuple[Kubectl, socket.socket]:
    """A kubectl that has been told that its exec is accepted, and its connection."""
    with (
        tempfile.TemporaryDirectory(prefix="safedebug-", ignore_cleanup_errors=True) as folder,
        _Listener() as listener,
    ):
        # Other users of this machine can see its command line, and connect to the port, but not read this file.
        config = {
            "current-context": _NAME,
            "contexts": [{"name": _NAME, "context": {"cluster": _NAME}}],
            "clusters": [{"name": _NAME, "cluster": {"server": listener.url}}],
        }
        Path(folder, "config").write_text(json.dumps(config))
        kubectl = Kubectl(exec_arguments(Path(folder), _NAME, stdin=stdin, tty=tty), tty=tty)
        try:
            while not listener.arrival.done():
                deadline.raise_if_cancelled()
                if kubectl.ended:
                    raise kubectl.failure()
                if deadline.expired:
                    raise ConnectionLost("kubectl did not start in time.", "Check that `kubectl version` is quick.")
                listener.handle_request()
            return kubectl, listener.arrival.result()
        except BaseException:
            kubectl.close()
            if not listener.arrival.cancel():
                listener.arrival.result().close()
            raise


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads, block_on_close, timeout = True, False, 0.005

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.prefix = f"/{secrets.token_hex(16)}"
        self.url = f"http://127.0.0.1:{self.server_address[1]}{self.prefix}"
        self.arrival: Future[socket.socket] = Future()

    def handle_error(self, request: object, client_address: object) -> None:
        """A broken request shows as kubectl's failure, and only the command line prints."""

    def shutdown_request(self, request: socket.socket | tuple[bytes, socket.socket]) -> None:
        """A shutdown would also end the copy that was handed over."""
        self.close_request(request)


class _Handler(BaseHTTPRequestHandler):
    server: _Listener
    timeout = 5

    def do_GET(self) -> None:
        if (found := _LOOKUPS.get(self._path())) is None:
            return self.send_error(404)
        self._answer(200, {"Content-Type": "application/json"})
        self.wfile.write(json.dumps(found).encode())

    def do_POST(self) -> None:
        if self._path() != f"{_POD}/exec":
            return self.send_error(404)
        self.protocol_version = "HTTP/1.1"
        self._answer(101, SPDY_HEADERS)
        self.close_connection = True
        connection = self.connection.dup()
        try:
            self.server.arrival.set_result(connection)
        except InvalidStateError:
            connection.close()

    def log_message(self, *_: object) -> None:
        """Only the command line prints."""

    def _path(self) -> str:
        path, prefix = urlsplit(self.path).path, self.server.prefix
        return path[len(prefix) :] if hmac.compare_digest(path[: len(prefix)].encode(), prefix.encode()) else ""

    def _answer(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
