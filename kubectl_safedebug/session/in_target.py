"""The target as a place to run commands in, and getting a debug container ready to enter it."""

import threading
from collections.abc import Sequence
from contextlib import closing

from kubectl_safedebug.base.concurrency import Deadline, backoff
from kubectl_safedebug.base.errors import ConnectionLost, DeadlineExceeded, SafedebugError, UsageError
from kubectl_safedebug.base.process import Process
from kubectl_safedebug.base.text import last_lines
from kubectl_safedebug.containers.live_container import ATTEMPT_SECONDS, FAILED_EXECS, LiveContainer, may_pass
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.keeper.commands import Entry, watchdog
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.streams.handshake import StreamRequest
from kubectl_safedebug.kube.streams.opening import open_stream
from kubectl_safedebug.model.events import Fact, Hooks
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.identity.user import may_have_dropped_root
from kubectl_safedebug.plan.status.failures import is_unreachable, node_advice
from kubectl_safedebug.session.further import FurtherContainers

_WATCHING = b"watching\n"
_INSTEAD = "Or drop --in-target, and use $TARGET_ROOT."


class InTarget:
    """An Executor. Where the debug container cannot serve for this, a further one is added, and ends with us."""

    def __init__(self, resources: Resources, further: FurtherContainers, request: Request, hooks: Hooks) -> None:
        self._resources, self._further, self._request, self._hooks = resources, further, request, hooks
        self._lock = threading.Lock()
        self._way: tuple[LiveContainer, Entry] | None = None

    @property
    def name(self) -> str:
        if target := self._resources.container("debug").marks.target:
            return target
        raise UsageError("This debug session has no target to run anything in.", "Start one with --target.")

    def enter(self, deadline: Deadline) -> tuple[LiveContainer, Entry]:
        with self._lock:
            self._way = self._way or self._find_way(deadline)
            return self._way

    def start(
        self,
        command: Sequence[str],
        deadline: Deadline,
        *,
        stdin: bool = False,
        terminal: tuple[int, int] | None = None,
    ) -> Process:
        debug, entry = self.enter(deadline)
        return debug.start(command, deadline, stdin=stdin, terminal=terminal, entry=entry, env=True)

    def greeting(self) -> tuple[str, str]:
        _, entry = self.enter(Deadline.after(self._request.timeout, self._hooks.cancellation))
        return (
            f"You are in {entry.container}: its files, variables and user. What you change there, you change for it.",
            f"Its programs come first on PATH, then the debug image's. That image is at {entry.debug_root}.",
        )

    def _find_way(self, deadline: Deadline) -> tuple[LiveContainer, Entry]:
        debug, target, client = self._resources.container("debug"), self.name, self._resources.client
        if any(each.marks.in_target for each in self._further.added):
            raise UsageError(f"This debug session has already failed to enter {target}.", "Start a new one.")
        chosen_by_user = debug.marks.in_target and (self._request.run_as or self._request.profile != "auto")
        if not debug.marks.in_target:
            debug = self._add(f"{debug.name} was not made to enter {target}")
        try:
            return debug, enter_target(client, debug, deadline)
        except OtherUser:
            if chosen_by_user or not may_have_dropped_root(debug.pod, target, debug.name):
                raise
        debug = self._add(f"{target} must have started as root, and is entered as root", run_as="0:0")
        return debug, enter_target(client, debug, deadline)

    def _add(self, why: str, run_as: str | None = None) -> LiveContainer:
        self._hooks.notify(Fact(f"{why}, so a further container is added."))
        return self._further.add(in_target=True, run_as=run_as).container("debug")


class OtherUser(SafedebugError):
    """An exec into the target may not read our container's files."""


class _NotStarted(SafedebugError):
    """In the server's words only, which a kubelet that is just starting also gives."""


def enter_target(client: Client, debug: LiveContainer, deadline: Deadline) -> Entry:
    target = debug.marks.target or ""
    if debug.view.pid is None:
        raise _failure(target, f"its processes are not visible from {debug.name}.", "Check that it runs.")
    failures, pauses = 0, backoff(0.1, 2)
    while True:
        entry, watched = _offer_tools(debug, target, deadline)
        try:
            if not watched:
                _start_watchdog(client, debug, entry, deadline.within(ATTEMPT_SECONDS))
            return entry
        except SafedebugError as error:
            # The keeper has just answered, so failure after failure is no outage.
            if not (may_pass(error) or isinstance(error, _NotStarted)) or (failures := failures + 1) >= FAILED_EXECS:
                raise debug.explain(deadline, False) or error from None
            deadline.sleep(next(pauses))
            if deadline.expired:
                message = f"Could not enter {target} in time. Last seen: {error.message}"
                raise DeadlineExceeded(message, error.fix) from error


def _offer_tools(debug: LiveContainer, target: str, deadline: Deadline) -> tuple[Entry, bool]:
    """Also whether a watchdog runs there."""
    match debug.ask("tools", "-", deadline):
        case [tools, owner, watched_by] if owner.isdecimal():
            return Entry(target, tools, int(owner)), watched_by != "-"
        case [_, "room"]:
            raise _failure(target, f"{debug.name} can write nowhere but in volumes.", "Use an image with a /tmp.")
        case answer:
            raise _failure(target, f"the debug image has no `{answer[-1]}`.", "Use one with busybox or coreutils.")


def _start_watchdog(client: Client, debug: LiveContainer, entry: Entry, deadline: Deadline) -> None:
    """It outlasts the stream. As the first exec there, it also shows whether any can work."""
    pod, said = debug.pod, b""
    wanted = StreamRequest.of(pod, entry.container, watchdog(entry, debug.view.keeper_pid or 0), stdin=False)
    with closing(open_stream(client, wanted, deadline)) as stream:
        while item := stream.read(deadline):
            if _WATCHING in (said := said + item[1]):
                return
        words = last_lines(said, 2) or stream.failure
    if "permission denied" not in words.lower():
        if is_unreachable(words):
            raise ConnectionLost(f"Exec failed: {words}", node_advice(pod))
        kind = SafedebugError if said else _NotStarted
        raise _failure(entry.container, f"our shell did not start there: {words}", "Try another debug image.", kind)
    raise _failure(
        entry.container,
        f"it may not read the files of {debug.name}, which must have the uid and gid that {entry.container} started "
        f"with, and no capability that it lacks. The runtime said: {words}",
        "If it started as root and gave that up, use --run-as 0:0.",
        OtherUser,
    )


def _failure(target: str, why: str, fix: str, kind: type[SafedebugError] = SafedebugError) -> SafedebugError:
    return kind("cannot-enter-target", f"Nothing can be run in {target}: {why}", f"{fix} {_INSTEAD}")
