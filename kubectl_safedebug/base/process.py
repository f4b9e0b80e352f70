"""A command with no word of Kubernetes: its program, the place where it runs, and how it is read.

Our shell programs are real `.sh` files, so that shellcheck can read them.
"""

import functools
import pkgutil
import posixpath
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Final, Protocol

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import SafedebugError

STDOUT: Final = 1
STDERR: Final = 2
INTERRUPT_SECONDS = 5
"""A command gets this long to finish its files after Ctrl-C."""
ENDING_FROM_BELOW = "trap '' WINCH"
"""Marks a shell and all that it starts. The keeper then ends only those with no children, so that each gets reaped.

An orphan would become the application's zombie. A marked parent goes on after its child, so a user's line has no mark.
"""

Sink = Callable[[int, bytes], None]
"""Takes STDOUT or STDERR, and bytes."""


class Channel(Protocol):
    """One thread may read while another writes. Anyone may close."""

    @property
    def exit_code(self) -> int | None:
        """The exit code is known once `read` has returned None."""

    def read(self, deadline: Deadline) -> tuple[int, bytes] | None:
        """The next output, or None once the command has ended and its output is proven whole.

        Raises DeadlineExceeded or Cancelled, after which reading may go on; ConnectionLost for a cut stream whose
        container may still be there; and another SafedebugError when the container is gone.
        """

    def write(self, data: bytes, deadline: Deadline) -> None:
        """Raises BrokenPipeError when the stream has ended, for whatever reason: `read` tells which."""

    def close_stdin(self, deadline: Deadline) -> None: ...

    def resize(self, columns: int, rows: int) -> None: ...

    def close(self) -> None:
        """End the command if it still runs, and free the stream. Never raises."""


class Process(Channel, Protocol):
    def send_signal(self, name: str) -> bool:
        """Signals all of its processes, as a terminal does. `name` is such as INT. False if that cannot be done."""


def drain(process: Process, sink: Sink, deadline: Deadline) -> None:
    """Pass on what an interrupted command still writes. Its reader may have had the same Ctrl-C, and be gone."""
    with suppress(SafedebugError):
        while not deadline.expired and (item := process.read(deadline)):
            with suppress(SafedebugError):
                sink(*item)


def pass_on_ctrl_c(process: Process, sink: Sink, seconds: float = INTERRUPT_SECONDS) -> None:
    if process.send_signal("INT"):
        drain(process, sink, Deadline.after(seconds))


class Executor(Protocol):
    """A container in which commands can be started."""

    @property
    def name(self) -> str: ...

    def start(
        self,
        command: Sequence[str],
        deadline: Deadline,
        *,
        stdin: bool = False,
        terminal: tuple[int, int] | None = None,
    ) -> Process:
        """Start `command` once. Waits out an outage until `deadline`. `terminal` is columns and rows."""


@functools.cache
def load_program(package: str, filename: str) -> str:
    """The program with the files that it sources, and without comments and indentation, since it has to travel."""
    # The path counts from the top package, since a resource's name may not lead out of its package.
    top, *folders = package.split(".")
    path = posixpath.normpath(posixpath.join(*folders, filename))
    source = pkgutil.get_data(top, path)
    if source is None:
        raise FileNotFoundError(f"{top} was installed without {path}")
    stripped = (line.strip() for line in source.decode().splitlines())

    def sourced(line: str) -> str:
        return load_program(top, posixpath.join(posixpath.dirname(path), line[2:]))

    lines = (sourced(line) if line.startswith((". ./", ". ../")) else line for line in stripped)
    return "\n".join(line for line in lines if line and not line.startswith("#"))
