"""How old a Linux the build runs on."""

import re
from pathlib import Path

from krew import BuildError


def require_glibc(folder: Path, oldest: str) -> None:
    """A program names each glibc version that it needs, and refuses to load where one is missing."""
    if not re.fullmatch(r"2\.[0-9]+", oldest):
        raise BuildError(f"{oldest!r} is not a glibc version such as 2.17.")
    too_new = []
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        if (content := path.read_bytes()).startswith(b"\x7fELF"):
            needed = max(map(int, re.findall(rb"\0GLIBC_2\.([0-9]+)", content)), default=0)
            if needed > int(oldest[2:]):
                too_new.append(f"{path.name} (2.{needed})")
    if too_new:
        raise BuildError(f"These need a newer glibc than {oldest}: {', '.join(too_new)}. Use conda-forge's Python.")
