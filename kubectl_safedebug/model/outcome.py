"""What a run, a dry run, `doctor` and `repair` hand back. The report is made from these."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.model.pod import Json

T_co = TypeVar("T_co", covariant=True)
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
    findings: "tuple[Finding, ...]" = ()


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
    error: SafedebugError | None = field(default=None, compare=False, repr=False)

    @classmethod
    def problem(cls, check: str, error: SafedebugError) -> "Finding":
        return cls(check, "problem", error.message, error.fix, error.code, error)

    def as_error(self) -> SafedebugError:
        if self.error and self.error.message == self.message:
            return self.error
        return SafedebugError(self.code or self.check, self.message, self.fix)


@dataclass(frozen=True)
class Trigger:
    """One time that a condition of --when held."""

    condition: str
    value: float | None
    """Bytes, CPUs or a count. None for `unready` and `log`."""
    time: str
    noticed: str | None = None
    """When we learned of it, if that was much later, as after an outage."""


@dataclass(frozen=True)
class Outcome(Generic[T_co]):
    """For one pod. It has both a `value` and an `error` if the work was done and the final copy then failed."""

    context: str
    namespace: str
    pod: str | None
    """None for a cluster or a workload whose pods could not be found."""
    session: str | None = None
    value: T_co | None = None
    error: Exception | None = None
    containers: tuple[tuple[str, str], ...] = ()
    """Name and role of each container that was added."""
    host: HostResult = HostResult()
    files: Sequence[CollectedFile] = ()
    """A tuple, unless there are so many that they are kept in a temporary file."""
    steps: tuple[StepResult, ...] = ()
    budget: Budget = Budget()
    application: ApplicationResult = ApplicationResult()
    uncollected: tuple[str, ...] = ()
    """The paths that were asked for, and not brought in full."""
    triggers: tuple[Trigger, ...] = ()
    printed: str = field(default="", repr=False)
    """The start of what its recipes printed."""

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What a script's steps concluded."""
        return tuple(finding for step in self.steps for finding in step.findings)


@dataclass(frozen=True)
class RecipeResult:
    ok: bool
    """Whether every step passed."""
    files: Sequence[CollectedFile]
    findings: tuple[Finding, ...]
    steps: tuple[StepResult, ...]
    output: str
    """What the command line would have printed on stdout."""
    triggers: tuple[Trigger, ...] = ()


@dataclass(frozen=True)
class ContainerState:
    """One ephemeral container's state in the cluster that we talk to, and on its host."""

    name: str
    virtual: str
    host: str | None
    """None on an ordinary cluster."""
    differences: tuple[str, ...] = ()
    holds_port: bool = False


@dataclass(frozen=True)
class Health:
    """What goes with the findings about an unwell pod."""

    container: str | None = None
    """The one that is worst off."""
    log: tuple[str, ...] = ()
    """Its last lines: of the run that ended last, or else of the one under way."""
    command: str | None = None
    purpose: str | None = None
    """What that command is for."""


@dataclass(frozen=True)
class Diagnosis:
    context: str
    namespace: str
    findings: tuple[Finding, ...]
    pod: str | None = None
    kind: str = "unknown"
    host_pod: str | None = None
    containers: tuple[ContainerState, ...] = ()
    forced: bool = False
    health: Health = Health()

    @property
    def ok(self) -> bool:
        """Whether a debug session would work."""
        stopping = ("problem",) if self.forced else ("problem", "risk")
        return not any(finding.level in stopping for finding in self.findings)


@dataclass(frozen=True)
class Repair:
    pod: str
    virtual: bool
    delivered: tuple[str, ...] = ()


@dataclass(frozen=True)
class ContainerPlan:
    name: str
    role: str
    spec: Json = field(repr=False)
    facts: dict[str, str]
    """What matters about it, in words."""


@dataclass(frozen=True)
class DryRun:
    context: str
    namespace: str
    pod: str
    session: str
    profile: str
    target: str | None
    containers: tuple[ContainerPlan, ...]
    manifest: Json | None = field(repr=False)
    """The pod that would be created, if any."""
    replaces: str | None
    command: tuple[str, ...]
    steps: tuple[str, ...]
    push: tuple[tuple[str, str], ...]
    """Each local file, and where it would go."""
    collect: tuple[str, ...]
    budget: Budget
    learned_in_the_pod: tuple[str, ...]
    """The parts of the budget that may turn out smaller."""
    budget_in_words: str
    warnings: tuple[str, ...]
    evidence: bool = False
