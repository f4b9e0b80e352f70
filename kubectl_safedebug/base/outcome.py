"""What a run leaves behind. The report is made from these."""

from dataclasses import dataclass
from typing import Literal

from kubectl_safedebug.base.errors import SafedebugError

HostState = Literal["not-virtual", "verified", "delivered", "changed", "missing", "unknown"]


@dataclass(frozen=True)
class HostResult:
    state: HostState = "unknown"
    pod: str | None = None
    differences: tuple[str, ...] = ()


@dataclass(frozen=True)
class Budget:
    """What all of our containers in a pod may use, in bytes and CPUs. None is no bound."""

    memory: int | None = None
    disk: int | None = None
    cpu: float | None = None


@dataclass(frozen=True)
class ApplicationResult:
    """What happened to the pod's own containers while we were there."""

    restarts: int | None = 0
    """None if the pod could not be read at the end."""
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class CollectedFile:
    remote: str
    local: str
    bytes: int
    sha256: str


@dataclass(frozen=True)
class StepResult:
    name: str
    ok: bool
    exit_code: int | None = None
    problem: str = ""
    """For a failed step: what was expected, and what happened instead."""
    last_output: str = ""


@dataclass(frozen=True)
class Result:
    """A command that ran to its end, with its whole output."""

    exit_code: int
    stdout: bytes
    stderr: bytes


@dataclass(frozen=True)
class Finding:
    """One check's result. A `problem` stops a debug session, and a `risk` needs consent."""

    check: str
    level: Literal["ok", "skipped", "warning", "risk", "problem"]
    message: str
    fix: str = ""
    code: str = ""

    @classmethod
    def problem(cls, check: str, error: SafedebugError) -> "Finding":
        return cls(check, "problem", error.message, error.fix, error.code)

    def as_error(self) -> SafedebugError:
        return SafedebugError(self.code or self.check, self.message, self.fix)


@dataclass(frozen=True)
class PodOutcome:
    context: str
    namespace: str
    pod: str | None
    session: str | None = None
    exit_code: int | None = None
    error: SafedebugError | None = None
    containers: tuple[tuple[str, str], ...] = ()
    """Name and role of each container that was added."""
    host: HostResult = HostResult()
    files: tuple[CollectedFile, ...] = ()
    steps: tuple[StepResult, ...] = ()
    budget: Budget = Budget()
    application: ApplicationResult = ApplicationResult()
