"""A script file to options, parameters and steps. All of it is checked before the cluster is touched."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Annotated, NamedTuple

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import suggestion
from kubectl_safedebug.base.yaml_loader import Node
from kubectl_safedebug.documents.option_values import NOT_IN_SCRIPTS, read_options
from kubectl_safedebug.documents.parsing import check_version, load_document
from kubectl_safedebug.model.needs import Identity
from kubectl_safedebug.model.option import Values
from kubectl_safedebug.model.request import DEFAULT_IMAGE, OPTIONS
from kubectl_safedebug.plan.validation import check_text
from kubectl_safedebug.recipes.place import Shell
from kubectl_safedebug.recipes.saving import FROM_PARAM
from kubectl_safedebug.recipes.target.tools import LIBRARIES
from kubectl_safedebug.scripting.keys import Item, Key, choice, read_pattern
from kubectl_safedebug.scripting.step_output import Pattern
from kubectl_safedebug.scripting.steps import Step

NAME = "^[A-Za-z][A-Za-z0-9_-]{0,62}$"
LONGEST_VALUE = 4096

_WHOLE_NUMBER = "-?[0-9]{1,15}"
SCRIPT_KEYS = ("version", "description", "params", "options", "include", "steps", "$schema")
_IDENTITY = ("profile", "run-as", "capability", "no-target")
INCLUDE = choice("include", "Shell functions for every `run` step", LIBRARIES)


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
    """It reaches the steps as a variable, and never as shell text."""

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
    """Returns the steps' variables. No value is quoted back, since it may be a secret."""
    check_text(given.values())
    _refuse_unknown(params, given)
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


def _refuse_unknown(params: Mapping[str, Param], given: Mapping[str, str]) -> None:
    for name in given.keys() - params.keys():
        known = f"Its parameters are: {', '.join(params)}." if params else "It takes none."
        raise UsageError(f"The script has no parameter {name[:60]!r}.", suggestion(name, params) + known)


class Script(NamedTuple):
    options: Values
    steps: tuple[Step, ...]
    description: str = ""
    params: Mapping[str, Param] = MappingProxyType({})
    given: Mapping[str, str] = MappingProxyType({})
    parts: "tuple[Script, ...]" = ()
    """Of several recipes. Each has its own defaults for the parameters."""

    def __repr__(self) -> str:
        """The values of parameters must stay out of tracebacks and logs."""
        return f"Script({', '.join(step.name for step in self.steps)})"

    def apart(self) -> "Script":
        """With a container of its own for its steps, so that the debug container need not have their identity."""
        for step in self.steps:
            step.identity = step.identity or _own_container(self.options)
        return self._replace(options={key: value for key, value in self.options.items() if key not in _IDENTITY})

    def with_params(self, given: Mapping[str, str]) -> "Script":
        """Returns the script ready to run. Values that were given before hold unless they are given again."""
        given = {**self.given, **given}
        if self.parts:
            _refuse_unknown(self.params, given)
            parts = [each.with_params({key: given[key] for key in self._meant_for(each, given)}) for each in self.parts]
            return self._replace(steps=tuple(step for each in parts for step in each.steps), given=given)
        shell = Shell(bind(self.params, given))
        bound = self._replace(steps=tuple(replace(step, shell=shell) for step in self.steps), given=given)
        for step in bound.steps:
            step.check_params()
        return bound

    def _meant_for(self, part: "Script", given: Mapping[str, str]) -> set[str]:
        """A value that another recipe takes too, such as an address, never names a file."""
        saves = (FROM_PARAM.fullmatch(name) for step in part.steps for name in step.needs.saves)
        naming_files = {found[1] or found[2] for found in saves if found}
        shared = {key for other in self.parts if other is not part for key in other.params}
        return {key for key in given.keys() & part.params if key not in shared or variable(key) not in naming_files}


def load_script(path: str) -> Script:
    document = load_document(path)
    entries = document.entries("a script", SCRIPT_KEYS)
    check_version(entries)
    options = read_options(entries["options"], "a script's options", NOT_IN_SCRIPTS) if "options" in entries else {}
    description = " ".join(entries["description"].text("description").split()) if "description" in entries else ""
    params = read_params(entries["params"]) if "params" in entries else {}
    steps = tuple(Step.read(node, "a step") for node in entries["steps"].items("steps")) if "steps" in entries else ()
    if not steps and ("steps" in entries or not options):
        raise entries.get("steps", document).error("the script has no steps.", "Add one, such as `- run: ps`.")
    libraries = _libraries(entries["include"]) if "include" in entries else ()
    for step in steps:
        step.libraries = libraries
        step.check_keys(set(map(variable, params)))
    return Script(options, steps, description, params)


def load_scripts(paths: Mapping[str, str]) -> Script:
    """By the names of recipes. Those that run as the target share the debug container, and any other gets its own."""
    scripts = {name: load_script(path) for name, path in paths.items()}
    main = min(scripts.values(), key=lambda each: each.options.get("run-as") != "target")
    if len(scripts) == 1:
        return main
    options: Values = {}
    for name, script in scripts.items():
        own = _own_container(script.options)
        for step in script.steps:
            step.recipe, step.identity = name, () if own == _own_container(main.options) else own
        # Any image with a recipe's tools has busybox's too.
        plain = {"image"} if script.options.get("image") == DEFAULT_IMAGE and "image" in options else set()
        options |= {key: value for key, value in script.options.items() if key not in {*_IDENTITY, *plain}}
    options |= {key: value for key, value in main.options.items() if key in _IDENTITY}
    params = {key: param for each in scripts.values() for key, param in each.params.items()}
    steps = tuple(step for each in scripts.values() for step in each.steps)
    return Script(options, steps, params=params, parts=tuple(scripts.values()))


def _own_container(options: Values) -> Identity:
    return (("profile", "auto"), *((OPTIONS[name].field, options[name]) for name in _IDENTITY if name in options))


def _libraries(node: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(INCLUDE.read(item, "include")) for item in node.one_or_more()))
