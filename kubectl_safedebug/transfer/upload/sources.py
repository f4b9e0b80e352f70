"""The local side of a push: which files, and their bytes."""

import os
import selectors
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import FileIO
from pathlib import Path
from typing import BinaryIO

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import ConnectionLost, UsageError
from kubectl_safedebug.base.spool import Spool
from kubectl_safedebug.base.text import size

_PIECE = 1 << 18
_LARGEST_PIPE = 16 << 20
_PIPE_SECONDS = 60
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
_pipes: "dict[tuple[int, int], _Pipe]" = {}
_pipes_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class Source:
    path: Path
    inside: str
    """The path from the top of what is pushed, with a leading slash. Empty for the top itself."""
    facts: os.stat_result

    @property
    def special(self) -> bool:
        """A device, a socket, or a pipe that was not named by the user."""
        kind = stat.S_IFMT(self.facts.st_mode)
        return kind not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK) and (kind != stat.S_IFIFO or bool(self.inside))


def unreadable(path: object, why: object) -> UsageError:
    return UsageError(f"Cannot push {path}: {why}.", "Name a file or folder that you may read.", code="local-read")


def look_at(top: Path, inside: str) -> Source:
    """A link is followed only if the user named it. Raises OSError."""
    path = top / inside[1:]
    return Source(path, inside, path.lstat() if inside else path.stat())


def walk(top: Path, inside: str = "") -> Iterator[Source]:
    """Each folder comes before what it holds. What vanishes meanwhile is left out, unless it is the top."""
    levels = [iter([inside])]
    while levels:
        if (following := next(levels[-1], None)) is None:
            levels.pop()
            continue
        inside = following
        try:
            source = look_at(top, inside)
            if stat.S_ISDIR(source.facts.st_mode):
                levels.append(_held_by(source))
        except OSError as error:
            if inside and isinstance(error, FileNotFoundError | NotADirectoryError):
                continue
            raise unreadable(error.filename, error.strerror) from error
        if source.special and not inside:
            raise unreadable(top, "it is neither a file nor a folder")
        yield source


def _held_by(folder: Source) -> Iterator[str]:
    """Yields a folder's entries in the same order each time. Only as many are sorted together as fit in memory."""
    names = Spool[str]()
    with os.scandir(folder.path) as entries:
        names.extend(entry.name for entry in entries)
    return (f"{folder.inside}/{name}" for batch in names.batches() for name in sorted(batch))


@contextmanager
def opened(source: Source, deadline: Deadline, offset: int = 0) -> Iterator[tuple[int, Iterator[bytes]]]:
    """The file's size now, and its bytes up to there. A pipe takes no `offset`. Raises OSError."""
    if stat.S_ISFIFO(source.facts.st_mode):
        data = _drained(source.path, deadline.within(_PIPE_SECONDS))
        yield len(data), (data[start : start + _PIECE] for start in range(0, len(data), _PIECE))
    else:
        with source.path.open("rb", buffering=0) as file:
            before = os.fstat(file.fileno())
            file.seek(offset)
            yield before.st_size, _pieces(file, before)


def _pieces(file: BinaryIO, before: os.stat_result) -> Iterator[bytes]:
    left = max(before.st_size - file.tell(), 0)
    while left and (piece := file.read(min(left, _PIECE))):
        left -= len(piece)
        yield piece
    after = os.fstat(file.fileno())
    if left or (after.st_mtime_ns != before.st_mtime_ns and after.st_size <= before.st_size):
        # Like a cut, this spoils the archive, and another attempt may do.
        raise ConnectionLost(f"{file.name} changed while it was being read.", "Push it once it is written, or a copy.")


class _Pipe:
    """What a pipe has given so far. It stays open until its end, so that a push that was cut off loses nothing."""

    def __init__(self, path: Path) -> None:
        self.file = FileIO(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        self.data = bytearray()
        self.last_changed = 0

    def read_more(self) -> None:
        with _Selector() as selector:
            selector.register(self.file, selectors.EVENT_READ)
            piece = self.file.read(1 << 16) if selector.select(0.1) else None
        if piece == b"":
            self.last_changed = os.fstat(self.file.fileno()).st_ctime_ns
            self.file.close()
        self.data += piece or b""


def _drained(path: Path, deadline: Deadline) -> bytes:
    """`<(...)` can be read only once, yet a second pod, push or attempt needs it again."""
    with _pipes_lock:
        # One pipe may have several names, and a new pipe may get an old one's name and number.
        facts = path.stat()
        pipe = _pipes.get(key := (facts.st_dev, facts.st_ino))
        if pipe is None or (pipe.file.closed and pipe.last_changed != facts.st_ctime_ns):
            pipe = _pipes[key] = _Pipe(path)
        while not pipe.file.closed:
            deadline.raise_if_cancelled()
            if deadline.expired or len(pipe.data) > _LARGEST_PIPE:
                raise unreadable(path, f"a pipe must end within {_PIPE_SECONDS}s and {size(_LARGEST_PIPE)}")
            pipe.read_more()
        return bytes(pipe.data)
