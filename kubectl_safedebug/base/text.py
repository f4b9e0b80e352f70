"""Text from users and from the cluster, made safe and short enough to show."""

import difflib
import re
from collections.abc import Iterable, Sequence

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey. Newlines and tabs stay."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def last_lines(output: bytes, count: int = 10) -> str:
    return "\n".join(output[-4096:].decode(errors="replace").rstrip().splitlines()[-count:])


def nearest(word: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    return next(iter(difflib.get_close_matches(word, list(known), 1, likeness)), None)


def suggestion(word: str, known: Iterable[str]) -> str:
    """`Did you mean X? ` for the nearest known word, or nothing."""
    return f"Did you mean {meant}? " if (meant := nearest(word, known)) else ""


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024 or unit == "GiB":
            break
        count /= 1024
    return f"{count:.1f}".removesuffix(".0") + f" {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(name.replace("\n", "\\n") for name in names[:most]) + more
