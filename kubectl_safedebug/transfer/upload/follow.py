"""`--watch`: pushing again whatever changes locally. Nothing is ever deleted in the container."""

import os
import re
import stat
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver
from watchdog.observers.polling import PollingObserver

from kubectl_safedebug.base.concurrency import Cancellation
from kubectl_safedebug.base.errors import Cancelled, SafedebugError
from kubectl_safedebug.base.process import Executor
from kubectl_safedebug.base.text import some_of
from kubectl_safedebug.model.events import Caution, Event, Notice, Notify, TransferProgress
from kubectl_safedebug.transfer.specs import PushSpec
from kubectl_safedebug.transfer.upload.push import push_sources
from kubectl_safedebug.transfer.upload.sources import Source, look_at, walk

_TICK = 0.05
_QUIET = 0.1
"""A save is often several writes and a rename, so a file is pushed once it has been left alone for this long."""
_LONGEST_WAIT = 1.0
_WHILE_OPEN = 5
"""A file that was written and not yet closed may be half done, so it gets this many times as long."""
_PAUSE_AFTER_FAILURE = 2.0
_EDITOR_SCRATCH = re.compile(r"(~|/\.[^/]*\.sw[a-px]|/\.#[^/]*|___jb_(tmp|old)___)\Z")
_EVENTS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileClosedEvent,
    events.FileAttribEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]


class Follower:
    def __init__(self, place: Executor, specs: Sequence[PushSpec], notify: Notify) -> None:
        self._place = place
        self._notify = notify
        self._watches = [_Watch(spec, notify) for spec in specs]
        self._stopping = Cancellation()
        self._thread = threading.Thread(target=self._follow, name="follow", daemon=True)

    def start(self) -> None:
        """Every change from now on is pushed."""
        for watch in self._watches:
            watch.open()
        self._thread.start()

    def stop(self) -> None:
        self._stopping.cancel()
        if self._thread.is_alive():
            self._thread.join(5)
        for watch in self._watches:
            watch.close()

    def _follow(self) -> None:
        while not self._stopping.wait(_TICK):
            for watch in self._watches:
                watch.reopen_if_replaced()
                if changed := watch.take_settled():
                    self._push(watch, changed)

    def _push(self, watch: "_Watch", changed: list[str]) -> None:
        spec = watch.spec
        try:
            if sources := _sources(spec.local, changed):
                push_sources(self._place, spec, sources.__iter__, self._stopping, self._without_bars)
                if files := [spec.remote + each.inside for each in sources if not stat.S_ISDIR(each.facts.st_mode)]:
                    self._notify(Notice(f"Pushed {some_of(files)}"))
            watch.retrying = False
        except Cancelled:
            return
        except SafedebugError as error:
            # If the connection failed, not the files, they are sent once it is back.
            may_pass = isinstance(error.__cause__, SafedebugError)
            if not (may_pass and watch.retrying):
                self._notify(Caution(f"A change was not pushed. {error.message} {error.fix}"))
            watch.retrying = may_pass
            if may_pass:
                for inside in changed:
                    watch.note(inside)
                self._stopping.wait(_PAUSE_AFTER_FAILURE)

    def _without_bars(self, event: Event) -> None:
        if not isinstance(event, TransferProgress):
            self._notify(event)


def _sources(top: Path, changed: list[str]) -> list[Source]:
    """What changed and is still there, with the folders that lead to it."""
    found: dict[str, Source] = {}
    for inside in sorted(changed):
        if inside not in found and top.exists():
            with suppress(FileNotFoundError, NotADirectoryError):
                if below := list(walk(top, inside)):
                    above = [look_at(top, inside[: slash.start()]) for slash in re.finditer("/", inside)]
                    found.update((source.inside, source) for source in above + below)
    return list(found.values())


class _Change(NamedTuple):
    first: float
    last: float
    patience: int

    def settled(self, now: float) -> bool:
        return now - self.last >= _QUIET * self.patience or now - self.first >= _LONGEST_WAIT * self.patience


class _Handler(events.FileSystemEventHandler):
    def __init__(self, handle: Callable[[events.FileSystemEvent], None]) -> None:
        self._handle = handle

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        self._handle(event)


class _Watch:
    """The changes under one local path."""

    def __init__(self, spec: PushSpec, notify: Notify) -> None:
        self.spec = spec
        self.retrying = False
        self._notify = notify
        self._lock = threading.Lock()
        self._changes: dict[str, _Change] = {}
        self._observer: BaseObserver | None = None
        self._real = ""
        self._watched: tuple[str, str, int] | None = None

    def _locate(self) -> tuple[str, str, int] | None:
        """The real path, and the folder to watch with its inode. For a file that is its folder: saving may rename."""
        real = os.path.realpath(self.spec.local)
        try:
            folder = real if stat.S_ISDIR(os.stat(real).st_mode) else os.path.dirname(real)
            return real, folder, os.stat(folder).st_ino
        except OSError:
            return None

    def open(self) -> None:
        self._watched = self._locate()
        if not self._watched:
            return
        self._real, folder, _ = self._watched
        for observer in (Observer(), PollingObserver(timeout=0.5)):
            try:
                observer.schedule(_Handler(self._handle), folder, recursive=folder == self._real, event_filter=_EVENTS)
                observer.start()
            except OSError as error:
                observer.stop()
                self._notify(Notice(f"Cannot be told of changes in {folder} ({error.strerror}); polling instead."))
            else:
                self._observer = observer
                return

    def close(self) -> None:
        observer, self._observer = self._observer, None
        if observer:
            observer.stop()

    def reopen_if_replaced(self) -> None:
        """A build may delete its output folder and make it anew, which ends the system's watch on it."""
        if (now := self._locate()) and now != self._watched:
            self.close()
            self.open()
            self.note("")

    def _handle(self, event: events.FileSystemEvent) -> None:
        path = os.fsdecode(event.dest_path or event.src_path)
        still_open = event.event_type == events.EVENT_TYPE_MODIFIED
        if event.event_type == events.EVENT_TYPE_DELETED:
            if (watched := self._watched) and path == watched[1]:
                self._watched = None
        elif path == self._real or event.event_type == events.EVENT_TYPE_EVENTS_LOST:
            self.note("", still_open=still_open)
        elif path.startswith(self._real + os.sep):
            inside = path[len(self._real) :].replace(os.sep, "/")
            if not _EDITOR_SCRATCH.search(inside):
                self.note(inside, still_open=still_open)

    def note(self, inside: str, *, still_open: bool = False) -> None:
        now = time.monotonic()
        with self._lock:
            first = self._changes[inside].first if inside in self._changes else now
            self._changes[inside] = _Change(first, now, _WHILE_OPEN if still_open else 1)

    def take_settled(self) -> list[str]:
        now = time.monotonic()
        with self._lock:
            settled = [inside for inside, change in self._changes.items() if change.settled(now)]
            for inside in settled:
                del self._changes[inside]
        return settled
