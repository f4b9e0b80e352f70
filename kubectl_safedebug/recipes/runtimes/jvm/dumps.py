"""HotSpot's `Thread.print`, and the plain `Thread.dump_to_file` that may follow it with the virtual threads."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field

from kubectl_safedebug.recipes.formats import Damaged
from kubectl_safedebug.recipes.formats.stacks import DEEPEST, Activity, Dump, Position, one_line

BEGINNING = "Full thread dump"
_ON_A_PROCESSOR, _REMARK = "Threads on a processor:", "Virtual threads are left out"
_PLATFORM = re.compile(r'"(.*)" (?:#\d+ )?(?:\[(\d+)\] )?.*\btid=(?:.*\bnid=(\w+))?')
_VIRTUAL = re.compile(r'#(\d+) "(.*)"( virtual)?(?: ([A-Z_]+))?')
_MODULE = re.compile(r"(?<=\()[\w.]+@[^/]*/|^[\w.@-]*/(?=[\w.$]+[.(/])")
_LOCK = re.compile(r"java\.util\.concurrent\.(locks\.(Reentrant\S*Lock|StampedLock)\.\w*[lL]ock|Semaphore\.acquire)")
_WAIT = re.compile(r"\(Native Method\)|\.(park|yield|sleep|wait)\w*\(")
_LAMBDA = "$$Lambda"
_HOLDER = re.compile(r'"(.*)":\n +waiting .*\ba ([\w.$]+).*\n +which is held by "(.*)"')


def is_own(frame: str) -> bool:
    return not frame.startswith(("java.", "jdk.", "sun.", "com.sun.")) and _LAMBDA not in frame


@dataclass
class _Thread:
    name: str
    id: int | None
    """The kernel's, also of a virtual thread's carrier."""
    state: str = ""
    stack: list[str] = field(default_factory=list)


def read(lines: Iterable[str]) -> Dump:
    """Several dumps in a row add up."""
    reader = _Reader()
    for line in lines:
        reader.take(line)
    return reader.finish()


class _Reader:
    def __init__(self) -> None:
        self._dump = Dump()
        self._thread: _Thread | None = None
        self._inside = self._skipping = False
        self._running: set[int] | None = None
        self._carriers: dict[str, int | None] = {}
        self._trailer = ""
        self._frames: dict[str, str] = {}

    def take(self, line: str) -> None:
        if line.startswith(("\tat ", "    ")) and not line.lstrip().startswith("- "):
            if self._thread and not self._skipping and len(self._thread.stack) < DEEPEST and _LAMBDA not in line:
                self._thread.stack.append(self._frames.get(line) or self._frame(line))
        elif line.startswith(_ON_A_PROCESSOR):
            self._begin(None)
            self._running = set(map(int, re.findall(r"/task/(\d{1,9})/", line)))
        elif line.startswith((BEGINNING, "JNI global ref")):
            self._begin(None)
            self._inside = line.startswith(BEGINNING)
        elif line.startswith(_REMARK):
            self._dump.remark = one_line(line.strip(), 300)
        elif self._inside:
            self._take_platform(line)
        elif found := _VIRTUAL.match(line):
            name, state = f"{found[2] or '#' + found[1]}", " ".join(filter(None, ["virtual", found[4]]))
            self._begin(_Thread(name, self._carriers.get(found[1]), state) if found[3] else None)
        elif line.startswith(('"', "  w")) and len(self._trailer) < 65536:
            self._trailer += line

    def finish(self) -> Dump:
        self._begin(None)
        if self._inside:
            raise Damaged("is cut short")
        if not self._dump.counts:
            raise Damaged("names no thread")
        self._dump.deadlocks = [
            f"{one_line(waiter)} waits for a {lock.rpartition('.')[2].partition('$')[0]} that {one_line(holder)} holds"
            for waiter, lock, holder in _HOLDER.findall(self._trailer)
        ]
        return self._dump

    def _take_platform(self, line: str) -> None:
        if found := _PLATFORM.match(line):
            self._begin(_Thread(found[1], int(found[2] or found[3] or "0", 0)))
        elif self._thread and (found := re.match(r" +java\.lang\.Thread\.State: (\w+)", line)):
            self._thread.state = found[1]
        elif self._thread and (found := re.match(r" +(?:Carrying|Mounted) virtual thread #(\d+)", line)):
            # Those frames come again under the virtual thread's own name.
            self._carriers[found[1]], self._thread.state, self._thread.stack = self._thread.id, "carrier", []
            self._skipping = True

    def _frame(self, line: str) -> str:
        frame = sys.intern(_MODULE.sub("", line.strip().removeprefix("at ")))
        if len(self._frames) < 100_000:
            self._frames[line] = frame
        return frame

    def _begin(self, thread: _Thread | None) -> None:
        if done := self._thread:
            self._dump.add(done.name, Position(self._activity(done), done.state, tuple(done.stack)))
        self._thread, self._skipping = thread, False

    def _activity(self, thread: _Thread) -> Activity:
        if not thread.stack:
            return "idle"
        if "BLOCKED" in thread.state or any(map(_LOCK.match, thread.stack[:12])):
            return "lock"
        computes = not _WAIT.search(thread.stack[0])
        runs = computes if self._running is None else thread.id in self._running
        if runs and (thread.state == "virtual" or "RUNNABLE" in thread.state):
            return "running"
        # Java 21 gives no state. A virtual thread that is in no wait and on no processor is at a monitor.
        if thread.state == "virtual" and computes and thread.id:
            return "lock"
        return "waiting" if any(map(is_own, thread.stack)) else "idle"
