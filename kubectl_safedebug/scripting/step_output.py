"""A step's output: masked, shown, and searched."""

from collections.abc import Sequence

from kubectl_safedebug.base.process import STDERR, STDOUT, Sink
from kubectl_safedebug.base.text import last_lines
from kubectl_safedebug.scripting.masking import Masker
from kubectl_safedebug.scripting.patterns import Pattern

MATCH_WINDOW = 1 << 20

_KEPT_OUTPUT = 4096


class StepOutput:
    """One step's output on its way to the user and a failure's message. No secret gets past it."""

    def __init__(self, output: Sink, secrets: Sequence[str]) -> None:
        self.longest_secret = max(map(len, secrets), default=0)
        self._output = output
        self._in_a_line: set[int] = set()
        self._maskers = {channel: Masker(secrets) for channel in (STDOUT, STDERR)}
        self._tail = b""

    def write(self, channel: int, data: bytes) -> None:
        self._pass_on(channel, self._maskers[channel].feed(data))

    def close(self) -> None:
        for channel, masker in self._maskers.items():
            self._pass_on(channel, masker.flush())
            # Or the step's result, and the next step's output, would start in the middle of a line.
            self._pass_on(channel, b"\n" if channel in self._in_a_line else b"")

    def last_lines(self) -> str:
        return last_lines(self._tail)

    def _pass_on(self, channel: int, data: bytes) -> None:
        if data:
            (self._in_a_line.discard if data.endswith(b"\n") else self._in_a_line.add)(channel)
            self._tail = (self._tail + data[-_KEPT_OUTPUT:])[-_KEPT_OUTPUT:]
            self._output(channel, data)


class PatternSearch:
    """Looks for a pattern in output of any length. Past twice the window, it does so in pieces that overlap."""

    def __init__(self, pattern: Pattern | None) -> None:
        self._pattern = pattern
        self._data = bytearray()

    def feed(self, data: bytes) -> None:
        if self._pattern is None:
            return
        self._data += data
        if len(self._data) > 2 * MATCH_WINDOW:
            # Cut between lines where there are any, so that ^ and $ keep their meaning.
            end = self._data.rfind(b"\n", -MATCH_WINDOW // 2)
            if self._finds(self._data[:end]):
                self._pattern = None
            start = self._data.rfind(b"\n", MATCH_WINDOW // 2, MATCH_WINDOW) + 1 or MATCH_WINDOW
            del self._data[:start]

    def found(self) -> bool:
        return self._finds(self._data)

    def _finds(self, data: bytearray) -> bool:
        return self._pattern is None or bool(self._pattern.search(data.decode(errors="replace").replace("\r\n", "\n")))
