"""A `spawn` step's turns. Patterns see plain text, and the user sees each line as the program left it."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from pexpect import EOF, TIMEOUT

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.durations import format_duration
from kubectl_safedebug.base.process import Process
from kubectl_safedebug.scripting.spawn import Spawn
from kubectl_safedebug.scripting.terminal_text import TerminalText
from kubectl_safedebug.scripting.turns import Expect, Send, SendEnv, Turn

EXPECT_TIMEOUT = 30

_WINDOW = 1 << 17
# What the Enter key sends. Some line editors do not take a newline for it.
_ENTER = b"\r"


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
        """False once the deadline has passed. In short waits, since pexpect keeps all it has read until a match."""
        while self.expect_list([TIMEOUT, *patterns], timeout=deadline.remaining(0.5)) == 0:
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
        if hangs_up or child.await_one([EOF], deadline.within(patience)):
            return ""
        return (
            f"expected the program to end within {format_duration(patience)}, but it still ran. "
            "To hang up on it, end the dialog with an expect and give no exit"
        )
    finally:
        child.show_rest()


def _expect(child: _PlainSpawn, turn: Expect, seconds: float, deadline: Deadline, step_seconds: float) -> str:
    expected = f"expected /{turn.pattern.pattern}/"
    if not child.await_one([turn.pattern, EOF], deadline.within(seconds)):
        return f"{expected} within {format_duration(step_seconds if deadline.expired else seconds)}"
    if child.after is EOF:
        return f"{expected}, but the program ended with exit code {child.exitstatus}"
    return ""


def _send(child: _PlainSpawn, turn: Send | SendEnv, seconds: float) -> str:
    line = turn.line.encode() if isinstance(turn, Send) else os.fsencode(os.environ.get(turn.variable, ""))
    child.timeout = seconds
    try:
        # A block of YAML ends in a newline, and so do many stored secrets.
        if child.send(line.removesuffix(b"\n").replace(b"\n", _ENTER) + _ENTER):
            return ""
    except TIMEOUT:
        return "expected the program to take a line, but it read nothing"
    child.await_one([EOF], Deadline.after(seconds))
    return f"expected the program to take a line, but it had ended with exit code {child.exitstatus}"
