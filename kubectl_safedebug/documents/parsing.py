"""A user's file as text or as documents, however it was handed over."""

import os

from kubectl_safedebug.base.concurrency import in_background
from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import size
from kubectl_safedebug.base.yaml_loader import Node, Position, decode, parse

LARGEST = 1 << 20
LONGEST_WAIT = 60

_STDIN = ("-", "/dev/stdin")


def load_document(path: str, *, may_be_empty: bool = False) -> Node:
    first, *others = load_documents(path, may_be_empty=may_be_empty) or [Node(Position(path, 1), None)]
    if others:
        raise others[0].error("a second document starts here.", "Keep one document in this file.")
    return first


def load_documents(path: str, *, largest: int = LARGEST, strict: bool = True, may_be_empty: bool = False) -> list[Node]:
    """The documents that hold anything. Without `strict` the last of two equal keys wins, as in kubectl."""
    name = _shown_name(path)
    documents = [node for node in parse(read_text(path, largest), name, strict=strict) if node.value is not None]
    if not (documents or may_be_empty):
        raise UsageError(f"There is nothing in {name}.", "Check the path, or the program that wrote it.")
    return documents


def check_version(entries: dict[str, Node]) -> None:
    if "version" in entries and (version := entries["version"].text("version")) not in ("1", "1.0"):
        raise entries["version"].error(
            f"version {version[:20]!r} is not known to this release.", "Write `version: 1`, or upgrade the plugin."
        )


def _shown_name(path: str) -> str:
    return "standard input" if path in _STDIN else path


def read_text(path: str, largest: int = LARGEST) -> str:
    """The file is read once, so that a pipe works. Every line ends in a plain newline."""
    name = _shown_name(path)
    if path in _STDIN and os.isatty(0):
        raise UsageError("Standard input is a terminal, not a file.", "Pipe the file in, or give its path.")
    # A thread reads it, since opening or reading a pipe that nobody writes to blocks for ever.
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
    return decode(data, name)


def _read(path: str, limit: int) -> bytes:
    with open(os.dup(0) if path in _STDIN else os.path.expanduser(path), "rb") as file:
        return file.read(limit) or b""
