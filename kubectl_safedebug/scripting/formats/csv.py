"""Samples over time: a small plot of the first column of bytes, or else of the second column."""

import csv
import math
from itertools import pairwise
from pathlib import Path

from kubectl_safedebug.base.text import counted, size
from kubectl_safedebug.scripting.formats import Damaged

_COLUMNS, _ROWS = 60, 8


def summary(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        rows = csv.reader(line for line in file if line.endswith("\n"))
        try:
            names = next(rows, [])
            column = next((index for index, name in enumerate(names) if name.endswith("_bytes")), 1)
            points = [(row[0], float(row[column])) for row in rows if len(row) == len(names) and row[column]]
        except csv.Error as error:
            raise Damaged(f"is not CSV: {error}") from None
    if not points or not all(math.isfinite(value) for _, value in points):
        raise Damaged("holds no samples")
    values = [value for _, value in points]
    shown = size if names[column].endswith("_bytes") else "{:g}".format
    title = f"{names[column]}: from {shown(values[0])} to {shown(values[-1])}, in {counted(len(values), 'sample')}"
    labels = [shown(max(values)), *[""] * (_ROWS - 2), shown(0)]
    lines = [f"{label:>10} |{bar}".rstrip() for label, bar in zip(labels, _bars(values), strict=True)]
    return "\n".join([title, *lines, f"{'':10} +{'-' * _COLUMNS}", f"{'':12}{points[0][0]:<30}{points[-1][0]:>30}"])


def _bars(values: list[float]) -> list[str]:
    """A column shows the highest of its samples, so that no peak is lost."""
    starts = [index * len(values) // _COLUMNS for index in range(_COLUMNS + 1)]
    peaks = [max(values[start : max(end, start + 1)]) for start, end in pairwise(starts)]
    heights = [math.ceil(peak / (max(values) or 1) * _ROWS) for peak in peaks]
    return ["".join("#" if height >= row else " " for height in heights) for row in range(_ROWS, 0, -1)]
