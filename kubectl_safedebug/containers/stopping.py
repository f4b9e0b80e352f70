"""Reaching a keeper that we have no line to, stopping it, and telling what it left."""

from contextlib import suppress

from kubectl_safedebug.base.deadline import Deadline, backoff
from kubectl_safedebug.base.errors import DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.text import counted
from kubectl_safedebug.containers.live_container import LiveContainer, may_pass
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.model.events import Caution, Notify
from kubectl_safedebug.transfer.progress import some_of

STOP_SECONDS = 30
_FIRST_STOP_SECONDS = 10
STATUS_LAG = 3
"""Seconds for which a container may run while its status says that it is starting."""
_LATE_START_SECONDS = 1.5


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
