"""What the engine knows of a script's step, whatever its kind."""

from typing import NamedTuple, Protocol


class StepNeeds(NamedTuple):
    containers: tuple[str, ...] = ()
    """Where it runs commands: `debug`, or sidecars' names."""
    collects: tuple[str, ...] = ()
    pushes: tuple[str, ...] = ()
    secrets: tuple[tuple[str, str], ...] = ()
    """Each local variable whose value it sends, with the file and line that say so."""


class Step(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def origin(self) -> str: ...

    @property
    def needs(self) -> StepNeeds: ...
