"""What the user is told about a transfer, no more often and no longer than a display can use."""

import time

from kubectl_safedebug.model.events import Notify, TransferProgress

_INTERVAL = 0.1


class Progress:
    def __init__(self, label: str, total: int, notify: Notify) -> None:
        self.done = 0
        self._label = label
        self._total = total
        self._notify = notify
        self._due = 0.0
        self._furthest = 0

    def advance(self, count: int) -> None:
        self.done += count
        self._furthest = max(self._furthest, self.done)
        if (now := time.monotonic()) >= self._due:
            self._due = now + _INTERVAL
            self._notify(TransferProgress(self._label, self.done, max(self._total, self.done)))

    def finish(self, *, whole: bool) -> None:
        """Takes the bar down, if there is one. After a failure `total` is None."""
        if whole:
            self._notify(TransferProgress(self._label, self.done, self.done, finished=True))
        elif self._due:
            self._notify(TransferProgress(self._label, self._furthest, None, finished=True))
