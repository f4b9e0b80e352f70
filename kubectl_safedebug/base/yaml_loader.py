"""The one reader of YAML and JSON, for kubeconfigs and for users' own documents.

It gives text, lists and mappings that know their line, and only the reader of a value gives it a type. Nodes are built
from the parser's events, so the limits apply while reading. An error never quotes a value, which may be a token.
"""

import base64
import io
import json
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import size, suggestion

QUOTE_IT = "Put text in single quotes if it holds `: ` or ` #`, or starts with one of [ { > | ! & * % @ #."
BOOLEANS = dict.fromkeys(("true", "yes", "on", "y"), True) | dict.fromkeys(("false", "no", "off", "n"), False)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")
_MOST_LISTED = 12
DEEPEST = 64
MOST_REPEATED = 1 << 20
"""The characters that all of a file's aliases may stand for."""

_Events = Iterator[tuple[yaml.Event, int]]
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_STANDARD_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "seq", "map")}
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[^\s,:\[\]{}"]+|[\[\]{}\n]')
# Control characters, and those that YAML 1.1 takes for the end of a line though no editor shows one.
_NOT_YAML = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
# Before a key, a no-break space is no error to YAML: it joins the key, and the setting is lost in silence.
_ODD_SPACE = re.compile("(?m)^(?:[ -]*| *(?:- )?[a-zA-Z][a-zA-Z-]*:)[\xa0\u2007\u202f\u3000]")
_QUOTED_WORD = re.compile(r""" (['"])(?!<).{3,}\1""")
_TOO_DEEP = f"this is nested more than {DEEPEST} levels deep.", "Check that it is the right file."
_COMMENT_IN_JSON = "JSON has no comments.", "Remove it, or write the file as YAML."
_COMMON_SLIPS = (
    (r"^```", "this is a Markdown fence.", "Remove the lines that start with ```."),
    (r"\A\s*\{[\s\S]*?^[ \t]*/[/*]", *_COMMENT_IN_JSON),
)


class Position(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"

    def error(self, message: str, fix: str) -> UsageError:
        return UsageError(f"{self}: {message}", fix)


@dataclass(frozen=True)
class Node:
    position: Position
    value: "str | list[Node] | dict[str, Node] | None" = field(repr=False)
    """None where nothing was typed, and for JSON's null."""
    quoted: bool = False
    keys: dict[str, Position] = field(default_factory=dict)

    def error(self, message: str, fix: str) -> UsageError:
        return self.position.error(message, fix)

    @property
    def is_null(self) -> bool:
        """Whether Kubernetes would read it as null. In our own formats these words are text."""
        return self.value is None or (not self.quoted and self.value in ("null", "Null", "NULL", "~"))

    def as_json(self) -> Any:
        """The value with the types that Kubernetes would guess, for a field whose shape we do not know."""
        if isinstance(self.value, dict):
            return {key: node.as_json() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.as_json() for node in self.value]
        if self.value is None or self.is_null:
            return None
        if self.quoted:
            return self.value
        return json.loads(self.value) if _NUMBER.fullmatch(self.value) else BOOLEANS.get(self.value.lower(), self.value)

    def text(self, what: str) -> str:
        if self.value is None:
            raise self.error(f"{what} has no value.", f"Give it one, or remove it. {QUOTE_IT}")
        if not isinstance(self.value, str):
            raise self.error(f"{what} must be text, and this is {self._kind}.", QUOTE_IT)
        return self.value

    def items(self, what: str) -> "list[Node]":
        if not isinstance(self.value, list | None):
            raise self.error(f"{what} must be a list, and this is {self._kind}.", "Start each item with `- `.")
        return self.value or []

    def one_or_more(self) -> "list[Node]":
        return self.value if isinstance(self.value, list) else [self]

    def entries(self, what: str, known: Collection[str] | None = None) -> "dict[str, Node]":
        if not isinstance(self.value, dict | None):
            raise self.error(
                f"{what} must be a mapping, and this is {self._kind}.",
                "Write `key: value`, with a space after the colon.",
            )
        for key, position in self.keys.items():
            if known is not None and key not in known:
                listed = f"Use one of: {', '.join(known)}." if len(known) <= _MOST_LISTED else "Fix or remove it."
                nearest = suggestion(key, known) or suggestion(key.lower(), known)
                raise position.error(f"{key[:60]!r} is not a key of {what}.", nearest + listed)
        return self.value or {}

    @property
    def _kind(self) -> str:
        return "text" if isinstance(self.value, str) else "a list" if isinstance(self.value, list) else "a mapping"


class TooManyValues(UsageError):
    """The file is past the caller's `most_values`."""


def decode(data: bytes, name: str) -> str:
    """Every line ends in a plain newline."""
    try:
        # JSON and YAML have the same rule for telling UTF-8, UTF-16 and UTF-32 apart.
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        message = f"byte 0x{error.object[error.start]:02x} is not {error.encoding.upper()} text."
        raise Position(name, line).error(message, "Save the file as UTF-8.") from None


def parse(text: str, name: str, *, strict: bool, most_values: float = math.inf) -> Iterator[Node]:
    """Each document, read when it is asked for. Unless `strict`, tags pass and the last of two equal keys wins."""
    events = _json_events(text) if _is_json(text) else _yaml_events(text, name)
    return _Builder(events, name, strict, most_values).documents()


class _Builder:
    def __init__(self, events: _Events, name: str, strict: bool, most_values: float) -> None:
        self._events, self._name, self._strict = events, name, strict
        self._values, self._most_values = 0, most_values
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._weight = 0
        """The characters read so far, with every alias written out."""
        self._repeated = 0

    def documents(self) -> Iterator[Node]:
        for event, line in self._events:
            if isinstance(event, yaml.NodeEvent):
                yield self._node(event, line, 1)

    def _node(self, event: yaml.Event, line: int, depth: int) -> Node:
        position = Position(self._name, line)
        if depth > DEEPEST:
            raise position.error(*_TOO_DEEP)
        self._values += 1
        if self._values > self._most_values:
            message = f"{self._name} is too large: it holds more than {self._most_values:,} values."
            raise TooManyValues(message, "Check that it is the file you meant, or split it.")
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor or "", position)
        # `run: ! grep x` would otherwise lose its `!`, and mean the opposite.
        if self._strict and (tag := getattr(event, "tag", None)) and tag not in _STANDARD_TAGS:
            raise position.error("YAML reads a leading `!` as a tag.", QUOTE_IT)
        before = self._weight
        self._weight += 1
        if isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event, position)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(position, list(self._children(depth)))
        else:
            node = self._mapping(position, depth)
        if anchor := getattr(event, "anchor", None):
            self._anchors[anchor] = node, self._weight - before
        return node

    def _scalar(self, event: yaml.ScalarEvent, position: Position) -> Node:
        self._weight += len(event.value)
        if not event.value.isascii() and re.search("[\ud800-\udfff]", event.value):
            raise position.error("an escape here is half of a character.", "Write the character itself.")
        if event.tag == "tag:yaml.org,2002:binary":
            # Python's own YAML writer tags bytes so, and kubectl takes them for text.
            try:
                return Node(position, base64.b64decode(event.value).decode(errors="replace"), quoted=True)
            except ValueError:
                raise position.error("a value tagged !!binary is not base64.", "Remove the tag.") from None
        if event.tag == "tag:yaml.org,2002:str":
            return Node(position, event.value, quoted=True)
        return Node(position, event.value if event.value or event.style else None, quoted=bool(event.style))

    def _alias(self, anchor: str, position: Position) -> Node:
        if anchor not in self._anchors:
            raise position.error("YAML reads a leading `*` as an alias, and no such anchor is complete here.", QUOTE_IT)
        node, weight = self._anchors[anchor]
        self._weight += weight
        self._repeated += weight
        if self._repeated > MOST_REPEATED:
            raise position.error(f"the aliases expand to more than {size(MOST_REPEATED)}.", "Use fewer aliases.")
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        for event, line in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield self._node(event, line, depth + 1)

    def _mapping(self, position: Position, depth: int) -> Node:
        entries: dict[str, Node] = {}
        keys: dict[str, Position] = {}
        merged: list[Node] = []
        children = self._children(depth)
        for key, value in zip(children, children, strict=True):
            name = key.text("a key")
            if name == "<<" and not key.quoted:
                merged += value.one_or_more()
                continue
            if name in keys and self._strict:
                raise key.error(
                    f"{name[:60]!r} was already given on line {keys[name].line}.",
                    "Remove one. If this is the next item of a list, start it with `- `.",
                )
            entries[name], keys[name] = value, key.position
        for other in merged:
            for name, value in other.entries("what `<<` merges").items():
                entries.setdefault(name, value)
                keys.setdefault(name, other.keys[name])
        return Node(position, entries, keys=keys)


def _yaml_events(text: str, name: str) -> _Events:
    if found := _NOT_YAML.search(text):
        raise Position(name, text.count("\n", 0, found.start()) + 1).error(
            f"YAML does not allow the character U+{ord(found[0]):04X}.",
            f'Remove it, or write it as "\\u{ord(found[0]):04x}" inside double quotes.',
        )
    if found := _ODD_SPACE.search(text):
        raise Position(name, text.count("\n", 0, found.start()) + 1).error(
            "this line holds a no-break space, as text copied from a web page often does.", "Use plain spaces."
        )
    # YAML would take a comment above JSON, and all that follows it, for one text or one key.
    if re.match(r"\s*/[/*]", text):
        raise Position(name, text.count("\n", 0, text.index("/")) + 1).error(*_COMMENT_IN_JSON)
    try:
        for event in yaml.parse(text, _LOADER):
            yield event, event.start_mark.line + 1 if event.start_mark else 1
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, name) from None


def _syntax_error(error: yaml.MarkedYAMLError, text: str, name: str) -> UsageError:
    for pattern, message, fix in _COMMON_SLIPS:
        if found := re.search(pattern, text, re.MULTILINE):
            return Position(name, text.count("\n", 0, found.end()) + 1).error(message, fix)
    lines = text.removesuffix("\n").split("\n")
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    column = f", at column {error.problem_mark.column + 1}" if error.problem_mark else ""
    # Without libyaml the parser quotes tags, and a token that starts with ! is one to it.
    problem = _QUOTED_WORD.sub("", str(error.problem))
    if "nesting depth" in problem:
        # libyaml looks ahead, and may meet its own limit before we meet ours.
        return Position(name, line).error(*_TOO_DEEP)
    if error.context and error.context_mark:
        began = error.context_mark.line + 1
        problem += f" {error.context}" + (f" from line {began}" if began < line else "")
    if re.match(r"[ -]*\t", lines[line - 1]):
        fix = "Indent with spaces, not tabs."
    elif "escape" in problem:
        fix = "Inside double quotes a backslash starts an escape. Use single quotes."
    else:
        fix = f"Check the indentation, quotes and brackets. {QUOTE_IT}"
    return Position(name, line).error(f"this is not valid YAML or JSON{column}: {problem}.", fix)


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text, parse_int=str, parse_float=str), dict | list)
    except (ValueError, RecursionError):
        return False


def _json_events(text: str) -> _Events:
    """PyYAML refuses some valid JSON, such as the way an emoji is escaped, and the `json` module keeps no lines."""
    line = 1
    for found in _JSON_TOKEN.finditer(text):
        token = found[0]
        if token == "\n":
            line += 1
        elif token in ("[", "{"):
            yield (yaml.SequenceStartEvent if token == "[" else yaml.MappingStartEvent)(None, None, True), line
        elif token in ("]", "}"):
            yield yaml.SequenceEndEvent() if token == "]" else yaml.MappingEndEvent(), line
        elif token.startswith('"'):
            yield yaml.ScalarEvent(None, None, (False, True), json.loads(token), style='"'), line
        else:
            yield yaml.ScalarEvent(None, None, (True, False), "" if token == "null" else token), line
