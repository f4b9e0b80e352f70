"""Our line to one keeper: heartbeats, questions and the stop word, over an attach that reconnects by itself."""

import itertools
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from kubectl_safedebug.base.concurrency import Cancellation, Deadline, backoff
from kubectl_safedebug.base.errors import ConnectionLost, DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.process import STDERR, STDOUT
from kubectl_safedebug.keeper.program import Allowance, KeeperState
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.streams.handshake import StreamRequest
from kubectl_safedebug.kube.streams.opening import open_stream
from kubectl_safedebug.kube.streams.stream import Stream
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.plan.status.failures import is_unreachable, node_advice

EXITED = "exited"

_KEPT_OUTPUT = 4096
_REPEAT_GREETING = 0.25
_SLOW_VERBS = ("check", "end", "env", "flush", "stop")
_SLOWEST_BYTES_A_SECOND = 20_000
_CLOSING_LINES = 1024
_CLOSING_WORDS = (b"safedebug: file - ", b"safedebug: left - ", b"safedebug: stopped - ")
_SHORT_LEASE = 90
"""Under this, the stream's own pings would notice a dead peer too late. Answered heartbeats then do, in the log."""


class KeeperLink:
    """Safe from several threads. Every verb may be repeated, so an unanswered one is sent again after a cut."""

    def __init__(
        self,
        client: Client,
        pod: Pod,
        name: str,
        lease: int,
        program: Callable[[], bytes],
        on_news: Callable[[str], object],
    ) -> None:
        """`on_news` gets each verb that `state` has heard, and EXITED when the keeper or its command ends."""
        self._client, self._pod, self._name, self._lease, self._on_news = client, pod, name, lease, on_news
        self._program, self._awaits_program = program, False
        self._interval = min(max(lease / 10, 0.25), 5)
        self._changed = threading.Condition()
        self._closing = Cancellation()
        self._stream: Stream | None = None
        self._identity = os.urandom(3).hex()
        self._serial = itertools.count()
        self._asked: dict[str, tuple[str, bytes]] = {}
        self._answers: dict[str, list[str]] = {}
        self._untold: deque[bytes] = deque()
        self._telling = threading.Lock()
        self._partial_line = b""
        self.generation = 0
        """0 for a keeper that knows neither `signal` nor what to remove from /dev/shm."""
        self.output = b""
        """The end of what the keeper's command has written."""
        self.exited: int | None = None
        """That command's exit code."""
        self.last_word = ""
        self.over = False
        self.cuts = 0
        """How often the line ended before the last word."""
        self._trouble = ""
        """Why the last try to reconnect failed."""
        self.has_company = False
        """Whether another client has spoken to this keeper."""
        self.state = KeeperState()

    @property
    def connected(self) -> bool:
        return self._stream is not None

    def advice(self) -> str:
        """For when the line is down."""
        at_the_node = not self.connected and is_unreachable(self._trouble)
        return node_advice(self._pod) if at_the_node else "Check the connection to the cluster."

    def connect(self, whom: str, deadline: Deadline, *, new: Stream | None) -> list[str]:
        """One attempt. Returns the answer to `hello`, and feeds the lease from then on.

        `new` is an attach to a new container, which is sent the keeper at once. Any other gets it only if it asks.
        """
        self._awaits_program = new is not None
        stream, answer = self._greet("hello", whom, deadline, new)
        self.generation = int(answer[5]) if answer[5:] and answer[5].isdecimal() else 0
        self._stream = stream
        threading.Thread(target=self._serve, args=(stream,), name=f"lease {self._name}", daemon=True).start()
        return answer

    def ask(self, verb: str, argument: object, deadline: Deadline) -> list[str] | None:
        """The answer, or None if the keeper has ended."""
        token, line = self._line(verb, argument)
        with self._changed:
            self._asked[token] = (verb, line)
            stream = self._stream
        try:
            self._send(stream, line)
            self._await(lambda: token in self._answers, verb, deadline)
            return self._answers.get(token)
        except DeadlineExceeded:
            # No heartbeat is answered during these, so a line that has gone dead shows only now.
            if verb in _SLOW_VERBS and stream:
                stream.close()
            raise
        finally:
            with self._changed:
                del self._asked[token]
                self._answers.pop(token, None)

    def allowance(self, deadline: Deadline) -> Allowance | None:
        """What the guard says after `hello`, or None if the keeper has ended."""
        self._await(lambda: self.state.allowance is not None, "budget", deadline)
        return self.state.allowance

    def tell(self, verb: str, argument: object) -> None:
        """Now, or once the line is back."""
        self._untold.append(self._line(verb, argument)[1])
        self._send_untold()

    def read_end_from_log(self, deadline: Deadline) -> None:
        """What a keeper that has ended said of its leftovers, if we may read its log."""
        log = pods.log_tail(self._client, self._pod, self._name, deadline, lines=_CLOSING_LINES)
        self._partial_line = b""
        self._hear(STDERR, b"".join(line + b"\n" for line in log.split(b"\n") if line.startswith(_CLOSING_WORDS)))

    def close(self) -> None:
        self._closing.cancel()

    def _line(self, verb: str, argument: object) -> tuple[str, bytes]:
        token = f"{self._identity}{next(self._serial)}"
        # The first newline ends whatever half line a cut has left.
        return token, f"\n{verb} {token} {argument} .\n".encode()

    def _send(self, stream: Stream | None, line: bytes) -> bool:
        if stream is None:
            return False
        try:
            stream.write(line, Deadline.after(5 + len(line) / _SLOWEST_BYTES_A_SECOND, self._closing))
        except (OSError, SafedebugError):
            stream.close()
            return False
        return True

    def _send_untold(self) -> None:
        """A line leaves the queue only once it is sent, so none is lost to a reconnection that happens meanwhile."""
        with self._telling:
            while self._untold and self._send(self._stream, self._untold[0]):
                self._untold.popleft()

    def _await(self, answered: Callable[[], bool], verb: str, deadline: Deadline) -> None:
        with deadline.cancellation.waking(self._wake), self._changed:
            while not (answered() or self.over):
                deadline.raise_if_cancelled()
                if deadline.expired:
                    raise DeadlineExceeded(f"{self._name} did not answer `{verb}` in time.", self.advice())
                self._changed.wait(deadline.remaining())

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _greet(
        self, verb: str, argument: str, deadline: Deadline, stream: Stream | None = None
    ) -> tuple[Stream, list[str]]:
        """An attach is accepted before it is wired up, so only an answer proves the line."""
        stream = stream or open_stream(self._client, StreamRequest.of(self._pod, self._name), deadline)
        token, line = self._line(verb, argument)
        self._partial_line = b""
        with self._changed:
            self._asked[token] = (verb, line)
        try:
            repeat, sent_program = Deadline.after(0), False
            while token not in self._answers:
                if deadline.expired:
                    raise ConnectionLost(f"{self._name} does not answer.", "Try again.")
                if repeat.expired or (self._awaits_program and not sent_program):
                    sent_program, self._awaits_program = self._awaits_program, False
                    with suppress(BrokenPipeError):
                        stream.write(self._program() + line if sent_program else line, deadline)
                    repeat = deadline.within(_REPEAT_GREETING)
                with suppress(DeadlineExceeded):
                    if (item := stream.read(repeat)) is None:
                        why = stream.failure or "the stream ended"
                        raise ConnectionLost(f"Cannot attach to {self._name}: {why}", "Try again.")
                    self._hear(*item)
            return stream, self._answers[token]
        except BaseException:
            stream.close()
            raise
        finally:
            with self._changed:
                del self._asked[token]
                self._answers.pop(token, None)

    def _serve(self, stream: Stream | None) -> None:
        try:
            while stream is not None:
                with suppress(SafedebugError):
                    self._listen(stream)
                self._stream = None
                self.cuts += not self.last_word
                stream.close()
                stream = self._reconnect()
        finally:
            self.over = True
            self._wake()
            self._on_news(EXITED)

    def _listen(self, stream: Stream) -> None:
        answered = self._lease < _SHORT_LEASE
        heard = time.monotonic()
        beat = Deadline.after(self._interval, self._closing)
        while not self.last_word:
            if beat.expired:
                with self._changed:
                    busy = any(verb in _SLOW_VERBS for verb, _ in self._asked.values())
                if busy:
                    heard = time.monotonic()
                elif answered and time.monotonic() - heard > max(self._lease / 3, 2):
                    return
                self._send(stream, self._line("ping" if answered else "beat", "-")[1])
                beat = Deadline.after(self._interval, self._closing)
            with suppress(DeadlineExceeded):
                if (item := stream.read(beat)) is None:
                    return
                heard = time.monotonic()
                self._hear(*item)

    def _reconnect(self) -> Stream | None:
        pauses = backoff(0.1, min(self._interval, 2))
        while not (self.last_word or self._closing.cancelled):
            # What has silenced this connection has probably silenced the spare ones too.
            self._client.transport.pool.clear()
            attempt = Deadline.after(min(max(self._lease / 4, 2), 10), self._closing)
            try:
                stream = self._greet("hello", "=", attempt)[0]
            except SafedebugError as error:
                self._trouble = error.message
                if self._container_ended():
                    break
                self._closing.wait(next(pauses))
                continue
            with self._changed:
                self._stream = stream
                unanswered = [line for _, line in self._asked.values()]
            self._send_untold()
            for line in unanswered:
                self._send(stream, line)
            return stream
        return None

    def _container_ended(self) -> bool:
        try:
            now = pods.reread(self._client, self._pod, Deadline.after(min(self._interval * 2, 3), self._closing))
        except SafedebugError:
            return False
        return now is None or now.state(self._name)[0] == "terminated"

    def _hear(self, channel: int, data: bytes) -> None:
        if channel == STDOUT:
            self.output = (self.output + data)[-_KEPT_OUTPUT:]
            return
        *lines, rest = (self._partial_line + data).split(b"\n")
        self._partial_line = rest[-_KEPT_OUTPUT:]
        for line in lines:
            match (text := line.decode(errors="replace")).split():
                case ["safedebug:", "load", "-"]:
                    self._awaits_program = True
                case ["safedebug:", "stopped", _, word]:
                    self.last_word = word
                case ["safedebug:", "exited", _, code] if code.isdecimal() and self.exited is None:
                    self.exited = int(code)
                    self._on_news(EXITED)
                case ["safedebug:", verb, "-", *_]:
                    self.state.hear(verb, text.partition(" - ")[2])
                    self._wake()
                    self._on_news(verb)
                case ["safedebug:", verb, token, *answer]:
                    self._take_answer(verb, token, answer)

    def _take_answer(self, verb: str, token: str, answer: list[str]) -> None:
        if not token.startswith(self._identity):
            self.has_company = True
            if verb == "here":
                self.tell("ping", "-")
        with self._changed:
            if token in self._asked:
                self._answers[token] = answer
                self._changed.notify_all()
