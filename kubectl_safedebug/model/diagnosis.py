"""What `doctor` and `repair` hand back."""

from dataclasses import dataclass

from kubectl_safedebug.model.outcome import Finding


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
