"""The caller's side of a request: where progress goes, who gives consent, and how to end it early."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from kubectl_safedebug.base.deadline import Cancellation
from kubectl_safedebug.base.errors import Cancelled
from kubectl_safedebug.model.events import Event, Notify, ignore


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
