"""The items of a dialog."""

import re
from dataclasses import dataclass
from typing import Annotated

from kubectl_safedebug.documents.nodes import QUOTE_IT, Node
from kubectl_safedebug.scripting.keys import TIMEOUT, Item, Key, read_pattern
from kubectl_safedebug.scripting.patterns import Pattern

_VARIABLE = "^[A-Za-z_][A-Za-z0-9_]*$"


def _read_sent(node: Node, what: str) -> str:
    if node.value is None:
        raise node.error("send has no value.", f"For an empty line, write `send: ''`. {QUOTE_IT}")
    return node.text(what)


def _read_variable(node: Node, what: str) -> str:
    if not re.fullmatch(_VARIABLE, variable := node.text(what)):
        # Not quoted back, in case it is the secret itself.
        raise node.error("send-env takes the name of a variable.", "Write it without `$`, such as DB_PASSWORD.")
    return variable


class Turn(Item):
    """Each subclass is a kind."""


@dataclass
class Expect(Turn):
    pattern: Annotated[Pattern, Key("expect", "Wait for this regular expression (30s)", read_pattern)]
    timeout: Annotated[float | None, TIMEOUT] = None


@dataclass
class Send(Turn):
    line: Annotated[str, Key("send", "Type this line", _read_sent)]


@dataclass
class SendEnv(Turn):
    variable: Annotated[
        str,
        Key(
            "send-env",
            "Type the value of this local variable. It is never shown or recorded",
            _read_variable,
            {"type": "string", "pattern": _VARIABLE},
        ),
    ]


def read_turns(node: Node, what: str) -> tuple[Turn, ...]:
    return tuple(Turn.read(item, "a dialog's item") for item in node.items(what))
