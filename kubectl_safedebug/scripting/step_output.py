"""A step's output: masked, shown, and searched."""

from collections.abc import Callable, Sequence

from kubectl_safedebug.base.process import STDERR, STDOUT, Sink
from kubectl_safedebug.base.text import last_lines
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.scripting.masking import Masker
from kubectl_safedebug.scripting.patterns import Pattern

MATCH_WINDOW = 1 << 20

_KEPT_OUTPUT = 4096
_MOST_FINDINGS = 100


class StepOutput:
    """One step's output on its way to the user and a failure's message. No secret gets past it."""

    def __init__(self, output: Sink, secrets: Sequence[str], *, stdout_is_taken: bool = False) -> None:
        """`stdout_is_taken` by a file that some step saves there, so all else goes to stderr."""
        self.findings: list[Finding] = []
        self.finding_pattern: Pattern | None = None
        self._line = b""
        self._stdout = STDERR if stdout_is_taken else STDOUT
        self._file: Callable[[bytes], None] | None = None
        self.longest_secret = max(map(len, secrets), default=0)
        self._output = output
        self._in_a_line: set[int] = set()
        self._maskers = {channel: Masker(secrets) for channel in (STDOUT, STDERR)}
        self._tail = b""

    def write(self, channel: int, data: bytes) -> None:
        self._pass_on(channel, self._maskers[channel].feed(data))

    def divert(self, file: Callable[[bytes], None] | None) -> None:
        """From now on stdout goes there, byte for byte. With None it is shown again."""
        try:
            self._pass_on(STDOUT, self._maskers[STDOUT].flush())
        finally:
            self._file = file

    def to_stdout(self, data: bytes) -> None:
        self._output(STDOUT, data)

    def show(self, text: str) -> None:
        """A result in our own words."""
        self._end_lines()
        self._output(self._stdout, f"{text}\n".encode())

    def close(self) -> None:
        for channel, masker in self._maskers.items():
            self._pass_on(channel, masker.flush())
        self._find(b"\n")
        self._end_lines()

    def last_lines(self) -> str:
        return last_lines(self._tail)

    def _end_lines(self) -> None:
        """Or the step's result, and the next step's output, would start in the middle of a line."""
        for channel in sorted(self._in_a_line):
            self._display(channel, b"\n")

    def _pass_on(self, channel: int, data: bytes) -> None:
        if not data:
            return
        if channel == STDOUT:
            self._find(data)
        if channel == STDOUT and self._file:
            self._file(data)
        else:
            self._display(self._stdout if channel == STDOUT else channel, data)

    def _display(self, channel: int, data: bytes) -> None:
        (self._in_a_line.discard if data.endswith(b"\n") else self._in_a_line.add)(channel)
        self._tail = (self._tail + data[-_KEPT_OUTPUT:])[-_KEPT_OUTPUT:]
        self._output(channel, data)

    def _find(self, data: bytes) -> None:
        if self.finding_pattern is None:
            return
        *lines, rest = (self._line + data).split(b"\n")
        self._line = rest[:_KEPT_OUTPUT]
        for line in (each[:_KEPT_OUTPUT].decode(errors="replace").rstrip() for each in lines if each):
            if len(self.findings) < _MOST_FINDINGS and (found := self.finding_pattern.search(line)):
                parts = found.groupdict("")
                message = parts.get("message", line)
                self.findings.append(Finding(parts.get("check", "script"), "warning", message, parts.get("fix", "")))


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
