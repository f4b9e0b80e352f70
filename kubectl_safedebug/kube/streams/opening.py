"""Opening an exec or an attach over the protocol that gets through, and trying one beforehand."""

import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from typing import TypeVar

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import ConnectionLost, DeadlineExceeded, SafedebugError
from kubectl_safedebug.kube.client import Client, RetryPauses
from kubectl_safedebug.kube.errors import ApiError, Busy, Forbidden, Refused
from kubectl_safedebug.kube.streams.framing import Framing
from kubectl_safedebug.kube.streams.handshake import (
    StreamRequest,
    UpgradeRefused,
    upgrade_to_spdy,
    upgrade_to_websocket,
)
from kubectl_safedebug.kube.streams.stream import Stream
from kubectl_safedebug.model.events import Notice

T = TypeVar("T")
Upgrade = Callable[[Client, StreamRequest, Deadline], tuple[socket.socket, Framing]]

_LONGEST_REPLY = 2
_LONGEST_OPENING = 25
"""A runtime waits 30 s for the channels of a connection."""
_ATTEMPT_SECONDS = 10
_ANSWER_SECONDS = 3
"""A gateway that accepts every stream gets this long to refuse inside it."""
_PATIENCE = 20
_BROKEN_WEBHOOK_TRIES = 3


class _WithoutWebSockets(set[tuple[str, str]]):
    """The namespaces and subresources for which SPDY has served where a websocket was refused."""


def open_stream(client: Client, wanted: StreamRequest, deadline: Deadline) -> Stream:
    """One attempt. From 1.30 the server upgrades first, so a missing container shows only as the stream's `failure`."""
    return _with_transport(client, wanted, partial(_open, client, wanted, deadline))


def close_when_open(opening: Future[Stream]) -> None:
    opening.add_done_callback(lambda done: None if done.exception() else done.result().close())


def uses_spdy(client: Client, namespace: str, subresource: str) -> bool:
    return client.settings.transport == "kubectl" or (namespace, subresource) in client.learned(_WithoutWebSockets)


def probe(client: Client, wanted: StreamRequest, deadline: Deadline) -> bool:
    """Raises the refusal that the real stream would get. False if there was no answer to go by.

    No access review knows what admission or a gateway will say. So the real request is sent, for a container that does
    not exist. It passes authorization and admission, and only then fails, so it runs nothing.
    """

    def attempt(upgrade: Upgrade) -> None:
        limit = patience.deadline.within(min(client.settings.request_timeout or _ATTEMPT_SECONDS, _ATTEMPT_SECONDS))
        try:
            with closing(_open(client, wanted, limit, upgrade)) as stream, suppress(DeadlineExceeded):
                moment = limit.within(_ANSWER_SECONDS)
                while stream.read(moment) and not moment.expired:
                    pass
        except ApiError as error:
            if isinstance(error, Forbidden | Refused) or error.status == 401:
                raise
        except UpgradeRefused as error:
            # An ingress may put a page of its own in place of the server's word that there is no such container.
            if error.status not in (400, 404):
                raise

    # Half of the time at most, so that trouble here does not stop what would work.
    patience = RetryPauses(deadline.within(min(deadline.remaining() / 2, _PATIENCE)), client.notify)
    failed_webhooks = 0
    while True:
        try:
            _with_transport(client, wanted, attempt)
            return True
        except ConnectionLost as error:
            if isinstance(error, Busy) and "failed calling webhook" in error.answer.server_message:
                failed_webhooks += 1
                if failed_webhooks == _BROKEN_WEBHOOK_TRIES:
                    message = f"The cluster refuses {wanted.subresource}: {error.answer.server_message}"
                    raise error.answer.reworded(Refused, message, "Have that webhook's owner bring it back.") from None
            try:
                patience.wait(error)
            except DeadlineExceeded:
                return False


def _open(client: Client, wanted: StreamRequest, deadline: Deadline, upgrade: Upgrade) -> Stream:
    connection, framing = upgrade(client, wanted, deadline)
    stream, opened = Stream(client, wanted.subresource, connection, framing), threading.Event()
    if not framing.unopened:
        return stream
    # A containerd that cannot reply to the last channel may miss the container's end. So for a moment neither Ctrl-C
    # nor the program's end hangs up.
    client.cleanup.callback(opened.wait, _LONGEST_REPLY)
    try:
        deadline.raise_if_cancelled()
        stream.open_channels(Deadline.after(_LONGEST_REPLY), deadline.within(_LONGEST_OPENING))
    except BaseException:
        stream.close()
        raise
    finally:
        opened.set()
    return stream


def _with_transport(client: Client, wanted: StreamRequest, attempt: Callable[[Upgrade], T]) -> T:
    """Makes the attempt as --transport says: for `auto` with a websocket and, if that is refused, with SPDY."""
    if uses_spdy(client, wanted.namespace, wanted.subresource):
        return attempt(upgrade_to_spdy)
    try:
        return attempt(upgrade_to_websocket)
    except (Forbidden, UpgradeRefused, Busy) as error:
        # Some proxies answer a websocket with a 5xx page of their own. That may also be an outage.
        passing = isinstance(error, Busy)
        if client.settings.transport != "auto" or (isinstance(error, Busy) and error.answer.reason):
            raise
        refusal = error
    try:
        result = attempt(upgrade_to_spdy)
    except (UpgradeRefused, Forbidden) as error:
        raise (refusal if passing else _neither(refusal, error)) from None
    if not passing:
        client.learned(_WithoutWebSockets).add((wanted.namespace, wanted.subresource))
        why = "You may not open" if isinstance(refusal, Forbidden) else "A proxy does not pass"
        client.notify(Notice(f"{why} websockets here, so the streams go over SPDY."))
    return result


def _neither(websocket: SafedebugError, spdy: SafedebugError) -> SafedebugError:
    if isinstance(websocket, Forbidden) and isinstance(spdy, Forbidden):
        return spdy
    # The error has no type of its own, since either of two fixes will do.
    message = f"{websocket.message.rstrip('.')}. {spdy.message}"
    return SafedebugError(websocket.code, message, f"{websocket.fix} Or: {spdy.fix}")
