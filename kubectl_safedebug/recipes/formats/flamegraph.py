"""A flame graph, ours or py-spy's. Each frame's place and width are counted in samples."""

import html
import pkgutil
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from string import Template

from kubectl_safedebug.base.text import MI
from kubectl_safedebug.recipes.formats import Damaged
from kubectl_safedebug.recipes.formats.stacks import Stack, busiest, one_line

_LARGEST = 64 * MI
_FRAME = re.compile(
    r'<title>([^<]{0,2000}) \([\d,]+ samples, [\d.]+%\)</title><rect [^>]*?\by="(\d+)"[^>]*?fg:x="(\d+)" fg:w="(\d+)"'
)
_RAW_END = re.compile(r'(?<=[)"]) (\d+)\n(?=process \d+:"|\Z)')
_RAW_STACK = re.compile(r'.*(process \d+):".*"(?:;(.*))?', re.DOTALL)
_PACKAGE = re.compile(r"^(?:[\w.-]+/)+|^(?:[a-z]\w*\.){2,}(?=[A-Z])")
"""Go's or Java's. It would fill a narrow box, so only the tooltip has it."""
_ROW, _TOP = 16, 28
_NARROWEST = 1 / 5000
"""Of all samples. Narrower boxes would make a browser slow, and nobody could see them."""


def svg(samples: Counter[Stack]) -> str:
    boxes = list(_boxes(samples))
    page = Template((pkgutil.get_data(__package__, "flamegraph.svg") or b"").decode())
    height = _TOP + _ROW * (max((depth for depth, _ in boxes), default=0) + 2)
    return page.substitute(height=height, frames="".join(text for _, text in boxes))


def _boxes(samples: Counter[Stack]) -> Iterator[tuple[int, str]]:
    """Yields each box's depth and text: from left to right, and each before those that it calls."""
    total = samples.total()
    left = [("all", 0, 0, total, list(samples.items()))] if total else []
    while left:
        name, depth, start, width, stacks = left.pop()
        yield depth, _box(html.escape(one_line(name, 300)), _TOP + _ROW * depth, start, width, total)
        by_callee = defaultdict(list)
        for each in stacks:
            if len(each[0]) > depth:
                by_callee[each[0][-1 - depth]].append(each)
        callees = []
        for callee in sorted(by_callee):
            if (width := sum(count for _, count in by_callee[callee])) >= total * _NARROWEST:
                callees.append((callee, depth + 1, start, width, by_callee[callee]))
            start += width
        left += reversed(callees)


def _box(name: str, y: int, start: int, width: int, total: int) -> str:
    share, label = 100 * width / total, _PACKAGE.sub("", name)
    return (
        f'<svg x="{100 * start / total:.4f}%" width="{share:.4f}%">'
        f"<title>{name} ({width} samples, {share:.2f}%)</title>"
        f'<rect y="{y}" width="100%" height="{_ROW}" fill="hsl({zlib.crc32(name.encode()) % 55},90%,70%)" '
        f'stroke="white" fg:x="{start}" fg:w="{width}"/><text x="3" y="{y + 12}">{label}</text></svg>\n'
    )


def read_py_spy(text: str) -> Counter[Stack]:
    """What `py-spy record --format raw --subprocesses` writes. Its own graph holds command lines and bad XML."""
    *parts, rest = _RAW_END.split(text)
    if rest:
        raise Damaged("is cut short")
    samples = Counter[Stack]()
    for stack, count in zip(parts[::2], parts[1::2], strict=True):
        if found := _RAW_STACK.fullmatch(stack):
            samples[*reversed(re.split(r"(?<=\));", found[2]) if found[2] else ()), found[1]] += int(count)
    return samples


def draw(path: Path) -> bool:
    with path.open("rb") as file:
        if file.read(8) != b"process ":
            return False
    path.write_text(svg(read_py_spy(path.read_bytes().decode(errors="backslashreplace"))), encoding="utf-8")
    return True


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
