"""The target's figures over time, and our side of `judge.sh`: how near a condition is, and what led up to it."""

import math
import re
import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from kubectl_safedebug.base.text import format_cpu, size, timestamp
from kubectl_safedebug.model.conditions import Condition

_STATE = re.compile(rb" [a-z]+(?: \d+){4} (\d{1,19}) (\d{1,19})")
_LARGEST = 1 << 62
"""That a shell can reckon with."""
_MOST_KEPT, _RECENT = 1200, 12
_WIDTH, _HEIGHT = 720, 130


def judging(conditions: Sequence[Condition]) -> str:
    """The shell line. With no figure to judge, the samples are only for the plot."""
    counts = any(each.figure in ("threads", "files") for each in conditions)
    words = ["keep_judging", 0.4 if conditions else 2, 700 if counts else 15000]
    for each in conditions:
        unit = 1000 if each.figure == "cpu" else 1
        amount, share = (0, each.amount * 10000) if each.is_share else (each.amount * unit, 0)
        numbers = (int(round(min(number, _LARGEST), 3)) for number in (amount, share, each.lasting * 1000, 0, 0, 0))
        words += [each.figure, *numbers]
    return " ".join(map(str, words))


class Verdicts(NamedTuple):
    judge: int
    """Its PID."""
    held: dict[Condition, tuple[float, float]]
    """The node's uptime when each last began to hold, and the figure then."""

    @classmethod
    def parse(cls, line: bytes, conditions: Sequence[Condition]) -> "Verdicts | None":
        if not (found := re.match(rb"judged (\d{1,9})", line)):
            return None
        held = {
            each: (int(uptime) / 1000, int(value) / 1000 if each.figure == "cpu" else int(value))
            for each, (uptime, value) in zip(conditions, _STATE.findall(line), strict=False)
            if int(uptime)
        }
        return cls(int(found[1]), held)


class Sample(NamedTuple):
    time: float
    uptime: float
    """The node's clock, by which rates go, since the network may deliver several samples at once."""
    memory: int
    memory_limit: int
    cpu_used: float
    cpu_limit: float
    threads: int
    files: int
    files_limit: int
    cpu: float = 0

    @classmethod
    def parse(cls, line: bytes) -> "Sample | None":
        numbers = [int(word) if word.isdigit() and len(word) < 20 else 0 for word in line.split()]
        if len(numbers) != 8 or not numbers[0]:
            return None
        uptime, memory, memory_limit, used, cpu_limit, threads, files, files_limit = numbers
        return cls(
            time.time(), uptime / 1e3, memory, memory_limit, used / 1e6, cpu_limit / 1e3, threads, files, files_limit
        )

    def threshold(self, condition: Condition) -> float | None:
        """None for a share of a limit that it does not have."""
        return (
            (getattr(self, f"{condition.figure}_limit") * condition.amount or None)
            if condition.is_share
            else condition.amount
        )


class History:
    """Its size is bounded: the older half is thinned out whenever it is full."""

    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self._recent: deque[Sample] = deque(maxlen=_RECENT)
        self._boot = math.inf

    def begin_run(self) -> None:
        """A new run of the target has new counters."""
        self._recent.clear()
        self._boot = math.inf

    def moment(self, uptime: float) -> float:
        """By our clock. The sample that came quickest tells best how the two clocks stand."""
        return min(self._boot + uptime, time.time())

    def add(self, sample: Sample) -> None:
        self._boot = min(self._boot, sample.time - sample.uptime)
        cpu = _rate(self._recent[-1], sample) if self._recent else 0
        self._recent.append(sample := sample._replace(time=self.moment(sample.uptime), cpu=cpu))
        if self.samples and sample.time - self.samples[-1].time < 0.2:
            return
        self.samples.append(sample)
        if len(self.samples) > _MOST_KEPT:
            self.samples = self.samples[: _MOST_KEPT // 2 : 2] + self.samples[_MOST_KEPT // 2 :]

    def reading(self, condition: Condition) -> tuple[float, float, float] | None:
        """The figure now, a moment ago, and what it must pass."""
        if not (recent := tuple(self._recent)) or (threshold := recent[-1].threshold(condition)) is None:
            return None
        return getattr(recent[-1], condition.figure), getattr(recent[0], condition.figure), threshold

    def csv(self) -> str:
        rows = (
            f"{timestamp(each.time)},{each.time - self.samples[0].time:.1f},{each.memory},{each.memory_limit},"
            f"{each.cpu * 1000:.0f},{each.threads},{each.files}\n"
            for each in self.samples
        )
        return "time,seconds,memory_bytes,memory_limit_bytes,cpu_millicores,threads,descriptors\n" + "".join(rows)

    def svg(self, moments: list[float]) -> str:
        """A panel for each figure. `moments` get a red line."""
        first, last = self.samples[0], self.samples[-1]

        def x(moment: float) -> str:
            return f"{10 + (_WIDTH - 20) * (min(moment, last.time) - first.time) / (last.time - first.time or 1):.1f}"

        parts = []
        for row, (name, shown) in enumerate({"memory": size, "cpu": format_cpu, "threads": str, "files": str}.items()):
            values, limit = [getattr(each, name) for each in self.samples], getattr(last, f"{name}_limit", 0)
            top, base = max(*values, limit * (name != "files")) or 1, (row + 1) * _HEIGHT
            points = (
                f"{x(each.time)},{base - 100 * value / top:.1f}"
                for each, value in zip(self.samples, values, strict=True)
            )
            parts.append(
                f'<text x="10" y="{base - 107}">{name}: at most {shown(max(values))}'
                f"{f', with a limit of {shown(limit)}' * bool(limit)}</text>"
                f'<rect x="10" y="{base - 100}" width="{_WIDTH - 20}" height="100" fill="#f3f3f3"/>'
                f'<polyline fill="none" stroke="#1f5fbf" stroke-width="1.5" points="{" ".join(points)}"/>'
            )
        bottom = 4 * _HEIGHT
        parts += [f'<path d="M{x(each)} 30V{bottom}" stroke="#d22" stroke-dasharray="4"/>' for each in moments]
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{bottom + 24}" font-family="sans-serif" '
            f'font-size="13"><rect width="100%" height="100%" fill="white"/>{"".join(parts)}'
            f'<text x="10" y="{bottom + 17}">{timestamp(first.time)}</text>'
            f'<text x="{_WIDTH - 10}" y="{bottom + 17}" text-anchor="end">{timestamp(last.time)}</text></svg>\n'
        )


def _rate(before: Sample, now: Sample) -> float:
    return max(now.cpu_used - before.cpu_used, 0) / (now.uptime - before.uptime or 1)
