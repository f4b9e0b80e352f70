"""At the end of a debug session: what happened to the application meanwhile, for the report and in words."""

from collections.abc import Iterator
from dataclasses import dataclass

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.outcome import ApplicationResult
from kubectl_safedebug.base.pod import Pod
from kubectl_safedebug.cluster import pods
from kubectl_safedebug.cluster.advice import logs_line
from kubectl_safedebug.flow.footprint import Footprint
from kubectl_safedebug.flow.ports import port_findings
from kubectl_safedebug.plan import application
from kubectl_safedebug.plan.application import Presence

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


def review(footprint: Footprint, *, ports: bool) -> tuple[ApplicationResult, list[Incident]]:
    """With `ports`, our containers still run, and are asked whether they are in the application's way."""
    before = footprint.pod_before
    if before is None or not footprint.containers:
        return ApplicationResult(), []
    seen = next((each.last_seen for each in reversed(footprint.containers) if each.last_seen), None)
    try:
        now = pods.reread(footprint.client, before, Deadline.after(_SECONDS), retry=False) or seen or before
    except SafedebugError:
        if seen is None:
            return ApplicationResult(restarts=None), []
        now = seen
    incidents = list(_incidents(footprint, before, now))
    if incidents and ports:
        found = port_findings(footprint.client, now, Deadline())
        incidents += [Incident(name, finding.message, advice=finding.fix) for name, finding in found]
    return application.application_result(before, now), incidents


def _incidents(footprint: Footprint, before: Pod, now: Pod) -> Iterator[Incident]:
    if (why := application.eviction(now)) is not None:
        what = f"Pod {now.name} was evicted while we were there: {why.rstrip('.')}."
        yield Incident(None, what, application.our_part_in_eviction(why))
        return
    presence = _presence(footprint)
    for end in () if now.deleting else application.ends(before, now):
        often = f" {end.times} times, the last" if end.times > 1 else ""
        log = logs_line(footprint.client, now, end.container, ["--previous"] if end.restarts else [])
        yield Incident(
            end.container,
            f"Container {end.container} ended{often} while we were there ({end}).",
            application.our_part(now, end, presence),
            f"Its last log: {log}",
        )


def _presence(footprint: Footprint) -> Presence:
    containers = footprint.containers
    measured = all(each.marks.budget for each in containers)
    memory = sum(each.link.state.memory for each in containers if each.link) if measured else None
    return Presence(memory, tuple(each.marks.target for each in containers if each.marks.target))
