"""A script file to options and steps. All of it is checked before the cluster is touched."""

from typing import NamedTuple

from kubectl_safedebug.documents.option_values import NOT_IN_SCRIPTS, read_options
from kubectl_safedebug.documents.parsing import check_version, load_document
from kubectl_safedebug.model.option import Values
from kubectl_safedebug.scripting.steps import Step

SCRIPT_KEYS = ("version", "options", "steps", "$schema")


class Script(NamedTuple):
    options: Values
    steps: tuple[Step, ...]


def load_script(path: str) -> Script:
    document = load_document(path)
    entries = document.entries("a script", SCRIPT_KEYS)
    check_version(entries)
    options = read_options(entries["options"], "a script's options", NOT_IN_SCRIPTS) if "options" in entries else {}
    steps = tuple(Step.read(node, "a step") for node in entries["steps"].items("steps")) if "steps" in entries else ()
    if not steps and ("steps" in entries or not options):
        raise entries.get("steps", document).error("the script has no steps.", "Add one, such as `- run: ps`.")
    return Script(options, steps)
