"""A local file that a stream is written into as it comes. It is private, and replaces nothing."""

import hashlib
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kubectl_safedebug.model.outcome import CollectedFile
from kubectl_safedebug.transfer.download.destination import make_private, require_room, write_failure

_DRAFT = ".part"


class SavedFile:
    def __init__(self, folder: Path, name: str, *, draft: bool) -> None:
        """A `draft` is of no use until it is whole, so it gets its name only when it is kept."""
        self._name, self._wanted, self._draft = name, folder / name, draft
        self._digest, self._room = hashlib.sha256(), 0
        self.size = 0
        with self._writing():
            make_private(self._wanted.parent)
            self.path = _create(self._wanted, _DRAFT if draft else "")
            self._file = open(self.path, "wb")  # noqa: SIM115 (closed by `keep` or `discard`)

    def write(self, data: bytes) -> None:
        with self._writing():
            self._room -= len(data)
            if self._room < 0:
                self._room = require_room(self.path.parent, len(data))
            self._file.write(data)
            self._file.flush()
        self._digest.update(data)
        self.size += len(data)

    def hash_again(self) -> None:
        """After it was changed in place."""
        with self.path.open("rb") as file:
            self._digest = hashlib.file_digest(file, "sha256")

    def keep(self) -> CollectedFile:
        with self._writing():
            self._file.close()
            if self._draft:
                self.path = self.path.replace(_create(self._wanted))
        return CollectedFile(self._name, str(self.path), self.size, self._digest.hexdigest())

    def discard(self) -> None:
        with suppress(OSError):
            self._file.close()
        with suppress(OSError):
            self.path.unlink()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise write_failure(self._wanted.parent, error) from error


def _create(wanted: Path, ending: str = "") -> Path:
    """An empty file with the name itself, or else `net~2.pcap`, `net~3.pcap` and so on."""
    for number in itertools.count(1):
        path = wanted.with_name(wanted.stem + (f"~{number}" if number > 1 else "") + wanted.suffix + ending)
        with suppress(FileExistsError):
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
            break
    return path
