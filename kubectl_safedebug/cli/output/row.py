"""One thing that is under way."""

import time
from dataclasses import dataclass, field


@dataclass
class Row:
    name: str
    state: str = ""
    fraction: float | None = None
    since: float = field(default_factory=time.monotonic)

    @property
    def elapsed(self) -> str:
        return f"{time.monotonic() - self.since:.1f}s"
