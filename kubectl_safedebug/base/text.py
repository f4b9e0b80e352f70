"""Text for people and from them: made safe and short to show, and amounts as kubectl writes them.

Those are such as `90s`, `1h30m`, `64Mi` and `100m`. A bare duration is seconds.
"""

import difflib
import re
import time
from collections.abc import Iterable, Sequence

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+)"
_PART = rf"({_NUMBER})(ns|us|µs|ms|s|m|h)"
KI, MI = 2**10, 2**20

_FACTORS = {"": 1, "n": 1e-9, "u": 1e-6, "m": 1e-3} | {
    suffix: base**power
    for power, letter in enumerate("KMGTPE", 1)
    for suffix, base in ((letter.replace("K", "k"), 1000), (f"{letter}i", 1024))
}
_QUANTITY = re.compile(r"\+?((?:[0-9]{1,20}\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?)([A-Za-z]*)")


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


def parse_duration(text: str) -> float:
    """Raises ValueError."""
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError(f"{text!r} is not a duration such as 90s, 5m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))


def timestamp(moment: float) -> str:
    """Seconds since the epoch, as Kubernetes writes a time."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))


def format_duration(seconds: float) -> str:
    if seconds < 10 and seconds != int(seconds):
        return f"{seconds:.2g}s"
    minutes, rest = divmod(round(seconds), 60)
    parts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return "".join(f"{number}{unit}" for number, unit in parts if number) or "0s"


def parse_quantity(text: str) -> float:
    """Raises ValueError."""
    found = _QUANTITY.fullmatch(text)
    if not found or found[2] not in _FACTORS:
        raise ValueError(f"{text!r} is not a quantity")
    return float(found[1]) * _FACTORS[found[2]]


def format_cpu(cpus: float) -> str:
    millicores = round(cpus * 1000)
    return f"{millicores}m" if millicores % 1000 else str(millicores // 1000)
