"""What each runtime provides. Any method may raise WayShut, and the answer is then the kernel's view."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from kubectl_safedebug.recipes.application import Application, WayShut, Write
from kubectl_safedebug.recipes.formats.stacks import Dump, Stack, read_indented
from kubectl_safedebug.recipes.target.tools import with_tools


class Samples(NamedTuple):
    stacks: Counter[Stack]
    cpus: float | None
    """How much CPU they stand for, if that is known."""
    remark: str = ""


class Runtime(ABC):
    title: str
    is_mine: str
    """A shell line that succeeds for a process $pid of this runtime. It has the functions of processes.sh."""
    library = ""
    """Shell functions for its commands, beside those of target.sh."""
    asks_every_worker = False
    """Whether a master and its workers are asked as one. Otherwise the busiest worker is."""
    without_findings = "A wait for a lock looks like any other here, so one that lasts may be a deadlock."
    """What can be said of a dump in which nothing stands out."""

    def prepare(self, app: Application, question: str) -> None:
        """Gets ready for a question that may come much later. Raises if the image lacks what that takes."""
        with_tools(app.shell, app.containers, "debug", ("socat", "awk"), {}, app.deadline)

    @abstractmethod
    def threads(self, app: Application, write: Write) -> None:
        """Writes a dump for `read_threads`."""

    def read_threads(self, lines: Iterable[str]) -> Dump:
        return read_indented(lines)

    @abstractmethod
    def profile(self, app: Application) -> Samples:
        """Samples for `app.seconds`, and may save a file in the runtime's own format."""

    def resample(self, app: Application, why: str) -> Samples | None:
        """Samples in another way, where `profile` has missed most of the CPU that was used."""
        return None

    def memory(self, app: Application, watch: Callable[[], object]) -> list[str]:
        """Says what holds the memory. `watch` spends `app.seconds` on measuring the growth."""
        return []

    def heap(self, app: Application) -> None:
        """Saves a whole dump."""
        raise WayShut(f"There is no heap dump of {self.title}.")

    def is_own(self, frame: str) -> bool:
        """Whether this is the application's code, and not the runtime's."""
        return True
