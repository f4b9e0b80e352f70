"""A file's text, however it was saved or handed over."""

import io
import json
import os
from typing import NamedTuple

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import size

LARGEST = 1 << 20
LONGEST_WAIT = 60

_STDIN = ("-", "/dev/stdin")


class Position(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"

    def error(self, message: str, fix: str) -> UsageError:
        return UsageError(f"{self}: {message}", fix)


def shown_name(path: str) -> str:
    return "standard input" if path in _STDIN else path


def read_text(path: str, largest: int = LARGEST) -> str:
    """Read once, so that a pipe works. Every line ends in a plain newline."""
    name = shown_name(path)
    if path in _STDIN and os.isatty(0):
        raise UsageError("Standard input is a terminal, not a file.", "Pipe the file in, or give its path.")
    # In a thread, since opening or reading a pipe that nobody writes to blocks for ever.
    reading = in_background(lambda: _read(path, largest + 1))
    try:
        data = reading.result(LONGEST_WAIT)
    except (OSError, ValueError) as error:
        if not reading.done():
            fix = "Check the program that writes to this pipe."
            raise UsageError(f"{name} did not end within {LONGEST_WAIT}s.", fix) from None
        reason = getattr(error, "strerror", "That is not a path")
        raise UsageError(f"Cannot read {name}: {reason}.", "Give the path of a readable file.") from None
    if len(data) > largest:
        raise UsageError(f"{name} is larger than {size(largest)}.", "Check that it is the file you meant, or split it.")
    try:
        # JSON and YAML have the same rule for telling UTF-8, UTF-16 and UTF-32 apart.
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        message = f"byte 0x{error.object[error.start]:02x} is not {error.encoding.upper()} text."
        raise Position(name, line).error(message, "Save the file as UTF-8.") from None


def _read(path: str, limit: int) -> bytes:
    with open(os.dup(0) if path in _STDIN else os.path.expanduser(path), "rb") as file:
        return file.read(limit) or b""
