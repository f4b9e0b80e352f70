"""Where collected files land.

Nothing is written through a link, nothing that exists is replaced, and a file gets its name only once it is whole.
"""

import filecmp
import hashlib
import itertools
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

from kubectl_safedebug.base.spool import Spool
from kubectl_safedebug.model.outcome import CollectedFile
from kubectl_safedebug.transfer.download.destination import make_private, require_room
from kubectl_safedebug.transfer.download.listing import Entry, text
from kubectl_safedebug.transfer.remote import Progress

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
_FOLDERS_REMEMBERED = 1000
_NOT_ON_WINDOWS = r'(?i)[<>:"\\|?*\x00-\x1f\udc80-\udcff]|[. ]\Z|\A(?=(con|prn|aux|nul|com\d|lpt\d) *(\.|\Z)).'
_FORBIDDEN = {"win32": _NOT_ON_WINDOWS, "darwin": "[\udc80-\udcff]"}


def local_name(name: bytes, platform: str = sys.platform) -> str:
    """One level of a path, with what this system would refuse or misread percent-encoded."""
    if platform not in _FORBIDDEN:
        return os.fsdecode(name)
    return re.sub(_FORBIDDEN[platform], lambda found: f"%{ord(found[0]) & 0xFF:02X}", text(name))


class Draft:
    """A file under a temporary name, with the hash of what it holds if that is wanted."""

    __slots__ = ("_descriptor", "digest", "entry", "path", "size")

    def __init__(self, entry: Entry, path: str, checksum: bool) -> None:
        self.entry = entry
        self.path = path
        self.size = 0
        self.digest = hashlib.sha256() if checksum else None
        self._descriptor = os.open(path, _CREATE, entry.mode & 0o755 | 0o600)

    def write(self, data: bytes) -> None:
        if self.digest:
            self.digest.update(data)
        self.size += len(data)
        while (written := os.write(self._descriptor, data)) < len(data):
            data = data[written:]

    def read_from(self, offset: int) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(offset)
            return file.read()

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)


class LocalTree:
    """Raises OSError. Leaving the `with` block removes every draft that was not kept."""

    def __init__(
        self,
        folder: Path,
        progress: Progress,
        on_file: Callable[[CollectedFile], None],
        *,
        absolute: bool,
        checksums: bool = True,
    ) -> None:
        make_private(folder)
        self.renamed = Spool[str]()
        """Local names that differ from the remote ones because those were taken."""
        self._folder = folder
        self.progress = progress
        self._on_file = on_file
        self._checksums = checksums
        self._name_from = 0 if absolute else 1
        self._folders = {b"": os.path.join(folder, "")}
        self._drafts: set[Draft] = set()
        self._draft_name = f".safedebug-{os.urandom(6).hex()}"
        self._draft_number = 0
        self._room = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for draft in list(self._drafts):
            self.discard(draft)

    def unfinished_bytes(self) -> int:
        return sum(draft.size for draft in self._drafts)

    def remote_name(self, entry: Entry) -> str:
        return text(entry.name[self._name_from :])

    def folder(self, name: bytes) -> str:
        """The local folder for a remote one, made if need be, with a separator at its end."""
        if known := self._folders.get(name):
            return known
        if len(self._folders) > _FOLDERS_REMEMBERED:
            # Looking again finds the same ones.
            self._folders = {b"": self._folders[b""]}
        missing = []
        while name not in self._folders:
            missing.append(name)
            name = name.rpartition(b"/")[0]
        for name in reversed(missing):
            for number, path in enumerate(self._choices(name)):
                with suppress(FileExistsError):
                    os.mkdir(path, 0o700)
                if stat.S_ISDIR(os.lstat(path).st_mode):
                    self._folders[name] = path + os.sep
                    self._chose(number, path)
                    break
        return self._folders[name]

    def begin(self, entry: Entry) -> Draft:
        # A file system is quicker with a name that it has just seen.
        self._draft_number += bool(self._drafts)
        folder = self.folder(entry.name.rpartition(b"/")[0])
        draft = Draft(entry, f"{folder}{self._draft_name}-{self._draft_number}.part", self._checksums)
        self._drafts.add(draft)
        self._room -= 4096
        return draft

    def write(self, draft: Draft, data: bytes) -> None:
        self._room -= len(data)
        if self._room < 0:
            self._room = require_room(self._folder, len(data))
        draft.write(data)
        self.progress.advance(len(data))

    def keep(self, draft: Draft) -> None:
        draft.close()
        entry, digest = draft.entry, draft.digest.hexdigest() if draft.digest else ""
        os.utime(draft.path, (entry.modified, entry.modified))
        for number, path in enumerate(self._choices(entry.name)):
            if not _move_unless_taken(draft.path, path):
                if not _is_same(path, draft):
                    continue
                os.unlink(draft.path)
            self._chose(number, path)
            break
        self._drafts.remove(draft)
        self._on_file(CollectedFile(self.remote_name(entry), path, draft.size, digest))

    def discard(self, draft: Draft) -> None:
        self._drafts.remove(draft)
        self.progress.advance(-draft.size)
        with suppress(OSError):
            draft.close()
        with suppress(OSError):
            os.unlink(draft.path)

    def link(self, entry: Entry, target: bytes) -> bool:
        """Make the link if it stays inside the folder, whatever other links are made before or after it."""
        levels = [level for level in target.split(b"/") if level not in (b"", b".")]
        down = list(itertools.dropwhile(b"..".__eq__, levels))
        up = len(levels) - len(down)
        # Going up passes only real folders. After a step down, which may be a link, `..` could lead anywhere.
        if target[:1] in (b"", b"/") or b"\0" in target or b".." in down or up >= entry.name.count(b"/"):
            return False
        local = os.sep.join([".."] * up + [local_name(level) for level in down]) or "."
        for number, path in enumerate(self._choices(entry.name)):
            try:
                os.symlink(local, path)
            except FileExistsError:
                if not os.path.islink(path) or os.readlink(path) != local:
                    continue
            except OSError:
                return False  # Windows and FAT may have no links at all.
            self._chose(number, path)
            break
        return True

    def _choices(self, name: bytes) -> Iterator[str]:
        """The name itself, then `net~2.pcap`, `net~3.pcap` and so on."""
        parent, _, last = name.rpartition(b"/")
        folder = self.folder(parent)
        yield folder + local_name(last)
        stem, extension = os.path.splitext(last)
        for number in itertools.count(2):
            yield folder + local_name(b"%s~%d%s" % (stem[:200], number, extension[:40]))

    def _chose(self, number: int, path: str) -> None:
        if number:
            self.renamed.append(path)


def _move_unless_taken(draft: str, path: str) -> bool:
    """Unlike a rename, a hard link never replaces what another process has just put there."""
    try:
        os.link(draft, path)
    except FileExistsError:
        return False
    except OSError:  # FAT and some shared folders have no hard links.
        if os.path.lexists(path):
            return False
        os.rename(draft, path)
    else:
        os.unlink(draft)
    return True


def _is_same(path: str, draft: Draft) -> bool:
    facts = os.lstat(path)
    if not stat.S_ISREG(facts.st_mode) or facts.st_size != draft.size or not os.access(path, os.R_OK):
        return False
    # filecmp's cache goes by size and time, which every draft of a file shares.
    filecmp.clear_cache()
    return filecmp.cmp(path, draft.path, shallow=False)
