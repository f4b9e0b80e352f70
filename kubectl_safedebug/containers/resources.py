"""What one debug session has put into the cluster, and stopping it. Each thing registers its undoing as it is added."""

import math
from contextlib import closing, suppress
from dataclasses import dataclass, field

from kubectl_safedebug.base.concurrency import Cleanup, Deadline, backoff, in_parallel
from kubectl_safedebug.base.errors import DeadlineExceeded, SafedebugError, UsageError
from kubectl_safedebug.base.text import counted, format_duration, some_of, suggestion
from kubectl_safedebug.containers.live_container import Listener, LiveContainer, News, may_pass
from kubectl_safedebug.keeper.marks import Marks
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.pods import removal
from kubectl_safedebug.kube.suggested_commands import command_line
from kubectl_safedebug.model.events import Caution, Fact, Notify
from kubectl_safedebug.model.outcome import Budget
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.plan.identity.scout import SCOUT
from kubectl_safedebug.virtual.host import Host

_DELETE_SECONDS = 20
STOP_SECONDS = 30
_FIRST_STOP_SECONDS = 10
STATUS_LAG = 3
"""Seconds for which a container may run while its status says that it is starting."""
_LATE_START_SECONDS = 1.5


@dataclass
class Resources:
    client: Client
    notify: Notify
    cleanup: Cleanup = field(default_factory=Cleanup)
    session: str = ""
    pod: Pod | None = None
    """Where the containers are. None until it exists."""
    pod_before: Pod | None = None
    """A pod with an application, as it was when we came."""
    owns_pod: bool = False
    containers: list[LiveContainer] = field(default_factory=list)
    scout: LiveContainer | None = None
    """It runs none of the user's work, and so is not among `containers`."""
    host: Host | None = None
    budget: Budget = field(default_factory=Budget)
    expires: float = math.inf
    """The first TTL's end, on the monotonic clock."""
    listeners: list[Listener] = field(default_factory=list)
    """Each hears the news of every container."""
    joined: bool = False
    """Whether it was there before us."""
    started: bool = False
    held: bool = False
    """At the user's wish."""
    has_other_client: bool = False
    has_files_to_retry: bool = False
    others_answer_by: Deadline = field(default_factory=lambda: Deadline.after(0))
    """After we have joined, and asked who else is here. A quick command can end before they have."""
    interrupted: bool = False
    deleted: bool = False
    _scout_stopped: bool = False

    @property
    def stays(self) -> bool:
        """Whether all of it is to outlast us. A resume that cannot start leaves the debug session as it was."""
        return self.held or self.has_other_client or self.has_files_to_retry or (self.joined and not self.started)

    @property
    def added(self) -> list[LiveContainer]:
        """A scout comes last, so that the others' places do not depend on it."""
        return [*self.containers, *filter(None, [self.scout])]

    @property
    def keepers(self) -> list[LiveContainer]:
        """The containers that we are in touch with."""
        return [each for each in self.containers if each.link and not each.link.over]

    def container(self, where: str) -> LiveContainer:
        """`debug`, or a sidecar's name."""
        for container in self.containers:
            if container.marks.name == where:
                return container
        names = [container.marks.name for container in self.containers]
        raise UsageError(
            f"This debug session has no container called {where}.",
            f"{suggestion(str(where), names)}It has: {', '.join(names) or 'none'}.",
        )

    def use_pod(self, pod: Pod, *, owned: bool = False) -> None:
        self.pod, self.owns_pod, self.pod_before = pod, owned, None if owned else pod
        if owned:
            self.cleanup.callback(self._delete_pod, pod)

    def forget_pod(self) -> None:
        """It has been deleted, and another is to take its name."""
        for container in self.containers:
            container.close()
        # The cleanup holds on to this list.
        self.containers.clear()
        self.pod, self.pod_before, self.containers = None, None, []

    def new_container(self, pod: Pod, name: str, marks: Marks) -> LiveContainer:
        """To `add` once it is in the pod's spec."""
        return LiveContainer(self.client, pod, name, marks, self._pass_on)

    def add(self, container: LiveContainer) -> None:
        if container.marks.role == SCOUT:
            self.scout = container
            self.cleanup.callback(self.stop_scout)
            return
        if not self.containers:
            # One step for all, so that they stop side by side.
            self.cleanup.callback(in_parallel, self._leave, self.containers)
        self.containers.append(container)

    def stop_scout(self) -> None:
        if self.scout and not self._scout_stopped:
            self._scout_stopped = True
            self._leave(self.scout)

    def _pass_on(self, news: News) -> None:
        for listener in self.listeners:
            listener(news)

    def _leave(self, container: LiveContainer) -> None:
        with closing(container):
            if self.stays:
                warn_of_survivors(container, container.survivors, self.notify)
            elif container.marks.direct:
                if not (container.finished or self.owns_pod):
                    self.notify(
                        Caution(f"{container.name} is direct, so we cannot stop it. It runs until its command ends.")
                    )
            elif container.link or self.owns_pod or reach_late_starter(container, patiently=self.interrupted):
                self._stop(container)

    def _stop(self, container: LiveContainer) -> None:
        lease = container.marks.lease or 0
        try:
            stop_keeper(container, Deadline.after(min(STOP_SECONDS, lease + 14)), self.notify)
        except SafedebugError:
            end = f"It ends by itself after its lease of {format_duration(lease)}, or at its TTL if it was held"
            way = command_line("stop", self.client, container.pod, self.session)
            self.notify(Caution(f"{container.name} did not confirm its stop. {end}. To be sure: {way}"))

    def _delete_pod(self, pod: Pod) -> None:
        if self.stays or not (self.pod and self.pod.uid == pod.uid):
            return
        try:
            pods.delete_pod(self.client, pod, Deadline.after(_DELETE_SECONDS))
        except SafedebugError as error:
            way = command_line("stop", self.client, pod, self.session)
            self.notify(Caution(f"Could not delete pod {pod.name}: {error.message} It ends at its TTL, or with: {way}"))
        else:
            self.deleted = True
            self.notify(Fact(removal(self.client, pod, Deadline.after(0 if self.interrupted else None))))


def stop_keeper(container: LiveContainer, deadline: Deadline, notify: Notify) -> None:
    """The keeper confirms with its last word, so there is no wait for the pod's status."""
    if not container.link:
        return
    cuts = container.link.cuts
    # With no answer the line is made anew, and there must be time left to use it.
    for attempt in (deadline.within(min(deadline.remaining() / 2, _FIRST_STOP_SECONDS)), deadline):
        try:
            container.link.ask("stop", "-", attempt)
            break
        except DeadlineExceeded:
            if attempt is deadline:
                raise
    # containerd may end an attach at the end of stdout, before it has copied the rest of stderr.
    if container.link.cuts > cuts:
        container.link.read_end_from_log(deadline)
    left = container.link.state
    warn_of_survivors(container, left.survivors, notify)
    if left.zombies:
        notify(
            Caution(
                f"{container.name} left {counted(left.zombies, 'zombie')} to the application, which has not reaped "
                "them. Each holds a PID, and nothing else, until it restarts."
            )
        )
    if left.shm_files:
        notify(Caution(f"Left in the pod's memory, until someone removes them: {some_of(left.shm_files)}"))


def warn_of_survivors(container: LiveContainer, count: int, notify: Notify) -> None:
    if count:
        notify(
            Caution(
                f"{count} of the processes in {container.name} could not be signalled, and may still run. The runtime "
                "may end them with the container; otherwise they end with the pod."
            )
        )


def reach(client: Client, container: LiveContainer, deadline: Deadline, *, patiently: bool = True) -> bool:
    """False if it does not run."""
    pauses, brief = backoff(0.2, 2), deadline.within(STATUS_LAG)
    while True:
        try:
            container.connect(container.pod, deadline)
            return True
        except SafedebugError as error:
            if not may_pass(error):
                raise
            if not patiently and brief.expired:
                return False
            deadline.sleep(next(pauses))
            if deadline.expired:
                raise DeadlineExceeded(f"Cannot reach {container.name}: {error.message}", error.fix) from error
        now = pods.reread(client, container.pod, deadline)
        if now is None or now.state(container.name)[0] == "terminated":
            return False


def reach_late_starter(container: LiveContainer, *, patiently: bool) -> bool:
    """One that we miss never runs a command, and ends when its lease does."""
    deadline = Deadline.after(_LATE_START_SECONDS)
    while True:
        with suppress(SafedebugError):
            container.connect(container.pod, deadline)
            return True
        deadline.sleep(0.2 if patiently else 0)
        if deadline.expired or not patiently:
            return False
