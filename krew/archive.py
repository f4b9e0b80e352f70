"""A folder as the kind of archive that krew accepts: plain files only, since one link fails the install."""

import os
import platform
import sys
import tarfile
from pathlib import Path

from krew import PROGRAM, BuildError
from kubectl_safedebug import __version__

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "arm64": "arm64"}
PLATFORMS = [(system, arch) for system in ("darwin", "linux") for arch in ("amd64", "arm64")]


def archive_name(system: str = sys.platform, arch: str = _ARCHITECTURES.get(platform.machine(), "")) -> str:
    if (system, arch) not in PLATFORMS:
        raise BuildError("Archives are built for Linux and macOS, on amd64 and arm64. Install with pip instead.")
    return f"{PROGRAM}-{__version__}-{system}-{arch}.tar.gz"


def pack(folder: Path, archive: Path) -> None:
    archive.parent.mkdir(parents=True, exist_ok=True)
    files = sorted(Path(top, name) for top, _, names in os.walk(folder, followlinks=True) for name in names)
    draft = archive.with_suffix(".part")
    with tarfile.open(draft, "w:gz", compresslevel=6) as tar:
        for path in files:
            facts = path.stat()
            entry = tarfile.TarInfo(path.relative_to(folder).as_posix())
            entry.size, entry.mtime = facts.st_size, int(facts.st_mtime)
            entry.mode = 0o755 if facts.st_mode & 0o100 else 0o644
            with path.open("rb") as file:
                tar.addfile(entry, file)
    draft.replace(archive)
