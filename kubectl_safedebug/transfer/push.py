"""Copying a file or a folder into a container. Each file appears there whole, or not at all."""

import os
import stat
import tarfile
import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path

from kubectl_safedebug.base.deadline import Cancellation, Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.process import Executor
from kubectl_safedebug.base.text import last_lines
from kubectl_safedebug.model.events import Caution, Notify
from kubectl_safedebug.transfer import remote
from kubectl_safedebug.transfer.progress import Progress, some_of
from kubectl_safedebug.transfer.sources import Source, opened, unreadable, walk
from kubectl_safedebug.transfer.specs import PushSpec, parse_push

_BLOCK = 4096
_ELSEWHERE = "Push to a folder such as /tmp or /dev/shm, or mount a volume with --mount VOLUME:PATH:rw."
_REFUSALS = (
    (b"Read-only file system", "read-only", _ELSEWHERE),
    (b"Permission denied", "read-only", f"The debug container's user may not write there. {_ELSEWHERE}"),
    (b"No space left", "remote-full", "Push less, or to a volume with room, mounted with --mount VOLUME:PATH:rw."),
    (b"resource busy", "read-only", f"A mounted file, such as /etc/hosts, cannot be replaced. {_ELSEWHERE}"),
    (b"directory", "copy-failed", "A file and a folder cannot replace each other. Push to another path."),
)
_turns: "weakref.WeakValueDictionary[int, threading.Lock]" = weakref.WeakValueDictionary()
_turns_lock = threading.Lock()

Sources = Callable[[], Iterator[Source]]
"""Gives the top, and then each folder before what it holds. Called for each pass, so that no list need be kept."""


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
    try:
        with _turn(place, deadline):
            remote.Retries(f"Pushing {spec.local}", deadline, notify).run(
                lambda: _attempt(place, spec, sources(), progress, deadline)
            )
        whole = True
    finally:
        progress.finish(whole=whole)


@contextmanager
def _turn(place: Executor, deadline: Deadline) -> Generator[None, None, None]:
    """One push to a place at a time, or a slow one could bury a later save of the same file."""
    with _turns_lock:
        lock = _turns.setdefault(id(place), threading.Lock())
    while not lock.acquire(timeout=0.1):
        deadline.raise_if_cancelled()
    try:
        yield
    finally:
        lock.release()


def _attempt(
    place: Executor, spec: PushSpec, sources: Iterator[Source], progress: Progress, deadline: Deadline
) -> None:
    top = next(sources)
    kind = "folder" if stat.S_ISDIR(top.facts.st_mode) else "file"
    name = os.fsencode(spec.local.name).decode(errors="replace")
    command = remote.shell("unpack.sh", kind, spec.remote, name, f".safedebug-{os.urandom(6).hex()}", spec.notes or "-")
    progress.done = 0
    with remote.running(place, command, deadline, stdin=True) as output:
        with suppress(BrokenPipeError), closing(_archive(chain([top], sources), progress.advance, deadline)) as pieces:
            output.send(pieces)
        exit_code = output.finish()
    if exit_code != 0:
        for sign, code, fix in _REFUSALS:
            if sign in output.errors:
                message = f"Cannot push to {spec.remote} in {place.name}: {last_lines(output.errors, 1)}"
                raise SafedebugError(code, message, fix)
        raise output.failure(f"Pushing {spec.local}")


def _archive(
    sources: Iterator[Source], advance: Callable[[int], None], deadline: Deadline
) -> Generator[bytes, None, None]:
    for source in sources:
        try:
            if not source.special:
                yield from _member(source, advance, deadline)
        except OSError as error:
            if not (source.inside and isinstance(error, FileNotFoundError)):
                raise unreadable(source.path, error.strerror) from error
    yield tarfile.TarInfo("whole").tobuf() + bytes(2 * tarfile.BLOCKSIZE)


def _member(source: Source, advance: Callable[[int], None], deadline: Deadline) -> Iterator[bytes]:
    header = tarfile.TarInfo("top" + source.inside)
    header.mode, header.mtime = source.facts.st_mode & 0o777, max(0, int(source.facts.st_mtime))
    if stat.S_ISDIR(source.facts.st_mode):
        # Without these bits, its files could be neither moved into place nor updated.
        header.type, header.mode = tarfile.DIRTYPE, header.mode | 0o700
    elif stat.S_ISLNK(source.facts.st_mode):
        header.type, header.linkname = tarfile.SYMTYPE, os.readlink(source.path)
    if not header.isreg():
        yield header.tobuf(tarfile.GNU_FORMAT)
        return
    with opened(source, deadline) as (header.size, pieces):
        yield header.tobuf(tarfile.GNU_FORMAT)
        for piece in pieces:
            advance(len(piece))
            yield piece
    yield bytes(-header.size % tarfile.BLOCKSIZE)
