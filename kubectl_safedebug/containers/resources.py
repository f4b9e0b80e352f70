"""What one debug session has put into the cluster so far. Each thing registers its own undoing as it is added."""

import math
from contextlib import closing
from dataclasses import dataclass, field

from kubectl_safedebug.base.background import in_parallel
from kubectl_safedebug.base.cleanup import Cleanup
from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.durations import format_duration
from kubectl_safedebug.base.errors import SafedebugError, UsageError
from kubectl_safedebug.base.text import suggestion
from kubectl_safedebug.containers.live_container import LiveContainer
from kubectl_safedebug.containers.stopping import STOP_SECONDS, reach_late_starter, stop_keeper, warn_of_survivors
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.pod_removal import removal
from kubectl_safedebug.kube.suggested_commands import command_line
from kubectl_safedebug.model.events import Caution, Notice, Notify
from kubectl_safedebug.model.outcome import Budget
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.plan.identity.scout import SCOUT
from kubectl_safedebug.virtual.host import Host

_DELETE_SECONDS = 20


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
    stays: bool = False
    """Whether all of it is to outlast us."""
    others_answer_by: Deadline = field(default_factory=lambda: Deadline.after(0))
    """After we have joined, and asked who else is here. A quick command can end before they have."""
    interrupted: bool = False
    deleted: bool = False
    _scout_stopped: bool = False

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

    def use_host(self, host: Host) -> None:
        self.host = host
        self.cleanup.callback(host.close)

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
            self.notify(Notice(removal(self.client, pod, Deadline.after(0 if self.interrupted else None))))
