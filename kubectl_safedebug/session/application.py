"""At the end of a debug session: what happened to the application meanwhile, for the report and in words."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.pod_watch import PodWatch
from kubectl_safedebug.kube.suggested_commands import logs_line
from kubectl_safedebug.launch.checks.ports import port_findings
from kubectl_safedebug.model.events import Caution
from kubectl_safedebug.model.outcome import ApplicationResult
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.plan.limits.resource_limits import pod_limits
from kubectl_safedebug.plan.status import application
from kubectl_safedebug.plan.status.application import Presence
from kubectl_safedebug.plan.status.failures import PodFinished, TargetRestarted

_SECONDS = 3


@dataclass(frozen=True)
class Incident:
    subject: str | None
    """The container that ended, or None for the whole pod."""
    what: str
    our_part: str = ""
    advice: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.what, self.our_part, self.advice)))


class Review:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._reading: Future[tuple[ApplicationResult, list[Incident]]] | None = None
        self.result = ApplicationResult()

    def begin(self) -> None:
        """Beside the stop, unless a container may hold a port: that can be asked only while it runs."""
        resources = self._resources
        may_listen = resources.stays or any(each.marks.command for each in resources.keepers)
        self._reading = in_background(lambda: _read(resources, ports=may_listen))
        if may_listen:
            self._reading.exception()

    def tell(self, error: BaseException | None) -> None:
        """What ended the debug session is told as part of its error."""
        self.result, incidents = self._reading.result() if self._reading else (self.result, [])
        if self._reading and not incidents and (later := _await_fresh_status(self._resources)):
            incidents = list(_incidents(self._resources, *later))
            self.result = application.application_result(*later)
        targets = {None, *(each.marks.target for each in self._resources.containers)}
        for incident in incidents:
            if isinstance(error, TargetRestarted | PodFinished) and incident.subject in targets:
                error.message = f"{error.message} {incident.our_part}".strip()
                error.fix = f"{error.fix}\n{incident.advice}".strip()
            else:
                self._resources.notify(Caution(str(incident)))


def _read(resources: Resources, *, ports: bool) -> tuple[ApplicationResult, list[Incident]]:
    before = resources.pod_before
    if before is None or not resources.containers:
        return ApplicationResult(), []
    seen = next((each.last_seen for each in reversed(resources.containers) if each.last_seen), None)
    try:
        now = pods.reread(resources.client, before, Deadline.after(_SECONDS), retry=False) or seen or before
    except SafedebugError:
        if seen is None:
            return ApplicationResult(restarts=None), []
        now = seen
    incidents = list(_incidents(resources, before, now))
    if incidents and ports:
        found = port_findings(resources.client, now, Deadline())
        incidents += [Incident(name, finding.message, advice=finding.fix) for name, finding in found]
    return application.application_result(before, now), incidents


def _await_fresh_status(resources: Resources) -> tuple[Pod, Pod] | None:
    """The pod before and now, if a death could have gone unnoticed. The status shows one up to a second late.

    A target that dies takes our container along, though not at once, and not where processes are shared.
    """
    before, reached = resources.pod_before, [each for each in resources.containers if each.link]
    if before is None or not reached or resources.interrupted:
        return None
    presence = _presence(resources)
    limited = pod_limits(before).memory or (presence.entered and presence.free is not None)
    crowded = limited and presence.crowded and not presence.slight
    apart = not presence.targets or before.shares_processes
    if not (crowded or (apart and not resources.stays)):
        return None
    deadline = Deadline.after(_SECONDS / 2 if resources.stays else _SECONDS)
    with PodWatch(resources.client, reached[-1].pod, lambda event: None) as watch, suppress(SafedebugError):
        while not (deadline.expired or watch.gone or watch.latest.state(reached[-1].name)[0] == "terminated"):
            watch.wait(_SECONDS, deadline)
    return before, watch.latest


def _incidents(resources: Resources, before: Pod, now: Pod) -> Iterator[Incident]:
    if (why := application.eviction(now)) is not None:
        what = f"Pod {now.name} was evicted while we were there: {why.rstrip('.')}."
        yield Incident(None, what, application.our_part_in_eviction(why))
        return
    presence = _presence(resources)
    for end in () if now.deleting else application.ends(before, now):
        often = f" {end.times} times, the last" if end.times > 1 else ""
        log = logs_line(resources.client, now, end.container, ["--previous"] if end.restarts else [])
        yield Incident(
            end.container,
            f"Container {end.container} ended{often} while we were there ({end}).",
            application.our_part(now, end, presence),
            f"Its last log: {log}",
        )


def _presence(resources: Resources) -> Presence:
    containers = resources.containers
    states = [each.link.state for each in containers if each.link and each.link.state.allowance]
    return Presence(
        sum(each.memory for each in states) if len(states) == len(containers) else None,
        min(
            (each.allowance.free for each in states if each.allowance and each.allowance.free is not None), default=None
        ),
        tuple(each.marks.target for each in containers if each.marks.target),
        tuple(each.marks.target for each in containers if each.marks.target and each.marks.in_target),
    )
