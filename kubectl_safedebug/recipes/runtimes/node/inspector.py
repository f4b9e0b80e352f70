"""One session with the inspector: JSON over a websocket, through a command in the pod."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection, CloseConnection, Message, Request
from wsproto.frame_protocol import CloseReason
from wsproto.utilities import ProtocolError

from kubectl_safedebug.base.errors import ConnectionLost, SafedebugError
from kubectl_safedebug.base.text import size
from kubectl_safedebug.model.events import Caution
from kubectl_safedebug.recipes.application import LARGEST_REPLY, Application, Command, Silent, WayShut

_SPARE_SECONDS = 20


@contextmanager
def inspector(app: Application, seconds: float, largest: float = 2 * LARGEST_REPLY) -> Iterator["Inspector"]:
    """`seconds` is how long it is needed. Afterwards it is closed, unless it was open before."""
    target, limit = app.containers.target, int(seconds + _SPARE_SECONDS)
    spec = target.pod.spec_of(target.name)
    # A process that sets its title hides its own arguments.
    named = "SIGUSR1" * ("sigusr1" in json.dumps([spec.get("command"), spec.get("args")]).lower())
    with app.talking(f"node_inspector {limit} {app.port or ''}", seconds, largest, SPEC_WORDS=named) as command:
        was_shut = (greeting := _line(command)) == b"shut\n"
        otherwise = "Anything in the pod can run code in it there, until it restarts."
        try:
            if was_shut:
                command.send(b"\n")
                greeting = _line(command)
            session = Inspector(command, greeting)
            otherwise = "A timer that we set will close it."
            yield session
            session.say_goodbye()
        finally:
            if not _await_closing(command) and was_shut:
                text = f"The inspector of {app.process} may still be open, on loopback. {otherwise}"
                app.containers.notify(Caution(text))


def _line(command: Command) -> bytes:
    line = b""
    while not line.endswith(b"\n") and (data := command.receive()):
        line += data
    return line


def _await_closing(command: Command) -> bool:
    """However we end: a command that is stopped gets only seconds, which a starved application does not answer in."""
    command.renew_limits()
    try:
        command.hang_up()
    except (Silent, ConnectionLost):
        return False
    except (WayShut, SafedebugError):
        pass
    return b"left open" not in command.errors


class Inspector:
    def __init__(self, command: Command, greeting: bytes) -> None:
        self._command, self._socket, self._calls = command, WSConnection(ConnectionType.CLIENT), 0
        if not (found := re.fullmatch(rb"([0-9a-f-]+)\n", greeting)):
            raise WayShut("Its inspector did not answer.")
        command.send(self._socket.send(Request("localhost", f"/{found[1].decode()}")))
        self._events = self._receive()
        if not isinstance(next(self._events), AcceptConnection):
            raise WayShut("Its inspector refused us.")

    def call(self, method: str, on_event: Callable[[dict[str, Any]], object] = len, **params: object) -> Any:
        self._calls += 1
        text = json.dumps({"id": self._calls, "method": method, "params": params})
        self._command.send(self._socket.send(Message(text)))
        while (reply := self._message()).get("id") != self._calls:
            on_event(reply)
        if "result" not in reply:
            raise WayShut(f"Its inspector refused {method}.")
        return reply["result"]

    def say_goodbye(self) -> None:
        """Only once every call has its reply. Node then hangs up, which spares the pod its wait for silence."""
        self._command.send(self._socket.send(CloseConnection(CloseReason.NORMAL_CLOSURE)))

    def _message(self) -> dict[str, Any]:
        pieces, length = [], 0
        for event in self._events:
            if isinstance(event, Message):
                pieces.append(str(event.data))
                if (length := length + len(event.data)) > LARGEST_REPLY:
                    raise WayShut(f"Its reply is larger than {size(LARGEST_REPLY)}.")
                if event.message_finished:
                    break
        return dict(json.loads("".join(pieces)))

    def _receive(self) -> Iterator[object]:
        with suppress(ProtocolError):
            for data in self._command:
                self._socket.receive_data(data)
                yield from self._socket.events()
        raise WayShut("Its inspector hung up.")
