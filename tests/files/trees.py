"""Folders as dictionaries."""

import os
import random
from pathlib import Path


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def plant(top, files):
    """Bytes make a file, a Path a link to it, and None a folder."""
    for name, content in files.items():
        path = top / name
        (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        elif content is not None:
            path.write_bytes(content)


def tree(top):
    """What `plant` would take, hidden files included. Of folders, only the empty ones."""
    found = {}
    for folder, folders, names in os.walk(top):
        for path in (Path(folder, name) for name in folders + names):
            name = str(path.relative_to(top))
            if path.is_symlink():
                found[name] = path.readlink()
            elif not path.is_dir():
                found[name] = path.read_bytes() if path.is_file() else "special"
            elif not any(path.iterdir()):
                found[name] = None
    return found


def files_in(top):
    return {name: content for name, content in tree(top).items() if content is not None}


def many(count, folder="logs"):
    return {f"{folder}/{number}.txt": noise(number * 37 % 1500, number) for number in range(count)}


AWKWARD_NAMES = [
    "two words",
    "-rf",
    "line\nbreak",
    "ends in newline\n",
    "star*",
    "[x]",
    "back\\slash",
    "$(touch pwned)",
    "quo'te\"",
    "comma,s",
    "%s%n",
    "ünï",
    os.fsdecode(b"not-utf8-\xff"),
    ".hidden",
    "..two",
    "x" * 255,
]
