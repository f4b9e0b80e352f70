"""A file's text, however it was saved or handed over."""

import codecs
import os
import queue
import threading
from typing import NamedTuple

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import size

LARGEST = 1 << 20
LONGEST_WAIT = 60

_STDIN = ("-", "/dev/stdin")
# UTF-32's little-endian mark starts with UTF-16's, so it goes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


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
    try:
        data = _read_in_time(path, largest + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.", "Give the path of a readable file.") from None
    if len(data) > largest:
        raise UsageError(f"{name} is larger than {size(largest)}.", "Check that it is the file you meant, or split it.")
    return _decode(data, name).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _read_in_time(path: str, limit: int) -> bytes:
    """In a thread, since opening or reading a pipe that nobody writes to blocks for ever."""
    answers: queue.SimpleQueue[bytes | OSError] = queue.SimpleQueue()

    def read() -> None:
        try:
            answers.put(_read(path, limit))
        except OSError as error:
            answers.put(error)
        except ValueError:
            answers.put(OSError(0, "That is not a path"))

    threading.Thread(target=read, daemon=True).start()
    try:
        answer = answers.get(timeout=LONGEST_WAIT)
    except queue.Empty:
        raise UsageError(
            f"{shown_name(path)} did not end within {LONGEST_WAIT}s.", "Check the program that writes to this pipe."
        ) from None
    if isinstance(answer, OSError):
        raise answer
    return answer


def _read(path: str, limit: int) -> bytes:
    data = bytearray()
    with open(os.dup(0) if path in _STDIN else os.path.expanduser(path), "rb", buffering=0) as file:
        while len(data) < limit and (piece := file.read(limit - len(data))):
            data += piece
    return bytes(data)


def _decode(data: bytes, name: str) -> str:
    encoding = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)
    # With no mark, YAML tells UTF-16 by the zero byte in the first character.
    encoding = encoding or {0: "utf-16-be", 1: "utf-16-le"}.get(data.find(0, 0, 2), "utf-8")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise Position(name, line).error(
            f"byte 0x{data[error.start]:02x} is not {encoding.upper()} text.", "Save the file as UTF-8."
        ) from None
