"""Stacks in a few lines, from any runtime. In a dump of threads, those that stand in the same place are shown once."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal, NamedTuple

from kubectl_safedebug.base.text import counted, printable
from kubectl_safedebug.recipes.formats import Damaged

Stack = tuple[str, ...]
"""The innermost frame comes first."""
IsOwn = Callable[[str], bool]
"""Whether a frame is the application's code, and not its runtime's."""

ENOUGH_SAMPLES = 20
_FRAMES_SHOWN = 6
_MOST_STACKS = 5
_WIDEST = 150
Activity = Literal["lock", "running", "waiting", "idle"]
"""From the most telling to the least. `idle` is a wait with none of the application's code in it."""
DEEPEST = 1024
_ORDER = ("lock", "running", "waiting", "idle")
_MOST, _MOST_NAMED, _MOST_KEPT = 6, 3, 20_000
_INDENTED_THREAD = re.compile(r'Thread (\w+)(?: \(([^)]*)\))?(?:: "(.*)")?')


def one_line(name: str, widest: int = _WIDEST) -> str:
    """The name with nothing that a terminal would obey, or that XML forbids."""
    text = printable(name[:widest])
    return re.sub("[\n\t\ufffe\uffff]", lambda found: found[0].encode("unicode_escape").decode(), text)


def frames(stack: Stack, depth: int = _FRAMES_SHOWN) -> list[str]:
    more = [f"    ... {len(stack) - depth} more"] if len(stack) > depth else []
    return [*(f"    {one_line(frame)}" for frame in stack[:depth]), *more]


def place(stack: Stack, is_own: IsOwn) -> str:
    """The innermost frame of the application's own, which is the one that its authors can change."""
    return one_line(next(filter(is_own, stack), stack[0]))


def busiest(samples: Counter[Stack]) -> str:
    """Stacks that end in the same frames count as one. Too few samples for a share are given as counts."""
    ends: Counter[Stack] = Counter()
    for stack, count in samples.items():
        ends[stack[:4]] += count
    total = samples.total()
    lines = [f"The commonest stacks in {counted(total, 'sample')}:"]
    for stack, count in ends.most_common(_MOST_STACKS):
        if count * 100 < total and len(lines) > 1:
            break
        amount = f"{count / total:4.0%}" if total >= ENOUGH_SAMPLES else f"{count:2} x"
        lines += [f"{amount}{frames(stack)[0][2:]}", *(f"  {each}" for each in frames(stack[1:]))]
    return "\n".join(lines)


class Position(NamedTuple):
    activity: Activity
    state: str
    stack: Stack


@dataclass
class Dump:
    noun: str = "thread"
    counts: Counter[Position] = field(default_factory=Counter)
    names: dict[Position, list[str]] = field(default_factory=lambda: defaultdict(list))
    processes: dict[int, set[Position]] = field(default_factory=lambda: defaultdict(set))
    deadlocks: list[str] = field(default_factory=list)
    """Each says who waits for whom."""
    remark: str = ""

    def add(self, name: str, position: Position, count: int = 1, process: int = 0) -> None:
        if position not in self.counts and len(self.counts) >= _MOST_KEPT:
            position = position._replace(stack=(f"(one of more than {_MOST_KEPT} distinct stacks)",))
        self.counts[position] += count
        self.processes[process].add(position)
        if name and len(self.names[position]) < _MOST_NAMED:
            self.names[position].append(one_line(name, 60))

    def named(self, position: Position) -> str:
        names, count = self.names[position], self.counts[position]
        more = f" and {count - len(names)} more" if count > len(names) else ""
        return ", ".join(names) + more if names else counted(count, self.noun)

    def lines(self, is_own: IsOwn, first: Iterable[Position] = ()) -> list[str]:
        ranked = sorted(self.counts, key=lambda each: (_ORDER.index(each.activity), -self.counts[each]))
        shown = [each for each in dict.fromkeys([*first, *ranked]) if each.activity != "idle"][:_MOST]
        lines = [f"{counted(self.counts.total(), self.noun)}, in {counted(len(self.counts), 'distinct stack')}:"]
        for each in shown:
            count = f"{self.counts[each]} x " if self.names[each] else ""
            state = f" ({one_line(each.state)})" if each.state else ""
            lines += [f"{count}{self.named(each)}{state}", *_shown(each.stack, is_own)]
        idle = sum(count for each, count in self.counts.items() if each.activity == "idle")
        hidden = self.counts.total() - idle - sum(self.counts[each] for each in shown)
        rest = [f"{hidden} more in other places"] * bool(hidden) + [f"{idle} idle, or the runtime's own"] * bool(idle)
        ending = f"And {', and '.join(rest)}." if shown else "All are idle, or the runtime's own."
        return lines + [ending] * bool(rest) + [self.remark] * bool(self.remark)


def _shown(stack: Stack, is_own: IsOwn) -> list[str]:
    """Where it stands, and the application's own code that led there."""
    own = next((index for index, frame in enumerate(stack) if is_own(frame)), 0)
    return frames(stack, 4) if own < 3 else [*frames(stack[:own], 1), *frames(stack[own:], 2)]


def lines_of(source: Path | IO[bytes]) -> Iterator[str]:
    """A line of any length comes in pieces."""
    with source.open("rb") if isinstance(source, Path) else source as file:
        yield from (line.decode(errors="replace") for line in iter(lambda: file.readline(65536), b""))


def read_indented(lines: Iterable[str], is_own: IsOwn = bool) -> Dump:
    """py-spy's form, which we also write: `Process PID`, `Thread ID (STATE): "NAME"`, and indented frames."""
    threads, process = list[tuple[int, str, str, list[str]]](), 0
    for line in lines:
        if found := re.match(r"Process (\d{1,9})\b", line):
            process = int(found[1])
        elif found := _INDENTED_THREAD.match(line):
            threads.append((process, found[3] or f"thread {found[1]}", found[2] or "", []))
        elif threads and line.startswith("    ") and len(threads[-1][3]) < DEEPEST:
            threads[-1][3].append(line.strip())
    if not threads:
        raise Damaged("names no thread")
    dump, several = Dump(), len({each[0] for each in threads}) > 1
    for process, name, state, stack in threads:
        runs = stack and state.startswith(("active", "running"))
        activity: Activity = "running" if runs else "waiting" if any(map(is_own, stack)) else "idle"
        label = f"{name} of PID {process}" if several else name
        dump.add(label, Position(activity, state, tuple(stack)), process=process)
    return dump
