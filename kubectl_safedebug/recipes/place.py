"""The debug session as its steps know it, and a shell line as it is sent there."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from kubectl_safedebug.base.concurrency import Cancellation, Deadline
from kubectl_safedebug.base.process import Executor
from kubectl_safedebug.model.events import Event
from kubectl_safedebug.model.needs import Identity
from kubectl_safedebug.model.outcome import CollectedFile, Finding
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.plan.status.application import End
from kubectl_safedebug.transfer.download.destination import SavedFile
from kubectl_safedebug.transfer.remote import Retries, running

LONGEST_OUTAGE = 120
_LONGEST_ANSWER = 1 << 20
# Values are arguments, so no shell ever parses one.
_EXPORT = 'shift; for _each; do export "$_each"; done; set --; unset _each'


class Target(NamedTuple):
    pod: Pod
    name: str | None
    """None if the debug session has no target."""
    pid: int | None = None
    unreadable: tuple[str, str] | None = None
    """Why its files cannot be read, and the fix."""


class Containers(Protocol):
    @property
    def target(self) -> Target: ...

    @property
    def force(self) -> bool: ...

    @property
    def free_memory(self) -> int | None:
        """Under the pod's limit, in bytes. None if there is no such limit."""

    @property
    def target_memory(self) -> int | None:
        """What the target held when `free_memory` was measured, if that could be seen."""

    def container(self, where: str) -> Executor: ...

    def for_ptrace(self, deadline: Deadline, *, strangers: bool = False) -> "Containers | None":
        """The same, with a debug container that may read the memory of the target's user, or of `strangers` too."""

    def as_user(self, uid: int, gid: int) -> "Containers | None":
        """The same, with a debug container of that user. Either gives None if there can be none."""

    def push(self, text: str, cancellation: Cancellation) -> None: ...

    def collect(self, text: str, cancellation: Cancellation) -> object: ...

    def new_file(self, name: str, *, draft: bool) -> SavedFile: ...

    def keep(self, file: SavedFile) -> CollectedFile: ...

    def notify(self, event: Event) -> None: ...

    def accept_pause(self, seconds: float, risk: Finding | None) -> None:
        """Raises for a risk, or for the last ready replica of a wait, unless the user consents or has done so."""

    def health(self, deadline: Deadline) -> list[Finding]:
        """What the cluster says is wrong with the pod."""

    @property
    def command_line(self) -> str:
        """That names this pod and target."""

    def with_identity(self, identity: Identity) -> "Containers": ...

    def target_end(self, deadline: Deadline) -> End | None:
        """How the target has ended since the debug session began. Waits for that until `deadline`."""

    def target_state(self, deadline: Deadline) -> str:
        """`running`, `waiting` or `terminated`, as the cluster says now."""

    def target_log(self, query: Mapping[str, str], deadline: Deadline) -> bytes: ...


@dataclass(frozen=True)
class Shell:
    """What a step's shell has before its line runs."""

    variables: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    programs: tuple[str, ...] = ()

    def plus(self, *programs: str, **variables: str) -> "Shell":
        return replace(self, variables={**self.variables, **variables}, programs=(*self.programs, *programs))

    def words(self, line: str) -> list[str]:
        if not (self.variables or self.programs):
            return ["sh", "-c", line]
        pairs = (f"{name}={value}" for name, value in self.variables.items())
        # Our part is on the same line, so that the shell's errors give the user's own line numbers.
        return ["sh", "-c", f'eval "$1"; {line}', "sh", "\n".join((_EXPORT, *self.programs)), *pairs]


class Answer(NamedTuple):
    exit_code: int | None
    stdout: str
    stderr: bytes


def ask(container: Executor, words: list[str], deadline: Deadline, what: str) -> Answer:
    """Run something short that is safe to repeat."""

    def attempt() -> Answer:
        with running(container, words, deadline) as output:
            stdout = output.read(_LONGEST_ANSWER).decode(errors="replace")
            return Answer(output.finish(), stdout, output.errors)

    return Retries(what, deadline).run(attempt)
