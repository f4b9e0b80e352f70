"""What the engine knows of a script's step, whatever its kind."""

from typing import NamedTuple, Protocol

TO_STDOUT = "-"
"""As the name of a saved file."""


class StepNeeds(NamedTuple):
    containers: tuple[str, ...] = ()
    """Where it runs commands: `debug`, or sidecars' names."""
    collects: tuple[str, ...] = ()
    pushes: tuple[str, ...] = ()
    secrets: tuple[tuple[str, str], ...] = ()
    """Each local variable whose value it sends, with the file and line that say so."""
    saves: tuple[str, ...] = ()
    target: bool = False
    """Whether it makes no sense without a running target."""
    copes_without_target: bool = False
    """Whether it looks at the target through functions that tell when there is none."""
    runtime: str = ""
    """It runs only for a process of this kind."""
    pause: float = 0
    """The least time for which it will stop the application."""


class Step(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def origin(self) -> str: ...

    @property
    def needs(self) -> StepNeeds: ...
