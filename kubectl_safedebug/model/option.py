"""How one option is declared. Parsing, help, completion, presets, the schemas and the API's keywords all read this."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar, Unpack

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import parse_duration

T = TypeVar("T")
Kind = Literal["flag", "text", "list", "duration", "number", "object"]
Value = str | bool | float | int
Values = dict[str, Value | tuple[str, ...]]
"""Parsed options by long name. A `list` option holds a tuple; one that was not given is absent."""

_TRUE, _FALSE = ("true", "t", "1", "yes", "on"), ("false", "f", "0", "no", "off")


class Option(NamedTuple):
    kind: Kind
    group: str
    commands: tuple[str, ...]
    """The subcommands that take it, and so the API's functions. `debug` is a new debug session."""
    metavar: str = ""
    help: str = ""
    name: str = ""
    """On the command line, where it is not the field's. An `object` is for the API alone, and has none."""
    field: str = ""
    short: str = ""
    choices: tuple[str, ...] = ()
    completes: str = ""
    """What completion looks up for its value."""
    pairs: bool = False
    """A list of NAME=VALUE, which is a mapping in the API."""
    personal: bool = False
    """Scripts get shared, so where one runs, as whom and with what consent is never theirs to say."""
    copy_only: bool = False
    common: bool = False
    """Whether the short --help shows it."""
    convert: Callable[[Any], object] | None = None
    """Checks a value from Python, where the kind does not say enough. Raises TypeError."""

    def parse(self, text: str) -> Value:
        """One value, or one item of a list, as it was typed. Raises ValueError."""
        if self.kind == "flag":
            if text.lower() not in _TRUE + _FALSE:
                raise ValueError(f"{text!r} is neither true nor false")
            return text.lower() in _TRUE
        if self.kind == "duration":
            return parse_duration(text)
        if self.kind == "number":
            if not (text.isascii() and text.isdigit() and len(text) < 10):
                raise ValueError(f"{text!r} is not a whole number")
            return int(text)
        if self.choices and text not in self.choices:
            raise ValueError(f"{text!r} is not one of {', '.join(self.choices)}")
        return text

    def accept(self, value: object) -> object:
        """A keyword's value, as the field holds it. Raises TypeError with what was expected."""
        if self.convert:
            return self.convert(value)
        if self.pairs:
            pairs = instance_of(Mapping, "a mapping")(value).items()
            return {as_text(key): as_text(each) for key, each in pairs}
        return _CONVERTERS[self.kind](value)


class _Details(TypedDict, total=False):
    commands: tuple[str, ...]
    name: str
    short: str
    choices: tuple[str, ...]
    completes: str
    pairs: bool
    personal: bool
    copy_only: bool
    common: bool
    convert: Callable[[Any], object]


class Group(NamedTuple):
    """A heading of --help, and what its options have in common."""

    title: str
    commands: tuple[str, ...] = ("debug",)
    personal: bool = False

    def __call__(self, kind: Kind, metavar: str = "", help: str = "", **details: Unpack[_Details]) -> Option:
        settled: dict[str, Any] = {"commands": self.commands, "personal": self.personal, **details}
        return Option(kind, self.title, metavar=metavar, help=help, **settled)

    def flag(self, help: str, **details: Unpack[_Details]) -> Option:
        return self("flag", "", help, **details)


def checked(name: str, convert: Callable[[object], T], value: object) -> T:
    """A value from Python, or a UsageError at the call that brought it."""
    try:
        return convert(value)
    except TypeError as error:
        raise UsageError(f"{name} takes {error}, not {type(value).__name__}.", "See the API's documentation.") from None


def instance_of(kinds: Any, expected: str) -> Callable[[object], Any]:
    def check(value: object) -> object:
        if not isinstance(value, kinds):
            raise TypeError(expected)
        return value

    return check


def list_of(convert: Callable[[object], Any]) -> Callable[[object], tuple[Any, ...]]:
    def check(value: object) -> tuple[Any, ...]:
        if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
            raise TypeError("a list")
        try:
            return tuple(map(convert, value))
        except TypeError as error:
            raise TypeError(f"a list in which each item is {error}") from None

    return check


def as_text(value: object) -> str:
    return str(os.fspath(instance_of(str | os.PathLike, "a string")(value)))


def one_or_more(value: object) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else list_of(as_text)(value)


as_seconds = instance_of(int | float, "a number of seconds")

_CONVERTERS: dict[Kind, Callable[[object], object]] = {
    "flag": lambda value: bool(instance_of(int, "True or False")(value)),
    "text": as_text,
    "list": list_of(as_text),
    "duration": as_seconds,
    "number": instance_of(int, "a whole number"),
    "object": lambda value: value,
}
