"""Finding the process that does the work. It may be below a shell, an init, `su` or a launcher of its own kind."""

import ipaddress
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.process import ENDING_FROM_BELOW, load_program
from kubectl_safedebug.base.text import some_of
from kubectl_safedebug.model.events import Fact
from kubectl_safedebug.model.needs import ANY_RUNTIME
from kubectl_safedebug.recipes.application import Candidate
from kubectl_safedebug.recipes.place import Containers, Shell, ask
from kubectl_safedebug.recipes.runtimes.table import RUNTIMES
from kubectl_safedebug.recipes.target.tools import with_libraries

_LINE = re.compile(r"^(\d+) (\d+) (\d+) (\d+) (\d+) (\d+) (\S+) (\w+) (.*)$", re.MULTILINE | re.ASCII)
_SOCKET = re.compile(r"\b((?:[0-9A-F]{8}){4}|[0-9A-F]{8}):([0-9A-F]{4})\b")
_HIDDEN = ("unreadable", "sealed")
_SHELL_PAGES = 1000
"""A shell or an init is smaller."""
_ELSE = "--recipe snapshot works on any process."


class Choice(NamedTuple):
    process: Candidate
    family: tuple[Candidate, ...]
    """The process, and its descendants of the same kind, such as a server's workers."""
    others: tuple[Candidate, ...]
    why: str


def find_process(
    containers: Containers, runtimes: Collection[str], pid: str, deadline: Deadline
) -> tuple[Choice, Containers, Shell]:
    """Also returns where to ask it from, and the variables that tell a shell of it."""
    target = containers.target
    if target.name is None or target.unreadable:
        why = target.unreadable or ("This debug session has no target.", "Start one with --target.")
        raise SafedebugError("target-unreadable", *why)
    found, root = _list(containers, deadline), {}
    largest = max((each for each in found if pid in ("", str(each.pid))), key=lambda it: it.resident, default=None)
    if largest and largest.runtime == "unreadable" and (other := containers.as_user(largest.uid, largest.gid)):
        containers, found, root = other, _list(other, deadline), {"TARGET_ROOT": f"/proc/{largest.pid}/root"}
    choice = choose(found, runtimes, pid, target.name)
    more = f" For another, give --param pid=PID: {some_of(list(map(_described, choice.others)))}." * bool(choice.others)
    containers.notify(Fact(f"Process: {_described(choice.process)}{choice.why}.{more}"))
    pids = " ".join(str(each.pid) for each in choice.family)
    return choice, containers, Shell({"RUNTIME_PID": str(choice.process.pid), "RUNTIME_PIDS": pids, **root})


def _list(containers: Containers, deadline: Deadline) -> list[Candidate]:
    tests = "".join(f"if {each.is_mine}; then runtime={name}; return; fi\n" for name, each in RUNTIMES.items())
    program = f"find_runtime() {{ {tests}}}\n{load_program(__package__, 'processes.sh')}"
    words = with_libraries(Shell(), ["target"], containers).plus(ENDING_FROM_BELOW).words(program)
    return parse_processes(ask(containers.container("debug"), words, deadline, "Listing the processes").stdout)


def parse_processes(text: str) -> list[Candidate]:
    return [
        Candidate(int(pid), int(parent), int(uid), int(gid), int(pages), int(ticks), tuple(_sockets(sockets)), *rest)
        for pid, parent, uid, gid, pages, ticks, sockets, *rest in _LINE.findall(text)
    ]


def _sockets(text: str) -> Iterator[tuple[str, int]]:
    """/proc/net writes each four bytes of an address backwards."""
    for digits, port in _SOCKET.findall(text):
        address = ipaddress.ip_address(b"".join(bytes.fromhex(word)[::-1] for word in re.findall(".{8}", digits)))
        yield "127.0.0.1" if address.is_unspecified else str(address), int(port, 16)


def choose(found: Sequence[Candidate], runtimes: Collection[str], pid: str, container: str) -> Choice:
    """Chooses the largest family of several: a supervisor written in Python is smaller than what it runs."""
    considered = [each for each in found if pid in ("", str(each.pid))]
    if not considered:
        fix = f"It has: {some_of(list(map(_described, found))) or 'none that can be seen'}."
        raise SafedebugError("no-such-process", f"Container {container} has no process {pid or 'any more'}.", fix)
    by_pid = {each.pid: each for each in found}
    above = {each.pid: list(_kin_above(each, by_pid)) for each in found}
    suitable = [each for each in considered if each.runtime in runtimes or ANY_RUNTIME in runtimes]
    families = {
        head: [head, *(each for each in found if head in above[each.pid])]
        for head in suitable
        if pid or not above[head.pid]
    }
    if not families:
        raise _unsuitable(considered, runtimes, container)

    def weight(head: Candidate) -> int:
        """Of unknown programs only the largest counts, so that a crowd of small ones never wins."""
        return (sum if head.runtime in RUNTIMES else max)(each.resident for each in families[head])

    head, *others = sorted(families, key=weight, reverse=True)
    family, why = families[head], ", the largest" * bool(others)
    others = [each for each in others if each.runtime in RUNTIMES or weight(each) > _SHELL_PAGES]
    if pid or len(family) == 1 or head.runtime not in RUNTIMES or RUNTIMES[head.runtime].asks_every_worker:
        return Choice(
            head, tuple(family), tuple(others), f", with {len(family) - 1} below it" * (len(family) > 1) + why
        )

    def rank(process: Candidate) -> tuple[bool, bool, int]:
        """A server may have one helper. With more it is taken for their master."""
        below = sum(process in above[each.pid] for each in family)
        return below <= bool(process.listens), bool(process.listens), process.ticks

    worker, *rest = sorted(family, key=rank, reverse=True)
    why = ", which listens" if worker.listens else ", the busiest of those that start no other"
    return Choice(worker, (worker,), (*rest, *others), why)


def _kin_above(process: Candidate, by_pid: dict[int, Candidate]) -> Iterator[Candidate]:
    """Its ancestors of the same runtime. With none known, a worker has its master's name."""
    ancestor = process
    for _ in by_pid:
        if ancestor.parent not in by_pid:
            return
        ancestor = by_pid[ancestor.parent]
        if ancestor.runtime == process.runtime if process.runtime in RUNTIMES else ancestor.name == process.name:
            yield ancestor


def _described(process: Candidate) -> str:
    kind = f", {RUNTIMES[process.runtime].title}" if process.runtime in RUNTIMES else ""
    return f"{process.name} (PID {process.pid}{kind})"


def _unsuitable(considered: Sequence[Candidate], runtimes: Collection[str], container: str) -> SafedebugError:
    largest = sorted(considered, key=lambda each: -each.resident)
    wanted = " or ".join(each.title for name, each in RUNTIMES.items() if name in runtimes)
    message = f"This needs {wanted}, and container {container} runs {some_of(list(map(_described, largest)))}."
    fix = f"If the application is in another container, name it with --target. {_ELSE}"
    if hidden := next((each for each in largest if each.runtime in _HIDDEN), None):
        message += f" {hidden} cannot be looked into, since it runs as uid {hidden.uid}, gid {hidden.gid}."
        fix = f"If that is the application, use {way_to_read(hidden)}. {_ELSE}"
    return SafedebugError("unsupported-runtime", f"{message} No signal was sent.", fix)


def way_to_read(process: Candidate) -> str:
    return "--run-as 0 --profile general" if process.runtime == "sealed" else f"--run-as {process.uid}:{process.gid}"
