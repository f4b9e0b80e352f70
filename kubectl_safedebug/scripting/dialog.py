"""A `spawn` step's turns. Patterns see plain text, and the user sees each line as the program left it."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import pexpect

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.process import Process
from kubectl_safedebug.base.text import format_duration
from kubectl_safedebug.base.yaml_loader import QUOTE_IT, Node
from kubectl_safedebug.scripting.keys import TIMEOUT, Item, Key, read_pattern
from kubectl_safedebug.scripting.spawn import Spawn
from kubectl_safedebug.scripting.step_output import Pattern

_VARIABLE = "^[A-Za-z_][A-Za-z0-9_]*$"
EXPECT_TIMEOUT = 30

_WINDOW = 1 << 17
# What the Enter key sends. Some line editors do not take a newline for it.
_ENTER = b"\r"
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-Z\\^-~])")
_UNFINISHED_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]?|\][^\x07\x1b]{0,1024}\x1b?|[ -/]{0,4})\Z")
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f]"
_TOKEN = re.compile(rf"({_ESCAPE.pattern}|\n|{_CONTROL})")
_CURSOR = re.compile(r"\x1b\[([0-9]{0,4})([CDGK])")
_LONGEST_LINE = 1 << 18


def _read_sent(node: Node, what: str) -> str:
    if node.value is None:
        raise node.error("send has no value.", f"For an empty line, write `send: ''`. {QUOTE_IT}")
    return node.text(what)


def _read_variable(node: Node, what: str) -> str:
    if not re.fullmatch(_VARIABLE, variable := node.text(what)):
        # The value is not quoted back, in case it is the secret itself.
        raise node.error("send-env takes the name of a variable.", "Write it without `$`, such as DB_PASSWORD.")
    return variable


class Turn(Item):
    """An item of a dialog. Each subclass is one kind."""


@dataclass
class Expect(Turn):
    pattern: Annotated[Pattern, Key("expect", "Wait for this regular expression (30s)", read_pattern)]
    timeout: Annotated[float | None, TIMEOUT] = None


@dataclass
class Send(Turn):
    line: Annotated[str, Key("send", "Type this line", _read_sent)]


@dataclass
class SendEnv(Turn):
    variable: Annotated[
        str,
        Key(
            "send-env",
            "Type the value of this local variable. It is never shown or recorded",
            _read_variable,
            {"type": "string", "pattern": _VARIABLE},
        ),
    ]


def read_turns(node: Node, what: str) -> tuple[Turn, ...]:
    return tuple(Turn.read(item, "a dialog's item") for item in node.items(what))


class _PlainSpawn(Spawn):
    def __init__(self, process: Process, deadline: Deadline, show: Callable[[bytes], None]) -> None:
        super().__init__(process, cancellation=deadline.cancellation)
        self.searchwindowsize = _WINDOW
        self._text = TerminalText()
        self._show = show

    def read_nonblocking(self, size: int = 1, timeout: float | None = -1) -> str:
        text, lines = self._text.feed(super().read_nonblocking(size, timeout))
        self._show(lines.encode())
        return text

    def await_one(self, patterns: list[Any], deadline: Deadline) -> bool:
        """Returns False at the deadline. It waits in short steps, since pexpect keeps all it has read until a match."""
        while self.expect_list([pexpect.TIMEOUT, *patterns], timeout=deadline.remaining(0.5)) == 0:
            if deadline.expired:
                return False
            self.expect_exact("")  # Matches at the start of the search window, and so drops all before it.
        return True

    def show_rest(self) -> None:
        self._show(self._text.flush().encode())


def converse(
    turns: Sequence[Turn],
    process: Process,
    deadline: Deadline,
    show: Callable[[bytes], None],
    *,
    timeout: float | None,
    hangs_up: bool,
) -> str:
    """What was expected and did not happen, or nothing. Unless it `hangs_up`, the program must then end."""
    child = _PlainSpawn(process, deadline, show)
    patience = timeout or EXPECT_TIMEOUT
    deadline = deadline.within(timeout)
    try:
        for turn in turns:
            if isinstance(turn, Expect):
                problem = _expect(child, turn, turn.timeout or patience, deadline, patience)
            else:
                assert isinstance(turn, Send | SendEnv)
                problem = _send(child, turn, deadline.remaining(patience))
            if problem:
                return problem
        if hangs_up or child.await_one([pexpect.EOF], deadline.within(patience)):
            return ""
        return (
            f"expected the program to end within {format_duration(patience)}, but it still ran. "
            "To hang up on it, end the dialog with an expect and give no exit"
        )
    finally:
        child.show_rest()


def _expect(child: _PlainSpawn, turn: Expect, seconds: float, deadline: Deadline, step_seconds: float) -> str:
    expected = f"expected /{turn.pattern.pattern}/"
    if not child.await_one([turn.pattern, pexpect.EOF], deadline.within(seconds)):
        return f"{expected} within {format_duration(step_seconds if deadline.expired else seconds)}"
    if child.after is pexpect.EOF:
        return f"{expected}, but the program ended with exit code {child.exitstatus}"
    return ""


def _send(child: _PlainSpawn, turn: Send | SendEnv, seconds: float) -> str:
    line = turn.line.encode() if isinstance(turn, Send) else os.fsencode(os.environ.get(turn.variable, ""))
    child.timeout = seconds
    try:
        # A block of YAML ends in a newline, and so do many stored secrets.
        if child.send(line.removesuffix(b"\n").replace(b"\n", _ENTER) + _ENTER):
            return ""
    except pexpect.TIMEOUT:
        return "expected the program to take a line, but it read nothing"
    child.await_one([pexpect.EOF], Deadline.after(seconds))
    return f"expected the program to take a line, but it had ended with exit code {child.exitstatus}"


class TerminalText:
    """A terminal's output as plain text. Prompts come wrapped in escapes, and line editors redraw as one types.

    It gives two views: the text so far, for patterns, and finished lines as they were left.
    """

    def __init__(self) -> None:
        self._held = ""
        self._line = ""
        self._column = 0

    def feed(self, output: str) -> tuple[str, str]:
        """The new text without escapes and carriage returns, and the lines that it finished."""
        output = self._held + output
        unfinished = _UNFINISHED_ESCAPE.search(output)
        cut = unfinished.start() if unfinished else len(output)
        self._held = output[cut:]
        text, lines = [], []
        for index, token in enumerate(_TOKEN.split(output[:cut])):
            if token == "\n":
                text.append(token)
                lines.append(self.flush() + token)
            elif index % 2:
                self._move(token)
            elif token:
                text.append(token)
                self._print(token)
                if len(self._line) > _LONGEST_LINE:
                    lines.append(self.flush())
        return "".join(text), "".join(lines)

    def flush(self) -> str:
        """The line that is not finished."""
        line, self._line, self._column = self._line, "", 0
        return line

    def _print(self, text: str) -> None:
        end = self._column + len(text)
        self._line = self._line[: self._column].ljust(self._column) + text + self._line[end:]
        self._column = end

    def _move(self, control: str) -> None:
        found = _CURSOR.fullmatch({"\r": "\x1b[G", "\b": "\x1b[D"}.get(control, control))
        if not found:
            return
        number = int(found[1] or 0)
        if found[2] == "K":
            self._line = self._line[: self._column] if number == 0 else ""
        else:
            steps = number or 1
            column = {"C": self._column + steps, "D": self._column - steps, "G": steps - 1}[found[2]]
            self._column = min(max(column, 0), _LONGEST_LINE)
