"""The kinds of step. Each subclass of Step is one: its keys, what it needs, and what it does. Times are seconds."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, NamedTuple

from kubectl_safedebug.base.concurrency import Cancellation, Deadline
from kubectl_safedebug.base.errors import Cancelled, DeadlineExceeded, SafedebugError, UsageError
from kubectl_safedebug.base.process import (
    ENDING_FROM_BELOW,
    INTERRUPT_SECONDS,
    STDOUT,
    Executor,
    Process,
    Sink,
    pass_on_ctrl_c,
)
from kubectl_safedebug.base.text import format_duration, printable
from kubectl_safedebug.base.yaml_loader import Node
from kubectl_safedebug.model.needs import ANY_RUNTIME, TO_STDOUT, Identity, StepNeeds
from kubectl_safedebug.plan.status.application import End
from kubectl_safedebug.plan.status.failures import STATUS_LAG
from kubectl_safedebug.recipes import questions
from kubectl_safedebug.recipes.application import Application
from kubectl_safedebug.recipes.place import LONGEST_OUTAGE, Containers, Shell, ask
from kubectl_safedebug.recipes.runtimes.processes import Choice
from kubectl_safedebug.recipes.runtimes.table import RUNTIMES
from kubectl_safedebug.recipes.saving import FINISHING_A_FILE, FORMATS, FROM_PARAM, NAME_FIX, Saving, is_file_name
from kubectl_safedebug.recipes.target.logs import LAST_LOG, LogSince, explain_end
from kubectl_safedebug.recipes.target.pause import BEAT_SECONDS, Watchdog, taking_turns, weigh
from kubectl_safedebug.recipes.target.tools import TOOL_NAME, with_libraries, with_tools
from kubectl_safedebug.scripting.dialog import Expect, SendEnv, Turn, converse, read_turns
from kubectl_safedebug.scripting.keys import EXIT, IN, TIMEOUT, Item, Key, choice, flag, read_line, read_pattern
from kubectl_safedebug.scripting.step_output import Pattern, PatternSearch, StepOutput

_TOOL = {"type": "string", "pattern": TOOL_NAME}
_LONGEST_NAME = 70
_COLUMNS, _ROWS = 160, 50

Exits = tuple[int, ...] | None
"""The exit codes that pass. Empty if none were given, which means 0. None accepts any."""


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
    recipe: str = field(default="", kw_only=True)
    """Its name, where several run together."""
    identity: Identity = field(default=(), kw_only=True)
    choice: Choice | None = field(default=None, kw_only=True)
    """The application's process, for a step that needs a runtime."""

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

    def prepare(self, containers: Containers, deadline: Deadline) -> None:
        """Does now all that could fail, or that needs another container or a push."""

    def _error(self, message: str, fix: str) -> UsageError:
        return UsageError(f"{self.origin}: {message}", fix)


def _read_save(node: Node, what: str) -> str:
    name = node.text(what)
    if "$" in name and not FROM_PARAM.fullmatch(name):
        raise node.error("save is a name, or one $PARAM_NAME and nothing else.", NAME_FIX)
    if not is_file_name(name):
        raise node.error("save must name a file inside the folder of --collect-to.", NAME_FIX)
    return name


def _tool(name: str, node: Node) -> str:
    if not re.fullmatch(TOOL_NAME, name):
        raise node.error(f"{name[:60]!r} is not the name of a program.", "Write a list, such as [curl, jq].")
    return name


def _read_tools(node: Node, what: str) -> tuple[str, ...]:
    return tuple(_tool(item.text(what), item) for item in node.one_or_more())


def _read_own_tools(node: Node, what: str) -> dict[str, str]:
    return {_tool(name, entry): entry.text(name) for name, entry in node.entries(what).items()}


@dataclass
class Run(Step):
    command: Annotated[str, Key("run", "A shell line, run with no terminal", read_line)]
    where: Annotated[str, IN] = "debug"
    exits: Annotated[Exits, EXIT] = ()
    match: Annotated[Pattern | None, Key("match", "A regular expression that stdout must hold", read_pattern)] = None
    timeout: Annotated[float | None, TIMEOUT] = None
    save: Annotated[
        str,
        Key("save", "Stream stdout into this file under --collect-to; - is our stdout. May be $PARAM_NAME", _read_save),
    ] = ""
    format: Annotated[
        str, choice("format", "Check that the saved file is whole, and show what matters in it", FORMATS)
    ] = ""
    findings: Annotated[
        Pattern | None,
        Key("findings", "A regular expression. Each line of stdout that holds it is a finding", read_pattern),
    ] = None
    condition: Annotated[str, Key("if", "A shell line. The step is left out unless it succeeds", read_line)] = ""
    fallback: Annotated[bool, flag("else", "The step runs only if the one before it was left out")] = False
    runtime: Annotated[
        str, choice("runtime", "Only if the application's process is of this kind. Sets $RUNTIME_PID", RUNTIMES)
    ] = ""
    ptrace: Annotated[
        bool, flag("ptrace", "It reads a process's memory, if need be as root. It is left out where that is forbidden")
    ] = False
    tools: Annotated[
        tuple[str, ...],
        Key(
            "tools",
            "Programs that the image must have",
            _read_tools,
            {"anyOf": [_TOOL, {"type": "array", "items": _TOOL}]},
        ),
    ] = ()
    own_tools: Annotated[
        Mapping[str, str],
        Key(
            "push-tools",
            "Programs that are pushed from here if the image lacks them, each with the way to install it",
            _read_own_tools,
            {"type": "object", "propertyNames": _TOOL, "additionalProperties": {"type": "string"}},
        ),
    ] = field(default_factory=dict)
    pauses: Annotated[float, TIMEOUT._replace(name="pauses", help="It stops the application for about so long")] = 0
    pause_bytes: Annotated[
        str, Key("pause-bytes", "A shell line that prints how many bytes are sent during the pause", read_line)
    ] = ""
    output: Annotated[
        str, choice("output", "With `log`, what the target logs meanwhile follows the step's stdout", ("log",))
    ] = ""
    health: Annotated[
        bool, flag("health", "Sets $POD_HEALTH to what the cluster says is wrong with the pod, and $DEBUG_COMMAND")
    ] = False
    until: Annotated[
        str, choice("until", "The target's end is this step's success, and is explained", ("target-ends",))
    ] = ""

    @property
    def needs(self) -> StepNeeds:
        return StepNeeds(
            containers=(self.where,),
            saves=(*filter(None, [self._file]), *([LAST_LOG] if self.until else [])),
            target=bool(self.runtime or self.ptrace or self._does_pause or self.output or self.until),
            copes_without_target="target" in self.libraries,
            runtime=self.runtime,
            pause=0 if self.condition or self.fallback else self.pauses,
            fallback=self.fallback,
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
        if self.where != "debug" and (self.own_tools or self.ptrace):
            raise self._error("push-tools and ptrace are for the debug container only.", "Drop `in`.")

    def check_params(self) -> None:
        if self.save and not is_file_name(self._file):
            raise UsageError(f"{self._file[:60]!r} cannot name a file inside the folder of --collect-to.", NAME_FIX)

    def applies(self, containers: Containers, deadline: Deadline) -> bool:
        if self.ptrace and not containers.for_ptrace(deadline):
            return False
        if not self.condition:
            return True
        words = with_libraries(self.shell, self.libraries, containers).words(self.condition)
        return ask(containers.container(self.where), words, deadline, f"The `if` of {self.name}").exit_code == 0

    def prepare(self, containers: Containers, deadline: Deadline) -> None:
        containers = (self.ptrace and containers.for_ptrace(deadline)) or containers
        with_tools(self.shell, containers, self.where, self.tools, self.own_tools, deadline)

    def perform(self, containers: Containers, deadline: Deadline, output: StepOutput) -> Verdict:
        containers = (self.ptrace and containers.for_ptrace(deadline)) or containers
        shell = with_libraries(self.shell, self.libraries, containers)
        shell = with_tools(shell, containers, self.where, self.tools, self.own_tools, deadline)
        if self.health:
            lines = (
                f"- **{each.code or each.check}**: {printable(each.message)}\n" for each in containers.health(deadline)
            )
            shell = shell.plus(POD_HEALTH="".join(lines), DEBUG_COMMAND=containers.command_line)
        output.finding_pattern = self.findings
        saving = Saving(containers, self._file, self.format, output.show) if self._file not in ("", TO_STDOUT) else None
        # The turn lasts until the file is summed up, which would slow the next pod's reader.
        with (
            taking_turns(deadline) if self._does_pause else nullcontext(),
            saving.whatever_comes() if saving else nullcontext(),
            output.diverted(saving.write if saving else output.to_stdout if self._file else None),
        ):
            run = partial(self._run, containers, shell, deadline, output)
            verdict, end = _until_the_end(run, containers, deadline) if self.until else (run(), None)
            if saving:
                saving.succeeded = not verdict.problem
        if end:
            finding, words = explain_end(containers, end, deadline)
            output.findings.append(finding)
            output.show(words)
        elif self.until and not verdict.problem:
            output.show(f"Container {containers.target.name} still runs.")
        return verdict._replace(problem=verdict.problem or (saving.problem if saving and not end else ""))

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
        grace = FINISHING_A_FILE if self.format else INTERRUPT_SECONDS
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
class Ask(Step):
    question: Annotated[
        str,
        choice("ask", "Put this to the application's process. It reads the parameters seconds and port", questions.ALL),
    ]

    @property
    def needs(self) -> StepNeeds:
        saves = (self.question,)
        return StepNeeds(("debug",), saves=saves, target=True, copes_without_target=True, runtime=ANY_RUNTIME)

    def check_params(self) -> None:
        for name in ("SECONDS", "PORT"):
            if not re.fullmatch(r"([1-9][0-9]{0,4})?", self.shell.variables.get(f"PARAM_{name}", "")):
                raise self._error(f"`ask` needs a whole number for {name.lower()}.", "Give it `min: 1` and a `max`.")

    def prepare(self, containers: Containers, deadline: Deadline) -> None:
        questions.prepare(self.question, self._application(containers, deadline, deadline.cancellation))

    def perform(self, containers: Containers, deadline: Deadline, output: StepOutput) -> Verdict:
        measures = self.question in ("profile", "memory")
        with questions.outlasting_ctrl_c(deadline) if measures else nullcontext(deadline) as own:
            app = self._application(containers, own, deadline.cancellation)
            questions.put(self.question, replace(app, show=output.show, findings=output.findings))
        return Verdict(0)

    def _application(self, containers: Containers, deadline: Deadline, interruption: Cancellation) -> Application:
        assert self.choice
        seconds, port = (int(self.shell.variables.get(f"PARAM_{name}") or 0) for name in ("SECONDS", "PORT"))
        process, family = self.choice.process, self.choice.family
        shell = with_libraries(self.shell, ["target"], containers).plus(ENDING_FROM_BELOW)
        return Application(containers, process, family, shell, deadline, interruption, seconds or 5, port or None)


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
    """Passes output on until the process ends or the deadline passes, and keeps the watchdog fed."""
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
        if end := containers.target_end(deadline.within(STATUS_LAG)):
            return Verdict(), end
        raise
    end = containers.target_end(deadline.within(STATUS_LAG if verdict.problem else 0))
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
    process = container.start(words, deadline.within(LONGEST_OUTAGE), stdin=stdin or bool(terminal), terminal=terminal)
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
