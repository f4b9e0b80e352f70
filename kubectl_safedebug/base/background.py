"""Work beside the caller, in threads that never keep the program from ending."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from kubectl_safedebug.base.errors import SafedebugError

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Future[T]:
    """`work` must have a deadline of its own."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def in_parallel(work: Callable[[T], object], items: Iterable[T]) -> list[SafedebugError]:
    """Waits for all, and returns the failures of ours. Any other is raised."""
    errors = [future.exception() for future in [in_background(partial(work, item)) for item in items]]
    for error in errors:
        if error and not isinstance(error, SafedebugError):
            raise error
    return [error for error in errors if isinstance(error, SafedebugError)]
