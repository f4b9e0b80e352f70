"""The outputs of many pods, each distinct one kept once. They lie in nameless files, which even a kill removes."""

import hashlib
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.process import STDERR, STDOUT
from kubectl_safedebug.local.diff import Lines


class Stored(NamedTuple):
    """Equal for equal bytes."""

    start: int
    size: int


class Capture:
    """A Sink for one pod, while its command runs."""

    def __init__(self) -> None:
        with _temporary_files():
            self.files = {channel: tempfile.TemporaryFile() for channel in (STDOUT, STDERR)}  # noqa: SIM115 (see `close`)

    def __call__(self, channel: int, data: bytes) -> None:
        with _temporary_files():
            self.files[channel].write(data)

    def close(self) -> None:
        for file in self.files.values():
            with suppress(OSError):
                file.close()


class Outputs:
    """One file holds them all, since a thousand pods may have more outputs than we may have open files."""

    def __init__(self) -> None:
        with _temporary_files():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the program)
        self._lock = threading.Lock()
        self._known: dict[bytes, Stored] = {}
        self._size = 0

    def store(self, capture: Capture, channel: int) -> Stored:
        source = capture.files[channel]
        with _temporary_files():
            source.seek(0)
            digest = hashlib.file_digest(source, "sha256").digest()
            with self._lock:
                if digest not in self._known:
                    source.seek(0)
                    self._file.seek(self._size)
                    shutil.copyfileobj(source, self._file)
                    self._file.flush()
                    self._known[digest] = Stored(self._size, self._file.tell() - self._size)
                    self._size = self._file.tell()
                return self._known[digest]

    def lines(self, stored: Stored) -> Lines:
        """Only once all have been stored."""
        return Lines(self._file, *stored)


@contextmanager
def _temporary_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot keep the output for --compare in a temporary file: {error.strerror}."
        raise SafedebugError("local-write", message, "Set TMPDIR to a folder with room.") from error
