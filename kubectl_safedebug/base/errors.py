"""Every failure names its cause and its fix. `code` is a stable word, listed in docs/errors.md."""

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


class Cancelled(SafedebugError):
    """The caller asked us to stop."""

    def __init__(self, message: str = "Interrupted.") -> None:
        super().__init__("interrupted", message, "Run it again when you are ready.")
