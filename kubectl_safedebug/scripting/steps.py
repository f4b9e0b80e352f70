"""A script's steps, as values. Times are seconds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kubectl_safedebug.scripting.patterns import Pattern


@dataclass(frozen=True)
class Expect:
    pattern: "Pattern"
    timeout: float | None = None


@dataclass(frozen=True)
class Send:
    line: str


@dataclass(frozen=True)
class SendEnv:
    variable: str
    origin: str


Turn = Expect | Send | SendEnv


@dataclass(frozen=True)
class _Named:
    name: str
    origin: str
    """The file and line."""


@dataclass(frozen=True)
class _Command(_Named):
    command: str
    where: str = "debug"
    exits: tuple[int, ...] | None = (0,)
    """None accepts any exit code."""
    timeout: float | None = None


@dataclass(frozen=True)
class Run(_Command):
    match: "Pattern | None" = None


@dataclass(frozen=True)
class Dialog(_Command):
    turns: tuple[Turn, ...] = ()
    hangs_up: bool = False
    """Whether we end the program after the last turn, or wait for its exit code."""


@dataclass(frozen=True)
class Push(_Named):
    spec: str


@dataclass(frozen=True)
class Collect(_Named):
    spec: str


Step = Run | Dialog | Push | Collect


def pushes_of(steps: Iterable[Step]) -> list[str]:
    return [step.spec for step in steps if isinstance(step, Push)]


def collects_of(steps: Iterable[Step]) -> list[str]:
    return [step.spec for step in steps if isinstance(step, Collect)]


def secret_variables(steps: Iterable[Step]) -> list[str]:
    dialogs = (step for step in steps if isinstance(step, Dialog))
    return [turn.variable for dialog in dialogs for turn in dialog.turns if isinstance(turn, SendEnv)]
