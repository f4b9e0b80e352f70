"""What all pods of one wait share: its end, how often the work is still to be done, and which of them are ready."""

import threading
from collections.abc import Callable

from kubectl_safedebug.base.concurrency import Cancellation, Deadline
from kubectl_safedebug.base.errors import DeadlineExceeded
from kubectl_safedebug.base.text import format_duration
from kubectl_safedebug.model.request import Request


class Vigil:
    def __init__(self, request: Request) -> None:
        self._request, self._lock = request, threading.Lock()
        self.times = 0
        self.deadline = Deadline.after(request.when_timeout, Cancellation())
        """It is cancelled once there is no more to wait for. Work that has begun goes on."""
        self.readiness: dict[object, Callable[[], bool]] = {}
        """Of the pods that are being watched."""

    @property
    def is_over(self) -> bool:
        return self.deadline.expired or self.deadline.cancellation.cancelled

    def claim(self) -> int | None:
        """The number of this time, or None if the work has been done often enough."""
        with self._lock:
            if self.times >= self._request.times:
                return None
            self.times += 1
            if self.times == self._request.times:
                self.deadline.cancellation.cancel()
            return self.times

    def is_last_ready(self, pod: object) -> bool:
        pods = self.readiness.copy()
        return len(pods) > 1 and [each for each, is_ready in pods.items() if is_ready()] == [pod]

    def disappointment(self) -> DeadlineExceeded | None:
        if self.times >= self._request.times or not self.deadline.expired:
            return None
        what, within = " or ".join(self._request.when), format_duration(self._request.when_timeout)
        often = f"held only {self.times} of {self._request.times} times" if self.times else "did not hold"
        fix = "samples.svg shows how near it came. Give a longer --when-timeout, or a lower amount."
        return DeadlineExceeded(f"{what} {often} within {within}.", fix, "never-happened")
