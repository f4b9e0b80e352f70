"""A script's parameters. Each reaches its steps as a variable, and never as shell text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import suggestion
from kubectl_safedebug.documents.nodes import Node
from kubectl_safedebug.plan.validation import check_text
from kubectl_safedebug.scripting.keys import Item, Key, read_pattern
from kubectl_safedebug.scripting.patterns import Pattern

NAME = "^[A-Za-z][A-Za-z0-9_-]{0,62}$"
LONGEST_VALUE = 4096

_WHOLE_NUMBER = "-?[0-9]{1,15}"


def _read_bound(node: Node, what: str) -> int:
    if not re.fullmatch(_WHOLE_NUMBER, text := node.text(what)):
        raise node.error(f"{what} is not a whole number.", "Write one such as 60.")
    return int(text)


def _read_default(node: Node, what: str) -> str:
    if node.value is None:
        raise node.error("default has no value.", "For an empty one write `default: ''`. With none it is required.")
    return node.text(what)


@dataclass
class Param(Item):
    description: Annotated[str, Key("description", "What it means, for --list-recipes and for errors")] = ""
    default: Annotated[str | None, Key("default", "With none, the parameter is required", _read_default)] = None
    pattern: Annotated[
        Pattern | None, Key("pattern", "A regular expression that the whole value must match", read_pattern)
    ] = None
    least: Annotated[
        int | None, Key("min", "It is a whole number, at least this", _read_bound, {"type": "integer"})
    ] = None
    most: Annotated[int | None, Key("max", "It is a whole number, at most this", _read_bound, {"type": "integer"})] = (
        None
    )

    def checked(self, value: str) -> str:
        """Raises ValueError with what the value must be. An empty default stands for `not given`, and always passes."""
        if value == self.default == "":
            return value
        if len(value) > LONGEST_VALUE:
            raise ValueError(f"at most {LONGEST_VALUE} characters long")
        if self.pattern and not self.pattern.matches_whole(value):
            raise ValueError("of another form" if self.description else f"of the form /{self.pattern.pattern}/")
        if self.least is None and self.most is None:
            return value
        number = int(value) if re.fullmatch(_WHOLE_NUMBER, value) else None
        if number is None or number < _or(self.least, number) or number > _or(self.most, number):
            bounds = (("from", self.least), ("up to", self.most))
            raise ValueError("a whole number" + "".join(f" {word} {each}" for word, each in bounds if each is not None))
        # A shell would take 010 for eight.
        return str(number)


def _or(bound: int | None, otherwise: int) -> int:
    return otherwise if bound is None else bound


def variable(name: str) -> str:
    return "PARAM_" + name.upper().replace("-", "_")


def read_params(node: Node) -> dict[str, Param]:
    params: dict[str, Param] = {}
    for name, entry in node.entries("params").items():
        if not re.fullmatch(NAME, name):
            raise node.keys[name].error(f"{name[:60]!r} cannot name a parameter.", "Use letters, digits, `-` and `_`.")
        if twin := next((other for other in params if variable(other) == variable(name)), None):
            raise node.keys[name].error(f"{name} and {twin} would both be ${variable(name)}.", "Rename one of them.")
        if isinstance(entry.value, str):
            raise entry.error(f"parameter {name} must be a mapping.", f"Write `{name}: {{default: VALUE}}`.")
        params[name] = param = Param.read_keys(entry, f"parameter {name}")
        try:
            if param.default is not None:
                param.checked(param.default)
        except ValueError as error:
            raise entry.error(f"the default of {name} must be {error}.", "Correct it, or the rule.") from None
    return params


def bind(params: Mapping[str, Param], given: Mapping[str, str]) -> dict[str, str]:
    """The variables. No value is quoted back, since it may be a secret."""
    check_text(given.values())
    for name in given.keys() - params.keys():
        known = f"Its parameters are: {', '.join(params)}." if params else "It takes none."
        raise UsageError(f"The script has no parameter {name[:60]!r}.", suggestion(name, params) + known)
    variables = {}
    for name, param in params.items():
        fix = f"Give --param {name}=VALUE" + (
            f": {param.description.strip().rstrip('.')}." if param.description else "."
        )
        if (value := given.get(name, param.default)) is None:
            raise UsageError(f"Parameter {name} is required.", fix)
        try:
            variables[variable(name)] = param.checked(value)
        except ValueError as error:
            raise UsageError(f"Parameter {name} must be {error}.", fix) from None
    return variables
