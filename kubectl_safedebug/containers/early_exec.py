"""An exec that is opened while we still wait for something else. Its wrapper runs nothing without our go-ahead."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import NamedTuple

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.keeper.framing import Input
from kubectl_safedebug.kube.streams.stream import Stream, close_when_open

Opened = tuple[Stream, str]
"""With its nonce."""

_FRESH_SECONDS = 3
"""An older one may have been cut unnoticed, and a cut after the go-ahead fails the command."""
_REFUSAL_SECONDS = 0.02
"""An attach to a container that does not run yet is accepted, and fails within this time."""


class ComingCommand(NamedTuple):
    command: Sequence[str]
    stdin: bool = False
    terminal: bool = False


class EarlyExec:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._opened: dict[tuple[tuple[str, ...], Input], tuple[Future[Stream], str, Deadline]] = {}

    def open(self, command: Sequence[str], input: Input, nonce: str, opener: Callable[[], Stream]) -> None:
        with self._lock:
            if (key := (tuple(command), input)) not in self._opened:
                self._opened[key] = in_background(opener), nonce, Deadline.after(_FRESH_SECONDS)

    def take(self, command: Sequence[str], input: Input) -> Opened | None:
        with self._lock:
            if not (found := self._opened.pop((tuple(command), input), None)):
                return None
        opening, nonce, fresh = found
        if fresh.expired:
            close_when_open(opening)
            return None
        try:
            return opening.result(), nonce
        except SafedebugError:
            return None

    def close(self) -> None:
        with self._lock:
            unused, self._opened = self._opened, {}
        for opening, _, _ in unused.values():
            close_when_open(opening)

    @contextmanager
    def unless_refused(self, begin: Callable[[], object]) -> Iterator[None]:
        """Around a greeting: calls `begin` once that seems to have reached a container that runs."""
        timer = threading.Timer(_REFUSAL_SECONDS, begin)
        timer.daemon = True
        timer.start()
        try:
            yield
        except BaseException:
            timer.cancel()
            timer.join()
            self.close()
            raise
        timer.cancel()
        timer.join()
