"""A step's output: masked, shown, and searched.

With `re`, a script's pattern that backtracks badly would freeze every thread, Ctrl-C included.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import regex

from kubectl_safedebug.base.errors import DeadlineExceeded
from kubectl_safedebug.base.process import STDERR, STDOUT, Sink
from kubectl_safedebug.base.text import format_duration, last_lines
from kubectl_safedebug.model.outcome import Finding

LONGEST_SEARCH = 10.0
MASK = b"********"

_SHORTEST_FRAGMENT = 4
MATCH_WINDOW = 1 << 20

_KEPT_OUTPUT = 4096
_MOST_FINDINGS = 100


class Pattern:
    """Has the part of `re.Pattern` that pexpect uses. `^` and `$` match at each line."""

    def __init__(self, pattern: str) -> None:
        """Raises ValueError."""
        self.pattern = pattern
        # Compiling writes such a repeat out, and would run out of memory on a large one.
        if regex.search(r"(?<!\\)\{[1-9][0-9]{4,}[,}]", pattern):
            raise ValueError("a repeat count must be below 10000")
        try:
            self._compiled = regex.compile(pattern, regex.MULTILINE)
        except (regex.error, RecursionError, OverflowError) as error:
            raise ValueError(str(error)) from None

    def search(self, text: str, start: int = 0) -> Any:
        return self._in_time(self._compiled.search, text, start)

    def matches_whole(self, text: str) -> bool:
        return bool(self._in_time(self._compiled.fullmatch, text, 0))

    def _in_time(self, find: Callable[..., Any], text: str, start: int) -> Any:
        try:
            return find(text, start, concurrent=True, timeout=LONGEST_SEARCH)
        except TimeoutError:
            raise DeadlineExceeded(
                f"The search for /{self.pattern}/ did not end within {format_duration(LONGEST_SEARCH)}.",
                "Simplify it. A pattern needs no `.*` at its start or end, and a repeat inside a repeat is slow.",
            ) from None


class Masker:
    """Keeps secrets out of a stream, wherever its chunks were cut. Holds back only an ending that may begin one."""

    def __init__(self, secrets: Iterable[str]) -> None:
        # Each line is masked by itself, since a terminal changes line endings.
        lines = {line.strip() for secret in secrets for line in os.fsencode(secret).splitlines()} - {b""}
        self._secrets = sorted(lines, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets))) if lines else None
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        if self._pattern is None:
            return chunk
        data = self._held + chunk
        pieces, done, undecided = [], 0, self._unfinished(data, 0)
        for found in self._pattern.finditer(data):
            if found.start() >= undecided:
                break
            pieces += [data[done : found.start()], MASK]
            done = found.end()
            if done > undecided:
                undecided = self._unfinished(data, done)
        self._held = data[undecided:]
        return b"".join(pieces) + data[done:undecided]

    def flush(self) -> bytes:
        """The stream has ended, perhaps in the middle of a secret."""
        held, self._held = self._held, b""
        if self._pattern is None or len(held) < _SHORTEST_FRAGMENT:
            return self._pattern.sub(MASK, held) if self._pattern else held
        return MASK

    def _unfinished(self, data: bytes, start: int) -> int:
        """Where the longest ending begins that more data could make a secret."""
        for index in range(max(start, len(data) - len(self._secrets[0]) + 1), len(data)):
            ending = data[index:]
            if any(secret != ending and secret.startswith(ending) for secret in self._secrets):
                return index
        return len(data)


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

    @contextmanager
    def diverted(self, file: Callable[[bytes], None] | None) -> Iterator[None]:
        """Inside the block stdout goes there, byte for byte."""
        self._file = file
        try:
            yield
        finally:
            try:
                self._pass_on(STDOUT, self._maskers[STDOUT].flush() if file else b"")
            finally:
                self._file = None

    def to_stdout(self, data: bytes) -> None:
        self._output(STDOUT, data)

    def show(self, text: str) -> None:
        """Shows a result in our own words."""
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
        """Without this the step's result, and the next step's output, would start in the middle of a line."""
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
