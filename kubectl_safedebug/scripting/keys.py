"""The keys of a step or of a dialog's item. Reading, error messages and the schema all follow from a class's fields."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, NamedTuple, Self, get_type_hints

from kubectl_safedebug.base.text import parse_duration, suggestion
from kubectl_safedebug.base.yaml_loader import QUOTE_IT, Node
from kubectl_safedebug.model.pod import Json
from kubectl_safedebug.plan.validation import LONGEST_TIME
from kubectl_safedebug.scripting.step_output import Pattern

LONGEST_COMMAND = 32 * 1024
"""The limit is in bytes, since a command travels in a URL."""

# An editor's YAML parser retypes `send: 010` before it validates. We take it as the text that was typed.
TEXT_SCHEMA = {"type": ["string", "number", "boolean"]}
_NUMBER = r"([0-9]+(\.[0-9]*)?|\.[0-9]+)"
DURATION_SCHEMA = {
    "type": ["string", "number"],
    "minimum": 0,
    "pattern": f"^({_NUMBER}|({_NUMBER}(ns|us|µs|ms|s|m|h))+)$",
}
_EXIT_CODE = {"type": "integer", "minimum": 0, "maximum": 255}


class Key(NamedTuple):
    name: str
    help: str
    read: Callable[[Node, str], object] = Node.text
    schema: Json = TEXT_SCHEMA


@dataclass
class Item:
    """A mapping in a script, such as a step. The key of its first positional field says which kind it is."""

    origin: str = field(default="", kw_only=True, compare=False)
    """The file and line that the item was read from."""

    @classmethod
    @cache
    def keys(cls) -> dict[str, Key]:
        """The class's keys, by the name of their field."""
        hints = get_type_hints(cls, include_extras=True)
        names = (each.name for each in sorted(fields(cls), key=lambda each: bool(each.kw_only)))
        return {name: key for name in names for key in getattr(hints[name], "__metadata__", ())}

    @classmethod
    def kinds(cls) -> dict[str, type[Self]]:
        return {next(iter(kind.keys().values())).name: kind for kind in cls.__subclasses__()}

    @classmethod
    def read(cls, node: Node, what: str) -> Self:
        kinds = cls.kinds()
        every_key = dict.fromkeys(key.name for kind in kinds.values() for key in kind.keys().values())
        named = [key for key in node.entries(what, every_key) if key in kinds]
        if not named:
            raise node.error(f"{what} has nothing to do.", f"Give it one of: {', '.join(kinds)}.")
        if len(named) > 1:
            raise node.keys[named[1]].error(
                f"{what} has both {named[0]} and {named[1]}.", f"Start a new item here: `- {named[1]}: ...`."
            )
        return kinds[named[0]].read_keys(node, f"`{named[0]}`")

    @classmethod
    def read_keys(cls, node: Node, what: str) -> Self:
        keys = cls.keys()
        entries = node.entries(what, [key.name for key in keys.values()])
        values: dict[str, Any] = {
            name: key.read(entries[key.name], key.name) for name, key in keys.items() if key.name in entries
        }
        return cls(**values, origin=str(node.position))


def read_line(node: Node, what: str) -> str:
    text = node.text(what)
    if not text.strip():
        raise node.error(f"{what} is empty.", "Give it a value, or remove the step.")
    if "\0" in text:
        raise node.error(f"{what} holds a NUL character.", "Remove it. A shell can make one with printf.")
    if len(text.encode()) > LONGEST_COMMAND:
        raise node.error(f"{what} is longer than {LONGEST_COMMAND // 1024} KiB.", "Push it as a file, and run that.")
    return text


def read_pattern(node: Node, what: str) -> Pattern:
    if not (text := node.text(what)):
        raise node.error(f"{what} is empty, so anything would pass.", f"Give it a regular expression. {QUOTE_IT}")
    try:
        return Pattern(text)
    except ValueError as error:
        raise node.error(
            f"{what} is not a regular expression: {error}.", "Put a backslash before a literal ( ) [ ] * + or ?"
        ) from None


def choice(name: str, help: str, choices: Collection[str]) -> Key:
    def read(node: Node, what: str) -> str:
        if (text := node.text(what)) not in choices:
            raise node.error(
                f"{what} cannot be {text[:60]!r}.",
                f"{suggestion(text.lower(), choices)}Use one of: {', '.join(choices)}.",
            )
        return text

    return Key(name, help, read, {"enum": list(choices)})


def flag(name: str, help: str) -> Key:
    read = choice(name, help, ("true", "false")).read
    return Key(name, help, lambda node, what: read(node, what) == "true", {"type": "boolean"})


def _timeout(node: Node, what: str) -> float:
    try:
        seconds = parse_duration(node.text(what))
    except ValueError as error:
        raise node.error(f"{what}: {error}.", "A bare number is seconds.") from None
    if not 0 < seconds <= LONGEST_TIME:
        raise node.error(f"{what} must be more than 0 and at most a year.", "Every wait needs a real deadline.")
    return seconds


def _exits(node: Node, _: str) -> tuple[int, ...] | None:
    if node.value == "any":
        return None
    codes = [item.text("exit") for item in node.one_or_more()]
    if not codes or not all(re.fullmatch(r"[0-9]{1,3}", code) and int(code) < 256 for code in codes):
        raise node.error("exit is not an exit code.", "Give a number from 0 to 255, a list such as [0, 1], or `any`.")
    return tuple(map(int, codes))


TIMEOUT = Key("timeout", "Such as 90s or 1h30m; a bare number is seconds", _timeout, DURATION_SCHEMA)
IN = Key("in", "debug (default), target, or a sidecar's name")
EXIT = Key(
    "exit",
    "The exit codes that pass (0)",
    _exits,
    {"anyOf": [_EXIT_CODE, {"type": "array", "items": _EXIT_CODE, "minItems": 1}, {"const": "any"}]},
)
