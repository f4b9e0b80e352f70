"""The execs of one copy, and whether compressing in the pod pays.

The exec that lists goes on to send, since another would cost a round trip and a start. Every copy begins plain. It
changes over, as after a cut, only when that should save seconds; so a copy that would not gain is the very stream that
it would be without this.
"""

import shlex
import threading
import time
import zlib
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager, suppress

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import ConnectionLost, DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.process import ENDING_FROM_BELOW, Executor, Process
from kubectl_safedebug.transfer.download.listing import Matches, listing_command, read_matches
from kubectl_safedebug.transfer.remote import STALL_SECONDS, Output, Restart, garbled, shell, started

GZIP_RATE = 25e6
"""Bytes of text a second, from busybox's gzip on one slow core."""
_LEAST_SPEEDUP = 1.5
_LEAST_SAVING = 3.0
"""A change of stream costs up to a second, so it must save this many."""
_PLAIN_WINDOW, _GZIP_WINDOW = 0.5, 2.0
"""Seconds of waiting that make one measurement. The guard pauses gzip for up to one."""
_STILL_RISING = 1.3
_SAMPLE = 1 << 16
_PIECE = 1 << 18


class Compression:
    """One copy's choice. It turns on at most once, and off for good."""

    def __init__(self, cpus: float | None = None, clock: Callable[[], float] = time.monotonic) -> None:
        """`cpus` is the most that gzip would get."""
        self.on = False
        self.possible = True
        self.left: Callable[[], int] = lambda: 0
        """Bytes of the files that have yet to come."""
        self.at_stake: Callable[[], int] = lambda: 0
        """Bytes of unfinished files, which another stream must bring again if those have changed meanwhile."""
        self.clock = clock
        self._gzip_rate = GZIP_RATE * min(cpus or 1, 1)
        self._plain_rate = 0.0
        self.begin_stream()

    def begin_stream(self) -> None:
        self._first, self._bytes, self._waited, self._last_rate = True, 0, 0.0, 0.0
        self._sample = b""

    def give_up(self) -> None:
        self.on = self.possible = False

    def observe(self, data: bytes, waited: float) -> None:
        """Takes what arrived, unpacked. Only time spent waiting counts, since gzip cannot speed up our own disk.

        Raises Restart once the other way is better.
        """
        if self._first or not self.possible:
            self._first = False
            return
        self._bytes += len(data)
        self._waited += waited
        if len(self._sample) < _SAMPLE:
            self._sample += data[:_SAMPLE]
        if self._waited < (_GZIP_WINDOW if self.on else _PLAIN_WINDOW):
            return
        rate, before, sample = self._bytes / self._waited, self._last_rate, self._sample
        self._bytes, self._waited, self._last_rate, self._sample = 0, 0.0, rate, b""
        if self.on:
            if self._saving(rate, self._plain_rate) > 1 and rate < 0.9 * self._plain_rate:
                self.give_up()
                raise Restart
        # A new connection takes a while to reach the line's speed.
        elif rate < before * _STILL_RISING and self._pays(max(rate, before), sample):
            self.on, self._plain_rate = True, max(rate, before)
            raise Restart

    def _pays(self, rate: float, sample: bytes) -> bool:
        if not rate or self._gzip_rate < _LEAST_SPEEDUP * rate:
            return False
        expected = min(self._gzip_rate, rate * len(sample) / len(zlib.compress(sample, 1)))
        return expected >= _LEAST_SPEEDUP * rate and self._saving(rate, expected) >= _LEAST_SAVING

    def _saving(self, rate: float, other: float) -> float:
        return self.left() / max(rate, 1) - (self.left() + self.at_stake()) / max(other, 1)


class MeasuredOutput(Output):
    """Plain or from gzip, as `compression` says when it is made."""

    def __init__(self, process: Process, deadline: Deadline, compression: Compression) -> None:
        super().__init__(process, deadline)
        self._compression = compression
        self._inflater = zlib.decompressobj(wbits=31) if compression.on else None
        compression.begin_stream()

    def _receive(self) -> bytes:
        began = self._compression.clock()
        data = self._inflated() if self._inflater else super()._receive()
        if data:
            self._compression.observe(data, self._compression.clock() - began)
        return data

    def _inflated(self) -> bytes:
        """A bounded piece, however much a few bytes stand for."""
        inflater, stall = self._inflater, self._deadline.within(STALL_SECONDS)
        assert inflater
        packed = inflater.unconsumed_tail
        while not inflater.eof:
            self._deadline.raise_if_cancelled()
            try:
                if data := inflater.decompress(packed, _PIECE):
                    return data
            except zlib.error:
                raise garbled("damaged compressed data") from None
            if stall.expired:
                self._compression.give_up()
                raise DeadlineExceeded("The container sent compressed data that holds nothing.", "Try again.")
            if not inflater.eof and not (packed := super()._receive()):
                # gzip may have met the memory budget, or be no gzip at all.
                self._compression.give_up()
                raise ConnectionLost("The compressed data was cut short.", "Try again.")
        if inflater.unused_data or super()._receive():
            raise garbled("more than was asked for")
        return b""


class Fetcher:
    def __init__(self, place: Executor, compression: Compression, deadline: Deadline) -> None:
        self._place, self._compression, self._deadline = place, compression, deadline
        self._lister: Process | None = None
        """The exec that has listed the files, while it waits for its next command."""

    def list(self, path: str, root: str | None) -> Matches:
        self.close()
        self._lister = started(self._place, listing_command(path, root), self._deadline, stdin=True)
        found = read_matches(Output(self._lister, self._deadline), path, root, self._place.name)
        if not found.has_gzip:
            self._compression.give_up()
        return found

    @contextmanager
    def running_on(self, command: Sequence[str], names: Iterable[bytes]) -> Generator[Output, None, None]:
        """Run `command` with `names` added. They go by stdin, since a URL is short and exec takes only UTF-8."""
        command, data = ["xargs", "-0", *command], b"\0".join(names) + b"\0"
        if self._compression.on:
            command = shell("download/gzipped.sh", *command)
        command = ["sh", "-c", f'{ENDING_FROM_BELOW} && exec "$@"', "sh", *command]
        process, self._lister = self._lister, None
        if process:
            data = shlex.join(command).replace("\\", "\\\\").replace("\n", "\\n").encode() + b"\n" + data
        else:
            process = started(self._place, command, self._deadline, stdin=True)
        try:
            threading.Thread(target=self._feed, args=(process, data), name="names", daemon=True).start()
            yield MeasuredOutput(process, self._deadline, self._compression)
        finally:
            process.close()

    def close(self) -> None:
        process, self._lister = self._lister, None
        if process:
            process.close()

    def _feed(self, process: Process, data: bytes) -> None:
        # Whatever goes wrong here, the reader sees too; and its `close` ends this wait.
        with suppress(OSError, SafedebugError):
            for start in range(0, len(data), 65536):
                process.write(data[start : start + 65536], self._deadline)
            process.close_stdin(self._deadline)
