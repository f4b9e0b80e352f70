"""Tries to attach to a container that is about to run. Far from the server, they overlap."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.deadline import Deadline, backoff
from kubectl_safedebug.containers.early_exec import ComingCommand
from kubectl_safedebug.containers.live_container import ATTEMPT_SECONDS, LiveContainer
from kubectl_safedebug.keeper.shell import ready_command, shell_command
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.streams.stream import Stream, close_when_open, open_attach
from kubectl_safedebug.model.request import Request

_FIRST_PAUSES = (0.12, 0.05, 0.05, 0.08, 0.1, 0.15, 0.2, 0.2, 0.2, 0.25, 0.4, 0.6)
"""Before each try. A container can be reached up to a second before its status says that it runs."""
_LATER_PAUSES = (0.18,) * len(_FIRST_PAUSES)
"""Having just started one container, the kubelet takes up the next only on one of its next two ticks."""
_SELDOM = 5
_MOST_AT_ONCE = 3


def first_command(container: LiveContainer, request: Request) -> ComingCommand | None:
    """What will run there first, where the request tells."""
    if container.marks.role == "sidecar":
        ready = next((each.ready for each in request.sidecars if each.name == container.marks.name), None)
        return ComingCommand(ready_command(ready)) if ready else None
    if container.marks.role != "debug" or not request.attach or request.in_target or request.push:
        return None
    command = request.command or (shell_command(container.pod.name) if request.tty else request.stdin and ["sh"])
    return ComingCommand(command, request.stdin, request.tty) if command else None


class EarlyAttach:
    def __init__(
        self, client: Client, container: LiveContainer, deadline: Deadline, wake: Callable[[], object], *, first: bool
    ) -> None:
        self._client, self._container, self._deadline, self._wake = client, container, deadline, wake
        self._opening: list[Future[Stream]] = []
        self._running = False
        soonest, *rest = _FIRST_PAUSES if first else _LATER_PAUSES
        # The container has had a round trip's time by when our first try arrives.
        far = client.transport.round_trip
        pauses = (max(soonest - far, 0), *(max(each, far / 2) for each in rest))
        # A busy kubelet's status can lag by more than the lease, which runs from the container's start.
        seldom = itertools.repeat(max((container.marks.lease or 0) / 4, _SELDOM))
        self._pauses: Iterator[float] = iter(()) if container.marks.direct else itertools.chain(pauses, seldom)
        self._next = deadline.within(next(self._pauses, None))

    @property
    def pause(self) -> float:
        """The longest that the caller may wait before it asks again. A try that ends wakes it."""
        return 1 if len(self._opening) >= self._most else self._next.remaining(1)

    def take(self, *, running: bool) -> Future[Stream] | None:
        """A try that has its answer. Begins another if it is time."""
        if running and not self._running:
            self._running, self._pauses = True, itertools.chain([0.05], backoff(0.1, 2))
            self._next = self._deadline.within(0)
        if done := next((each for each in self._opening if each.done()), None):
            self._opening.remove(done)
        elif self._next.expired and len(self._opening) < self._most:
            self._opening.append(in_background(self._open))
            self._opening[-1].add_done_callback(lambda _: self._wake())
            self._next = self._deadline.within(next(self._pauses, None))
        return done

    def close(self) -> None:
        for opening in self._opening:
            close_when_open(opening)

    @property
    def _most(self) -> int:
        return 1 if self._running else min(1 + int(self._client.transport.round_trip / _FIRST_PAUSES[1]), _MOST_AT_ONCE)

    def _open(self) -> Stream:
        pod, attempt = self._container.pod, self._deadline.within(ATTEMPT_SECONDS)
        return open_attach(self._client, pod.namespace, pod.name, self._container.name, attempt, stdin=True, tty=False)
