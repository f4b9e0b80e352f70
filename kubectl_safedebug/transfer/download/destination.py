"""The local folder: can it be written, and is there room."""

import errno
import os
import shutil
from pathlib import Path

from kubectl_safedebug.base.errors import SafedebugError, UsageError
from kubectl_safedebug.base.text import size

KEPT_FREE = 64 << 20
"""We stop this far short of a full disk, or a sixteenth of a small one."""


def check_destination(folder: Path) -> None:
    """Prove that `folder` could be made and written. Only trying tells, so try; and leave nothing behind."""
    try:
        probe = _nearest_existing(folder) / f".safedebug-{os.urandom(6).hex()}"
        probe.mkdir(mode=0o700)
        probe.rmdir()
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Cannot collect into {folder}: {getattr(error, 'strerror', error)}.",
            "Name a folder that you may write to with --collect-to.",
            code="local-write",
        ) from error
    require_room(folder, 0)


def require_room(folder: Path, needed: int) -> int:
    """Returns how much more may be written before asking again."""
    disk = shutil.disk_usage(_nearest_existing(folder))
    kept = min(KEPT_FREE, disk.total // 16)
    # Some network file systems report no size at all.
    if disk.total and needed + kept > disk.free:
        raise _disk_full(
            f"The disk of {folder} has {size(disk.free)} free, too little to take {size(needed)} "
            f"and leave {size(kept)}."
        )
    return kept // 2 or KEPT_FREE


def make_private(folder: Path) -> None:
    """As `mkdir -p`, but every new level is for the user alone."""
    for level in reversed((folder, *folder.parents)):
        if not level.is_dir():
            level.mkdir(mode=0o700, exist_ok=True)


def write_failure(folder: Path, error: OSError) -> SafedebugError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return _disk_full(f"The disk of {folder} is full.")
    return SafedebugError(
        "local-write",
        f"Cannot write {error.filename2 or error.filename or folder}: {error.strerror}.",
        "Name another folder with --collect-to.",
    )


def _disk_full(message: str) -> SafedebugError:
    return SafedebugError("disk-full", message, "Make room, or name a folder on another disk with --collect-to.")


def _nearest_existing(folder: Path) -> Path:
    for level in (folder, *folder.parents):
        try:
            level.lstat()
        except FileNotFoundError:
            continue
        return level
    return folder
