"""Blocking work: the deadline that every such call takes, its cancellation, its threads and its clean-up."""

import math
import os
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from kubectl_safedebug.base.errors import Cancelled, DeadlineExceeded, SafedebugError

T = TypeVar("T")


class Cancellation:
    """A switch that any thread may throw, once, to end the calls that wait under it."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self._lock = threading.RLock()
        self._wakers: list[Callable[[], object]] = []
        self.by_keyboard = False
        """Whether the cancellation stands for Ctrl-C, which a running command is to get too."""

    @property
    def cancelled(self) -> bool:
        return self._event.is_set()

    def cancel(self) -> None:
        with self._lock:
            self._event.set()
            for wake in list(self._wakers):
                wake()

    def wait(self, seconds: float | None) -> bool:
        return self._event.wait(seconds)

    def following(self, other: "Cancellation") -> AbstractContextManager[None]:
        """Inside the block, be cancelled when `other` is."""

        def follow() -> None:
            self.by_keyboard = other.by_keyboard
            self.cancel()

        return other.waking(follow)

    @contextmanager
    def waking(self, wake: Callable[[], object]) -> Iterator[None]:
        """Call `wake`, which must not block or raise, if cancelled before or inside the block. Never after it."""
        with self._lock:
            self._wakers.append(wake)
            if self.cancelled:
                wake()
        try:
            yield
        finally:
            with self._lock:
                self._wakers.remove(wake)


@dataclass(frozen=True)
class Deadline:
    """A moment on the monotonic clock. Whoever sees it pass raises, since only they know what was last seen."""

    at: float = math.inf
    cancellation: Cancellation = field(default_factory=Cancellation)

    @classmethod
    def after(cls, seconds: float | None, cancellation: Cancellation | None = None) -> "Deadline":
        return cls(math.inf if seconds is None else time.monotonic() + seconds, cancellation or Cancellation())

    def within(self, seconds: float | None) -> "Deadline":
        """This deadline or one in `seconds`, whichever comes first."""
        return self if seconds is None else Deadline(min(self.at, time.monotonic() + seconds), self.cancellation)

    @property
    def expired(self) -> bool:
        return time.monotonic() >= self.at

    def remaining(self, at_most: float = 86400) -> float:
        """Seconds left. Always finite, so that it suits any timeout argument."""
        return max(0.0, min(self.at - time.monotonic(), at_most))

    def raise_if_cancelled(self) -> None:
        if self.cancellation.cancelled:
            raise Cancelled

    def sleep(self, seconds: float) -> None:
        """Sleep, but not past the deadline. Raises Cancelled."""
        self.cancellation.wait(self.remaining(seconds))
        self.raise_if_cancelled()

    @contextmanager
    def holding(self, lock: "threading.Lock", timed_out: Callable[[], Exception] = TimeoutError) -> Iterator[None]:
        """`with lock`, but the wait for it ends in Cancelled, or at the deadline in what `timed_out` makes."""
        while not lock.acquire(timeout=self.remaining(0.1)):
            self.raise_if_cancelled()
            if self.expired:
                raise timed_out()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def as_cancellation(self) -> Iterator[Cancellation]:
        """Gives a switch that is thrown at this deadline, for work that limits only its stalls by itself."""
        own = Cancellation()
        timer = threading.Timer(self.remaining(threading.TIMEOUT_MAX), own.cancel)
        timer.daemon = True
        timer.start()
        try:
            with own.following(self.cancellation):
                yield own
        except Cancelled:
            self.raise_if_cancelled()
            raise DeadlineExceeded("Time ran out.", "Allow more time.") from None
        finally:
            timer.cancel()


def backoff(first: float = 0.1, longest: float = 5.0, factor: float = 2.0) -> Iterator[float]:
    """Pauses that grow exponentially, with jitter so that many clients do not return together."""
    pause = first
    while True:
        yield pause * random.uniform(0.6, 1.0)
        pause = min(pause * factor, longest)


def in_background(work: Callable[[], T]) -> Future[T]:
    """`work` must have a deadline of its own."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def in_parallel(work: Callable[[T], object], items: Iterable[T]) -> list[SafedebugError]:
    """Waits for all, and returns the failures of ours. Any other is raised."""
    errors = [future.exception() for future in [in_background(partial(work, item)) for item in items]]
    for error in errors:
        if error and not isinstance(error, SafedebugError):
            raise error
    return [error for error in errors if isinstance(error, SafedebugError)]


class Cleanup(ExitStack[bool | None]):
    """An ExitStack that only its own process unwinds. A forked child shares our sockets, and must leave them alone."""

    def __init__(self) -> None:
        super().__init__()
        self._owner = os.getpid()

    @property
    def inherited(self) -> bool:
        return os.getpid() != self._owner

    def __exit__(self, *details: Any) -> bool | None:
        return None if self.inherited else super().__exit__(*details)
