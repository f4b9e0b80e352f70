"""The values that go into the engine and come out of it. These names of `base` are part of them, or word them."""

from kubectl_safedebug.base.concurrency import Cancellation, Deadline
from kubectl_safedebug.base.errors import FAILED, TIMED_OUT, Cancelled, SafedebugError, UnknownName, UsageError, as_ours
from kubectl_safedebug.base.process import STDERR, STDOUT, Sink
from kubectl_safedebug.base.text import (
    counted,
    format_duration,
    nearest,
    printable,
    size,
    some_of,
    suggestion,
    timestamp,
)

__all__ = [
    "FAILED",
    "STDERR",
    "STDOUT",
    "TIMED_OUT",
    "Cancellation",
    "Cancelled",
    "Deadline",
    "SafedebugError",
    "Sink",
    "UnknownName",
    "UsageError",
    "as_ours",
    "counted",
    "format_duration",
    "nearest",
    "printable",
    "size",
    "some_of",
    "suggestion",
    "timestamp",
]
