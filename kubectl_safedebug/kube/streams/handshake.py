"""Turn a request for exec or attach into a websocket or an SPDY connection, or say who refused."""

import base64
import hashlib
import os
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.kube.client import Client, resource_path
from kubectl_safedebug.kube.connection import Exchange
from kubectl_safedebug.kube.errors import ApiError, Busy, Forbidden, Refused, from_answer
from kubectl_safedebug.kube.streams.framing import Framing, Spdy, WebSocket
from kubectl_safedebug.kube.transport import Request, Response
from kubectl_safedebug.model.pod import Pod

_V5, _V4 = "v5.channel.k8s.io", "v4.channel.k8s.io"
_ACCEPT_SALT = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_LONGEST_HANDSHAKE = 25
_NO_CONTAINER = re.compile(
    r"container (\S+ )?not found|not running|not created or running|is in \w+ state|does not exist"
)
_DENIED = re.compile(r"(webhook|Policy) .* denied (the )?request")
_NOT_AUTHORIZED = re.compile(r"cannot (get|create) resource")


class UpgradeRefused(SafedebugError):
    """Something on the way does not pass this protocol."""

    def __init__(self, message: str, fix: str, status: int) -> None:
        super().__init__("upgrade-refused", message, fix)
        self.status = status


class LacksVerb(Forbidden):
    """The authorizer's no, which a Role would change."""


@dataclass(frozen=True)
class StreamRequest:
    namespace: str
    pod: str
    container: str
    command: Sequence[str] | None = field(repr=False)
    """With no command, the request is for an attach."""
    stdin: bool
    tty: bool

    @classmethod
    def of(
        cls, pod: Pod, container: str, command: Sequence[str] | None = None, *, stdin: bool = True, tty: bool = False
    ) -> Self:
        return cls(pod.namespace, pod.name, container, command, stdin, tty)

    @property
    def subresource(self) -> str:
        return "attach" if self.command is None else "exec"

    def as_http(self, method: str, headers: dict[str, str]) -> Request:
        channels = {"stdin": self.stdin, "stdout": True, "stderr": not self.tty, "tty": self.tty}
        query = [("container", self.container), *((name, "true") for name, on in channels.items() if on)]
        query += [("command", word) for word in self.command or ()]
        path = resource_path("pods", self.namespace, self.pod, self.subresource)
        return Request(method, path, query, headers=headers)


def upgrade_to_websocket(client: Client, wanted: StreamRequest, deadline: Deadline) -> tuple[socket.socket, Framing]:
    key = base64.b64encode(os.urandom(16)).decode()
    headers = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": key,
        "Sec-WebSocket-Protocol": f"{_V5}, {_V4}",
    }
    reply = _upgrade(client, wanted.as_http("GET", headers), deadline)
    proof = base64.b64encode(hashlib.sha1((key + _ACCEPT_SALT).encode(), usedforsecurity=False).digest()).decode()
    protocol = reply.headers.get("Sec-Websocket-Protocol", "")
    if reply.headers.get("Sec-Websocket-Accept") != proof or protocol not in (_V5, _V4):
        reply.connection.close()
        raise _blame_proxy(client, "websocket", "the handshake came back without its proof or its protocol")
    return reply.connection, WebSocket(can_close_stdin=protocol == _V5)


def upgrade_to_spdy(client: Client, wanted: StreamRequest, deadline: Deadline) -> tuple[socket.socket, Framing]:
    headers = {"Connection": "Upgrade", "Upgrade": "SPDY/3.1", "X-Stream-Protocol-Version": _V4, "Content-Length": "0"}
    reply = _upgrade(client, wanted.as_http("POST", headers), deadline)
    if reply.headers.get("X-Stream-Protocol-Version") != _V4:
        reply.connection.close()
        raise _blame_proxy(client, "SPDY", "the handshake came back without its protocol")
    return reply.connection, Spdy(stdin=wanted.stdin, tty=wanted.tty)


def _upgrade(client: Client, request: Request, deadline: Deadline) -> Exchange:
    """One attempt: whether another is safe is for the caller to know."""
    reply = client.transport.upgrade(request, deadline, _LONGEST_HANDSHAKE)
    if reply.rest is None:
        raise _failure(client, request, reply)
    return reply.rest


def _failure(client: Client, request: Request, reply: Response) -> SafedebugError:
    error = from_answer(reply.status, reply.data, reply.headers.get("Retry-After"))
    answer = error.answer if isinstance(error, Busy) else error
    words = answer.server_message
    if refusal := as_refusal(answer, request.path.rpartition("/")[2]):
        return refusal
    if _NO_CONTAINER.search(words):
        return answer
    if isinstance(error, Busy) or reply.status == 401:
        return error
    # The first is what the API server says when a proxy has dropped the Upgrade header.
    if "Upgrade request required" in words or not answer.reason:
        what = f"the answer was {reply.status} {words}".strip()
        return _blame_proxy(client, request.headers["Upgrade"], what, reply.status)
    return answer


def _blame_proxy(client: Client, protocol: str, what: str, status: int = 101) -> SafedebugError:
    name, own = ("websockets", "Sec-WebSocket-*") if protocol == "websocket" else ("SPDY", "X-Stream-Protocol-Version")
    message = f"A proxy on the way to {client.transport.connector.description} does not pass {name}: {what}."
    fix = f"Have the proxy or ingress pass the Upgrade, Connection and {own} headers, or go around it."
    return UpgradeRefused(message, fix, status)


def as_refusal(answer: ApiError, subresource: str) -> ApiError | None:
    """A no that will stay one. A policy chooses its own status code, so only the words tell it."""
    words = answer.server_message
    if _DENIED.search(words):
        fix = (
            f"Ask the policy's owner to allow {subresource} here. Until then, --direct --attach=false starts a command "
            "with no exec and no attach, and `kubectl logs` shows its output."
        )
        return Refused(
            Refused.code, f"The cluster refuses {subresource}: {words}", fix, status=403, server_message=words
        )
    if answer.reason and (verb := _NOT_AUTHORIZED.search(words)):
        message = f"You lack `{verb[1]}` on pods/{subresource}: {words}"
        return answer.reworded(LacksVerb, message, f"Ask for `{verb[1]}` on pods/{subresource}.")
    if answer.reason and answer.status == 403:
        fix = f"Ask the administrator of the cluster, or of its gateway, to allow {subresource} here."
        return answer.reworded(Forbidden, f"The cluster refuses {subresource}: {words}", fix)
    return None
