"""The latest state of one pod, however badly the watch behaves."""

import json
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from types import TracebackType

from kubectl_safedebug.base.concurrency import Deadline, backoff
from kubectl_safedebug.base.errors import Cancelled, ConnectionLost, SafedebugError
from kubectl_safedebug.kube.client import Client, resource_path
from kubectl_safedebug.kube.errors import ApiError, Busy, Unanswered, Unreachable
from kubectl_safedebug.kube.pods import reread
from kubectl_safedebug.kube.transport import Request
from kubectl_safedebug.model.events import Notice, Notify
from kubectl_safedebug.model.pod import Pod

_SILENCE = 15.0
_SILENCE_ONCE_CAUGHT_OUT = 2.0
"""A watch that has kept a change from us, as behind a buffering proxy, is not trusted for long again."""
_LONGEST_PAUSE = 2.0
_POLL = 0.5
_CATCH_UP_ATTEMPTS = 3
_HEALTHY_AFTER = 5.0
_ANY_VERSION = "0"
"""This version starts from the server's cache, which may lag. Naming none fails on some servers with an old etcd."""


class PodWatch:
    """Follows the pod from its own thread. `latest` never goes back in time."""

    def __init__(self, client: Client, pod: Pod, notify: Notify, silence: float = _SILENCE, keep: int = 0) -> None:
        self.latest = pod
        self.states = deque[Pod](maxlen=keep)
        """The last `keep` in order, with those from an outage if the server still has them."""
        self.gone = False
        """Whether the pod was deleted, or replaced by another of the same name."""
        self._client, self._notify = client, notify
        self._version = pod.version
        self._silence = silence
        self._polling = False
        self._said: set[str] = set()
        self._failure: Exception | None = None
        self._news = threading.Event()
        self._life = Deadline()
        threading.Thread(target=self._run, name="safedebug-watch", daemon=True).start()

    def __enter__(self) -> "PodWatch":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()

    def wait(self, seconds: float, deadline: Deadline) -> None:
        """Waits until the pod has changed since the last wait, or the time is up. Raises an error that cannot pass."""
        if not self._failure:
            with deadline.cancellation.waking(self.wake):
                self._news.wait(deadline.remaining(seconds))
            self._news.clear()
        deadline.raise_if_cancelled()
        if self._failure:
            raise self._failure

    def wake(self) -> None:
        self._news.set()

    def close(self) -> None:
        self._life.cancellation.cancel()

    def _run(self) -> None:
        pauses = backoff(0.05, _LONGEST_PAUSE)
        try:
            while not self.gone:
                began, asked_to_wait = time.monotonic(), 0.0
                try:
                    trusted = not self._polling and self._follow()
                except ConnectionLost as error:
                    trusted = False
                    asked_to_wait = self._note(error)
                if time.monotonic() - began > _HEALTHY_AFTER:
                    pauses = backoff(0.05, _LONGEST_PAUSE)
                self._life.sleep(_POLL if self._polling else max(next(pauses), asked_to_wait))
                if not (trusted or self.gone):
                    self._read_afresh()
        except Cancelled:
            pass
        except Exception as error:
            self._failure = error
            self.wake()

    def _follow(self) -> bool:
        """Follows one watch to its end. True if the next may simply go on from there."""
        heard, resuming = False, self._version != _ANY_VERSION
        try:
            for line in self._events(self._silence):
                if not self._take(line):
                    return False
                # A watch from any version opens with the present state, which says nothing of its health.
                heard, resuming = resuming, True
        except Unanswered:
            if self._read_afresh():
                self._silence = _SILENCE_ONCE_CAUGHT_OUT
            return True
        except ConnectionLost as error:
            if isinstance(error, Busy | Unreachable):
                raise
        except ApiError as error:
            if error.status == 410:
                self._version = _ANY_VERSION
            elif error.status != 401:
                self._polling = True
                self._notify(Notice(f"The pod cannot be watched ({error.status}), so it is polled."))
        return heard

    def _events(self, silence: float, **query: str) -> Iterator[bytes]:
        query |= {"watch": "true", "resourceVersion": self._version, "allowWatchBookmarks": "true"}
        query["fieldSelector"] = f"metadata.name={self.latest.name}"
        request = Request("GET", resource_path("pods", self.latest.namespace), query)
        return self._client.transport.lines(request, self._life, silence)

    def _catch_up(self, until: Pod) -> None:
        """Takes the states before that one, if it can. A buffering proxy passes them on when the watch ends."""
        for _ in range(_CATCH_UP_ATTEMPTS):
            if self._polling or self._version == _ANY_VERSION or not _is_older(self.latest, until):
                return
            with suppress(ConnectionLost, ApiError):
                for line in self._events(_SILENCE_ONCE_CAUGHT_OUT, timeoutSeconds="1"):
                    if not (self._take(line) and _is_older(self.latest, until)):
                        break

    def _take(self, line: bytes) -> bool:
        """False when this watch has nothing more to give."""
        try:
            event = json.loads(line)
            kind, pod = event["type"], Pod(event["object"])
            version = pod.version
        except (ValueError, LookupError, TypeError, AttributeError):
            return False
        if kind == "ERROR":
            self._version = _ANY_VERSION
            return False
        self._version = version or _ANY_VERSION
        if kind != "BOOKMARK" and pod.name == self.latest.name and not _is_older(pod, self.latest):
            self._publish(pod if pod.uid == self.latest.uid else None, deleted=kind == "DELETED")
        return not self.gone

    def _read_afresh(self) -> bool:
        """True if there was news."""
        before = self.latest.version
        try:
            pod = reread(self._client, self.latest, self._life.within(_SILENCE), retry=False)
            if self.states.maxlen and pod:
                self._catch_up(pod)
            self._publish(pod)
        except ConnectionLost as error:
            self._life.sleep(max(self._note(error), _POLL))
        if self.latest.version == before:
            return False
        self._version = self.latest.version
        return True

    def _publish(self, pod: Pod | None, *, deleted: bool = False) -> None:
        changed = pod is None or deleted or pod.version != self.latest.version
        self.latest = pod or self.latest
        self.gone = pod is None or deleted
        if changed:
            self.states.append(self.latest)
            self.wake()

    def _note(self, error: SafedebugError) -> float:
        """Say what we wait for, once. Returns the seconds that the server asked for."""
        self._life.raise_if_cancelled()
        if error.message not in self._said:
            self._said.add(error.message)
            self._notify(Notice(f"{error.message.rstrip('.')}. Still following the pod."))
        return min(error.retry_after, _SILENCE) if isinstance(error, Busy) else 0


def _is_older(pod: Pod, than: Pod) -> bool:
    return pod.version.isdecimal() and than.version.isdecimal() and int(pod.version) < int(than.version)
