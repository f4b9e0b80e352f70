"""Progress, and the caller's hooks. The engine never prints: it hands events to one callback, from any thread."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

from kubectl_safedebug.base.concurrency import Cancellation
from kubectl_safedebug.base.errors import Cancelled
from kubectl_safedebug.model.outcome import Outcome, StepResult, Trigger


@dataclass(frozen=True)
class Event:
    pod: str = field(default="", kw_only=True, compare=False, repr=False)
    """In a request for many pods: `POD`, or `CONTEXT/POD` over several clusters."""


@dataclass(frozen=True)
class Notice(Event):
    """Something worth knowing. `-q` hides it."""

    text: str


class Fact(Notice):
    """A notice that can wait. Off a terminal, several share one line."""


class Change(Notice):
    """Something has changed during a wait. It is shown at once, also off a terminal."""


@dataclass(frozen=True)
class Triggered(Change):
    """A condition holds, and the work begins."""

    trigger: Trigger


@dataclass(frozen=True)
class Waiting(Event):
    """How a wait stands, at each look."""

    text: str
    nearness: float | None
    """From 0 to 1, where a condition is met."""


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
    error: str = ""
    """The message of the error that the step ends in, which its result's `problem` repeats."""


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


@dataclass(frozen=True)
class Hooks:
    notify: Notify = ignore
    cancellation: Cancellation = field(default_factory=Cancellation)
    consent: Callable[[str], bool] | None = None
    """Asked whether to accept a possible harm. Without it, only `force` does."""

    def about(self, pod: str) -> "Hooks":
        return replace(self, notify=lambda event: self.notify(replace(event, pod=pod))) if pod else self

    @contextmanager
    def guarded(self) -> Iterator["Hooks"]:
        """Hooks whose `notify` cannot break off a clean-up. Its exception cancels the work, and is raised after it."""
        own, raised = Cancellation(), list[Exception]()

        def notify(event: Event) -> None:
            try:
                self.notify(event)
            except Exception as error:
                raised.append(error)
                own.cancel()

        with own.following(self.cancellation):
            try:
                yield Hooks(notify, own, self.consent)
            except Exception as error:
                if not raised:
                    raise
                raise raised[0] from (None if isinstance(error, Cancelled) else error)
        if raised:
            raise raised[0]
