"""A flame graph as py-spy draws it. Each frame's place and width are counted in samples."""

import html
import re
from collections import Counter
from pathlib import Path

from kubectl_safedebug.base.quantities import MI
from kubectl_safedebug.scripting.formats import Damaged
from kubectl_safedebug.scripting.formats.stacks import Stack, busiest

_LARGEST = 64 * MI
_FRAME = re.compile(
    r'<title>([^<]{0,2000}) \([\d,]+ samples, [\d.]+%\)</title><rect [^>]*?\by="(\d+)"[^>]*?fg:x="(\d+)" fg:w="(\d+)"'
)


def summary(path: Path) -> str:
    with path.open("rb") as file:
        text = file.read(_LARGEST).decode(errors="replace")
        file.seek(max(path.stat().st_size - 64, 0))
        if not file.read().rstrip().endswith(b"</svg>"):
            raise Damaged("is cut short")
    frames = [(int(start), int(width), int(y), html.unescape(name)) for name, y, start, width in _FRAME.findall(text)]
    if not (root := next((each for each in frames if each[3] == "all"), None)):
        raise Damaged("holds no samples")
    samples: Counter[Stack] = Counter()
    path_to: list[str] = []
    # A graph may grow upwards or downwards. From left to right, a parent comes before its children.
    rows = {y: depth for depth, y in enumerate(sorted({each[2] for each in frames}, key=lambda y: abs(y - root[2])))}
    for _, width, y, name in sorted(
        (each for each in frames if each != root), key=lambda each: (each[0], rows[each[2]])
    ):
        del path_to[rows[y] - 1 :]
        if path_to:
            samples[tuple(reversed(path_to))] -= width
        path_to.append(name)
        samples[tuple(reversed(path_to))] += width
    return busiest(+samples)
