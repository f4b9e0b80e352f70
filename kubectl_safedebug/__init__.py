"""Debug production pods: checked first, bounded waits, true exit codes, nothing left running.

The names in `__all__` are the public API. They load on first use, so that `--help` stays quick.
"""

import importlib

# Importing `typing` for this would delay the moment from which the command survives a signal.
TYPE_CHECKING = False

__version__ = "0.1.0"

if TYPE_CHECKING:
    from kubectl_safedebug.api import debug, doctor, dry_run, each, recipe, repair, resume, sessions, stop
    from kubectl_safedebug.base.concurrency import Cancellation
    from kubectl_safedebug.base.errors import Cancelled, ConnectionLost, DeadlineExceeded, SafedebugError, UsageError
    from kubectl_safedebug.model.events import Caution, Notice, Triggered
    from kubectl_safedebug.model.outcome import (
        CollectedFile,
        Diagnosis,
        DryRun,
        Finding,
        Outcome,
        RecipeResult,
        Repair,
        Result,
        StepResult,
        Trigger,
    )
    from kubectl_safedebug.model.request import Sidecar
    from kubectl_safedebug.plan.status.sessions import FoundSession
    from kubectl_safedebug.session.running_command import RunningCommand
    from kubectl_safedebug.session.session import Session

__all__ = [
    "Cancellation",
    "Cancelled",
    "Caution",
    "CollectedFile",
    "ConnectionLost",
    "DeadlineExceeded",
    "Diagnosis",
    "DryRun",
    "Finding",
    "FoundSession",
    "Notice",
    "Outcome",
    "RecipeResult",
    "Repair",
    "Result",
    "RunningCommand",
    "SafedebugError",
    "Session",
    "Sidecar",
    "StepResult",
    "Trigger",
    "Triggered",
    "UsageError",
    "debug",
    "doctor",
    "dry_run",
    "each",
    "recipe",
    "repair",
    "resume",
    "sessions",
    "stop",
]

# The quickest to load come first.
_HOMES = (
    *("base.errors", "base.concurrency", "model.request", "model.outcome", "model.events"),
    *("api", "plan.status.sessions", "session.running_command", "session.session"),
)


def __getattr__(name: str) -> object:
    if name in __all__:
        for home in _HOMES:
            if found := getattr(importlib.import_module(f"{__name__}.{home}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
