"""Waiting out trouble that may pass."""

import math
import threading
import time

from kubectl_safedebug.base.deadline import Deadline, backoff
from kubectl_safedebug.base.errors import DeadlineExceeded, SafedebugError
from kubectl_safedebug.kube.errors import Busy, Unreachable
from kubectl_safedebug.model.events import Event, Notice, Notify

_WITHOUT_A_DEADLINE = 300
_WORTH_REPEATING_AFTER = 60


def deduplicated(notify: Notify) -> Notify:
    """Requests that go out together meet the same trouble, and one notice of it is enough."""
    lock = threading.RLock()
    said: dict[Event, float] = {}

    def once(event: Event) -> None:
        with lock:
            if time.monotonic() - said.get(event, -math.inf) > _WORTH_REPEATING_AFTER:
                notify(event)
                said[event] = time.monotonic()

    return once


class RetryPauses:
    """The pauses between the attempts at one thing. Says what we wait for, once for each cause."""

    def __init__(self, deadline: Deadline, notify: Notify) -> None:
        self.deadline = deadline.within(_WITHOUT_A_DEADLINE) if math.isinf(deadline.at) else deadline
        self._notify = notify
        self._pauses = backoff()
        self._said: set[str] = set()
        self._last: SafedebugError | None = None
        self._attempt_began = time.monotonic()

    def wait(self, error: SafedebugError) -> None:
        """Pause before the next attempt, or raise DeadlineExceeded with what was last seen."""
        # An attempt that the deadline cut off at once says less than the one before it.
        if not (self._last and self.deadline.expired and time.monotonic() - self._attempt_began < 2):
            self._last = error
        if not self.deadline.expired:
            if error.message not in self._said:
                self._said.add(error.message)
                self._notify(Notice(f"{error.message.rstrip('.')}. Trying again."))
            self.deadline.sleep(next(self._pauses) + (error.retry_after if isinstance(error, Busy) else 0))
        if self.deadline.expired:
            last = self._last or error
            code = last.code if isinstance(last, Unreachable) else "timeout"
            raise DeadlineExceeded(f"Time ran out. {last.message}", last.fix, code) from None
        self._attempt_began = time.monotonic()
