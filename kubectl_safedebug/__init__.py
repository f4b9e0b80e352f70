"""Debug production pods: checked first, bounded waits, true exit codes, nothing left running.

The names in `__all__` are the public API. They load on first use, so that `--help` stays quick.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from kubectl_safedebug.api import Session, debug, resume
    from kubectl_safedebug.base.deadline import Cancellation
    from kubectl_safedebug.base.errors import Cancelled, ConnectionLost, DeadlineExceeded, SafedebugError, UsageError
    from kubectl_safedebug.base.events import Caution, Notice
    from kubectl_safedebug.base.options import Sidecar
    from kubectl_safedebug.base.outcome import CollectedFile, Result

__all__ = [
    "Cancellation",
    "Cancelled",
    "Caution",
    "CollectedFile",
    "ConnectionLost",
    "DeadlineExceeded",
    "Notice",
    "Result",
    "SafedebugError",
    "Session",
    "Sidecar",
    "UsageError",
    "debug",
    "resume",
]

_HOMES = ("base.errors", "base.options", "base.outcome", "base.events", "base.deadline", "api")


def __getattr__(name: str) -> object:
    if name in __all__:
        for home in _HOMES:
            if found := getattr(importlib.import_module(f"{__name__}.{home}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
