"""What V8 gives: a CPU profile, a sample of allocations, and a heap snapshot."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from kubectl_safedebug.recipes.formats import Damaged
from kubectl_safedebug.recipes.formats.stacks import DEEPEST, Stack, place

IDLE = ("(idle)",), ("(program)",)
"""An event loop that waits shows as either."""
NO_FILE = "<anonymous>"


def is_own(frame: str) -> bool:
    return bool(re.search(r"\((?!node:).*:\d+\)$", frame))


def cpu_stacks(profile: Any) -> Counter[Stack]:
    nodes = {node["id"]: node for node in profile["nodes"]}
    parents = {child: node["id"] for node in profile["nodes"] for child in node.get("children", ())}
    stacks = Counter[Stack]()
    for leaf, count in Counter(profile["samples"]).items():
        stack: list[str] = []
        # The root has no parent, and is no function.
        while leaf in parents and len(stack) < DEEPEST:
            stack.append(_frame(nodes[leaf]))
            leaf = parents[leaf]
        stacks[tuple(stack) or IDLE[1]] += count
    return stacks


def allocators(profile: Any) -> Counter[str]:
    found, left = Counter[str](), [(profile["head"], Stack())]
    while left:
        node, callers = left.pop()
        stack = (_frame(node), *callers[:DEEPEST])
        found[place(stack, is_own)] += int(node["selfSize"])
        left += [(child, stack) for child in node["children"]]
    return +found


def interrupted_stack(text: str) -> Stack:
    """From the stack of an Error that we made. Our own frames have no file, and an idle loop has no others."""
    stack = []
    for where, line, has_name in re.findall(r"^ +at (.*):(\d+):\d+(\)?)$", text, re.MULTILINE)[:DEEPEST]:
        name, _, url = where.partition(" (") if has_name else ("", "", where)
        if url != NO_FILE:
            stack.append(_named(name, "" if url.startswith("eval at ") else url, line))
    return tuple(stack)


def function_of(frame: str) -> str:
    """A profile and an Error qualify a method's name in different ways."""
    return frame.partition(" ")[0].rpartition(".")[2]


def _frame(node: Any) -> str:
    frame = node["callFrame"]
    return _named(frame["functionName"], frame["url"], frame["lineNumber"] + 1)


def _named(name: str, url: str, line: object) -> str:
    file = url if url.startswith("node:") else "/".join(url.split("/")[-2:])
    return (name or "(anonymous)") + f" ({file}:{line})" * bool(url)


def snapshot_summary(path: Path) -> str:
    """It may be far larger than our memory, so only its two ends are read."""
    with path.open("rb") as file:
        found = re.match(rb'\{"snapshot":.*?"node_count":(\d+)', file.read(8192), re.DOTALL)
        file.seek(max(path.stat().st_size - 16, 0))
        if not (found and re.search(rb'"\s*\]\s*\}\s*\Z', file.read())):
            raise Damaged("is cut short, or is not a heap snapshot")
    return f"It holds {int(found[1]):,} objects."
