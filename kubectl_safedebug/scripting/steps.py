"""The kinds of step. Each subclass of Step is one: its keys, what it needs, and what it does. Times are seconds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, NamedTuple

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.durations import format_duration
from kubectl_safedebug.base.errors import Cancelled, DeadlineExceeded, SafedebugError, UsageError
from kubectl_safedebug.base.process import INTERRUPT_SECONDS, STDOUT, Executor, Process, Sink, pass_on_ctrl_c
from kubectl_safedebug.model.step import StepNeeds
from kubectl_safedebug.plan.status.application import End
from kubectl_safedebug.scripting import run_keys
from kubectl_safedebug.scripting.keys import EXIT, IN, TIMEOUT, Item, Key, choice, read_line, read_pattern
from kubectl_safedebug.scripting.patterns import Pattern
from kubectl_safedebug.scripting.place import Containers, Shell, ask
from kubectl_safedebug.scripting.saving import FROM_PARAM, NAME_FIX, Saving, is_file_name
from kubectl_safedebug.scripting.step_output import PatternSearch, StepOutput
from kubectl_safedebug.scripting.target.libraries import with_libraries
from kubectl_safedebug.scripting.target.logs import LAST_LOG, LogSince, explain_end
from kubectl_safedebug.scripting.target.pause import BEAT_SECONDS, Watchdog, taking_turns, weigh
from kubectl_safedebug.scripting.target.tools import with_tools
from kubectl_safedebug.scripting.turns import Expect, SendEnv, Turn, read_turns

_LONGEST_NAME = 70
_LONGEST_OUTAGE = 120
_STATUS_LAG = 10
_FINISHING_A_FILE = 30
"""After Ctrl-C. A JVM under a CPU limit takes a while to write its recording."""
_COLUMNS, _ROWS = 160, 50

Exits = tuple[int, ...] | None
"""Empty if none were given, which means 0. None accepts any."""


class Verdict(NamedTuple):
    exit_code: int | None = None
    problem: str = ""
    """The expectation that failed, if any."""


@dataclass
class Step(Item, ABC):
    name: Annotated[str, Key("name", "Shown with the step's result, and in the report")] = field(
        default="", kw_only=True
    )
    on_failure: Annotated[
        str,
        choice("on-failure", "With `continue` later steps run, and the script still ends with 1", ("stop", "continue")),
    ] = field(default="stop", kw_only=True)
    shell: Shell = field(default=Shell(), kw_only=True)
    libraries: tuple[str, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        subject, key = next(iter(self.keys().items()))
        text = getattr(self, subject) if subject == "command" else f"{key.name} {getattr(self, subject)}"
        first, *rest = text.strip().split("\n")
        shortened = first[:_LONGEST_NAME] + (" ..." if rest or len(first) > _LONGEST_NAME else "")
        self.name = " ".join((self.name.strip() or shortened).split())

    @property
    @abstractmethod
    def needs(self) -> StepNeeds: ...

    @abstractmethod
    def perform(self, containers: Containers, deadline: Deadline, output: StepOutput) -> Verdict: ...

    def check_keys(self, variables: Collection[str]) -> None:
        """Raises for keys that do not go together, or with the `variables` of the script's parameters."""

    def check_params(self) -> None:
        """Raises for a parameter's value that it cannot use."""

    def applies(self, containers: Containers, deadline: Deadline) -> bool:
        return True

    def _error(self, message: str, fix: str) -> UsageError:
        return UsageError(f"{self.origin}: {message}", fix)


@dataclass
class Run(Step):
    command: Annotated[str, Key("run", "A shell line, run with no terminal", read_line)]
    where: Annotated[str, IN] = "debug"
    exits: Annotated[Exits, EXIT] = ()
    match: Annotated[Pattern | None, Key("match", "A regular expression that stdout must hold", read_pattern)] = None
    timeout: Annotated[float | None, TIMEOUT] = None
    save: Annotated[str, run_keys.SAVE] = ""
    format: Annotated[str, run_keys.FORMAT] = ""
    findings: Annotated[Pattern | None, run_keys.FINDINGS] = None
    condition: Annotated[str, run_keys.IF] = ""
    runtime: Annotated[str, run_keys.RUNTIME] = ""
    tools: Annotated[tuple[str, ...], run_keys.TOOLS] = ()
    own_tools: Annotated[Mapping[str, str], run_keys.PUSH_TOOLS] = field(default_factory=dict)
    pauses: Annotated[float, run_keys.PAUSES] = 0
    pause_bytes: Annotated[str, run_keys.PAUSE_BYTES] = ""
    output: Annotated[str, run_keys.OUTPUT] = ""
    until: Annotated[str, run_keys.UNTIL] = ""

    @property
    def needs(self) -> StepNeeds:
        return StepNeeds(
            containers=(self.where,),
            saves=(*filter(None, [self._file]), *([LAST_LOG] if self.until else [])),
            target=bool(self.runtime or self._does_pause or self.output or self.until),
            copes_without_target="target" in self.libraries,
            runtime=self.runtime,
            pause=0 if self.condition else self.pauses,
        )

    @property
    def _does_pause(self) -> bool:
        return bool(self.pauses or self.pause_bytes)

    @property
    def _file(self) -> str:
        found = FROM_PARAM.fullmatch(self.save)
        return self.shell.variables.get(found[1] or found[2], self.save) if found else self.save

    def check_keys(self, variables: Collection[str]) -> None:
        if (found := FROM_PARAM.fullmatch(self.save)) and (found[1] or found[2]) not in variables:
            raise self._error(f"save names {self.save}, and there is no such parameter.", "Declare it under `params`.")
        if self.format and not self.save:
            raise self._error("format describes a saved file, and this step saves none.", "Add `save: NAME`.")
        if self.where != "debug" and self.own_tools:
            raise self._error("push-tools pushes to the debug container only.", "Drop `in`.")

    def check_params(self) -> None:
        if self.save and not is_file_name(self._file):
            raise UsageError(f"{self._file[:60]!r} cannot name a file inside the folder of --collect-to.", NAME_FIX)

    def applies(self, containers: Containers, deadline: Deadline) -> bool:
        if not self.condition:
            return True
        words = with_libraries(self.shell, self.libraries, containers).words(self.condition)
        return ask(containers.container(self.where), words, deadline, f"The `if` of {self.name}").exit_code == 0

    def perform(self, containers: Containers, deadline: Deadline, output: StepOutput) -> Verdict:
        shell = with_libraries(self.shell, self.libraries, containers)
        shell = with_tools(shell, containers, self.where, self.tools, self.own_tools, deadline)
        output.finding_pattern = self.findings
        saving = Saving(containers, self._file, self.format, output)
        # The turn lasts until the file is summed up, which would slow the next pod's reader.
        with taking_turns(deadline) if self._does_pause else nullcontext(), saving.stdout():
            run = partial(self._run, containers, shell, deadline, output)
            verdict, end = _until_the_end(run, containers, deadline) if self.until else (run(), None)
            saving.succeeded = not verdict.problem
        if end:
            finding, words = explain_end(containers, end, deadline)
            output.findings.append(finding)
            output.show(words)
        elif self.until and not verdict.problem:
            output.show(f"Container {containers.target.name} still runs.")
        return verdict._replace(problem=verdict.problem or ("" if end else saving.problem))

    def _run(self, containers: Containers, shell: Shell, deadline: Deadline, output: StepOutput) -> Verdict:
        container, search = containers.container(self.where), PatternSearch(self.match)
        count_bytes = shell.words(self.pause_bytes) if self.pause_bytes else None

        def take(channel: int, data: bytes) -> None:
            output.write(channel, data)
            if channel == STDOUT:
                search.feed(data)

        watchdog = weigh(containers, container, self.pauses, count_bytes, deadline) if self._does_pause else None
        log = LogSince(containers, deadline) if self.output else None
        words = watchdog.words(shell.words(self.command)) if watchdog else shell.words(self.command)
        grace = _FINISHING_A_FILE if self.format else INTERRUPT_SECONDS
        with _started(container, words, deadline, output, stdin=bool(watchdog), grace=grace) as process:
            _read_to_end(process, deadline.within(self.timeout), take, watchdog)
        if process.exit_code is None:
            return Verdict(None, f"expected it to end within {format_duration(self.timeout or 0)}, but it still ran")
        if watchdog:
            watchdog.check(process.exit_code)
        if wrong_exit := _wrong_exit(self.exits, process.exit_code):
            return Verdict(process.exit_code, wrong_exit)
        if log:
            take(STDOUT, log.read(deadline))
        unmatched = f"expected stdout to match /{self.match.pattern}/" if self.match and not search.found() else ""
        return Verdict(process.exit_code, unmatched)


@dataclass
class Dialog(Step):
    command: Annotated[str, Key("spawn", "A shell line, run on a terminal and driven by `dialog`", read_line)]
    where: Annotated[str, IN] = "debug"
    turns: Annotated[
        tuple[Turn, ...],
        Key(
            "dialog",
            "What to wait for and to type, in order",
            read_turns,
            {"type": "array", "items": {"$ref": "#/definitions/turn"}},
        ),
    ] = ()
    exits: Annotated[Exits, EXIT] = ()
    timeout: Annotated[float | None, TIMEOUT] = None

    @property
    def needs(self) -> StepNeeds:
        secrets = tuple((turn.variable, turn.origin) for turn in self.turns if isinstance(turn, SendEnv))
        return StepNeeds(containers=(self.where,), secrets=secrets)

    def perform(self, containers: Containers, deadline: Deadline, output: StepOutput) -> Verdict:
        from kubectl_safedebug.scripting.dialog import converse

        hangs_up = bool(self.turns) and isinstance(self.turns[-1], Expect) and self.exits == ()
        # Wide enough that a line editor never wraps a secret, which would get it past the mask.
        terminal = min(_COLUMNS + output.longest_secret, 0xFFFF), _ROWS
        words = self.shell.words(self.command)
        with _started(containers.container(self.where), words, deadline, output, terminal) as process:
            show = partial(output.write, STDOUT)
            problem = converse(self.turns, process, deadline, show, timeout=self.timeout, hangs_up=hangs_up)
            return Verdict(
                process.exit_code, problem or ("" if hangs_up else _wrong_exit(self.exits, process.exit_code))
            )


@dataclass
class Push(Step):
    spec: Annotated[
        str,
        Key(
            "push",
            "LOCAL:REMOTE. LOCAL is relative to the working directory",
            read_line,
            {"type": "string", "pattern": ".:."},
        ),
    ]

    @property
    def needs(self) -> StepNeeds:
        return StepNeeds(pushes=(self.spec,))

    def perform(self, containers: Containers, deadline: Deadline, output: StepOutput) -> Verdict:
        with deadline.as_cancellation() as cancellation:
            containers.push(self.spec, cancellation)
        return Verdict()


@dataclass
class Collect(Step):
    spec: Annotated[str, Key("collect", "[WHERE:]PATH, copied out now", read_line, {"type": "string"})]

    @property
    def needs(self) -> StepNeeds:
        return StepNeeds(collects=(self.spec,))

    def perform(self, containers: Containers, deadline: Deadline, output: StepOutput) -> Verdict:
        with deadline.as_cancellation() as cancellation:
            containers.collect(self.spec, cancellation)
        return Verdict()


def _read_to_end(process: Process, deadline: Deadline, take: Sink, watchdog: Watchdog | None) -> None:
    """Or until the deadline."""
    beat = deadline.within(BEAT_SECONDS) if watchdog else deadline
    while True:
        try:
            if (item := process.read(beat)) is None:
                return
            take(*item)
        except DeadlineExceeded:
            if not beat.expired:
                raise
        if deadline.expired:
            return
        if watchdog and beat.expired:
            watchdog.beat(process, deadline)
            beat = deadline.within(BEAT_SECONDS)


def _until_the_end(
    run: Callable[[], Verdict], containers: Containers, deadline: Deadline
) -> tuple[Verdict, End | None]:
    """The target's end takes our command with it in one of many ways, and the pod's status tells a moment later."""
    try:
        verdict = run()
    except Cancelled:
        raise
    except SafedebugError:
        if end := containers.target_end(deadline.within(_STATUS_LAG)):
            return Verdict(), end
        raise
    end = containers.target_end(deadline.within(_STATUS_LAG if verdict.problem else 0))
    return (Verdict(), end) if end else (verdict, None)


@contextmanager
def _started(
    container: Executor,
    words: list[str],
    deadline: Deadline,
    output: StepOutput,
    terminal: tuple[int, int] | None = None,
    *,
    stdin: bool = False,
    grace: float = INTERRUPT_SECONDS,
) -> Iterator[Process]:
    process = container.start(words, deadline.within(_LONGEST_OUTAGE), stdin=stdin or bool(terminal), terminal=terminal)
    with closing(process):
        try:
            yield process
        except (Cancelled, KeyboardInterrupt) as error:
            if deadline.cancellation.by_keyboard or isinstance(error, KeyboardInterrupt):
                pass_on_ctrl_c(process, output.write, grace)
            raise


def _wrong_exit(exits: Exits, exit_code: int | None) -> str:
    if exits is None or exit_code in (exits := exits or (0,)):
        return ""
    return f"expected exit code {' or '.join(map(str, exits))}, but got {exit_code}"
