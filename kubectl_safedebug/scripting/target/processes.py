"""`runtime`: finding the application's own process, which is often below a shell or an init."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.programs import load_program
from kubectl_safedebug.model.events import Notice
from kubectl_safedebug.scripting.place import Containers, ask
from kubectl_safedebug.transfer.progress import some_of

RUNTIMES = {"jvm": "a HotSpot JVM", "python": "CPython"}

_KINDS = RUNTIMES | {"openj9": "an OpenJ9 JVM"}
_LINE = re.compile(r"^(\d+) (\d+) (\d+) (\d+) (\d+) (\w+) (.*)$", re.MULTILINE | re.ASCII)
_ELSE = "--recipe snapshot works on any process."


class Candidate(NamedTuple):
    pid: int
    parent: int
    uid: int
    gid: int
    resident: int
    runtime: str
    """One of _KINDS, `other` or `unreadable`."""
    name: str

    def __str__(self) -> str:
        kind = f", {_KINDS[self.runtime]}" if self.runtime in _KINDS else ""
        return f"{self.name} (PID {self.pid}{kind})"


class Choice(NamedTuple):
    process: Candidate
    family: tuple[int, ...]
    """It and its descendants of the same runtime, such as a server's workers."""
    others: tuple[Candidate, ...]


def parse_processes(text: str) -> list[Candidate]:
    return [Candidate(int(a), int(b), int(c), int(d), int(e), f, g) for a, b, c, d, e, f, g in _LINE.findall(text)]


def find_process(containers: Containers, runtimes: Collection[str], pid: str, deadline: Deadline) -> Choice:
    target = containers.target
    if target.name is None or target.unreadable:
        why = target.unreadable or ("This debug session has no target.", "Start one with --target.")
        raise SafedebugError("target-unreadable", *why)
    words = ["sh", "-c", load_program(__package__, "processes.sh")]
    found = parse_processes(ask(containers.container("debug"), words, deadline, "Listing the processes").stdout)
    choice = choose(found, runtimes, pid, target.name)
    more = f" For another, give --param pid=PID: {some_of(list(map(str, choice.others)))}." if choice.others else ""
    containers.notify(Notice(f"Process: {choice.process}.{more}"))
    return choice


def choose(found: Sequence[Candidate], runtimes: Collection[str], pid: str, container: str) -> Choice:
    """Of several, the largest: a supervisor written in Python is smaller than what it runs."""
    by_pid = {each.pid: each for each in found}

    def lineage(process: Candidate) -> list[int]:
        """It and its ancestors of the same runtime, nearest first."""
        line, above = [process.pid], by_pid.get(process.parent)
        for _ in found:
            if above is None:
                break
            line += [above.pid] * (above.runtime == process.runtime)
            above = by_pid.get(above.parent)
        return line

    lineages = {each.pid: lineage(each) for each in found if each.runtime in runtimes}
    considered = [each for each in found if str(each.pid) == pid] if pid else found
    if not considered:
        fix = f"It has: {some_of(list(map(str, found))) or 'none that can be seen'}."
        raise SafedebugError("no-such-process", f"Container {container} has no process {pid or 'any more'}.", fix)
    suitable = [each for each in considered if each.pid in lineages and (pid or len(lineages[each.pid]) == 1)]
    if not suitable:
        raise _unsuitable(considered, runtimes, container)
    families = {each: [pid for pid, line in lineages.items() if each.pid in line] for each in suitable}
    chosen, *others = sorted(suitable, key=lambda each: -sum(by_pid[pid].resident for pid in families[each]))
    return Choice(chosen, tuple(sorted(families[chosen], key=lambda each: each != chosen.pid)), tuple(others))


def _unsuitable(considered: Sequence[Candidate], runtimes: Collection[str], container: str) -> SafedebugError:
    largest = sorted(considered, key=lambda each: -each.resident)
    wanted = " or ".join(RUNTIMES[each] for each in RUNTIMES if each in runtimes)
    message = f"This needs {wanted}, and container {container} runs {some_of(list(map(str, largest)))}."
    fix = f"If the application is in another container, name it with --target. {_ELSE}"
    if hidden := next((each for each in largest if each.runtime == "unreadable"), None):
        message += f" {hidden} cannot be looked into, since it runs as uid {hidden.uid}, gid {hidden.gid}."
        fix = f"If that is the application, use --run-as {hidden.uid}:{hidden.gid}. {_ELSE}"
    return SafedebugError("unsupported-runtime", f"{message} No signal was sent.", fix)
