"""A script file to options and steps. All of it is checked before the cluster is touched."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from kubectl_safedebug.base.durations import parse_duration
from kubectl_safedebug.base.errors import SafedebugError, UsageError
from kubectl_safedebug.base.option_table import Values
from kubectl_safedebug.base.options import Options
from kubectl_safedebug.base.text import suggestion
from kubectl_safedebug.documents.nodes import QUOTE_IT, Node
from kubectl_safedebug.documents.option_values import NOT_IN_SCRIPTS, read_options
from kubectl_safedebug.documents.parsing import check_version, load_document
from kubectl_safedebug.plan.validation import LONGEST_TIME, runs_direct
from kubectl_safedebug.scripting.patterns import Pattern
from kubectl_safedebug.scripting.steps import Collect, Dialog, Expect, Push, Run, Send, SendEnv, Step, Turn

SCRIPT_KEYS = ("version", "options", "steps", "$schema")
STEP_KEYS = {
    "run": ("run", "name", "in", "exit", "match", "timeout"),
    "spawn": ("spawn", "name", "in", "dialog", "exit", "timeout"),
    "push": ("push", "name"),
    "collect": ("collect", "name"),
}
TURN_KEYS = {"expect": ("expect", "timeout"), "send": ("send",), "send-env": ("send-env",)}
LONGEST_COMMAND = 32 * 1024
"""In bytes. A command travels in a URL."""

_LONGEST_NAME = 70


class Script(NamedTuple):
    options: Values
    steps: tuple[Step, ...]


def load_script(path: str) -> Script:
    document = load_document(path)
    entries = document.entries("a script", SCRIPT_KEYS)
    check_version(entries)
    options = read_options(entries["options"], "a script's options", NOT_IN_SCRIPTS) if "options" in entries else {}
    steps = tuple(map(_step, entries["steps"].items("steps"))) if "steps" in entries else ()
    if not steps and ("steps" in entries or not options):
        raise entries.get("steps", document).error("the script has no steps.", "Add one, such as `- run: ps`.")
    return Script(options, steps)


def check_steps(steps: Sequence[Step], options: Options) -> None:
    """What only the merged options and this machine can tell."""
    if steps and options.command:
        raise UsageError("Both a script with steps and a command were given.", "Make the command a `run` step.")
    if steps and not options.attach:
        raise UsageError("A script needs us to stay, and --attach=false returns at once.", "Drop --attach=false.")
    for step in steps:
        try:
            _check_step(step, options)
        except SafedebugError as error:
            raise UsageError(f"{step.origin}: {error.message}", error.fix, error.code) from None
        for turn in step.turns if isinstance(step, Dialog) else ():
            if isinstance(turn, SendEnv) and not os.environ.get(turn.variable):
                raise UsageError(
                    f"{turn.origin}: the variable {turn.variable} is empty or not set here.",
                    f"Export {turn.variable} before you run the script.",
                )


def _check_step(step: Step, options: Options) -> None:
    from kubectl_safedebug.transfer.specs import parse_collect, parse_push

    if isinstance(step, Push):
        from kubectl_safedebug.transfer.push import check_readable

        check_readable(parse_push(step.spec))
        where = "debug"
    elif isinstance(step, Collect):
        where = parse_collect(step.spec, [sidecar.name for sidecar in options.sidecars]).where
        if where == "target" and options.no_target:
            raise UsageError("this step needs a target container, and --no-target has none.", "Drop --no-target.")
        where = "debug" if where == "target" else where
    else:
        where = step.where
    direct = {"debug": runs_direct(options)} | {sidecar.name: sidecar.direct for sidecar in options.sidecars}
    if where == "target":
        raise UsageError("steps never run in the target itself.", "Drop `in`, and use $TARGET_ROOT and $TARGET_PID.")
    if where not in direct:
        raise UsageError(
            f"there is no sidecar called {where!r}.", f"{suggestion(where, direct)}Use one of: {', '.join(direct)}."
        )
    if direct[where]:
        raise UsageError(f"{where} is direct, so it has no shell for this step.", "Use an image with a shell.")


def _step(node: Node) -> Step:
    kind, entries = _one_kind(node, "a step", STEP_KEYS)
    text = _line(entries[kind], kind)
    name = entries["name"].text("name").strip() if "name" in entries else ""
    name = " ".join((name or _shortened(text if kind in ("run", "spawn") else f"{kind} {text}")).split())
    origin = str(node.position)
    if kind in ("push", "collect"):
        return (Push if kind == "push" else Collect)(name, origin, text)
    where = entries["in"].text("in") if "in" in entries else "debug"
    timeout = _timeout(entries)
    exits = _exits(entries["exit"]) if "exit" in entries else (0,)
    if kind == "run":
        match = _pattern(entries["match"], "match") if "match" in entries else None
        return Run(name, origin, text, where, exits, timeout, match)
    turns = tuple(map(_turn, entries["dialog"].items("dialog"))) if "dialog" in entries else ()
    hangs_up = bool(turns) and isinstance(turns[-1], Expect) and "exit" not in entries
    return Dialog(name, origin, text, where, exits, timeout, turns, hangs_up)


def _turn(node: Node) -> Turn:
    kind, entries = _one_kind(node, "a dialog's item", TURN_KEYS)
    value = entries[kind]
    if kind == "expect":
        return Expect(_pattern(value, kind), _timeout(entries))
    if kind == "send":
        if value.value is None:
            raise value.error("send has no value.", f"For an empty line, write `send: ''`. {QUOTE_IT}")
        return Send(value.text(kind))
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable := value.text(kind)):
        # Not quoted back, in case it is the secret itself.
        raise value.error("send-env takes the name of a variable.", "Write it without `$`, such as DB_PASSWORD.")
    return SendEnv(variable, str(value.position))


def _one_kind(node: Node, what: str, keys: dict[str, tuple[str, ...]]) -> tuple[str, dict[str, Node]]:
    every_key = list(dict.fromkeys(key for group in keys.values() for key in group))
    kinds = [key for key in node.entries(what, every_key) if key in keys]
    if not kinds:
        raise node.error(f"{what} has nothing to do.", f"Give it one of: {', '.join(keys)}.")
    if len(kinds) > 1:
        raise node.keys[kinds[1]].error(
            f"{what} has both {kinds[0]} and {kinds[1]}.", f"Start a new item here: `- {kinds[1]}: ...`."
        )
    return kinds[0], node.entries(f"`{kinds[0]}`", keys[kinds[0]])


def _line(node: Node, what: str) -> str:
    text = node.text(what)
    if not text.strip():
        raise node.error(f"{what} is empty.", "Give it a value, or remove the step.")
    if "\0" in text:
        raise node.error(f"{what} holds a NUL character.", "Remove it. A shell can make one with printf.")
    if len(text.encode()) > LONGEST_COMMAND:
        raise node.error(f"{what} is longer than {LONGEST_COMMAND // 1024} KiB.", "Push it as a file, and run that.")
    return text


def _shortened(text: str) -> str:
    first, *rest = text.strip().split("\n")
    return first[:_LONGEST_NAME] + (" ..." if rest or len(first) > _LONGEST_NAME else "")


def _pattern(node: Node, what: str) -> Pattern:
    if not (text := node.text(what)):
        raise node.error(f"{what} is empty, so anything would pass.", f"Give it a regular expression. {QUOTE_IT}")
    try:
        return Pattern(text)
    except ValueError as error:
        raise node.error(
            f"{what} is not a regular expression: {error}.", "Put a backslash before a literal ( ) [ ] * + or ?"
        ) from None


def _timeout(entries: dict[str, Node]) -> float | None:
    if "timeout" not in entries:
        return None
    node = entries["timeout"]
    try:
        seconds = parse_duration(node.text("timeout"))
    except ValueError as error:
        raise node.error(f"timeout: {error}.", "A bare number is seconds.") from None
    if not 0 < seconds <= LONGEST_TIME:
        raise node.error("timeout must be more than 0 and at most a year.", "Every wait needs a real deadline.")
    return seconds


def _exits(node: Node) -> tuple[int, ...] | None:
    if node.value == "any":
        return None
    codes = [item.text("exit") for item in node.one_or_more()]
    if not codes or not all(re.fullmatch(r"[0-9]{1,3}", code) and int(code) < 256 for code in codes):
        raise node.error("exit is not an exit code.", "Give a number from 0 to 255, a list such as [0, 1], or `any`.")
    return tuple(map(int, codes))
