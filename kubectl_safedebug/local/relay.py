"""Bytes between a Process and this machine, until the process ends.

Both directions run in threads of their own, so that neither a full pipe nor a quiet stdin can outlast a deadline.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from kubectl_safedebug.base.concurrency import Cancellation, Deadline, in_background
from kubectl_safedebug.base.errors import Cancelled, DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.process import INTERRUPT_SECONDS, Process, Sink, drain
from kubectl_safedebug.local import terminal
from kubectl_safedebug.local.stdio import Source

_GLANCE = 0.1


def relay(
    process: Process,
    deadline: Deadline,
    sink: Sink,
    source: Source | None = None,
    on_resize: Callable[[int, int], None] | None = None,
) -> int:
    """Returns the exit code. `on_resize` says that the source is a terminal. Closes the process."""
    over, woken = Cancellation(), threading.Event()
    own = Deadline(cancellation=over)
    failures: list[BaseException] = []

    def feed(source: Source) -> None:
        try:
            _feed(process, source, own, on_resize)
        except SafedebugError as error:
            failures.append(error)
            woken.set()

    output = in_background(partial(_drain, process, sink, own))
    output.add_done_callback(lambda _: woken.set())
    feeder = in_background(partial(feed, source)) if source else None
    try:
        with deadline.cancellation.waking(woken.set):
            while not (woken.wait(deadline.remaining()) or deadline.expired):
                pass
        if deadline.cancellation.by_keyboard and process.send_signal("INT"):
            grace = Deadline.after(INTERRUPT_SECONDS)
            with suppress(TimeoutError):
                if output.exception(grace.remaining()):
                    drain(process, lambda *_: None, grace)
            raise Cancelled
        if not output.done():
            deadline.raise_if_cancelled()
            raise failures[0] if failures else DeadlineExceeded("The command did not end in time.", "Wait for longer.")
        output.result()
        return process.exit_code or 0
    finally:
        over.cancel()
        process.close()
        if feeder and on_resize:
            # The next reader of the terminal must not lose a key to this one.
            with suppress(TimeoutError):
                feeder.result(2 * _GLANCE)


def _drain(process: Process, sink: Sink, deadline: Deadline) -> None:
    while item := process.read(deadline):
        deadline.raise_if_cancelled()
        sink(*item)


def _feed(process: Process, source: Source, deadline: Deadline, on_resize: Callable[[int, int], None] | None) -> None:
    size = terminal.size()
    while not deadline.cancellation.cancelled:
        data = source(_GLANCE)
        # Asking is simpler than SIGWINCH, and puts a new size ahead of the keys that follow it.
        if on_resize and size != (size := terminal.size()):
            process.resize(*size)
            on_resize(*size)
        if data == b"" and on_resize:
            raise Cancelled("The terminal was closed.")
        try:
            if data:
                process.write(data, deadline)
            elif data is not None:
                return process.close_stdin(deadline)
        except (OSError, SafedebugError):
            return  # The reader learns why.
