"""A helper container, as a caller describes it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sidecar:
    """A container that is started, and ready, before the debug container. `command` and `ready` are shell lines."""

    name: str
    image: str
    command: str | None = None
    ready: str | None = None
    target: bool = False
    direct: bool = False
