"""Keeping secrets out of a stream, wherever its chunks were cut."""

import os
import re
from collections.abc import Iterable

MASK = b"********"

_SHORTEST_FRAGMENT = 4


class Masker:
    """Holds back only an ending that may be the start of a secret."""

    def __init__(self, secrets: Iterable[str]) -> None:
        # Line by line, since a terminal changes line endings.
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
