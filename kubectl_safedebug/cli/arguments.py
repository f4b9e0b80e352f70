"""The command line's words as values, in kubectl's spellings. Imports nothing slow, so mistakes are told at once."""

from collections.abc import Sequence

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import suggestion
from kubectl_safedebug.model.option import Option, Values
from kubectl_safedebug.model.option_table import FLAGS
from kubectl_safedebug.model.request import SUBCOMMANDS

_BY_SHORT = {option.short: option for option in FLAGS.values() if option.short}
_DRY_RUN_WORDS = {"server": "true", "client": "true", "none": "false"}
_SEE_HELP = "See `kubectl safedebug --help`."


class Arguments:
    """Reads on past a mistake, since the report's path and completion need the rest."""

    def __init__(self, argv: Sequence[str]) -> None:
        end = argv.index("--") if "--" in argv else len(argv)
        self.command, self.has_command = tuple(argv[end + 1 :]), end < len(argv)
        self.values: Values = {}
        self.errors: list[UsageError] = []
        self.unplaced: list[str] = []
        """The values of options that do not exist."""
        self.awaiting: Option | None = None
        """The last option, if its value is still to come."""
        self._argv, places = argv[:end], []
        for place, word in enumerate(self._argv):
            if self.awaiting:
                self._note(self.awaiting, word)
            elif word.startswith("-") and word != "-":
                self._read_option(word)
            else:
                places.append(place)
        self.subcommand = argv[places.pop(0)] if places and argv[places[0]] in SUBCOMMANDS[1:] else "debug"
        self.words, self._places = tuple(argv[place] for place in places), places
        self._check()

    def from_word(self, index: int) -> Sequence[str]:
        """That one of `words` and all that follows it, options included."""
        return self._argv[self._places[index] :] if index < len(self._places) else ()

    def _read_option(self, word: str) -> None:
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            if option := FLAGS.get(name):
                return self._note(option, value if equals else None)
            self.unplaced.append(value)
            return self._no_such_option(f"--{name}")
        for index, letter in enumerate(word[1:], 2):
            if (option := _BY_SHORT.get(letter)) is None:
                self.unplaced.append(word.partition("=")[2])
                return self._no_such_option(f"-{letter}")
            if (rest := word[index:]) and (option.kind != "flag" or rest.startswith("=")):
                return self._note(option, rest.removeprefix("="))
            self._note(option, None)

    def _note(self, option: Option, text: str | None) -> None:
        self.awaiting = option if text is None and option.kind != "flag" else None
        if self.awaiting:
            return
        text = "true" if text is None else _DRY_RUN_WORDS.get(text, text) if option.name == "dry-run" else text
        if option.kind == "list":
            earlier = self.values.get(option.name)
            added = _as_kubectl_splits(text) if option.pairs else [text]
            self.values[option.name] = (*(earlier if isinstance(earlier, tuple) else ()), *added)
            return
        try:
            self.values[option.name] = option.parse(text)
        except ValueError as error:
            self.errors.append(UsageError(f"--{option.name}: {error}.", _SEE_HELP))

    def _no_such_option(self, name: str) -> None:
        guess = suggestion(name, (f"--{known}" for known in FLAGS))
        self.errors.append(UsageError(f"There is no option {name}.", f"{guess}A command goes after `--`. {_SEE_HELP}"))

    def _check(self) -> None:
        subcommand = self.subcommand
        if self.awaiting:
            self.errors.append(UsageError(f"Option --{self.awaiting.name} requires an argument.", _SEE_HELP))
        called, way = ("a new debug session", "") if subcommand == "debug" else (f"`{subcommand}`", f" {subcommand}")
        for name in self.values:
            if subcommand not in FLAGS[name].commands:
                fix = f"See `kubectl safedebug{way} --help`."
                self.errors.append(UsageError(f"--{name} does not apply to {called}.", fix))
        if self.command and subcommand not in ("debug", "resume"):
            fix = f"A pod of that name is written pod/{subcommand}."
            self.errors.append(UsageError(f"`{subcommand}` takes no command.", fix))


def _as_kubectl_splits(text: str) -> list[str]:
    """`A=1,B=2` is two pairs. Where kubectl would refuse the pieces, as in `OPTS=-Da=1,x`, it is one."""
    import csv

    try:
        pieces = next(csv.reader([text], strict=True)) if text.count("=") > 1 else [text]
    except csv.Error:
        return [text]
    return pieces if all("=" in piece for piece in pieces) else [text]
