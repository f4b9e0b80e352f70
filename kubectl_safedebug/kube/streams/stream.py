"""An open exec or attach. Only the server's status counts as its end, and pings tell a dead peer from a quiet one."""

import itertools
import json
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from kubectl_safedebug.base.concurrency import Cancellation, Deadline
from kubectl_safedebug.base.errors import ConnectionLost, DeadlineExceeded
from kubectl_safedebug.base.process import STDERR, STDOUT
from kubectl_safedebug.base.text import printable
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.connection import cause
from kubectl_safedebug.kube.errors import CHECK_THE_WAY, ApiError
from kubectl_safedebug.kube.streams.duplex import Duplex
from kubectl_safedebug.kube.streams.framing import PONG, REPLY, RESIZE, STATUS, STDIN, Framing
from kubectl_safedebug.kube.streams.handshake import as_refusal

_PIECE = 32 << 10
"""The server passes on this much at a time. Reads from a file are multiples of it, so no tiny message is left over."""
_BULK = 8 << 10
_GATHER = 0.002
_LONGEST_STATUS = 1 << 20
_CLOSED_BY_US = "we closed it"
_PING_EVERY = 5
_DEAD_AFTER = 22
_PROBE_TIMEOUT = 5
_PROVOKE_TIMEOUT = 10
_DEAD_AFTER_WITH_INPUT_QUEUED = 300
PIPE_ROOM = 60 << 10
"""So much input fits into a pipe on the node, whether or not it is read. A keeper's program must stay below it."""
_TRICKLE = 4 << 10
"""Less unanswered input than this is keystrokes or heartbeats, which do not clog a stream."""


class Stream:
    """A Channel. Unlike for a process, `close` only hangs up, and `exit_code` may stay None.

    `read` raises an ApiError where a gateway accepts the stream, and then refuses inside it.
    """

    def __init__(self, client: Client, subresource: str, connection: socket.socket, framing: Framing) -> None:
        self.can_close_stdin = framing.can_close_stdin
        """Where this is false, `close_stdin` does nothing."""
        self.exit_code: int | None = None
        self.failure = ""
        """Once `read` has returned None: the server's words, unless the command succeeded."""
        self.provoke: Callable[[Deadline], bool] = lambda _: False
        """Makes the peer send something, by way of another connection. False if it cannot."""
        self._client, self._subresource, self._framing = client, subresource, framing
        try:
            self._duplex = Duplex(connection)
        except OSError as error:
            connection.close()
            raise ConnectionLost(f"Cannot keep a stream open: {cause(error)}.", "Use a lower --parallel.") from None
        self._writing, self._over = threading.Lock(), threading.Event()
        self._lost, self._finished = "", False
        self._output: deque[tuple[int, list[bytes]]] = deque()
        self._status = b""
        self._written = self._written_at_ping = 0
        self._unanswered: dict[bytes, int] = {}
        """For each ping that is under way, how much input had been written at the one before."""
        self._heard, self._silence, self._next_verdict, self._provoked = 0, 0.0, float(_DEAD_AFTER), False
        threading.Thread(target=self._ping, name="safedebug-ping", daemon=True).start()

    def open_channels(self, *limits: Deadline) -> None:
        """Waits until the server has accepted them, under one limit after the other."""
        self._duplex.send(self._framing.opening())
        for limit in limits:
            with suppress(DeadlineExceeded):
                while self._framing.unopened > 0 and not self._lost:
                    self._receive(limit)
                return
        self._lose("the server did not open its channels in time")
        raise self._broke()

    def read(self, deadline: Deadline) -> tuple[int, bytes] | None:
        while not (self._output or self._finished):
            if self._lost:
                raise self._broke()
            self._receive(deadline)
        if not self._output:
            self.exit_code, self.failure = _verdict(self._status, self._subresource)
            return None
        channel, pieces = self._output.popleft()
        return channel, b"".join(pieces)

    def write(self, data: bytes, deadline: Deadline) -> None:
        with deadline.holding(self._writing, _input_stalled):
            for start in range(0, len(data), _PIECE):
                deadline.raise_if_cancelled()
                piece = data[start : start + _PIECE]
                self._send(self._framing.data(STDIN, piece), deadline, len(piece))

    def close_stdin(self, deadline: Deadline) -> None:
        if self.can_close_stdin:
            with suppress(BrokenPipeError):
                self._send(self._framing.end_of_stdin(), deadline)

    def resize(self, columns: int, rows: int) -> None:
        with suppress(BrokenPipeError):
            self._duplex.send(self._framing.data(RESIZE, json.dumps({"Width": columns, "Height": rows}).encode()))

    def close(self) -> None:
        self._lose(_CLOSED_BY_US)

    def _send(self, frame: bytes, deadline: Deadline, counted: int = 0) -> None:
        self._duplex.send(frame)
        self._written += counted
        if not self._duplex.drain(deadline):
            raise _input_stalled()

    def _receive(self, deadline: Deadline) -> None:
        deadline.raise_if_cancelled()
        try:
            for channel, data in self._framing.feed(arrived := self._duplex.receive()):
                self._take(channel, data)
        except OSError as error:
            return self._lose(cause(error))
        if not arrived:
            self._wait(deadline)

    def _take(self, channel: int, data: bytes) -> None:
        if data and channel in (STDOUT, STDERR):
            if not self._output or self._output[-1][0] != channel:
                self._output.append((channel, []))
            self._output[-1][1].append(data)
        elif data and channel == STATUS:
            self._status = (self._status + data)[:_LONGEST_STATUS]
            if _is_whole(self._status):
                self._finished = True
                self.close()
        elif channel == PONG:
            self._note_pong(data)
        elif channel == REPLY:
            self._duplex.send(data)

    def _note_pong(self, note: bytes) -> None:
        """A websocket's peer may answer only the latest of several pings."""
        skipped = [each for each in self._unanswered.copy() if each < note and self._framing.pings_at_once == 1]
        for each in (*skipped, note):
            self._unanswered.pop(each, None)

    def _wait(self, deadline: Deadline) -> None:
        """Only time in which the reader waits counts as silence: not a slow pipe's, nor a suspended laptop's."""
        if news := self._duplex.received - self._heard:
            self._heard, self._silence, self._next_verdict, self._provoked = self._heard + news, 0, _DEAD_AFTER, False
        if news >= _BULK:
            # Letting data gather costs less than waking for each frame. Keystrokes never come here.
            time.sleep(deadline.remaining(_GATHER))
        elif self._silence >= self._next_verdict:
            if why := self._why_dead(deadline.cancellation):
                self._lose(why)
        elif deadline.expired:
            raise DeadlineExceeded("The container sent nothing more in time.", "Allow more time.")
        else:
            began, seconds = time.monotonic(), deadline.remaining(1)
            with deadline.cancellation.waking(self._duplex.wake):
                self._duplex.await_data(seconds)
            self._silence += min(time.monotonic() - began, seconds)

    def _why_dead(self, cancellation: Cancellation) -> str:
        """Pings queue behind input, so a command that does not read its input looks just like a dead peer."""
        no_answer = f"answered no ping for {self._silence:.0f} s"
        passed = min(self._unanswered.copy().values(), default=self._written_at_ping)
        if self._written < PIPE_ROOM or self._written - passed < _TRICKLE:
            return f"it {no_answer}"
        if self._provoked:
            return f"it {no_answer}, and what the pod then sent did not arrive"
        try:
            with suppress(ApiError):
                self._provoked = self.provoke(Deadline.after(_PROVOKE_TIMEOUT, cancellation))
        except (ConnectionLost, DeadlineExceeded):
            return "the pod no longer answers"
        if self._provoked:
            self._next_verdict = self._silence + _PROBE_TIMEOUT
            return ""
        if self._silence >= _DEAD_AFTER_WITH_INPUT_QUEUED:
            return f"it took no input and {no_answer}"
        try:
            with suppress(ApiError):
                self._client.get_bytes("/version", Deadline.after(_PROBE_TIMEOUT, cancellation), retry=False)
        except (ConnectionLost, DeadlineExceeded):
            return "the server no longer answers"
        self._next_verdict += _DEAD_AFTER
        return ""

    def _lose(self, why: str) -> None:
        self._lost = self._lost or why
        self._over.set()
        with suppress(BrokenPipeError):
            self._duplex.send(self._framing.farewell())
        self._duplex.close()

    def _broke(self) -> ConnectionLost:
        if self._lost != _CLOSED_BY_US:
            self._client.transport.pool.clear()
        return ConnectionLost(f"The stream from {self._client.server} broke: {self._lost}.", CHECK_THE_WAY)

    def _ping(self) -> None:
        notes = (number.to_bytes(4) for number in itertools.count(1, 2))
        with suppress(BrokenPipeError):
            while not self._over.wait(_PING_EVERY):
                if self._duplex.send():
                    pings = dict.fromkeys(itertools.islice(notes, self._framing.pings_at_once), self._written_at_ping)
                    self._unanswered |= pings
                    self._written_at_ping = self._written
                    self._duplex.send(b"".join(map(self._framing.ping, pings)))


def _input_stalled() -> DeadlineExceeded:
    return DeadlineExceeded("The container took no more input in time.", "Check that the command reads its input.")


def _is_whole(text: bytes) -> bool:
    """A status may come in pieces."""
    try:
        status = json.loads(text)
    except (ValueError, RecursionError):
        return False
    return isinstance(status, dict) and "status" in status


def _verdict(text: bytes, subresource: str) -> tuple[int | None, str]:
    """The exit code and the server's words. Raises the refusal of a gateway that upgrades first and decides later."""
    status = json.loads(text)
    if status["status"] == "Success":
        return 0, ""
    words = printable(str(status.get("message") or "The server reported a failure and gave no reason."))
    match status:
        case {"details": {"causes": [{"reason": "ExitCode", "message": str(code)}, *_]}} if code.isdecimal():
            return int(code), words
    forbidden = status.get("code") == 403 or status.get("reason") == "Forbidden"
    answer = ApiError("api-error", words, "", status=403 if forbidden else 500, reason="Failure", server_message=words)
    if refusal := as_refusal(answer, subresource):
        raise refusal
    return None, words
