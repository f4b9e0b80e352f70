"""Completion. kubectl runs `kubectl_complete-safedebug WORDS...`, and reads one candidate a line, then `:FLAGS`."""

import sys
from collections.abc import Iterable
from contextlib import suppress

from kubectl_safedebug.cli.arguments import Arguments, parse
from kubectl_safedebug.model import UsageError
from kubectl_safedebug.model.option import Option
from kubectl_safedebug.model.references import KINDS, kind_called, parse_references, reference
from kubectl_safedebug.model.request import SUBCOMMANDS, flags_of

_SUBCOMMANDS = SUBCOMMANDS[1:]
_FILES, _NO_SPACE, _NO_FILES = 0, 2, 4
_LOCAL_PATHS = ("FILE", "DIR", "LOCAL:REMOTE")


def main() -> int:
    return complete(sys.argv[1:])


def complete(words: list[str]) -> int:
    """The last word is the one being typed, and may be empty."""
    *before, typing = words or [""]
    found: list[str] = []
    directive = _NO_FILES
    with suppress(UsageError, KeyboardInterrupt):
        found, directive = _answer(before, typing)
    print(*found, f":{directive}", sep="\n")
    return 0


def _answer(before: list[str], typing: str) -> tuple[list[str], int]:
    line = parse(before)
    if line.has_command or line.subcommand == "completion":
        return [], _NO_FILES
    if line.awaiting:
        return _values(line, line.awaiting, typing)
    if typing.startswith("-") and "=" in typing:
        name, _, value = typing.partition("=")
        option = parse([name]).awaiting
        return _values(line, option, value) if option else ([], _NO_FILES)
    if typing.startswith("-"):
        return _starting(
            typing, (f"--{each.name}\t{each.help}" for each in flags_of(line.subcommand).values())
        ), _NO_FILES
    found = _starting(typing, _targets(line, typing))
    return found, _NO_FILES | (_NO_SPACE if found and all(each.endswith("/") for each in found) else 0)


def _values(line: Arguments, option: Option, typing: str) -> tuple[list[str], int]:
    if line.subcommand not in option.commands:
        return [], _NO_FILES
    if option.metavar in _LOCAL_PATHS:
        return [], _FILES
    if option.completes == "params":
        from kubectl_safedebug.api.lookups import parameters

        return _starting(typing, parameters(line.values)), _NO_FILES | _NO_SPACE
    # Only in a copy can -c name a container that exists.
    what = "containers" if option.name == "container" and "copy-to" in line.values else option.completes
    return _starting(typing, _look_up(line, what) if what else option.choices), _NO_FILES


def _targets(line: Arguments, typing: str) -> list[str]:
    kind, slash, _ = typing.partition("/")
    if slash:
        return [f"{kind}/{name}" for name in _look_up(line, reference(kind, "any").kind.plural)]
    # Any word could be a custom kind, but without a slash it is a pod's name.
    if line.words and (known := kind_called(line.words[0])) and not known.custom:
        return _look_up(line, known.plural)
    pods = [f"pod/{name}" if name in _SUBCOMMANDS else name for name in _look_up(line, "pods")]
    return [
        *pods,
        *(f"{each.singular}/" for each in KINDS),
        *(_SUBCOMMANDS if line.subcommand == "debug" and not line.words else ()),
    ]


def _look_up(line: Arguments, what: str) -> list[str]:
    from kubectl_safedebug.api.lookups import candidates

    targets = parse_references(line.words) if what in ("containers", "sessions") else ()
    names = candidates(what, line.values, targets[0] if targets else None)
    return [name for name in names if name.isprintable() and name not in line.words]


def _starting(typing: str, candidates: Iterable[str]) -> list[str]:
    return [candidate for candidate in candidates if candidate.startswith(typing)]
