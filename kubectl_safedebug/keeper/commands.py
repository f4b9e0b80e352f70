"""The command lines that we exec, and our side of `wrapper.sh`: the marks that it puts between a command's output."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from kubectl_safedebug.base.process import load_program

Input = Literal["none", "stream", "framed", "terminal"]

_LONGEST_VALUE = 12
_HAS_CHILDREN = re.compile(r"(?![-+;&|)]).*[;&|\n]")
"""A shell line of more than one command. With only one, the shell becomes that command."""
# A second shell takes the program from a variable, so that `ps` in the pod shows one short line.
_BOOT = """SAFEDEBUG_WRAPPER=$0 exec {shell} -c 'eval "$SAFEDEBUG_WRAPPER"' safedebug "$@\""""
# dash shows `\$` as $ to root too, and the image may have no `id`.
_PROMPT = """PS1="$1"' $PWD \\$ '; [ -O /proc ] && PS1="$1"' $PWD # '; export PS1"""
# bash's start-up files set a prompt of their own, and this is run after them.
_AFTER_BASHRC = (
    """export SAFEDEBUG_PS1="$PS1" PROMPT_COMMAND='PS1=$SAFEDEBUG_PS1; unset PROMPT_COMMAND SAFEDEBUG_PS1'"""
)


class Mark(NamedTuple):
    kind: str
    """`P` with the wrapper's PID, `B` where the output begins, `E` with the exit code where it ends."""
    value: int


class Entry(NamedTuple):
    """The way into the target, from a keeper's answer to `tools`."""

    container: str
    tools: str
    """The folder of our programs, as the target sees it."""
    owner: int
    """The limit on resident memory that marks a process as ours."""

    @property
    def shell(self) -> str:
        return f"{self.tools}/bin/sh"

    @property
    def ledger(self) -> str:
        return f"{self.tools}/ledger"

    @property
    def debug_root(self) -> str:
        return "/".join(self.tools.split("/")[:4])


def watchdog(entry: Entry, keeper_pid: int) -> list[str]:
    return _booted(
        entry.shell, load_program(__package__, "in_target/watchdog.sh"), entry.tools, entry.owner, keeper_pid
    )


def wrapped(command: Sequence[str], nonce: str, input: Input, entry: Entry | None = None) -> list[str]:
    program = load_program(__package__, "command/wrapper.sh")
    match command:
        case ["sh" | "/bin/sh" as shell, "-c", line, *arguments] if input != "terminal" and _HAS_CHILDREN.match(line):
            program = f"SAFEDEBUG_REAPER={shlex.quote(load_program(__package__, 'command/reaper.sh'))}\n{program}"
            command = [shell, "-c", f'eval "$SAFEDEBUG_REAPER"; {line}', *arguments]
    if entry is None:
        return _booted("sh", program, nonce, *command)
    if len(command) == 3 and list(command[:2]) == ["sh", "-c"]:
        # Or its errors would begin with the long path of our shell.
        command = [*command, "sh"]
    program = f"{load_program(__package__, 'in_target/wrapper.sh')}\n{program}"
    return _booted(entry.shell, program, entry.tools, entry.owner, nonce, *command)


def go_ahead(input: Input, target_pid: int | None = None, ledger: str | None = None, env: str | None = None) -> bytes:
    """The wrapper's first line. `ledger` is the guard's file of hard limits, and `env` the keeper's of variables."""
    return f"{input} {target_pid or '-'} {ledger or '-'} {env or '-'}\n".encode()


def packed(variables: Mapping[str, str]) -> str:
    """The argument of the keeper's `env`: one word of ASCII, which no shell or locale changes."""
    pairs = (f"{name}={value}".encode() for name, value in variables.items())
    return b",".join(re.sub(rb"[^!-~]|[,\\]", lambda byte: b"\\0%03o" % byte[0][0], pair) for pair in pairs).decode()


def _booted(shell: str, program: str, *arguments: object) -> list[str]:
    return [shell, "-c", _BOOT.format(shell=shlex.quote(shell)), program, *map(str, arguments)]


def provoking(wrapper: int, nonce: str, entry: Entry | None) -> list[str]:
    return [
        entry.shell if entry else "sh",
        "-c",
        load_program(__package__, "command/provoke.sh"),
        "sh",
        str(wrapper),
        nonce,
    ]


def framed(data: bytes) -> bytes:
    """One counted piece of input. An empty one ends it."""
    return b"%d\n%b" % (len(data), data)


class MarkFinder:
    """Splits one stream into output and marks, wherever its chunks were cut."""

    def __init__(self, nonce: str) -> None:
        self._opening = b"\x1e" + nonce.encode()
        self._held = b""

    def feed(self, chunk: bytes) -> list[bytes | Mark]:
        data, self._held = self._held + chunk, b""
        found: list[bytes | Mark] = []
        while (start := data.find(self._opening)) >= 0:
            body = start + len(self._opening)
            end = data.find(b";", body, body + _LONGEST_VALUE)
            if end < 0 and len(data) < body + _LONGEST_VALUE:
                break
            if end >= 0 and data[body + 1 : end].isdigit():
                found += [data[:start], Mark(chr(data[body]), int(data[body + 1 : end]))]
                data = data[end + 1 :]
            else:
                found.append(data[:body])
                data = data[body:]
        else:
            start = data.rfind(b"\x1e", -len(self._opening))
            if start < 0 or not self._opening.startswith(data[start:]):
                start = len(data)
        self._held = data[start:]
        return [piece for piece in (*found, data[:start]) if piece]


def ready_command(line: str) -> list[str]:
    return ["sh", "-c", load_program(__package__, "command/ready.sh"), "ready", line]


def shell_command(pod: str, *, in_target: bool = False) -> list[str]:
    """Its prompt names the pod. In the target it keeps no history, which would be a file of the application's."""
    if in_target:
        line = f"{_PROMPT} HISTFILE=; command -v bash >/dev/null && exec bash --norc; exec sh"
        return ["sh", "-c", line, "sh", f"{pod} (target)"]
    return ["sh", "-c", f"{_PROMPT}; command -v bash >/dev/null && {_AFTER_BASHRC} && exec bash; exec sh", "sh", pod]
