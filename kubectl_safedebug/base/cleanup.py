"""Undoing what was acquired, last first."""

import os
from contextlib import ExitStack
from typing import Any


class Cleanup(ExitStack[bool | None]):
    """An ExitStack that only its own process unwinds. A forked child shares our sockets, and must leave them alone."""

    def __init__(self) -> None:
        super().__init__()
        self._owner = os.getpid()

    @property
    def inherited(self) -> bool:
        return os.getpid() != self._owner

    def __exit__(self, *details: Any) -> bool | None:
        return None if self.inherited else super().__exit__(*details)
