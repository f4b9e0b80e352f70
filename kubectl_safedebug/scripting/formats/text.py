"""Text that is short enough to be shown as it is."""

from pathlib import Path

_LONGEST = 16384


def summary(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(_LONGEST) + ("\n..." if file.read(1) else "")
