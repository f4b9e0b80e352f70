"""The keys that let a `run` step give an answer: a file, findings, a runtime, tools and a pause."""

import re

from kubectl_safedebug.documents.nodes import Node
from kubectl_safedebug.scripting.formats import FORMATS
from kubectl_safedebug.scripting.keys import TIMEOUT, Key, choice, read_line, read_pattern
from kubectl_safedebug.scripting.saving import FROM_PARAM, NAME_FIX, is_file_name
from kubectl_safedebug.scripting.target import tools
from kubectl_safedebug.scripting.target.processes import RUNTIMES

_TOOL = {"type": "string", "pattern": tools.NAME}


def _read_save(node: Node, what: str) -> str:
    name = node.text(what)
    if "$" in name and not FROM_PARAM.fullmatch(name):
        raise node.error("save is a name, or one $PARAM_NAME and nothing else.", NAME_FIX)
    if not is_file_name(name):
        raise node.error("save must name a file inside the folder of --collect-to.", NAME_FIX)
    return name


def _tool(name: str, node: Node) -> str:
    if not re.fullmatch(tools.NAME, name):
        raise node.error(f"{name[:60]!r} is not the name of a program.", "Write a list, such as [curl, jq].")
    return name


def _read_tools(node: Node, what: str) -> tuple[str, ...]:
    return tuple(_tool(item.text(what), item) for item in node.one_or_more())


def _read_own_tools(node: Node, what: str) -> dict[str, str]:
    return {_tool(name, entry): entry.text(name) for name, entry in node.entries(what).items()}


SAVE = Key("save", "Stream stdout into this file under --collect-to; - is our stdout. May be $PARAM_NAME", _read_save)
FORMAT = choice("format", "Check that the saved file is whole, and show what matters in it", FORMATS)
FINDINGS = Key("findings", "A regular expression. Each line of stdout that holds it is a finding", read_pattern)
IF = Key("if", "A shell line. The step is left out unless it succeeds", read_line)
RUNTIME = choice("runtime", "Only if the application's process is of this kind. Sets $RUNTIME_PID", RUNTIMES)
TOOLS = Key(
    "tools", "Programs that the image must have", _read_tools, {"anyOf": [_TOOL, {"type": "array", "items": _TOOL}]}
)
PUSH_TOOLS = Key(
    "push-tools",
    "Programs that are pushed from here if the image lacks them, each with the way to install it",
    _read_own_tools,
    {"type": "object", "propertyNames": _TOOL, "additionalProperties": {"type": "string"}},
)
PAUSES = TIMEOUT._replace(name="pauses", help="It stops the application for about so long")
PAUSE_BYTES = Key("pause-bytes", "A shell line that prints how many bytes are sent during the pause", read_line)
OUTPUT = choice("output", "With `log`, what the target logs meanwhile follows the step's stdout", ("log",))
UNTIL = choice("until", "The target's end is this step's success, and is explained", ("target-ends",))
