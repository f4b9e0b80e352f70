"""Progress. The engine never prints: it hands these to one callback, from any thread."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from kubectl_safedebug.base.outcome import StepResult


@dataclass(frozen=True)
class Notice:
    """Something worth knowing. `-q` hides it."""

    text: str


@dataclass(frozen=True)
class Caution:
    """A warning: the run goes on, but the user should read this."""

    text: str


@dataclass(frozen=True)
class ContainerProgress:
    container: str
    state: Literal["adding", "waiting", "ready", "failed"]
    detail: str = ""


@dataclass(frozen=True)
class TransferProgress:
    label: str
    done: int
    total: int | None = None
    finished: bool = False


@dataclass(frozen=True)
class StepFinished:
    result: StepResult


Event = Notice | Caution | ContainerProgress | TransferProgress | StepFinished
Notify = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The callback of a caller that wants no progress."""
