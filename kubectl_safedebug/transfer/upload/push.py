"""Copying a file or a folder into a container. Each file appears there whole, or not at all.

Files arrive in order, so the bytes that a cut has left in the stage say where to go on.
"""

import os
import stat
import tarfile
import threading
import weakref
from array import array
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

from kubectl_safedebug.base.concurrency import Cancellation, Deadline
from kubectl_safedebug.base.errors import ConnectionLost, SafedebugError
from kubectl_safedebug.base.process import Executor
from kubectl_safedebug.base.text import last_lines, some_of
from kubectl_safedebug.model.events import Caution, Notify
from kubectl_safedebug.transfer import remote
from kubectl_safedebug.transfer.remote import Progress
from kubectl_safedebug.transfer.specs import PushSpec, parse_push
from kubectl_safedebug.transfer.upload.sources import Source, opened, unreadable, walk

_DISK_BLOCK = 4096
_turns: "weakref.WeakValueDictionary[int, threading.Lock]" = weakref.WeakValueDictionary()
_turns_lock = threading.Lock()
Sources = Callable[[], Iterator[Source]]
"""This gives the top, and then each folder before what it holds. Called for each pass, so that no list need be kept."""

_BLOCK = 1 << 16
"""resume.sh counts in blocks of this size too."""
_DISCARD_SECONDS = 5
_ELSEWHERE = "Push to a folder such as /tmp or /dev/shm, or mount a volume with --mount VOLUME:PATH:rw."
_REFUSALS = (
    (b"may be the application's", "read-only", "Push under another name, or into a new folder in /dev/shm."),
    (b"Read-only file system", "read-only", _ELSEWHERE),
    (b"Permission denied", "read-only", f"The debug container's user may not write there. {_ELSEWHERE}"),
    (b"No space left", "remote-full", "Push less, or to a volume with room, mounted with --mount VOLUME:PATH:rw."),
    (b"resource busy", "read-only", f"A mounted file, such as /etc/hosts, cannot be replaced. {_ELSEWHERE}"),
    (b"directory", "copy-failed", "A file and a folder cannot replace each other. Push to another path."),
)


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
        (spec.remote, sum(-(-source.facts.st_size // _DISK_BLOCK) * _DISK_BLOCK for source in walk(spec.local)))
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


class Upload:
    def __init__(
        self, place: Executor, spec: PushSpec, sources: Sources, progress: Progress, deadline: Deadline
    ) -> None:
        self._place, self._spec, self._sources, self._progress, self._deadline = (
            place,
            spec,
            sources,
            progress,
            deadline,
        )
        self._where: list[str] = []
        """The arguments of stage.sh, while there may be a stage."""
        self._versions = array("q")
        """A hash for each file with content that was sent, to tell whether it has changed since."""
        self.arrived = 0

    def attempt(self) -> None:
        self._progress.done = 0
        whole = self._resume() if self._where and self._spec.records else None
        if whole is None:
            self._discard(self._deadline)
            self._progress.done = whole = 0
        del self._versions[whole:]
        sources = self._sources()
        top = next(sources)
        if not self._where:
            kind = "folder" if stat.S_ISDIR(top.facts.st_mode) else "file"
            name = os.fsencode(self._spec.local.name).decode(errors="replace")
            self._where = [
                kind,
                self._spec.remote,
                name,
                f".safedebug-{os.urandom(6).hex()}",
                self._spec.records or "-",
            ]
        with closing(self._archive(chain([top], sources), whole)) as pieces:
            output = self._send("upload/unpack.sh", [self._spec.notes or "-", str(whole)], pieces)
        if output.process.exit_code != 0:
            for sign, code, fix in _REFUSALS:
                if sign in output.errors:
                    message = (
                        f"Cannot push to {self._spec.remote} in {self._place.name}: {last_lines(output.errors, 1)}"
                    )
                    raise SafedebugError(code, message, fix)
            raise output.failure(f"Pushing {self._spec.local}")

    def give_up(self) -> None:
        """If the pod cannot be reached, the keeper removes the stage at its end."""
        with suppress(SafedebugError):
            self._discard(Deadline.after(_DISCARD_SECONDS))

    def _discard(self, deadline: Deadline) -> None:
        if self._where and self._spec.records:
            with remote.running(
                self._place, remote.shell("upload/resume.sh", *self._where, "discard"), deadline
            ) as output:
                output.finish()
        self._where = []

    def _send(self, program: str, arguments: list[str], pieces: Iterable[bytes]) -> remote.Output:
        command = remote.shell(program, *self._where, *arguments)
        with remote.running(self._place, command, self._deadline, stdin=True) as output:
            with suppress(BrokenPipeError):
                output.send(pieces)
            output.finish()
        return output

    def _resume(self) -> int | None:
        """How many files need not be sent again, once the cut one is complete. None to start from nothing."""
        left = self._measure()
        self.arrived = max(self.arrived, left)
        for number, source in enumerate(filter(_has_content, self._sources())):
            if not (left and self._was_sent(number, source)):
                break
            if left <= source.facts.st_size:
                return number + self._complete(source, left // _BLOCK)
            left -= source.facts.st_size
            self._progress.advance(source.facts.st_size)
        return None

    def _measure(self) -> int:
        total = 0
        with remote.running(
            self._place, remote.shell("upload/resume.sh", *self._where, "sizes"), self._deadline
        ) as output:
            with suppress(EOFError, ValueError):
                while True:
                    total += int(output.record(b"\n"))
            return total if output.finish() == 0 else 0

    def _complete(self, source: Source, block: int) -> bool:
        """Sends the rest of a cut file. False if all of it must be sent again, as for a name that is not UTF-8."""
        if not (block and source.inside.isprintable()):
            return False
        before, facts = self._progress.done, source.facts
        self._progress.advance(block * _BLOCK)
        words = ["complete", source.inside, block, facts.st_size, f"{_mode(source):o}", _modified(source)]
        with suppress(OSError), opened(source, self._deadline, block * _BLOCK) as (_, pieces):
            if self._send("upload/resume.sh", list(map(str, words)), self._counted(pieces)).process.exit_code == 0:
                return True
        self._progress.done = before
        return False

    def _was_sent(self, number: int, source: Source) -> bool:
        return number < len(self._versions) and self._versions[number] == _version(source, source.facts.st_size)

    def _archive(self, sources: Iterator[Source], whole: int) -> Generator[bytes, None, None]:
        """Yields a tar archive without the first `whole` files. Folders, links and empty files are always sent."""
        skipped = 0
        for source in sources:
            if skipped < whole and _has_content(source):
                if not self._was_sent(skipped, source):
                    raise ConnectionLost(f"{source.path} changed during the push.", "Push it once it is written.")
                skipped += 1
                continue
            try:
                if not source.special:
                    yield from self._member(source)
            except OSError as error:
                if not (source.inside and isinstance(error, FileNotFoundError)):
                    raise unreadable(source.path, error.strerror) from error
        yield tarfile.TarInfo("whole").tobuf() + bytes(2 * tarfile.BLOCKSIZE)

    def _member(self, source: Source) -> Iterator[bytes]:
        header = tarfile.TarInfo("top" + source.inside)
        header.mode, header.mtime = _mode(source), _modified(source)
        if stat.S_ISDIR(source.facts.st_mode):
            # Without these bits, its files could be neither moved into place nor updated.
            header.type, header.mode = tarfile.DIRTYPE, header.mode | 0o700
        elif stat.S_ISLNK(source.facts.st_mode):
            header.type, header.linkname = tarfile.SYMTYPE, os.readlink(source.path)
        if not header.isreg():
            yield header.tobuf(tarfile.GNU_FORMAT)
            return
        with opened(source, self._deadline) as (header.size, pieces):
            if header.size:
                self._versions.append(_version(source, header.size))
            yield header.tobuf(tarfile.GNU_FORMAT)
            yield from self._counted(pieces)
        yield bytes(-header.size % tarfile.BLOCKSIZE)

    def _counted(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            self._progress.advance(len(piece))
            yield piece


def _has_content(source: Source) -> bool:
    return stat.S_ISREG(source.facts.st_mode) and source.facts.st_size > 0


def _version(source: Source, size: int) -> int:
    return hash((source.inside, size, source.facts.st_mtime_ns, source.facts.st_ctime_ns))


def _mode(source: Source) -> int:
    return source.facts.st_mode & 0o777


def _modified(source: Source) -> int:
    return max(0, int(source.facts.st_mtime))
