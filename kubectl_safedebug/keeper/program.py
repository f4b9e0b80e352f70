"""Our side of `bootstrap.sh` and the guard: the one line that a keeper waits for, and what it then says unasked.

guard/messages.sh has the table of those messages. Sizes are bytes.
"""

import functools
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple

from kubectl_safedebug.base.process import load_program
from kubectl_safedebug.base.text import KI, MI
from kubectl_safedebug.model.outcome import Budget

LEAST_MEMORY = 4 * MI
"""What a container of ours may always hold: its keeper, its guard, and light work such as a shell or `cat`."""

_GUARDS_VARIABLES = r"(?:self|msg|group|procs|own|app|tmpfs|store|work|cpu|tracer|peer|plan|act)_\w+"


class Volume(NamedTuple):
    """An emptyDir. A path is empty where it is not mounted."""

    size_limit: int
    in_memory: bool
    ours: bool
    """Whether our work was given it to write in, and does not only reach it through the target's root."""
    own_path: str
    target_path: str


@dataclass(frozen=True, kw_only=True)
class GuardSettings:
    """Each becomes the guard's `$cfg_NAME`. Sizes are bytes, and CPU is in millicores. None is no bound."""

    pod_uid: str
    container: str
    sidecar: bool = False
    enters_target: bool = False
    host_pid: bool = False
    volumes: tuple[Volume, ...] = ()

    memory_max: int | None = None
    memory_room: int | None = None
    """What the pod's limit leaves for the target and us, if the other containers use all that they may."""
    memory_hidden: bool = False
    """Whether something that cannot be seen may hold any part of that room."""
    target_limit: int | None = None
    """The target's own limit as that room was worked out, to tell a resize by."""
    pod_limit: bool = False
    """Whether the pod has a limit of its own, which a container's resize does not raise."""
    probe_most: int = 0
    """The most room that a probe may set out to prove."""
    shm_max: bool = False
    """Whether half of /dev/shm is kept for the application."""

    storage: bool = False
    """Whether any place that we can write to has a limit."""
    disk_max: int | None = None
    disk_limit: int | None = None
    """The pod's, if the budget follows what the application has stored."""
    disk_unseen: int = 0
    """What the other containers, and the volumes that only they have, may store."""
    file_limit: bool = False
    """Whether the size of each file is bounded. That would also bind a persistent volume."""

    cpu_max: int | None = None
    cpu_quota: int | None = None
    """The pod's, if the budget follows the application."""

    pause_limit: int | None = None
    """The milliseconds for which a tracer may hold the application still."""


def keeper_line(guard: GuardSettings | None, *, in_target: bool = False) -> bytes:
    variables = {"guard": "", "metered": "", "ledger_name": ""}
    if guard:
        prefix = f".safedebug-{guard.pod_uid[:8]}-"
        variables = {
            "guard": f"{guard_settings(guard, prefix)}\n{_guard_program()}",
            "metered": "1" if guard.storage else "",
            "ledger_name": f"{prefix}{guard.container}.budget",
        }
    if in_target:
        variables["shim"] = load_program(__package__, "in_target/tool_shim.sh")
        variables["target_tools"] = load_program(__package__, "in_target/tools.sh")
    keeper = _counted(f"{_assignments(variables)}\n{load_program(__package__, 'keeper.sh')}")
    loader = _counted(f"_length={len(keeper)}\n{load_program(__package__, 'loader.sh')}")
    return b"\n%b\n%b\n" % (loader, keeper)


@functools.cache
def _guard_program() -> str:
    """With short names and no empty quotes, so that the whole line fits into one pipe on the node."""
    names: dict[str, str] = {}
    program = re.sub(r"(?<=\w=)''(?=[\s;])", "", load_program(__package__, "guard/guard.sh"))
    # A function of one word keeps its name, since a message may hold that word.
    own = "|".join([_GUARDS_VARIABLES, *re.findall(r"^(\w+_\w+)\(\)", program, re.MULTILINE)])
    return re.sub(rf"\b(?:{own})\b", lambda found: names.setdefault(found[0], f"g{len(names)}"), program)


def _counted(text: str) -> bytes:
    # Only ASCII has the same length in every shell and locale.
    escaped = text.replace("\\", "\\\\").replace("\n", "\\n").encode()
    if not escaped.isascii():
        escaped = b"".join(b"%c" % byte if byte < 128 else b"\\0%o" % byte for byte in escaped)
    return b"%d %b" % (len(escaped), escaped)


def guard_settings(guard: GuardSettings, ledger_prefix: str) -> str:
    variables = {"light": str(LEAST_MEMORY // KI), "ledger_prefix": ledger_prefix}
    for name in (each.name for each in fields(guard)):
        value = getattr(guard, name)
        if value is None or isinstance(value, bool):
            variables[name] = "1" if value else ""
        elif isinstance(value, int):
            variables[name] = str(value if name.startswith(("cpu", "pause")) else value // KI)
    calls = "".join(
        f'"$1" {limit // KI} {"memory" if in_memory else "disk"} {shlex.join(["1" * ours, *paths])}; '
        for limit, in_memory, ours, *paths in guard.volumes
    )
    return f"{_assignments(variables, 'cfg_')}\neach_volume() {{ {calls}:; }}"


def _assignments(variables: dict[str, str], prefix: str = "_") -> str:
    return " ".join(f"{prefix}{name}={shlex.quote(value)}" for name, value in variables.items())


class Allowance(NamedTuple):
    """The budget as the guard found it in the pod."""

    budget: Budget
    shm: int | None
    others_memory: int
    """What our other containers in the pod hold."""
    application_memory: int | None
    """None if it cannot be seen."""
    earlier_overrun: str | None
    ledger: str
    lacks: tuple[str, ...]
    free: int | None = None
    """The memory that is surely there for all of our containers."""
    free_at_most: int | None = None
    storage_free: int | None = None
    """What is sure to be left in the fullest place that has a limit."""

    @classmethod
    def parse(cls, words: Sequence[str]) -> "Allowance":
        memory, disk, cpu, shm, others, application, overrun, ledger, lacks = words[:9]
        return cls(
            Budget(_bytes(memory), _bytes(disk), int(cpu) / 1000 if cpu.isdecimal() else None),
            _bytes(shm),
            _bytes(others) or 0,
            _bytes(application),
            None if overrun == "-" else overrun,
            ledger,
            () if lacks == "-" else tuple(lacks.split(",")),
            *map(_bytes, words[9:12]),
        )


class Overrun(NamedTuple):
    resource: str
    """`memory`, `shm` or `disk`."""
    used: int
    allowed: int


@dataclass
class KeeperState:
    allowance: Allowance | None = None
    overruns: list[Overrun] = field(default_factory=list)
    memory: int = 0
    """The most that our work has held, within a factor of two, and 0 while that is next to nothing."""
    last_release: float = 0
    """The seconds for which a tracer had held the application when it was made to let go."""
    survivors: int = 0
    """Processes that could not be ended."""
    zombies: int = 0
    shm_files: list[str] = field(default_factory=list)

    def hear(self, verb: str, rest: str) -> None:
        match verb, rest.split():
            case "budget", words if len(words) >= 9:
                self.allowance = Allowance.parse(words)
            case "over", [resource, used, allowed]:
                self.overruns.append(Overrun(resource, _bytes(used) or 0, _bytes(allowed) or 0))
            case "holding", [memory]:
                self.memory = max(self.memory, _bytes(memory) or 0)
            case "released", [milliseconds] if milliseconds.isdecimal():
                self.last_release = int(milliseconds) / 1000
            case "left", [survivors, zombies] if survivors.isdecimal() and zombies.isdecimal():
                self.survivors, self.zombies = int(survivors), int(zombies)
            case "file", _ if rest not in self.shm_files and len(self.shm_files) < 1000:
                self.shm_files.append(rest)


def _bytes(kibibytes: str) -> int | None:
    return int(kibibytes) * KI if kibibytes.isdecimal() else None
