"""The command line's words as values, in kubectl's spellings. Imports nothing slow, so mistakes are told at once."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.option_table import GROUPS, OPTIONS, Option, Values
from kubectl_safedebug.base.text import suggestion

if TYPE_CHECKING:
    import click

EXTRA = {
    "session": Option("session", "text", "ID", "Which debug session, if the pod has several"),
    "all-sessions": Option("all-sessions", "flag", "", "Every debug session of ours in the target"),
    "all-namespaces": Option("all-namespaces", "flag", "", "Look in every namespace", "A"),
    "help": Option("help", "flag", "", "Show this help", "h"),
    "version": Option("version", "flag", "", "Show the version"),
}
_KNOWN = OPTIONS | EXTRA
_BY_SHORT = {option.short: option for option in _KNOWN.values() if option.short}


def _names(*groups: str) -> list[str]:
    return [option.name for group in groups for option in GROUPS[group]]


_ALWAYS = [*_names("Cluster"), "quiet", "help", "version"]
_SHAPING = _names("Debug container", "Target", "Privilege", "Budget", "Sidecars", "Virtual cluster")
_RESUMING = ["session", "stdin", "tty", "timeout", "command-timeout", "keep", "script", "report", "record", "preset"]
ACCEPTED = {
    "debug": [*OPTIONS, "help", "version"],
    "list": ["all-namespaces", "selector", "output", "timeout", *_ALWAYS],
    "resume": [*_RESUMING, *_names("Files"), "yes", *_ALWAYS],
    "stop": ["session", "all-sessions", "timeout", "yes", *_ALWAYS],
    "doctor": ["output", "timeout", "preset", "force", *_SHAPING, *_ALWAYS],
    "repair": ["yes", "force", "timeout", *_names("Virtual cluster"), *_ALWAYS],
    "completion": ["help", "version"],
}
_DRY_RUN_WORDS = {"server": "true", "client": "true", "none": "false"}


class Arguments(NamedTuple):
    subcommand: str
    words: tuple[str, ...]
    command: tuple[str, ...]
    values: Values


def parse(argv: Sequence[str]) -> Arguments:
    ours, command = _split(argv)
    respelt = list(_respelt(ours))
    given: dict[str, Any]
    if respelt[-1:] in (["-h"], ["--help"], ["--version"]) and set(respelt[:-1]) <= ACCEPTED.keys():
        # click takes longer to import than all the rest of such a run.
        given = {"words": tuple(respelt[:-1]), "o_version" if respelt[-1] == "--version" else "o_help": True}
    else:
        given = _read_by_click(respelt)
    words: tuple[str, ...] = given.pop("words")
    subcommand = words[0] if words and words[0] in ACCEPTED else "debug"
    values: Values = {}
    for key, raw in given.items():
        if raw not in (None, ()):
            option = _KNOWN[key.removeprefix("o_").replace("_", "-")]
            if option.name not in ACCEPTED[subcommand]:
                called = "a new debug session" if subcommand == "debug" else f"`{subcommand}`"
                way = "" if subcommand == "debug" else f" {subcommand}"
                raise UsageError(
                    f"--{option.name} does not apply to {called}.", f"See `kubectl safedebug{way} --help`."
                )
            values[option.name] = raw if option.kind in ("flag", "list") else _parsed(option, raw)
    if command and subcommand not in ("debug", "resume"):
        raise UsageError(f"`{subcommand}` takes no command.", f"A pod of that name is written pod/{subcommand}.")
    return Arguments(subcommand, words[subcommand != "debug" :], command, values)


def report_path(argv: Sequence[str]) -> str | None:
    """Found even in a command line that cannot be parsed, since the report is written however a run ends."""
    ours, path = _split(argv)[0], None
    for word, following in zip(ours, [*ours[1:], None], strict=False):
        if word == "--report" and following and not following.startswith("-"):
            path = following
        elif word.startswith("--report="):
            path = word.partition("=")[2]
    return path


def _split(argv: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    end = argv.index("--") if "--" in argv else len(argv)
    return tuple(argv[:end]), tuple(argv[end + 1 :])


def _read_by_click(words: list[str]) -> dict[str, Any]:
    import click

    parameters = [*map(_parameter, _KNOWN.values()), click.Argument(["words"], nargs=-1)]
    try:
        return click.Command("safedebug", params=parameters, add_help_option=False).make_context("", words).params
    except click.NoSuchOption as error:
        raise _no_such_option(error.option_name) from None
    except click.UsageError as error:
        raise UsageError(error.format_message(), "See `kubectl safedebug --help`.") from None


def _no_such_option(name: str) -> UsageError:
    guess = suggestion(name, (f"--{known}" for known in _KNOWN))
    return UsageError(
        f"There is no option {name}.", f"{guess}A command goes after `--`. See `kubectl safedebug --help`."
    )


def _parameter(option: Option) -> "click.Option":
    import click

    key, short = "o_" + option.name.replace("-", "_"), [f"-{option.short}"] if option.short else []
    if option.kind == "flag":
        return click.Option([key, f"--{option.name}/--{option.name}:false", *short], default=None)
    return click.Option([key, f"--{option.name}", *short], multiple=option.kind == "list", default=None)


def _respelt(words: Sequence[str]) -> Iterator[str]:
    """`--flag=false`, `-i=false` and `-n=shop`, which click does not know, become what it does."""
    is_value = False
    for word in words:
        name, equals, value = word.partition("=")
        option = _KNOWN.get(name[2:]) if name.startswith("--") else _last_of_bundle(name)
        if name.startswith("--") and not (option or is_value):
            raise _no_such_option(name)
        if is_value or option is None or not equals:
            yield word
            is_value = not is_value and option is not None and option.kind != "flag"
            continue
        if not name.startswith("--") and len(name) > 2:
            yield name[:-1]
        if option.kind != "flag":
            yield f"--{option.name}={value}"
        else:
            value = _DRY_RUN_WORDS.get(value, value) if option.name == "dry-run" else value
            yield f"--{option.name}" + ("" if _parsed(option, value) else ":false")


def _last_of_bundle(word: str) -> Option | None:
    """The `c` of `-itc`."""
    options = [_BY_SHORT.get(letter) for letter in word[1:]] if word.startswith("-") else []
    return options[-1] if options and all(each and each.kind == "flag" for each in options[:-1]) else None


def _parsed(option: Option, text: str) -> str | bool | float:
    try:
        return option.parse(text)
    except ValueError as error:
        raise UsageError(f"--{option.name}: {error}.", "See `kubectl safedebug --help`.") from None
