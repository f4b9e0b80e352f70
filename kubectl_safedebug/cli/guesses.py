"""What was probably meant, by someone with the habits of kubectl. A guess is only ever shown, never acted on."""

import shlex
import shutil
from contextlib import suppress
from itertools import takewhile

from kubectl_safedebug.cli.arguments import Arguments
from kubectl_safedebug.model import SafedebugError, UnknownName, UsageError, nearest
from kubectl_safedebug.model.request import FLAGS, SUBCOMMANDS

_OPTIONS_AS_WORDS = ("help", "version")
_NEEDLESS_WORDS = ("debug", "exec", "run", "shell")
_KUBECTLS_OWN = ("port-forward", "cp", "logs", "describe")
_OTHER_NAMES = {"ls": "list", "attach": "resume", "rm": "stop", "delete": "stop"}
_TOOLS = "sh bash ps top curl wget nc ss ip netstat dig nslookup ping tcpdump strace lsof jstack jcmd py-spy"


def add_guess(error: Exception, arguments: Arguments) -> None:
    """To the fix of an error that a word in the wrong place can cause."""
    is_usage = isinstance(error, UsageError) and len(arguments.words) > 1
    if isinstance(error, SafedebugError) and (isinstance(error, UnknownName) or is_usage or names_an_option(arguments)):
        meant = _without_first_word(arguments) or _with_separator(arguments)
        if meant:
            more = "" if isinstance(error, UnknownName) else f" {error.fix}"
            program = "kubectl" if meant[0] in _KUBECTLS_OWN else "kubectl safedebug"
            error.fix = f"Did you mean `{program} {shlex.join(meant)}`?{more}"


def names_an_option(arguments: Arguments) -> bool:
    alone = not (arguments.has_command or arguments.values.keys() - {"report"})
    return alone and arguments.subcommand == "debug" and any(word in _OPTIONS_AS_WORDS for word in arguments.words[:1])


def doubtful_word(arguments: Arguments) -> str | None:
    """One that is hardly a pod. The cluster is asked first, before the other pods get a container for nothing."""
    if meant := _without_first_word(arguments):
        return meant[0] if meant[0] in _KUBECTLS_OWN else arguments.words[0]
    return arguments.words[_target_length(arguments)] if _with_separator(arguments) else None


def _without_first_word(arguments: Arguments) -> list[str]:
    if arguments.subcommand != "debug" or not arguments.words:
        return []
    first, *rest = arguments.words
    if first in _NEEDLESS_WORDS and rest:
        return [rest[0], *(["--", "COMMAND"] if arguments.has_command or rest[1:] else [])]
    if arguments.has_command:
        return []
    if own := next((word for word in arguments.words[:2] if word in _KUBECTLS_OWN and rest), None):
        return [own, *(word for word in arguments.words if word != own)]
    if first in _OPTIONS_AS_WORDS:
        return [*(word for word in rest if word in SUBCOMMANDS[1:]), f"--{first}"]
    # `lsit` is close to `list`, and `shop`, which is as close by difflib's measure, is not to `stop`.
    jumbled = next((each for each in SUBCOMMANDS[1:] if sorted(each) == sorted(first)), None)
    meant = _OTHER_NAMES.get(first) or jumbled or nearest(first, SUBCOMMANDS[1:], 0.85)
    return [meant, *rest] if meant else []


def _with_separator(arguments: Arguments) -> list[str]:
    if arguments.subcommand not in ("debug", "resume") or arguments.has_command:
        return []
    length = _target_length(arguments)
    # Only up to an option that is surely ours, which may hold a token.
    ours = {"-n", *(f"--{name}" for name in FLAGS)}
    command = list(takewhile(lambda word: word.partition("=")[0] not in ours, _from_word(arguments, length)))
    # Two names are two pods, unless the second is a program or has options of its own.
    has_options = arguments.unknown_options and any(word.startswith("-") for word in command)
    if {"script", "recipe"} & arguments.values.keys() or not (command and (has_options or _is_program(command[0]))):
        return []
    return [*(["resume"] if arguments.subcommand == "resume" else []), *arguments.words[:length], "--", *command]


def _from_word(arguments: Arguments, index: int) -> list[str]:
    """That one of the plain words, and all that was typed after it, options included."""
    typed = iter(arguments.before_command)
    found = [word for word in arguments.words[: index + 1] if word in typed]
    return [*found[index:], *typed] if found[index:] else []


def _target_length(arguments: Arguments) -> int:
    """`deploy web` is two words."""
    from kubectl_safedebug.model.references import parse_references

    with suppress(UsageError):
        if len(arguments.words) > 1 and len(parse_references(arguments.words[:2])) == 1:
            return 2
    return 1


def _is_program(word: str) -> bool:
    """What this machine has is a fair guess at what a debug image has."""
    return word.startswith(("/", "./")) or word in _TOOLS.split() or bool(shutil.which(word))
