"""Every failure names its cause and its fix. `code` is for users, in docs/errors.md; our own code goes by type."""

from collections.abc import Iterator
from contextlib import contextmanager

FAILED = 125
TIMED_OUT = 124


class SafedebugError(Exception):
    """A failure of ours, as opposed to a command's own non-zero exit."""

    exit_code = FAILED

    def __init__(self, code: str, message: str, fix: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.fix = fix
        self.added: tuple[str, ...] = ()
        """Names of the containers that were already in the pod's spec because of us."""
        self.unconfirmed: str | None = None
        """The one of those whose write got no answer, and so may not be there."""

    def __str__(self) -> str:
        return self.message

    def __reduce__(self) -> tuple[object, ...]:
        """Exceptions are unpickled by calling their class with `args`, which no subclass here accepts."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class UsageError(SafedebugError):
    """Bad input, noticed before anything was changed."""

    def __init__(self, message: str, fix: str, code: str = "usage") -> None:
        super().__init__(code, message, fix)


class DeadlineExceeded(SafedebugError):
    """A deadline of ours ran out. The message says what was last seen."""

    exit_code = TIMED_OUT

    def __init__(self, message: str, fix: str, code: str = "timeout") -> None:
        super().__init__(code, message, fix)


class ConnectionLost(SafedebugError):
    """The way to the cluster broke, and may come back. Whatever was under way may or may not have happened."""

    def __init__(self, message: str, fix: str, code: str = "connection-lost") -> None:
        super().__init__(code, message, fix)


class AdmissionRefused(SafedebugError):
    """A cluster, or its host, will not have this container. A more modest one may do."""


class UnknownName(SafedebugError):
    """The cluster has nothing of the name that the user gave."""


class PodGone(SafedebugError):
    def __init__(self, name: str, how: str = "deleted") -> None:
        super().__init__("pod-gone", f"Pod {name} was {how}.", "Debug the pod that replaces it.")


class NotCollectable(SafedebugError):
    """Another try at copying this path would end the same way."""


class Cancelled(SafedebugError):
    """The caller asked us to stop."""

    def __init__(self, message: str = "Interrupted.") -> None:
        super().__init__("interrupted", message, "Run it again when you are ready.")


def as_ours(caught: Exception) -> SafedebugError:
    if isinstance(caught, SafedebugError):
        return caught
    error = SafedebugError(
        "internal",
        f"A bug in kubectl-safedebug: {type(caught).__name__}: {caught}",
        "Run it again with -v 1, and report the traceback.",
    )
    error.__cause__ = caught
    return error


@contextmanager
def unless_it_fails() -> Iterator[None]:
    """For what we can do without. A cancellation still counts."""
    try:
        yield
    except Cancelled:
        raise
    except SafedebugError:
        pass
