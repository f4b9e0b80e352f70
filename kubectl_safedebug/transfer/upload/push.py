"""Copying a file or a folder into a container. Each file appears there whole, or not at all."""

import os
import stat
import threading
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

from kubectl_safedebug.base.deadline import Cancellation, Deadline
from kubectl_safedebug.base.process import Executor
from kubectl_safedebug.base.text import some_of
from kubectl_safedebug.model.events import Caution, Notify
from kubectl_safedebug.transfer import remote
from kubectl_safedebug.transfer.progress import Progress
from kubectl_safedebug.transfer.specs import PushSpec, parse_push
from kubectl_safedebug.transfer.upload.sources import unreadable, walk
from kubectl_safedebug.transfer.upload.upload import Sources, Upload

_BLOCK = 4096
_turns: "weakref.WeakValueDictionary[int, threading.Lock]" = weakref.WeakValueDictionary()
_turns_lock = threading.Lock()


def check_readable(spec: PushSpec) -> None:
    for path, _ in planned_files(spec):
        if not os.access(path, os.R_OK) and (path == spec.local or not path.is_symlink()):
            raise unreadable(path, "Permission denied")


def planned_files(spec: PushSpec) -> Iterator[tuple[Path, str]]:
    """Each local file or link, and where it would go."""
    for source in walk(spec.local):
        if not (source.special or stat.S_ISDIR(source.facts.st_mode)):
            yield source.path, spec.remote + source.inside


def push_sizes(pushes: Iterable[str]) -> list[tuple[str, int]]:
    """Each destination, and the room that it takes: in whole blocks, since small files take more than their bytes."""
    return [
        (spec.remote, sum(-(-source.facts.st_size // _BLOCK) * _BLOCK for source in walk(spec.local)))
        for spec in map(parse_push, pushes)
    ]


def push(place: Executor, spec: PushSpec, cancellation: Cancellation, notify: Notify) -> None:
    push_sources(place, spec, lambda: walk(spec.local), cancellation, notify)


def push_sources(place: Executor, spec: PushSpec, sources: Sources, cancellation: Cancellation, notify: Notify) -> None:
    total, special = 0, []
    for source in sources():
        if source.special:
            special.append(str(source.path))
        elif stat.S_ISREG(source.facts.st_mode):
            total += source.facts.st_size
    if special:
        notify(Caution(f"Skipped, as pipes, sockets or devices: {some_of(special)}"))
    deadline = Deadline(cancellation=cancellation)
    progress, whole = Progress(f"push {spec.local}", total, notify), False
    upload = Upload(place, spec, sources, progress, deadline)
    try:
        with deadline.holding(_turn(place)):
            remote.Retries(f"Pushing {spec.local}", deadline, notify).run(upload.attempt, lambda: upload.arrived)
        whole = True
    finally:
        if not whole:
            upload.give_up()
        progress.finish(whole=whole)


def _turn(place: Executor) -> "threading.Lock":
    """Allows one push to a place at a time, or a slow one could bury a later save of the same file."""
    with _turns_lock:
        return _turns.setdefault(id(place), threading.Lock())
