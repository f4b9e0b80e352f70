"""Quantities as Kubernetes writes them: `64Mi`, `1.5G`, `100m`, `12e6`."""

import re

KI, MI = 2**10, 2**20

_FACTORS = {"": 1, "n": 1e-9, "u": 1e-6, "m": 1e-3} | {
    suffix: base**power
    for power, letter in enumerate("KMGTPE", 1)
    for suffix, base in ((letter.replace("K", "k"), 1000), (f"{letter}i", 1024))
}
_QUANTITY = re.compile(r"\+?((?:[0-9]{1,20}\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?)([A-Za-z]*)")


def parse_quantity(text: str) -> float:
    """Raises ValueError."""
    found = _QUANTITY.fullmatch(text)
    if not found or found[2] not in _FACTORS:
        raise ValueError(f"{text!r} is not a quantity")
    return float(found[1]) * _FACTORS[found[2]]


def format_cpu(cpus: float) -> str:
    millicores = round(cpus * 1000)
    return f"{millicores}m" if millicores % 1000 else str(millicores // 1000)
