"""The command line's words as values. click parses them, with options that are made from the table."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import click

from kubectl_safedebug.model import UsageError, suggestion
from kubectl_safedebug.model.option import Option, Values
from kubectl_safedebug.model.request import FLAGS, SUBCOMMANDS

_BY_LETTER = {option.short: option for option in FLAGS.values() if option.short}
_FLAG_LETTERS = "".join(letter for letter, option in _BY_LETTER.items() if option.kind == "flag")
_DRY_RUN_WORDS = {"server": "true", "client": "true", "none": "false"}
_SEE_HELP = "See `kubectl safedebug --help-all`."
_WITH_VALUE = ":"
"""click's flags take no value, so `--keep=false` goes to a hidden twin whose name ends in this."""


class Arguments(NamedTuple):
    """What could be read in spite of a mistake, since the report's path and completion need it."""

    subcommand: str
    words: tuple[str, ...]
    values: Values
    command: tuple[str, ...]
    has_command: bool
    before_command: Sequence[str]
    unknown_options: tuple[str, ...]
    awaiting: Option | None
    """The last option, if its value is still to come."""
    error: UsageError | None


def parse(argv: Sequence[str]) -> Arguments:
    end = argv.index("--") if "--" in argv else len(argv)
    respelled, error = list(_respelled(argv[:end])), None
    try:
        context = _parser().make_context(None, list(respelled))
    except click.UsageError as mistake:
        error = _in_our_words(mistake)
        context = _parser().make_context(None, list(respelled), resilient_parsing=True, ignore_unknown_options=True)
    values = {name: value for name in FLAGS if (value := context.params[_identifier(name)]) is not None}
    unknown = tuple(word for word in context.args if word.startswith("-") and word != "-")
    words = [word for word in context.args if word not in unknown]
    subcommand = words.pop(0) if words and words[0] in SUBCOMMANDS[1:] else "debug"
    command, awaiting = tuple(argv[end + 1 :]), _awaiting(argv[:end])
    error = error or _misplaced(subcommand, values, command)
    return Arguments(subcommand, tuple(words), values, command, end < len(argv), argv[:end], unknown, awaiting, error)


def click_option(option: Option) -> click.Option:
    names = [f"--{option.name}", _identifier(option.name), *([f"-{option.short}"] if option.short else [])]
    if option.kind == "flag":
        return click.Option(names, multiple=True, is_flag=True, flag_value="true", callback=_value, help=option.help)
    return click.Option(names, multiple=True, metavar=option.metavar, callback=_value, help=option.help)


@cache
def _parser() -> click.Command:
    """One for all subcommands, since options may come before the word that names one."""
    twins = [
        click.Option([f"--{name}{_WITH_VALUE}", _identifier(name)], multiple=True, hidden=True, expose_value=False)
        for name, option in FLAGS.items()
        if option.kind == "flag"
    ]
    options: list[click.Parameter] = [*map(click_option, FLAGS.values()), *twins]
    return click.Command(None, {"allow_extra_args": True}, params=options, add_help_option=False)


def _identifier(name: str) -> str:
    return name.replace("-", "_")


def _value(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> object:
    """A list holds every value that was given. Of any other option the last counts, and each is checked."""
    option = FLAGS[str(parameter.name).replace("_", "-")]
    if not texts:
        return None
    if option.kind == "list":
        return tuple(item for text in texts for item in (_as_kubectl_splits(text) if option.pairs else [text]))
    spellings = _DRY_RUN_WORDS if option.name == "dry-run" else {}
    try:
        return [option.parse(spellings.get(text, text)) for text in texts][-1]
    except ValueError as error:
        raise click.BadParameter(f"--{option.name}: {error}.") from None


def _respelled(words: Sequence[str]) -> Iterator[str]:
    """kubectl's `-n=shop`, `-it=false` and `--keep=false`, in spellings that click has."""
    for word, option in zip(words, _options_in(words), strict=True):
        name, equals, value = word.partition("=")
        if not (option and equals):
            yield word
            continue
        if len(name) > 2 and not name.startswith("--"):
            yield name[:-1]
        yield f"--{option.name}{_WITH_VALUE if option.kind == 'flag' else ''}={value}"


def _options_in(words: Sequence[str]) -> Iterator[Option | None]:
    """For each word, the option whose name ends it or stands before its `=`. An option's value names none."""
    is_value = False
    for word in words:
        named = None if is_value else re.match(rf"(?:--([^=]+)|-[{_FLAG_LETTERS}]*(\w))(=|\Z)", word)
        option = (FLAGS.get(named[1]) or _BY_LETTER.get(named[2])) if named else None
        is_value = bool(option and option.kind != "flag" and "=" not in word)
        yield option


def _awaiting(words: Sequence[str]) -> Option | None:
    *_, last = None, *_options_in(words)
    return last if last and last.kind != "flag" and "=" not in words[-1] else None


def _in_our_words(mistake: click.UsageError) -> UsageError:
    if not isinstance(mistake, click.NoSuchOption):
        return UsageError(mistake.message, _SEE_HELP)
    guess = suggestion(mistake.option_name, (f"--{known}" for known in FLAGS))
    return UsageError(f"There is no option {mistake.option_name}.", f"{guess}A command goes after `--`. {_SEE_HELP}")


def _misplaced(subcommand: str, values: Values, command: Sequence[str]) -> UsageError | None:
    called, way = ("a new debug session", "") if subcommand == "debug" else (f"`{subcommand}`", f" {subcommand}")
    for name in values:
        if subcommand not in FLAGS[name].commands:
            return UsageError(f"--{name} does not apply to {called}.", f"See `kubectl safedebug{way} --help-all`.")
    if command and subcommand not in ("debug", "resume"):
        return UsageError(f"`{subcommand}` takes no command.", f"A pod of that name is written pod/{subcommand}.")
    return None


def _as_kubectl_splits(text: str) -> list[str]:
    """`A=1,B=2` is two pairs. Where kubectl would refuse the pieces, as in `OPTS=-Da=1,x`, it is one."""
    import csv

    try:
        pieces = next(csv.reader([text], strict=True)) if text.count("=") > 1 else [text]
    except csv.Error:
        return [text]
    return pieces if all("=" in piece for piece in pieces) else [text]
