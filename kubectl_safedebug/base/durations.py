"""Durations as kubectl writes them: `90s`, `1h30m`, `1.5m`. A bare number is seconds."""

import re
import time

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+)"
_PART = rf"({_NUMBER})(ns|us|µs|ms|s|m|h)"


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
