"""One container of ours that is in a pod's spec: reaching it, starting commands in it, and telling why it ended."""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext, suppress
from functools import cached_property, partial
from typing import NamedTuple

from kubectl_safedebug.base.concurrency import Deadline, backoff
from kubectl_safedebug.base.errors import ConnectionLost, DeadlineExceeded, SafedebugError, UsageError
from kubectl_safedebug.base.process import STDOUT
from kubectl_safedebug.containers.keeper_link import KeeperLink
from kubectl_safedebug.containers.remote_command import ComingCommand, EarlyExec, RemoteCommand, new_nonce
from kubectl_safedebug.keeper.commands import Entry, Input, packed, provoking, wrapped
from kubectl_safedebug.keeper.marks import Marks
from kubectl_safedebug.keeper.own_image import fitted, launcher
from kubectl_safedebug.keeper.program import Allowance, keeper_line
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.kube.streams.handshake import StreamRequest
from kubectl_safedebug.kube.streams.opening import open_stream
from kubectl_safedebug.kube.streams.stream import Stream
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.plan.budget import ContainerBudget, over_budget
from kubectl_safedebug.plan.status.failures import STATUS_LAG, ContainerEnded, is_unreachable, node_advice, why_ended
from kubectl_safedebug.plan.status.target_view import TargetView, target_locator

STARTS, BEGUN, REFUSED_ALLOCATION, REFUSED_FILE = "starts", "begun", "refused-allocation", "refused-file"
ATTEMPT_SECONDS = 15
"""For one attach or exec to get as far as its first word."""
_FAR_SECONDS = 0.05
"""With a shorter round trip, an exec beside the greeting saves little, and is too often for nothing."""
FAILED_EXECS = 8
_KILLED = 128
_FILE_TOO_LARGE = _KILLED + 25
"""By SIGXFSZ, as Linux numbers it."""
_OUT_OF_MEMORY = re.compile(
    rb"^\S*:? ?[^\n]{0,60}(?:out of memory|cannot allocate|memory exhausted|memory allocation|bad_alloc|MemoryError)",
    re.IGNORECASE | re.MULTILINE,
)


def may_pass(error: SafedebugError) -> bool:
    """Whether an attach or exec that failed so is worth another try: the container may just not be there yet."""
    if isinstance(error, ApiError):
        return error.status not in (401, 403)
    return isinstance(error, ConnectionLost | DeadlineExceeded)


class News(NamedTuple):
    """`what` is a verb of the container's keeper, or one of the words above. STARTS has the `command`."""

    container: "LiveContainer"
    what: str
    command: Sequence[str] = ()


Listener = Callable[[News], object]


class LiveContainer:
    """An Executor, once connected."""

    def __init__(
        self, client: Client, pod: Pod, name: str, marks: Marks, listener: Listener = lambda news: None
    ) -> None:
        self._client, self._listener = client, listener
        self._lock = threading.Lock()
        self._commands: list[RemoteCommand] = []
        self._early = EarlyExec()
        self._refusal: SafedebugError | None = None
        self._env: str | None = None
        """The path at which the keeper holds the values of --env."""
        self.pod = pod
        """As it was when this container started, to tell a restart of the target by."""
        self.name = name
        self.marks = marks
        self.link: KeeperLink | None = None
        self.view = TargetView()
        self.finished = False
        """For a direct container: it was seen to have ended."""
        self.last_seen: Pod | None = None
        self.survivors = 0
        """Processes of commands that we tried to end, and could not."""
        self.reported_overruns = 0

    @cached_property
    def budget(self) -> ContainerBudget:
        return ContainerBudget.of(self.pod, self.name, self.marks)

    def connect(
        self, pod: Pod, deadline: Deadline, *, new: Stream | None = None, first: ComingCommand | None = None
    ) -> KeeperLink:
        """One attempt. `new` is an attach to a container that has just been added, and `first` what will run in it."""
        link = KeeperLink(
            self._client,
            pod,
            self.name,
            self.marks.lease or 0,
            lambda: keeper_line(self.budget.guard(self.marks.budget), in_target=self.marks.in_target),
            lambda verb: self._listener(News(self, verb)),
        )
        open_first, far = partial(self._open_early, first, deadline), self._client.transport.round_trip >= _FAR_SECONDS
        with self._early.unless_refused(open_first) if far else nullcontext():
            answer = link.connect(target_locator(pod, self.marks.target), deadline.within(ATTEMPT_SECONDS), new=new)
        self.pod, self.view, self.link = pod, TargetView.parse(answer), link
        self._env = next((word[4:] for word in answer if word.startswith("env=")), None)
        open_first()
        return link

    def set_variables(self, variables: Mapping[str, str], deadline: Deadline) -> None:
        """Once, for every later command of any client."""
        if not variables:
            return
        answer = self.ask("env", packed(fitted(variables, self.pod.spec_of(self.name))), deadline)
        if not answer:
            raise SafedebugError(
                "no-room",
                f"{self.name} has nowhere to hold the values of --env.",
                "Use an image with `rm`, and make room in the pod's /dev/shm. Or send the values on stdin, with -i.",
            )
        self._env = answer[0]

    def prepare(self, command: Sequence[str], deadline: Deadline, *, stdin: bool = False) -> None:
        """Opens the exec for a `start` that is about to follow. It runs nothing."""
        self._open_early(ComingCommand(command, stdin), deadline)

    def close(self) -> None:
        """Hang up. The container goes on, until its lease ends."""
        self._early.close()
        if self.link:
            self.link.close()

    def look_again(self, pod: Pod, deadline: Deadline) -> None:
        self.pod = pod
        self.view = TargetView.parse(self.ask("hello", target_locator(pod, self.marks.target), deadline))
        if self.marks.budget:
            self.ask("check", "-", deadline)

    @property
    def last_allowance(self) -> Allowance | None:
        """What the guard has said so far, with no wait for it."""
        return self.link.state.allowance if self.link else None

    def allowance(self, deadline: Deadline) -> Allowance | None:
        """None where there is no guard."""
        if not (self.marks.budget and self.link):
            return None
        if (allowance := self.link.allowance(deadline)) is None:
            raise self._ended(deadline)
        return allowance

    def overrun(self, since: int) -> SafedebugError | None:
        """The guard's last stop of our work, if it has made more than `since`. It then counts as reported."""
        if not (self.link and (overruns := self.link.state.overruns)[since:]):
            return None
        self.reported_overruns = len(overruns)
        return over_budget(self.name, overruns[-1].resource, overruns[-1].used, overruns[-1].allowed)

    def ask(self, verb: str, argument: object, deadline: Deadline) -> list[str]:
        answer = self._keeper().ask(verb, argument, deadline)
        if answer is None:
            raise self._ended(deadline)
        return answer

    def start(
        self,
        command: Sequence[str],
        deadline: Deadline,
        *,
        stdin: bool = False,
        terminal: tuple[int, int] | None = None,
        entry: Entry | None = None,
        env: bool = False,
    ) -> RemoteCommand:
        """With `entry` it runs in the target. `env` gives it --env, which could break a program of our own."""
        link = self._keeper()
        if not entry:
            self._listener(News(self, STARTS, command))
        input = _input(stdin, bool(terminal))
        allowance = self.allowance(deadline.within(ATTEMPT_SECONDS))
        ledger = (entry or allowance).ledger if allowance else None
        failures, pauses = 0, backoff(0.1, 2)
        while True:
            if self._refusal:
                raise self._refusal
            if link.over:
                raise self._ended(deadline)
            try:
                process = self._exec(command, input, terminal, entry, deadline.within(ATTEMPT_SECONDS))
                break
            except SafedebugError as error:
                # While the keeper can be reached and exec still fails, this is no outage.
                failures += link.connected
                if not may_pass(error) or failures >= FAILED_EXECS:
                    raise
                deadline.sleep(next(pauses))
                if deadline.expired:
                    raise DeadlineExceeded(
                        f"Could not start a command in {self.name} in time. Last seen: {error.message}", error.fix
                    ) from error
        with self._lock:
            self._commands = [*(each for each in self._commands if not each.closed), process]
        try:
            process.begin(self.view.readable_pid, ledger, self._env if env else None, deadline)
        except BaseException:
            process.close()
            raise
        self._listener(News(self, BEGUN))
        return process

    @property
    def runs_commands(self) -> bool:
        return any(not each.closed for each in self._commands)

    def check_end(self, command: RemoteCommand, exit_code: int, deadline: Deadline) -> None:
        if exit_code and self.marks.budget and self.link:
            # A hard limit may have ended it before the guard's next look.
            with suppress(DeadlineExceeded):
                self.link.ask("check", "-", Deadline.after(STATUS_LAG, deadline.cancellation))
        # When the target dies, the wrapper may live just long enough to blame the command.
        if error := self.overrun(command.earlier_overruns) or (exit_code > _KILLED and self.explain(deadline, True)):
            raise error
        if exit_code == _FILE_TOO_LARGE and self.marks.budget:
            self._listener(News(self, REFUSED_FILE))

    def check_output(self, data: bytes) -> None:
        allowance = self.last_allowance
        if allowance and allowance.budget.memory and _OUT_OF_MEMORY.search(data[-1024:]):
            self._listener(News(self, REFUSED_ALLOCATION))

    def survived(self, count: int) -> None:
        self.survivors += count

    def end_commands(self, error: SafedebugError, *, refuse_more: bool) -> None:
        with self._lock:
            self._refusal = error if refuse_more else None
            commands, self._commands = self._commands, []
        for command in commands:
            command.abort(error)

    def explain(self, deadline: Deadline, patiently: bool) -> SafedebugError | None:
        """Why this container is gone, or None if it is not known to be. A stream ends before the status can tell."""
        link = self.link
        patience = Deadline.after(STATUS_LAG if patiently else 2, deadline.cancellation)
        vague = None
        while not patience.expired:
            with suppress(DeadlineExceeded):
                if link and link.connected and link.ask("ping", "-", patience.within(1)) is not None:
                    return None
            word = link.last_word if link else ""
            if word == "over-budget" and (overrun := self.overrun(0)):
                return overrun
            try:
                now = pods.reread(self._client, self.pod, patience)
                self.last_seen = now or self.last_seen
            except (ConnectionLost, DeadlineExceeded, ApiError):
                return vague or why_ended(self.pod, self.pod, self.name, self.marks, word)
            error = why_ended(self.pod, now, self.name, self.marks, word)
            if error and (not isinstance(error, ContainerEnded) or not self.marks.target):
                return error
            if error and not vague:
                # The target's own end may show one update later.
                patience = patience.within(1.5)
            vague = error
            if not (patiently or vague):
                break
            patience.sleep(0.3)
        return vague

    def _ended(self, deadline: Deadline) -> SafedebugError:
        return self.explain(deadline, True) or ContainerEnded(f"{self.name} has ended.", "Start a new debug session.")

    def _keeper(self) -> KeeperLink:
        if self.marks.direct:
            raise UsageError(f"{self.name} is direct, so nothing else can be run in it.", "Use another container.")
        if self.link is None:
            raise ContainerEnded(f"{self.name} is not running.", "Start a new debug session.")
        return self.link

    def _exec(
        self,
        command: Sequence[str],
        input: Input,
        terminal: tuple[int, int] | None,
        entry: Entry | None,
        deadline: Deadline,
    ) -> RemoteCommand:
        if entry or not (opened := self._early.take(command, input)):
            nonce = new_nonce()
            opened = self._open_exec(command, nonce, input, entry, deadline), nonce
        process = RemoteCommand(*opened, input, self._keeper(), self)
        try:
            if terminal:
                process.resize(*terminal)
            wrapper = process.await_wrapper(deadline)
        except BaseException:
            process.close()
            raise
        stream, nonce = opened
        stream.provoke = partial(self._provoke, provoking(wrapper, nonce, entry), entry)
        return process

    def _provoke(self, command: Sequence[str], entry: Entry | None, deadline: Deadline) -> bool:
        with closing(self._open_stream(command, entry, deadline, stdin=False, tty=False)) as stream:
            while item := stream.read(deadline):
                if item[0] == STDOUT:
                    return True
            if is_unreachable(stream.failure):
                raise ConnectionLost(stream.failure, node_advice(self.pod))
        return False

    def _open_exec(
        self, command: Sequence[str], nonce: str, input: Input, entry: Entry | None, deadline: Deadline
    ) -> Stream:
        words = wrapped(command, nonce, input, entry)
        return self._open_stream(words, entry, deadline, stdin=True, tty=input == "terminal")

    def _open_stream(
        self, command: Sequence[str], entry: Entry | None, deadline: Deadline, *, stdin: bool, tty: bool
    ) -> Stream:
        pod, container = self.pod, entry.container if entry else self.name
        words = [*launcher(pod.spec_of(container)), *command]
        return open_stream(self._client, StreamRequest.of(pod, container, words, stdin=stdin, tty=tty), deadline)

    def _open_early(self, coming: ComingCommand | None, deadline: Deadline) -> None:
        # Starting an exec takes some MiB of the pod's memory, so under a limit none begins before its turn.
        if coming and not self.budget.limits.memory:
            input, nonce = _input(coming.stdin, coming.terminal), new_nonce()
            opener = partial(self._open_exec, coming.command, nonce, input, None, deadline.within(ATTEMPT_SECONDS))
            self._early.open(coming.command, input, nonce, opener)


class UserCommands:
    """An Executor whose commands get --env."""

    def __init__(self, container: LiveContainer) -> None:
        self.name, self.start = container.name, partial(container.start, env=True)


def _input(stdin: bool, terminal: bool) -> Input:
    return "terminal" if terminal else "stream" if stdin else "none"
