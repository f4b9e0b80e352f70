"""`format`: whether a saved file is whole, what matters in it, and what opens it. It may hold anything."""

import importlib
import struct
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from kubectl_safedebug.base.text import printable


class Format(NamedTuple):
    """Its reader is the module of the same name, whose `summary` raises Damaged."""

    opens_with: str = ""
    all_or_nothing: bool = False
    """Whether a part of it is of no use."""
    holds: str = ""
    """Why it must not be shared unread."""


FORMATS = {
    "text": Format(),
    "csv": Format("any spreadsheet"),
    "threads": Format("any editor"),
    "pcap": Format("Wireshark, or `tcpdump -nr`", holds="what was sent, passwords included"),
    "hprof": Format("Eclipse MAT or VisualVM", True, "all of the application's data and secrets"),
    "jfr": Format("JDK Mission Control, or `jfr print`", True, "the JVM's environment variables"),
    "flamegraph": Format("a web browser", True),
}


class Damaged(Exception):
    """Its text completes "The file ..."."""


def summarize(format: str, path: Path, rewritten: Callable[[], object] = lambda: None) -> str:
    """Raises Damaged. Calls `rewritten` if the file's parts had to be put in order."""
    if not path.stat().st_size:
        raise Damaged("is empty")
    reader = importlib.import_module(f"{__name__}.{format}")
    try:
        if hasattr(reader, "put_in_order") and reader.put_in_order(path):
            rewritten()
        return printable(reader.summary(path)).rstrip()
    except (struct.error, LookupError, ValueError, OverflowError, RecursionError) as error:
        raise Damaged(f"is cut short, or is not in the format {format}") from error
