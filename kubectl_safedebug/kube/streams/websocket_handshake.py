"""Turn a request for exec or attach into a websocket, or say who refused."""

import base64
import hashlib
import os
import re
import socket
from dataclasses import dataclass

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.kube.cancellable import Call
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.config.credentials import Identity
from kubectl_safedebug.kube.errors import Busy, Forbidden, from_answer
from kubectl_safedebug.kube.http.connection import ResponseHead, request_head
from kubectl_safedebug.kube.http.transport import Query, Request

V5, V4 = "v5.channel.k8s.io", "v4.channel.k8s.io"
_ACCEPT_SALT = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_LONGEST_HANDSHAKE = 25
_NO_CONTAINER = re.compile(r"container not found|not running|not created or running|is in \w+ state|does not exist")


@dataclass(frozen=True)
class _Reply:
    status: int
    headers: dict[str, str]
    body: bytes
    connection: socket.socket


def upgrade(client: Client, path: str, query: Query, deadline: Deadline) -> tuple[socket.socket, str]:
    """The connection and its protocol. One attempt: whether another is safe is for the caller to know."""
    key = base64.b64encode(os.urandom(16)).decode()
    headers = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": key,
        "Sec-WebSocket-Protocol": f"{V5}, {V4}",
    }
    request, transport = Request("GET", path, query, headers=headers), client.transport

    def send(identity: Identity, call: Call) -> _Reply:
        connection = transport.connector.connect(identity.tls, call)
        reply = None
        try:
            call.uses(connection, sending=True)
            connection.settimeout(_LONGEST_HANDSHAKE)
            connection.sendall(request_head("GET", transport.target(request), transport.headers(request, identity)))
            with ResponseHead(connection) as head:
                fields = {name.title(): value for name, value in head.getheaders()}
                reply = _Reply(head.status, fields, head.body() if head.status >= 300 else b"", connection)
            return reply
        finally:
            if reply is None or reply.status != 101:
                connection.close()

    reply = transport.exchange(request, deadline, _LONGEST_HANDSHAKE, send)
    if reply.status != 101:
        raise _refusal(client, reply, path.rpartition("/")[2])
    proof = base64.b64encode(hashlib.sha1((key + _ACCEPT_SALT).encode(), usedforsecurity=False).digest()).decode()
    protocol = reply.headers.get("Sec-Websocket-Protocol", "")
    if reply.headers.get("Sec-Websocket-Accept") != proof or protocol not in (V5, V4):
        reply.connection.close()
        raise _blame_proxy(client, "the handshake came back without its proof or its protocol")
    return reply.connection, protocol


def _refusal(client: Client, reply: _Reply, subresource: str) -> SafedebugError:
    error = from_answer(reply.status, reply.body, reply.headers.get("Retry-After"))
    answer = error.answer if isinstance(error, Busy) else error
    words = answer.server_message
    if _NO_CONTAINER.search(words):
        return answer
    if isinstance(error, Busy) or reply.status == 401:
        return error
    if reply.status == 403 and (verb := re.search(r"cannot (get|create) resource", words)):
        fix = f"Ask for `{verb[1]}` on pods/{subresource}. A websocket needs `get`, even where kubectl does without."
        return answer.reworded(Forbidden, f"You lack `{verb[1]}` on pods/{subresource}: {words}", fix)
    # The first is what the API server says when a proxy has dropped the Upgrade header.
    if "Upgrade request required" in words or not answer.reason:
        return _blame_proxy(client, f"the answer was {reply.status} {words}".strip())
    return answer


def _blame_proxy(client: Client, what: str) -> SafedebugError:
    message = f"A proxy on the way to {client.transport.connector.description} does not pass websockets: {what}."
    fix = "Have the proxy or ingress pass the Upgrade, Connection and Sec-WebSocket-* headers, or go around it."
    return SafedebugError("upgrade-refused", message, fix)
