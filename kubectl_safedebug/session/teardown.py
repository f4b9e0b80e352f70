"""However a debug session ended: what comes before the containers' stop, and what became of the application.

Each part gets a fresh deadline.
"""

import itertools
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

from kubectl_safedebug.base.concurrency import Cancellation, Deadline, in_background, in_parallel
from kubectl_safedebug.base.errors import Cancelled, NotCollectable, SafedebugError, UsageError
from kubectl_safedebug.base.text import counted, format_duration, size
from kubectl_safedebug.containers.keeper_link import KeeperLink
from kubectl_safedebug.containers.live_container import LiveContainer
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.pod_watch import PodWatch
from kubectl_safedebug.kube.suggested_commands import command_line, logs_line
from kubectl_safedebug.launch.shared_network import port_findings
from kubectl_safedebug.model.events import Caution, Fact, Notice
from kubectl_safedebug.model.outcome import ApplicationResult
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.plan.limits import pod_limits
from kubectl_safedebug.plan.status import application
from kubectl_safedebug.plan.status.application import Presence
from kubectl_safedebug.plan.status.failures import PodFinished, TargetRestarted
from kubectl_safedebug.session.files import Files

FLUSH_SECONDS = 15
_HOLD_SECONDS = 45
_SECONDS = 3


def hold(containers: Sequence[LiveContainer], deadline: Deadline) -> list[SafedebugError]:
    return in_parallel(lambda each: each.ask("hold", "-", deadline), containers)


def end_commands(resources: Resources) -> None:
    over = Cancelled("The debug session has ended.")
    in_parallel(lambda each: each.end_commands(over, refuse_more=False), resources.containers)


def stay_for_other_clients(resources: Resources) -> None:
    """One who joins another's debug session must not end it for them."""
    if resources.stays or not (link := _shared_link(resources, resources.others_answer_by)):
        return
    link.has_company = False
    link.tell("here", "-")
    if _shared_link(resources, Deadline.after(2), link):
        resources.has_other_client = True
        resources.notify(Fact("Another client is still in this debug session, so it goes on."))


def _shared_link(resources: Resources, deadline: Deadline, only: KeeperLink | None = None) -> KeeperLink | None:
    """One on which another client has spoken by then."""
    links = [only] if only else [each.link for each in resources.keepers if each.link]
    while links and not (any(each.has_company for each in links) or deadline.expired):
        deadline.sleep(0.02)
    return next((each for each in links if each.has_company), None)


def final_copy(resources: Resources, files: Files, paths: Sequence[str]) -> list[SafedebugError]:
    """Returns the failures."""
    # An earlier copy of the same path is not the one that was asked for.
    files.uncollected |= dict.fromkeys(paths)
    failures = _copy(resources, files, paths) if paths and (resources.started or resources.keepers) else []
    if files.uncollected and resources.containers:
        resources.notify(Caution(f"Not collected, or only in part: {', '.join(files.uncollected)}"))
    return list({failure.message: failure for failure in failures}.values())


def _copy(resources: Resources, files: Files, paths: Sequence[str]) -> list[SafedebugError]:
    unheld, paths = [], list(dict.fromkeys(paths))
    # Each exec opens while the step before it runs.
    files.prepare(paths[0])
    # What stays is held already, or has another client, for whom a hold would never be released.
    if not resources.stays and not (unheld := hold(resources.keepers, Deadline.after(_HOLD_SECONDS))):
        running = [each for each in resources.keepers if each.marks.command]
        in_parallel(lambda each: each.ask("flush", FLUSH_SECONDS, Deadline.after(FLUSH_SECONDS + 10)), running)
    failures, again = [], []
    before = len(files.collected)
    for text, following in itertools.zip_longest(paths, paths[1:]):
        if following:
            files.prepare(following)
        container = None
        try:
            container = files.source(files.parse(text))[0]
            if resources.started or container.link:
                files.collect(text, Cancellation())
        except SafedebugError as error:
            if error.code == "no-such-path" and not files.expects_work:
                del files.uncollected[text]
            elif resources.started or container:
                failures.append(error)
            if container in resources.keepers and not isinstance(error, NotCollectable | UsageError):
                again.append(text)
    if new := len(files.collected) - before:
        total = size(sum(file.bytes for file in itertools.islice(files.collected, before, None)))
        resources.notify(Fact(f"Collected {counted(new, 'file')} ({total}) into {files.folder}"))
    if again and resources.pod:
        if resources.stays:
            unheld = hold(resources.keepers, Deadline.after(_HOLD_SECONDS))
        resources.has_files_to_retry = True
        wanted = [word for text in again for word in ("--collect", text)]
        more = (*wanted, "--collect-to", str(files.folder), "--stdin=false")
        state = "may not be held, so be quick" if unheld else "are held until their TTL"
        line = command_line("resume", resources.client, resources.pod, resources.session, *more)
        resources.notify(Caution(f"The containers {state}. To try the copy again:\n{line}"))
    return failures


def leave_running(resources: Resources, deadline: Deadline, *, detach: bool) -> None:
    """For --keep, and with `detach` for --attach=false."""
    if failures := hold(resources.keepers, deadline):
        raise failures[0]
    debug = next((each for each in resources.containers if detach and each.marks.role == "debug"), None)
    if debug and debug.link:
        debug.ask("finish", "-", deadline)
    resources.held = True
    if not resources.pod:
        return
    client, pod, notify = resources.client, resources.pod, resources.notify
    if debug:
        notify(Notice(f"To see its output: {logs_line(client, pod, debug.name)}"))
    elif resources.keepers:
        where = ["--in-target"] * resources.keepers[-1].marks.in_target
        notify(Notice(f"To come back: {command_line('resume', client, pod, resources.session, *where)}"))
    if resources.keepers or resources.owns_pod:
        left = format_duration(round(resources.expires - time.monotonic(), -1) or 1)
        way = command_line("stop", client, pod, resources.session)
        notify(Notice(f"It is held for up to {left}. To end it sooner: {way}"))


class Incident(NamedTuple):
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
