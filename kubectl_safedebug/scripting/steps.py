"""The kinds of step. Each subclass of Step is one: its keys, what it needs, and what it does. Times are seconds."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, NamedTuple, Protocol

from kubectl_safedebug.base.deadline import Cancellation, Deadline
from kubectl_safedebug.base.durations import format_duration
from kubectl_safedebug.base.errors import Cancelled, DeadlineExceeded
from kubectl_safedebug.base.process import STDOUT, Executor, Process, pass_on_ctrl_c
from kubectl_safedebug.model.step import StepNeeds
from kubectl_safedebug.scripting.keys import EXIT, IN, TIMEOUT, Item, Key, read_line, read_pattern
from kubectl_safedebug.scripting.patterns import Pattern
from kubectl_safedebug.scripting.step_output import PatternSearch, StepOutput
from kubectl_safedebug.scripting.turns import Expect, SendEnv, Turn, read_turns

_LONGEST_NAME = 70
_LONGEST_OUTAGE = 120
_COLUMNS, _ROWS = 160, 50

Exits = tuple[int, ...] | None
"""Empty if none were given, which means 0. None accepts any."""


class Containers(Protocol):
    """The debug session in which steps run."""

    def container(self, where: str) -> Executor: ...

    def push(self, text: str, cancellation: Cancellation) -> None: ...

    def collect(self, text: str, cancellation: Cancellation) -> object: ...


class Verdict(NamedTuple):
    exit_code: int | None = None
    problem: str = ""
    """The expectation that failed, if any."""


@dataclass
class Step(Item, ABC):
    name: Annotated[str, Key("name", "Shown with the step's result, and in the report")] = field(
        default="", kw_only=True
    )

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


@dataclass
class Run(Step):
    command: Annotated[str, Key("run", "A shell line, run with no terminal", read_line)]
    where: Annotated[str, IN] = "debug"
    exits: Annotated[Exits, EXIT] = ()
    match: Annotated[Pattern | None, Key("match", "A regular expression that stdout must hold", read_pattern)] = None
    timeout: Annotated[float | None, TIMEOUT] = None

    @property
    def needs(self) -> StepNeeds:
        return StepNeeds(containers=(self.where,))

    def perform(self, containers: Containers, deadline: Deadline, output: StepOutput) -> Verdict:
        with _started(containers.container(self.where), self.command, deadline, output) as process:
            deadline, search = deadline.within(self.timeout), PatternSearch(self.match)
            try:
                while (item := process.read(deadline)) is not None:
                    output.write(*item)
                    if item[0] == STDOUT:
                        search.feed(item[1])
                    if deadline.expired:
                        break
            except DeadlineExceeded:
                if not deadline.expired:
                    raise
        if process.exit_code is None:
            return Verdict(None, f"expected it to end within {format_duration(self.timeout or 0)}, but it still ran")
        unmatched = f"expected stdout to match /{self.match.pattern}/" if self.match and not search.found() else ""
        return Verdict(process.exit_code, _wrong_exit(self.exits, process.exit_code) or unmatched)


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
        with _started(containers.container(self.where), self.command, deadline, output, terminal) as process:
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


@contextmanager
def _started(
    container: Executor, line: str, deadline: Deadline, output: StepOutput, terminal: tuple[int, int] | None = None
) -> Iterator[Process]:
    process = container.start(
        ["sh", "-c", line], deadline.within(_LONGEST_OUTAGE), stdin=bool(terminal), terminal=terminal
    )
    with closing(process):
        try:
            yield process
        except (Cancelled, KeyboardInterrupt) as error:
            if deadline.cancellation.by_keyboard or isinstance(error, KeyboardInterrupt):
                pass_on_ctrl_c(process, output.write)
            raise


def _wrong_exit(exits: Exits, exit_code: int | None) -> str:
    if exits is None or exit_code in (exits := exits or (0,)):
        return ""
    return f"expected exit code {' or '.join(map(str, exits))}, but got {exit_code}"
