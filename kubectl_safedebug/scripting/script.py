"""A script file to options and steps. All of it is checked before the cluster is touched."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

from kubectl_safedebug.documents.nodes import Node
from kubectl_safedebug.documents.option_values import NOT_IN_SCRIPTS, read_options
from kubectl_safedebug.documents.parsing import check_version, load_document
from kubectl_safedebug.model.option import Values
from kubectl_safedebug.scripting.keys import choice
from kubectl_safedebug.scripting.params import Param, bind, read_params, variable
from kubectl_safedebug.scripting.place import Shell
from kubectl_safedebug.scripting.steps import Step
from kubectl_safedebug.scripting.target.libraries import LIBRARIES

SCRIPT_KEYS = ("version", "description", "params", "options", "include", "steps", "$schema")
INCLUDE = choice("include", "Shell functions for every `run` step", LIBRARIES)


class Script(NamedTuple):
    options: Values
    steps: tuple[Step, ...]
    description: str = ""
    params: Mapping[str, Param] = MappingProxyType({})
    given: Mapping[str, str] = MappingProxyType({})

    def __repr__(self) -> str:
        """The values of parameters must stay out of tracebacks and logs."""
        return f"Script({', '.join(step.name for step in self.steps)})"

    def with_params(self, given: Mapping[str, str]) -> "Script":
        """Ready to run. Values that were given before hold unless they are given again."""
        given = {**self.given, **given}
        shell = Shell(bind(self.params, given))
        bound = self._replace(steps=tuple(replace(step, shell=shell) for step in self.steps), given=given)
        for step in bound.steps:
            step.check_params()
        return bound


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


def _libraries(node: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(INCLUDE.read(item, "include")) for item in node.one_or_more()))
