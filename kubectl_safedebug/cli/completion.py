"""Completion. kubectl runs `kubectl_complete-safedebug WORDS...`, and reads one candidate a line, then `:FLAGS`."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.option_table import OPTIONS, Option, Values
from kubectl_safedebug.base.options import Cluster
from kubectl_safedebug.cli.arguments import ACCEPTED, EXTRA
from kubectl_safedebug.plan.references import KINDS, parse_references, reference

if TYPE_CHECKING:
    from kubectl_safedebug.cli.invocation import Invocation

_HELPER = """#!/bin/sh
# Save this as kubectl_complete-safedebug in a folder on PATH, and make it executable.
exec kubectl-safedebug __complete "$@"
"""
_SUBCOMMANDS = [name for name in ACCEPTED if name != "debug"]
_FILES, _NO_SPACE, _NO_FILES = 0, 2, 4
_LOCAL_PATHS = ("FILE", "DIR", "LOCAL:REMOTE")
_LOOKED_UP = {
    "context": "contexts",
    "host-context": "contexts",
    "namespace": "namespaces",
    "preset": "presets",
    "session": "sessions",
    "target": "containers",
}


def run(call: "Invocation") -> int:
    """`kubectl safedebug completion`, for installs that bring no helper."""
    call.screen.result(_HELPER.rstrip())
    return 0


def main() -> int:
    return complete(sys.argv[1:])


def complete(words: list[str]) -> int:
    """The last word is the one being typed, and may be empty."""
    *before, typing = words or [""]
    found: list[str] = []
    directive = _NO_FILES
    with suppress(UsageError, KeyboardInterrupt):
        found, directive = _answer(_read(before), typing)
    print(*found, f":{directive}", sep="\n")
    return 0


@dataclass
class _Line:
    """The words before the cursor. Unlike the real parser, this takes a line that is unfinished or wrong."""

    subcommand: str = "debug"
    targets: list[str] = field(default_factory=list)
    values: Values = field(default_factory=dict)
    awaiting: Option | None = None
    in_command: bool = False

    @property
    def options(self) -> dict[str, Option]:
        return {name: OPTIONS.get(name) or EXTRA[name] for name in ACCEPTED[self.subcommand]}

    @property
    def at_first_word(self) -> bool:
        return self.subcommand == "debug" and not self.targets

    def cluster(self) -> Cluster:
        given: dict[str, Any] = {name.replace("-", "_"): value for name, value in self.values.items()}
        given |= {"context": given.get("context", (None,))[-1], "as_user": given.get("as")}
        given["as_groups"] = given.get("as_group", ())
        return Cluster(**{each.name: given[each.name] for each in fields(Cluster) if each.name in given})

    def option(self, word: str) -> tuple[Option | None, str | None]:
        """The option that a word ends in, and the value that is joined to it."""
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            return self.options.get(name), value if equals else None
        shorts = {option.short: option for option in self.options.values()}
        for index, letter in enumerate(word[1:], 2):
            if (option := shorts.get(letter)) is None or option.kind != "flag":
                return option, word[index:].removeprefix("=") if word[index:] else None
        return None, None

    def note(self, option: Option, text: str) -> None:
        with suppress(ValueError):
            earlier = self.values.get(option.name)
            items = (*(earlier if isinstance(earlier, tuple) else ()), text)
            self.values[option.name] = items if option.kind == "list" else option.parse(text)


def _read(words: list[str]) -> _Line:
    line = _Line()
    for word in words:
        if line.awaiting:
            line.note(line.awaiting, word)
            line.awaiting = None
        elif word == "--":
            line.in_command = True
            break
        elif word.startswith("-"):
            option, value = line.option(word)
            if option and (value is not None or option.kind == "flag"):
                line.note(option, value or "true")
            else:
                line.awaiting = option
        elif word in _SUBCOMMANDS and line.at_first_word:
            line.subcommand = word
        else:
            line.targets.append(word)
    return line


def _answer(line: _Line, typing: str) -> tuple[list[str], int]:
    if line.in_command or line.subcommand == "completion":
        return [], _NO_FILES
    if line.awaiting:
        return _values(line, line.awaiting, typing)
    if typing.startswith("-") and "=" in typing:
        option, value = line.option(typing)
        return _values(line, option, value or "") if option else ([], _NO_FILES)
    if typing.startswith("-"):
        return _starting(typing, (f"--{each.name}\t{each.help}" for each in line.options.values())), _NO_FILES
    found = _starting(typing, _targets(line, typing))
    return found, _NO_FILES | (_NO_SPACE if found and all(each.endswith("/") for each in found) else 0)


def _values(line: _Line, option: Option, typing: str) -> tuple[list[str], int]:
    if option.metavar in _LOCAL_PATHS:
        return [], _FILES
    # Only in a copy can -c name a container that exists.
    what = "containers" if option.name == "container" and "copy-to" in line.values else _LOOKED_UP.get(option.name)
    return _starting(typing, _look_up(line, what) if what else option.choices), _NO_FILES


def _targets(line: _Line, typing: str) -> list[str]:
    kind, slash, _ = typing.partition("/")
    if slash:
        return [f"{kind}/{name}" for name in _look_up(line, reference(kind, "any").kind.plural)]
    if line.targets:
        with suppress(UsageError):
            return _look_up(line, reference(line.targets[0], "any").kind.plural)
    pods = [f"pod/{name}" if name in _SUBCOMMANDS else name for name in _look_up(line, "pods")]
    return [*pods, *(f"{each.singular}/" for each in KINDS), *(_SUBCOMMANDS if line.at_first_word else ())]


def _look_up(line: _Line, what: str) -> list[str]:
    from kubectl_safedebug import api

    targets = parse_references(line.targets) if what in ("containers", "sessions") else ()
    names = api.completion_candidates(what, line.cluster(), targets[0] if targets else None)
    return [name for name in names if name.isprintable() and name not in line.targets]


def _starting(typing: str, candidates: Iterable[str]) -> list[str]:
    return [candidate for candidate in candidates if candidate.startswith(typing)]
