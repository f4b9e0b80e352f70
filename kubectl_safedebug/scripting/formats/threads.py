"""A thread dump of HotSpot or of py-spy: threads that stand in the same place are shown once."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from kubectl_safedebug.base.text import counted
from kubectl_safedebug.scripting.formats import Damaged
from kubectl_safedebug.scripting.formats.stacks import Stack, frames

_MOST = 6
_JVM_THREAD = re.compile(r'"(.*)" .*\bnid=')
_PYTHON_THREAD = re.compile(r'Thread (\w+)(?: \(([^)]*)\))?(?:: "(.*)")?')
_JDK = ("java.", "jdk.", "sun.", "com.sun.")


@dataclass
class _Thread:
    name: str
    state: str = ""
    stack: list[str] = field(default_factory=list)


def summary(path: Path) -> str:
    threads, deadlocked = _read(path)
    groups: dict[tuple[str, Stack], list[str]] = defaultdict(list)
    for thread in (each for each in threads if each.stack):
        groups[thread.state, tuple(thread.stack)].append(thread.name)
    # The JVM's own threads are the same in every dump.
    ranked = sorted(groups.items(), key=lambda each: (_first_own(each[0][1]) is None, -len(each[1])))
    lines = [f"Deadlock between: {', '.join(deadlocked)}"] if deadlocked else []
    lines.append(f"{counted(len(threads), 'thread')}, in {counted(len(groups), 'distinct stack')}:")
    for (state, stack), names in ranked[:_MOST]:
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        lines += [f"{len(names)} x {', '.join(names[:3])}{more}" + (f" ({state})" if state else ""), *_shown(stack)]
    return "\n".join(lines)


def _first_own(stack: Stack) -> int | None:
    return next((index for index, frame in enumerate(stack) if not frame.startswith(_JDK)), None)


def _shown(stack: Stack) -> list[str]:
    """Where it stands, and the application's own code that led there."""
    own = _first_own(stack)
    if own is None:
        return frames(stack, 2)
    return frames(stack) if own < 4 else [*frames(stack[:own], 2), *frames(stack[own:], 3)]


def _read(path: Path) -> tuple[list[_Thread], list[str]]:
    threads, deadlocked = list[_Thread](), list[str]()
    in_jvm_dump = jvm_ended = False
    with path.open(encoding="utf-8", errors="replace") as file:
        for line in iter(lambda: file.readline(65536), ""):
            if jvm_ended:
                if (found := re.fullmatch(r'"(.*)":\n', line)) and found[1] not in deadlocked:
                    deadlocked.append(found[1])
            elif line.startswith("Full thread dump"):
                in_jvm_dump = True
            elif in_jvm_dump:
                jvm_ended = line.startswith("JNI global ref")
                _add_jvm_line(line, threads)
            elif found := _PYTHON_THREAD.match(line):
                threads.append(_Thread(found[3] or found[1], found[2] or ""))
            elif threads and line.startswith("    "):
                threads[-1].stack.append(line.strip())
    if in_jvm_dump and not jvm_ended:
        raise Damaged("is cut short")
    if not threads:
        raise Damaged("names no thread")
    return threads, deadlocked


def _add_jvm_line(line: str, threads: list[_Thread]) -> None:
    if found := _JVM_THREAD.match(line):
        threads.append(_Thread(found[1]))
    elif threads and line.startswith("\tat "):
        threads[-1].stack.append(re.sub(r"\([\w.]+@[^/]*/", "(", line[4:].strip()))
    elif threads and (found := re.match(r" +java\.lang\.Thread\.State: (\w+)", line)):
        threads[-1].state = found[1]
