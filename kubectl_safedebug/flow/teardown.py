"""Unwinding a debug session, however it ended: hold, flush, collect, stop. Each part gets a fresh budget."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.deadline import Cancellation, Deadline
from kubectl_safedebug.base.durations import format_duration
from kubectl_safedebug.base.errors import Cancelled, SafedebugError
from kubectl_safedebug.base.events import Caution, Notice, Notify
from kubectl_safedebug.base.options import Options
from kubectl_safedebug.base.pod import Pod
from kubectl_safedebug.base.text import counted, size
from kubectl_safedebug.cluster import pods
from kubectl_safedebug.cluster.advice import command_line
from kubectl_safedebug.flow.application import Incident, review
from kubectl_safedebug.flow.container import LiveContainer
from kubectl_safedebug.flow.files import Files
from kubectl_safedebug.flow.footprint import Footprint
from kubectl_safedebug.transfer.progress import some_of

FLUSH_SECONDS = 15
STOP_SECONDS = 20
_HOLD_SECONDS = 45
_LATE_START_SECONDS = 1.5
_NO_USE_RETRYING = ("no-such-path", "unreadable-path", "target-unreadable", "missing-tool", "usage")


def unwind(
    footprint: Footprint, files: Files, options: Options, notify: Notify, *, started: bool, interrupted: bool
) -> tuple[list[SafedebugError], list[Incident]]:
    """Returns failures that nobody has been told of. `started` says that the launch had come to its end."""
    failures: list[SafedebugError] = []
    try:
        files.stop_following()
        over = Cancelled("The debug session has ended.")
        _side_by_side(footprint.containers, lambda each: each.end_commands(over, refuse_more=False))
        # A resume that could not start leaves the debug session as it was.
        stays = footprint.held or (footprint.resumed and not started) or _has_company(footprint, notify)
        if footprint.pod and options.collect and (started or footprint.keepers):
            failures, worth_holding = _final_copy(footprint, footprint.pod, files, options, notify, stays, started)
            stays = stays or worth_holding
        # Only what runs on by itself is likely to hold a port, and it can be asked only before its stop.
        may_listen = stays or any(each.marks.command for each in footprint.keepers)
        reviewed = in_background(lambda: review(footprint, ports=may_listen))
        if may_listen:
            reviewed.exception()
        if footprint.pod and not stays:
            _stop(footprint, footprint.pod, notify, interrupted)
            files.mention_unremoved()
        for container in footprint.containers if stays else ():
            _warn_of_survivors(container, container.survivors, notify)
        footprint.application, incidents = reviewed.result()
    finally:
        for container in footprint.containers:
            if container.link:
                container.link.close()
        if footprint.host:
            footprint.host.close()
    overruns = [each.overrun(each.reported_overruns) for each in footprint.containers]
    return [*filter(None, overruns), *failures], incidents


def hold(containers: Sequence[LiveContainer], deadline: Deadline) -> list[SafedebugError]:
    return _side_by_side(containers, lambda each: each.ask("hold", "-", deadline))


def stop_keeper(container: LiveContainer, deadline: Deadline, notify: Notify) -> None:
    """The keeper confirms with its last word, so there is no wait for the pod's status."""
    if not container.link:
        return
    container.link.ask("stop", "-", deadline)
    left = container.link.state
    _warn_of_survivors(container, left.survivors, notify)
    if left.zombies:
        notify(
            Caution(
                f"{container.name} left {counted(left.zombies, 'zombie')} to the application, which has not reaped "
                "them. Each holds a PID, and nothing else, until it restarts."
            )
        )
    if left.shm_files:
        notify(Caution(f"Left in the pod's memory, until someone removes them: {some_of(left.shm_files)}"))


def _warn_of_survivors(container: LiveContainer, count: int, notify: Notify) -> None:
    if count:
        notify(
            Caution(
                f"{count} of the processes in {container.name} could not be signalled, and may still run. The runtime "
                "may end them with the container; otherwise they end with the pod."
            )
        )


def _side_by_side(containers: Sequence[LiveContainer], work: Callable[[LiveContainer], object]) -> list[SafedebugError]:
    failures = []
    for future in [in_background(partial(work, container)) for container in containers]:
        try:
            future.result()
        except SafedebugError as error:
            failures.append(error)
    return failures


def _has_company(footprint: Footprint, notify: Notify) -> bool:
    """One who joins another's debug session must not end it for them."""
    links = [each.link for each in footprint.keepers if each.link and each.link.has_company]
    if not (footprint.resumed and links):
        return False
    links[0].has_company = False
    links[0].tell("here", "-")
    patience = Deadline.after(2)
    while not (links[0].has_company or patience.expired):
        patience.sleep(0.02)
    if links[0].has_company:
        notify(Notice("Another client is still in this debug session, so it goes on."))
    return links[0].has_company


def _final_copy(
    footprint: Footprint, pod: Pod, files: Files, options: Options, notify: Notify, stays: bool, started: bool
) -> tuple[list[SafedebugError], bool]:
    """The failures, and whether another try could mend one."""
    unheld = hold(footprint.keepers, Deadline.after(_HOLD_SECONDS))
    if not (stays or unheld):
        running = [each for each in footprint.keepers if each.marks.command]
        _side_by_side(running, lambda each: each.ask("flush", FLUSH_SECONDS, Deadline.after(FLUSH_SECONDS + 10)))
    failures, again = [], []
    before = len(files.collected)
    for text in options.collect:
        place = None
        try:
            place = files.source(files.parse(text))[0]
            if started or place.link:
                files.collect(text, Cancellation())
        except SafedebugError as error:
            if started or place:
                failures.append(error)
            if place in footprint.keepers and error.code not in _NO_USE_RETRYING:
                again.append(text)
    if new := files.collected[before:]:
        total = size(sum(file.bytes for file in new))
        notify(Notice(f"Collected {counted(len(new), 'file')} ({total}) into {files.folder}"))
    if again:
        wanted = [word for text in again for word in ("--collect", text)]
        more = (*wanted, "--collect-to", str(files.folder), "--stdin=false")
        state = "may not be held, so be quick" if unheld else "are held until their TTL"
        line = command_line("resume", footprint.client, pod, footprint.session or "", *more)
        notify(Caution(f"The containers {state}. To try the copy again:\n{line}"))
    return failures, bool(again)


def _stop(footprint: Footprint, pod: Pod, notify: Notify, interrupted: bool) -> None:
    way = command_line("stop", footprint.client, pod, footprint.session or "")

    def stop(container: LiveContainer) -> None:
        if container.marks.direct:
            if not (container.finished or footprint.owns_pod):
                notify(Caution(f"{container.name} is direct, so we cannot stop it. It runs until its command ends."))
            return
        if container.link is None and not footprint.owns_pod and not _catch_late_starter(container, interrupted):
            return
        try:
            stop_keeper(container, Deadline.after(min(STOP_SECONDS, (container.marks.lease or 0) + 14)), notify)
        except SafedebugError:
            lease = format_duration(container.marks.lease or 0)
            end = f"It ends by itself after its lease of {lease}, or at its TTL if it was held"
            notify(Caution(f"{container.name} did not confirm its stop. {end}. To be sure: {way}"))

    _side_by_side(footprint.containers, stop)
    if footprint.owns_pod:
        try:
            pods.delete_pod(footprint.client, pod, Deadline.after(STOP_SECONDS))
            footprint.deleted = True
            notify(Notice(f"Deleted pod {pod.name}."))
        except SafedebugError as error:
            notify(Caution(f"Could not delete pod {pod.name}: {error.message} It ends at its TTL, or with: {way}"))


def _catch_late_starter(container: LiveContainer, interrupted: bool) -> bool:
    """One that we miss never runs a command, and ends when its lease does."""
    patience = Deadline.after(_LATE_START_SECONDS)
    while True:
        with suppress(SafedebugError):
            container.connect(container.pod, patience)
            return True
        patience.sleep(0.2 if interrupted else 0)
        if patience.expired or not interrupted:
            return False
