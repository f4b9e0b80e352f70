"""The main process of a direct container: output by attach, the rest from its log, and the exit code from its status.

Attach carries only what is written while it is open. So the log supplies the start, and is the proof of the whole.
"""

import time
from collections import deque
from contextlib import nullcontext, suppress

from kubectl_safedebug.base.concurrency import Deadline, backoff
from kubectl_safedebug.base.errors import ConnectionLost, DeadlineExceeded, PodGone, SafedebugError, unless_it_fails
from kubectl_safedebug.base.process import STDOUT
from kubectl_safedebug.containers.live_container import ATTEMPT_SECONDS, LiveContainer, may_pass
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.pod_watch import PodWatch
from kubectl_safedebug.kube.streams.handshake import StreamRequest
from kubectl_safedebug.kube.streams.opening import open_stream
from kubectl_safedebug.kube.streams.stream import Stream
from kubectl_safedebug.kube.suggested_commands import logs_line
from kubectl_safedebug.model.events import Caution, Notice, Notify
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.plan.status.failures import ContainerEnded, PodFinished, start_failure, why_ended

_WIRING_SECONDS = 0.3
_STATUS_SECONDS = 30
_LOG_SECONDS = 60
_MAY_ROTATE = 1 << 20
"""The kubelet rotates a log at 10 MiB, unless it is set to less, and then serves only the new file."""
_LINE_PREFIX = 40
"""The time and the stream's name, which the log has before each line."""
_MOST_SUMMED = 16 << 20


def unseen_start(log: bytes, attached: bytes) -> bytes:
    """The part of `log` from before the first attached byte."""
    if not attached:
        return log
    first_line = attached[: attached.find(b"\n", 0, 256) + 1 or 256]
    start = max(0, len(log) - len(attached))
    while (start := log.find(first_line, start)) >= 0:
        if attached.startswith(memoryview(log)[start:]):
            return log[:start]
        start += 1
    # The log may order stdout and stderr otherwise than we got them.
    start = log.rfind(first_line, max(0, len(log) - len(attached)))
    return log if start < 0 else log[:start]


class MainProcess:
    """A Process. Closing it cannot end it."""

    def __init__(self, client: Client, container: LiveContainer, notify: Notify) -> None:
        self._client, self._container, self._notify = client, container, notify
        self._pod, self._name = container.pod, container.name
        spec = self._pod.spec_of(self._name)
        self._stdin, self._tty = bool(spec.get("stdin")), bool(spec.get("tty"))
        self._stream: Stream | None = None
        self._output: deque[tuple[int, bytes]] = deque()
        self._length = 0
        self._byte_sum = 0
        self._log_size = 0
        self._hung_up = False
        self._ended_at: float | None = None
        self.exit_code: int | None = None

    def attach(self, deadline: Deadline, terminal: tuple[int, int] | None) -> None:
        pod: Pod | None = self._pod
        pauses = backoff(0.1, 1)
        while pod and pod.state(self._name)[0] != "terminated":
            try:
                return self._join(deadline, terminal)
            except SafedebugError as error:
                self.close()
                self._stream = None
                if not may_pass(error) or deadline.expired:
                    raise
            deadline.sleep(next(pauses))
            pod = pods.reread(self._client, self._pod, deadline)
        self._ended_at = time.monotonic()

    def read(self, deadline: Deadline) -> tuple[int, bytes] | None:
        if not self._output and self._stream and self._ended_at is None:
            try:
                item = self._stream.read(deadline)
            except ConnectionLost:
                if not self._hung_up:
                    raise
                item = None
            if item:
                self._deliver(*item)
            else:
                self._ended_at = time.monotonic()
        if not self._output and self.exit_code is None:
            self._finish(deadline)
        return self._output.popleft() if self._output else None

    def write(self, data: bytes, deadline: Deadline) -> None:
        if self._stream is None:
            raise BrokenPipeError
        self._stream.write(data, deadline)

    def close_stdin(self, deadline: Deadline) -> None:
        if self._stream is None or not self._stdin:
            return
        with suppress(BrokenPipeError):
            if self._tty:
                self._stream.write(b"\x04", deadline)
            elif self._stream.can_close_stdin:
                self._stream.close_stdin(deadline)
            else:
                # Before protocol v5 only hanging up ends the input. The log then supplies the rest.
                deadline.sleep(_WIRING_SECONDS)
                self._hung_up = True
                self._stream.close()

    def resize(self, columns: int, rows: int) -> None:
        if self._stream and self._tty:
            self._stream.resize(columns, rows)

    def send_signal(self, name: str) -> bool:
        return False

    def close(self) -> None:
        if self._stream:
            self._stream.close()

    def _join(self, deadline: Deadline, terminal: tuple[int, int] | None) -> None:
        wanted = StreamRequest.of(self._pod, self._name, stdin=self._stdin, tty=self._tty)
        self._stream = open_stream(self._client, wanted, deadline.within(ATTEMPT_SECONDS))
        if terminal:
            self.resize(*terminal)
        early = self._gather(self._stream, deadline.within(_WIRING_SECONDS))
        log = self._log(deadline)
        early += self._gather(self._stream, deadline.within(_WIRING_SECONDS if early else 0.05))
        for channel, data in [(STDOUT, unseen_start(log, b"".join(data for _, data in early))), *early]:
            self._deliver(channel, data)
        if self._tty:
            self._notify(Notice("If you see no prompt, press Enter."))

    def _gather(self, stream: Stream, moment: Deadline) -> list[tuple[int, bytes]]:
        gathered, size = [], 0
        with suppress(DeadlineExceeded):
            while not moment.expired and size < 16 << 20:
                if (item := stream.read(moment)) is None:
                    raise ConnectionLost(f"Cannot attach to {self._name}: {stream.failure}", "Try again.")
                gathered.append(item)
                size += len(item[1])
        return gathered

    def _deliver(self, channel: int, data: bytes) -> None:
        if data:
            self._output.append((channel, data))
            self._length += len(data)
            self._byte_sum += sum(data) if self._length <= _MOST_SUMMED else 0
            self._log_size += len(data) + _LINE_PREFIX * data.count(b"\n")

    def _log(self, deadline: Deadline) -> bytes:
        with unless_it_fails() if self._tty else nullcontext():
            log = pods.read_log(self._client, self._pod, self._name, deadline)
            # The runtime may drop a terminal's carriage returns from the log, and ours is in raw mode.
            return log.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") if self._tty else log
        return b""

    def _finish(self, deadline: Deadline) -> None:
        ended = self._await_end(deadline)
        self._container.finished = True
        code = int(ended.state(self._name)[1].get("exitCode", 0))
        marks = self._container.marks
        if failure := start_failure(ended, self._name, marks):
            raise failure
        killer = why_ended(self._pod, ended, self._name, marks) if code > 128 or ended.deleting else None
        if killer and not isinstance(killer, ContainerEnded | PodFinished):
            raise killer
        if not (self._tty and self._stream):
            self._complete_from(self._log(Deadline.after(_LOG_SECONDS, deadline.cancellation)))
        self.exit_code = code

    def _await_end(self, deadline: Deadline) -> Pod:
        with PodWatch(self._client, self._pod, self._notify) as watch:
            while watch.latest.state(self._name)[0] != "terminated":
                if watch.gone:
                    raise PodGone(self._pod.name)
                if deadline.expired:
                    raise DeadlineExceeded(f"{self._name} has not ended.", "Wait for longer.")
                if not self._hung_up and time.monotonic() - (self._ended_at or 0) > _STATUS_SECONDS:
                    raise ConnectionLost(
                        f"The stream of {self._name} ended, but its status says that it still runs.",
                        f"Follow it with `{logs_line(self._client, self._pod, self._name)}`.",
                    )
                watch.wait(1, deadline)
            return watch.latest

    def _complete_from(self, log: bytes) -> None:
        known, rest = log[: self._length], log[self._length :]
        if len(known) == self._length and sum(known) == self._byte_sum:
            # Some runtimes end the log's last line for us.
            self._deliver(STDOUT, b"" if rest == b"\n" and not known.endswith(b"\n") and known else rest)
        elif not self._hung_up and self._log_size > _MAY_ROTATE and len(log) < self._length:
            self._notify(Caution(f"The log of {self._name} was rotated, so its output cannot be proven whole."))
        elif not self._hung_up and self._length > _MOST_SUMMED and len(log) <= self._length + 1:
            return
        else:
            raise SafedebugError(
                "output-incomplete",
                f"What {self._name} sent us differs from its log, so the output above may have a gap.",
                f"Read it whole with `{logs_line(self._client, self._pod, self._name)}`.",
            )
