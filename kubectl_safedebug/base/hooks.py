"""The caller's side of a debug session: where progress goes, who gives consent, and how to end it early."""

from collections.abc import Callable
from dataclasses import dataclass, field

from kubectl_safedebug.base.deadline import Cancellation
from kubectl_safedebug.base.events import Notify, ignore


@dataclass(frozen=True)
class Hooks:
    notify: Notify = ignore
    cancellation: Cancellation = field(default_factory=Cancellation)
    consent: Callable[[str], bool] | None = None
    """Asked whether to accept a possible harm. Without it, only `force` does."""
