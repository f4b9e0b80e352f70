"""Progress. The engine never prints: it hands these to one callback, from any thread."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from kubectl_safedebug.model.outcome import Outcome, StepResult


@dataclass(frozen=True)
class Event:
    pod: str = field(default="", kw_only=True, compare=False, repr=False)
    """In a request for many pods: `POD`, or `CONTEXT/POD` over several clusters."""


@dataclass(frozen=True)
class Notice(Event):
    """Something worth knowing. `-q` hides it."""

    text: str


@dataclass(frozen=True)
class Caution(Event):
    """A warning: the run goes on, but the user should read this."""

    text: str


@dataclass(frozen=True)
class NamespacesUnreadable(Caution):
    names: tuple[str, ...]
    """`*` stands for those that could not even be named."""


@dataclass(frozen=True)
class ContainerProgress(Event):
    container: str
    state: Literal["adding", "waiting", "ready", "failed"]
    detail: str = ""


@dataclass(frozen=True)
class TransferProgress(Event):
    label: str
    done: int
    total: int | None = None
    finished: bool = False


@dataclass(frozen=True)
class StepProgress(Event):
    name: str
    result: StepResult | None = None
    """None as it begins."""


@dataclass(frozen=True)
class PodsFound(Event):
    count: int
    states: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The readiness and restarts of those that came from a list, by name."""


@dataclass(frozen=True)
class PodProgress(Event):
    """Comes when the work on a pod begins, and when it is over. The latter comes alone if it never began."""

    outcome: Callable[[], Outcome[object]]
    finished: bool


Notify = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The callback of a caller that wants no progress."""
