"""What `doctor` and `repair` hand back."""

from dataclasses import dataclass

from kubectl_safedebug.base.outcome import Finding


@dataclass(frozen=True)
class Sides:
    """One ephemeral container's state in the cluster that we talk to, and on its host."""

    name: str
    virtual: str
    host: str | None
    """None on an ordinary cluster."""
    differences: tuple[str, ...] = ()
    holds_port: bool = False


@dataclass(frozen=True)
class Diagnosis:
    context: str
    namespace: str
    findings: tuple[Finding, ...]
    pod: str | None = None
    kind: str = "unknown"
    host_pod: str | None = None
    containers: tuple[Sides, ...] = ()

    def would_work(self, *, force: bool) -> bool:
        stopping = ("problem",) if force else ("problem", "risk")
        return not any(finding.level in stopping for finding in self.findings)


@dataclass(frozen=True)
class Repair:
    pod: str
    virtual: bool
    delivered: tuple[str, ...] = ()
