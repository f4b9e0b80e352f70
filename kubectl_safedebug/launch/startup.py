"""Waiting for a container to run, and for a sidecar to be ready.

The watch is the authority on failure; an early attach only brings success sooner.
"""

import itertools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress

from kubectl_safedebug.base.concurrency import Deadline, backoff, in_background
from kubectl_safedebug.base.errors import ConnectionLost, DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.text import last_lines
from kubectl_safedebug.containers.live_container import ATTEMPT_SECONDS, LiveContainer, may_pass
from kubectl_safedebug.containers.remote_command import ComingCommand
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.keeper.commands import ready_command, shell_command
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.pod_watch import PodWatch
from kubectl_safedebug.kube.streams.handshake import StreamRequest
from kubectl_safedebug.kube.streams.opening import close_when_open, open_stream
from kubectl_safedebug.kube.streams.stream import Stream
from kubectl_safedebug.model.events import ContainerProgress
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.status.failures import (
    ContainerEnded,
    PodFinished,
    describe,
    event_lines,
    is_only_created,
    is_unreachable,
    node_advice,
    pod_failure,
    start_failure,
    why_ended,
)
from kubectl_safedebug.virtual.host import Host

_TARGET_SECONDS = 15
_STATUS_SECONDS = 5
_FIRST_PAUSES = (0.12, 0.05, 0.05, 0.08, 0.1, 0.15, 0.2, 0.2, 0.2, 0.25, 0.4, 0.6)
"""The seconds before each try. A container can be reached up to a second before its status says that it runs."""
_LATER_PAUSES = (0.18,) * len(_FIRST_PAUSES)
"""Having just started one container, the kubelet takes up the next only on one of its next two ticks."""
_SELDOM = 5
_SETTLE_SECONDS = 0.2
"""With no ready command: time for a command that cannot start at all to say so."""
_GRACE_SECONDS = 2
"""For the ready command, after a command that succeeded and may have left a daemon behind."""


def first_command(container: LiveContainer, request: Request) -> ComingCommand | None:
    """What will run there first, where the request tells."""
    if container.marks.role == "sidecar":
        ready = next((each.ready for each in request.sidecars if each.name == container.marks.name), None)
        return ComingCommand(ready_command(ready)) if ready else None
    if container.marks.role != "debug" or not request.attach or request.in_target or request.push:
        return None
    command = request.command or (shell_command(container.pod.name) if request.tty else request.stdin and ["sh"])
    return ComingCommand(command, request.stdin, request.tty) if command else None


class _LastStart:
    """How long the run's last container took to be reachable. A busy node makes the next one wait about as long."""

    seconds = 0.0


class EarlyAttach:
    """Tries to attach to a container that is about to run, one try at a time."""

    def __init__(
        self, client: Client, container: LiveContainer, deadline: Deadline, wake: Callable[[], object], *, first: bool
    ) -> None:
        self._client, self._container, self._deadline, self._wake = client, container, deadline, wake
        self._opening: Future[Stream] | None = None
        self._running = False
        soonest, *rest = _FIRST_PAUSES if first else _LATER_PAUSES
        # The container has had a round trip's time by when our first try arrives.
        soonest = max(soonest - client.transport.round_trip, 0)
        # A pod's later containers wait for the kubelet's tick, which says nothing of how busy the node is.
        self._last_start = client.learned(_LastStart) if first else _LastStart()
        pauses, self._began, self._last_try = (max(soonest, self._last_start.seconds), *rest), time.monotonic(), 0.0
        # A busy kubelet's status can lag by more than the lease, which runs from the container's start.
        seldom = itertools.repeat(max((container.marks.lease or 0) / 4, _SELDOM))
        self._pauses: Iterator[float] = iter(()) if container.marks.direct else itertools.chain(pauses, seldom)
        self._next = deadline.within(next(self._pauses, None))

    @property
    def pause(self) -> float:
        """The longest that the caller may wait before it asks again. A try that ends wakes it."""
        return 1 if self._opening else self._next.remaining(1)

    def take(self, *, running: bool) -> Future[Stream] | None:
        """A try that has its answer. Begins another if it is time."""
        if running and not self._running:
            self._running, self._pauses = True, itertools.chain([0.05], backoff(0.1, 2))
            self._next = self._deadline.within(0)
        if (opening := self._opening) and opening.done():
            self._opening = None
            return opening
        if self._next.expired and not opening:
            self._opening, self._last_try = in_background(self._open), time.monotonic() - self._began
            self._opening.add_done_callback(lambda _: self._wake())
            self._next = self._deadline.within(next(self._pauses, None))
        return None

    def close(self) -> None:
        # A little less, or it could never shrink. After a second the status is as quick.
        self._last_start.seconds = min(self._last_try * 0.9, 1)
        if self._opening:
            close_when_open(self._opening)

    def _open(self) -> Stream:
        wanted = StreamRequest.of(self._container.pod, self._container.name)
        return open_stream(self._client, wanted, self._deadline.within(ATTEMPT_SECONDS))


class StartupWatch:
    """One launch's waits, under one deadline."""

    def __init__(self, resources: Resources, watch: PodWatch, request: Request, deadline: Deadline) -> None:
        self._resources, self.watch, self._request = resources, watch, request
        self._started: list[LiveContainer] = []
        self.deadline, self.notify = deadline, resources.notify
        resources.listeners.append(lambda news: watch.wake())

    @contextmanager
    def reporting_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except SafedebugError as error:
            self.notify(ContainerProgress(name, "failed", error.code))
            raise

    def check(self) -> None:
        """Raises if the pod, or a sidecar that had started, is no more."""
        self.deadline.raise_if_cancelled()
        pod = self.watch.latest
        if (self.watch.gone or pod.deleting) and (failure := pod_failure(pod, gone=True)):
            raise failure
        for container in self._started:
            if container.marks.role == "sidecar":
                self._check_sidecar(container, pod)

    def pause(self, seconds: float) -> None:
        self.watch.wait(seconds, self.deadline)
        self.check()

    def await_running(self, container: LiveContainer, *, ask_host: bool) -> None:
        """A direct container may also have run to its end."""
        client, first = self._resources.client, not self._started
        with closing(EarlyAttach(client, container, self.deadline, self.watch.wake, first=first)) as tries:
            self._await_running(container, tries, self._resources.host if ask_host else None)
        self._started.append(container)

    def _await_running(self, container: LiveContainer, tries: EarlyAttach, host: Host | None) -> None:
        name, next_host_check = container.name, self.deadline.within(1)
        said, pull_error, attach_error, seen_running = "", "", "", False
        while True:
            self.check()
            # The watch may not have caught up with our own write.
            pod = self.watch.latest if self.watch.latest.container(name) else container.pod
            state, details = pod.state(name)
            if details.get("reason") == "ErrImagePull":
                pull_error = details.get("message", "")
            container.finished = state == "terminated" or details.get("reason") == "RunContainerError"
            if failure := start_failure(pod, name, container.marks, pull_error):
                raise failure
            if container.marks.direct and state in ("running", "terminated"):
                container.pod = pod
                break
            if state == "terminated":
                raise self._died(container, pod)
            if failure := pod_failure(pod, gone=False):
                raise failure
            if self.deadline.expired:
                telling = seen_running or is_unreachable(attach_error)
                raise self._timeout(container, pod, pull_error or (attach_error if telling else ""))
            if (seen := describe(pod, name)) != said and state != "running":
                self.notify(ContainerProgress(name, "waiting", said := seen))
            seen_running = state == "running"
            if answered := tries.take(running=seen_running):
                if not (attach_error := self._greet(container, pod, answered)):
                    break
            elif host and next_host_check.expired:
                host.awaiting(pod, name, self.deadline)
                next_host_check = self.deadline.within(1)
            else:
                self.watch.wait(min(tries.pause, next_host_check.remaining() or 1), self.deadline)

    def await_target(self, name: str) -> Pod:
        """In a new pod the target starts beside us. One that does not is no reason to fail."""
        patience = self.deadline.within(_TARGET_SECONDS)
        while not patience.expired:
            state, details = self.watch.latest.state(name)
            if state != "absent" and details.get("reason") not in ("ContainerCreating", "PodInitializing"):
                break
            self.pause(patience.remaining())
        return self.watch.latest

    def await_statuses(self) -> None:
        """For containers that stay after we return: `list` and `kubectl logs` go by the status."""
        patience = self.deadline.within(_STATUS_SECONDS)
        while not patience.expired:
            if all(self.watch.latest.state(each.name)[0] in ("running", "terminated") for each in self._started):
                return
            self.pause(patience.remaining())

    def _greet(self, container: LiveContainer, pod: Pod, attach: Future[Stream]) -> str:
        """What went wrong, if anything."""
        try:
            first = first_command(container, self._request)
            container.connect(pod, self.deadline, new=attach.result(), first=first)
        except SafedebugError as error:
            if not may_pass(error):
                raise
            return error.message
        return ""

    def _check_sidecar(self, sidecar: LiveContainer, pod: Pod) -> None:
        if sidecar.link is None:
            sidecar.finished = pod.state(sidecar.name)[0] == "terminated"
            if code := pod.state(sidecar.name)[1].get("exitCode"):
                raise sidecar_died(sidecar, f"exited with {code}", self._log_of(sidecar, pod))
        elif overrun := sidecar.overrun(0):
            raise overrun
        elif sidecar.link.exited:
            # Its last output travels on another channel, and may come a moment later.
            self.deadline.sleep(0.1)
            died = sidecar_died(sidecar, f"exited with {sidecar.link.exited}", sidecar.link.output)
            # A keeper that leaves, as at the end of its lease, ends its command first.
            raise sidecar.explain(self.deadline, False) or died
        elif sidecar.link.over or pod.state(sidecar.name)[0] == "terminated":
            raise sidecar.explain(self.deadline, True) or sidecar_died(sidecar, "ended", sidecar.link.output)

    def _log_of(self, container: LiveContainer, pod: Pod) -> bytes:
        brief = Deadline.after(3, self.deadline.cancellation)
        return pods.log_tail(self._resources.client, pod, container.name, brief)

    def _died(self, container: LiveContainer, pod: Pod) -> SafedebugError:
        log = self._log_of(container, pod)
        word = "no-sleep" if b"safedebug: stopped - no-sleep" in log else ""
        error = why_ended(container.pod, pod, container.name, container.marks, word)
        if error and not isinstance(error, ContainerEnded | PodFinished):
            return error
        return SafedebugError(
            "container-start",
            f"{container.name} {describe(pod, container.name)} as soon as it started. {last_lines(log)}",
            "Use an image with a POSIX shell, built for this node's processor.",
        )

    def _timeout(self, container: LiveContainer, pod: Pod, trouble: str) -> SafedebugError:
        host = self._resources.host
        if host and (error := host.timed_out(pod, container.name)):
            return error
        events = pods.warning_events(self._resources.client, pod, Deadline.after(3, self.deadline.cancellation))
        seen = describe(pod, container.name) + (f" ({trouble})" if trouble else "")
        state = pod.state(container.name)[0]
        if is_only_created(pod, container.name):
            seen = "it was created and never started, as happens when the kubelet restarts just then"
            fix = "Run it again, which adds a new container. A longer --timeout will not help."
        elif pod.node and (state == "absent" or is_unreachable(trouble)):
            fix = node_advice(pod)
        elif state == "waiting":
            fix = "Give a longer --timeout if the image is large, or look at `kubectl describe pod`."
        else:
            fix = "Give a longer --timeout, or look at `kubectl describe pod`."
        message = f"{container.name} could not be reached within --timeout. Last seen: {seen}.{event_lines(events)}"
        return DeadlineExceeded(message, fix)


def sidecar_died(sidecar: LiveContainer, how: str, output: bytes) -> SafedebugError:
    said = f"Its last output:\n{last_lines(output)}" if output.strip() else "It wrote nothing."
    return SafedebugError(
        "sidecar-died",
        f"Sidecar {sidecar.marks.name} {how} before the debug session could start. {said}",
        "Fix its command or image, and run it again.",
    )


def start_sidecar(sidecar: LiveContainer, ready: str | None, startup: StartupWatch) -> None:
    if sidecar.marks.command:
        sidecar.ask("start", "-", startup.deadline)
    if ready:
        startup.notify(ContainerProgress(sidecar.name, "waiting", "running its ready command"))
        while not _is_ready(sidecar, ready, startup):
            startup.pause(0.2)
    elif sidecar.marks.command:
        settled = startup.deadline.within(_SETTLE_SECONDS)
        while not settled.expired:
            startup.pause(settled.remaining())
    startup.check()


def _is_ready(sidecar: LiveContainer, ready: str, startup: StartupWatch) -> bool:
    """False after a cut. A ready command is run many times anyway, so another round is safe."""
    process = sidecar.start(ready_command(ready), startup.deadline)
    output, grace = b"", None
    try:
        while True:
            with suppress(DeadlineExceeded):
                if (item := process.read(startup.deadline.within(0.1))) is None:
                    return process.exit_code == 0
                output = (output + item[1])[-4096:]
            startup.check()
            if startup.deadline.expired:
                raise _never_ready(sidecar, output)
            if sidecar.link and sidecar.link.exited == 0:
                grace = grace or startup.deadline.within(_GRACE_SECONDS)
                if grace.expired:
                    raise sidecar_died(sidecar, "exited with 0 and was never ready,", sidecar.link.output)
    except ConnectionLost:
        return False
    finally:
        process.close()


def _never_ready(sidecar: LiveContainer, output: bytes) -> DeadlineExceeded:
    outputs = (("The ready command", output), ("The sidecar", sidecar.link.output if sidecar.link else b""))
    said = "".join(f"\n{who} last wrote:\n{last_lines(data, 3)}" for who, data in outputs if data.strip())
    return DeadlineExceeded(
        f"Sidecar {sidecar.marks.name} runs, but its ready command did not succeed within --timeout.{said}",
        "Fix --sidecar-ready, or give a longer --timeout.",
    )
