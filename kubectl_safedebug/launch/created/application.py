"""Saying that the application has failed in a copy, and what about a copy may be the cause."""

import re
from contextlib import suppress

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.text import last_lines
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.keeper.marks import read_marks
from kubectl_safedebug.kube import pods
from kubectl_safedebug.model.events import Caution
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.plan.status.application import is_failing, last_end

_SECONDS = 3
_PID_1 = re.compile(rb"\bpid[ =]?1\b", re.IGNORECASE)


class ApplicationWatch:
    def __init__(self, resources: Resources, original: Pod) -> None:
        self._resources, self._original = resources, original
        self.failed: set[str] = set()

    def look(self) -> None:
        """Each container's failure is told once."""
        resources = self._resources
        if resources.interrupted or not resources.owns_pod:
            return
        with suppress(SafedebugError):
            if (pod := _settled(resources, self.failed)) is None or pod.deleting:
                return
            for name in (each["name"] for each in pod.containers if not read_marks(each)):
                if name not in self.failed and last_end(pod, name).get("exitCode"):
                    self.failed.add(name)
                    resources.notify(Caution(_failure(resources, self._original, pod, name)))


def _settled(resources: Resources, told: set[str]) -> Pod | None:
    """A keeper sees that its target is gone a second before the status says so."""
    deadline, pod = Deadline.after(_SECONDS), resources.pod
    for container in resources.keepers:
        if (target := container.marks.target) and target not in told and container.view.pid:
            container.look_again(container.pod, deadline)
    gone = [each.marks.target for each in resources.keepers if each.marks.target and not each.view.pid]
    while pod := pod and pods.reread(resources.client, pod, deadline, retry=False):
        if deadline.remaining() < 0.5 or all(pod.state(name)[0] != "running" for name in gone):
            break
        deadline.sleep(0.25)
    return pod


def _failure(resources: Resources, original: Pod, pod: Pod, name: str) -> str:
    end, log = last_end(pod, name), pods.log_tail(resources.client, pod, name, Deadline.after(_SECONDS), lines=5)
    text = f"In the copy, {name} has ended ({end.get('reason')}, exit code {end['exitCode']})."
    we_share = pod.spec.get("shareProcessNamespace") and not original.spec.get("shareProcessNamespace")
    if we_share and (_PID_1.search(log) or not is_failing(original, name)):
        text += " It is not PID 1 there, as some programs must be. For those, use --share-processes=false."
    return text + (f" Its last output:\n{last_lines(log)}" if log.strip() else "")
