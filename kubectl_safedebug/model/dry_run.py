"""What a dry run hands back: all that a real run would do."""

from dataclasses import dataclass, field

from kubectl_safedebug.model.outcome import Budget
from kubectl_safedebug.model.pod import Json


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
