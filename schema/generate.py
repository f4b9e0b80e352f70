"""Write what follows from the declared options and steps: python -m schema.generate"""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from statistics import mode

from kubectl_safedebug.api.requests import ACCEPTED
from kubectl_safedebug.documents.option_values import NOT_IN_CONFIG, NOT_IN_SCRIPTS, takes_pairs
from kubectl_safedebug.model.option import Option, one_or_more
from kubectl_safedebug.model.pod import Json
from kubectl_safedebug.model.request import FLAGS, GROUPS, KEYWORDS, OPTIONS, SUBCOMMANDS, Cluster, Request
from kubectl_safedebug.scripting.dialog import Turn
from kubectl_safedebug.scripting.keys import DURATION_SCHEMA, TEXT_SCHEMA, Item, Key
from kubectl_safedebug.scripting.script import INCLUDE, NAME, Param
from kubectl_safedebug.scripting.steps import Step

FOLDER = Path(__file__).parent
KEYWORDS_FILE = FOLDER.parent / "kubectl_safedebug" / "api" / "keywords.py"
REFERENCE_FILE = FOLDER.parent / "docs" / "reference.md"

_REFERENCE_HEAD = """# Reference

Every option, as `python -m schema.generate` writes it from `model/request.py`.

- A flag also takes `=false`. An option marked … may be repeated. A time is written as `90s`, `5m` or `1h30m`.
- "For" names the subcommands that take it. `debug` stands for a new debug session, which has no subcommand.
- The long name is also a key of [scripts and presets](scripts.md), except under Other and where that page says.
- The keyword is that of [the Python API](api.md#settings).
"""
_SPELLED_AS = {"custom": "custom", "sidecar": "sidecars", "script": "script", "param": "params"}
"""Keywords that take the thing itself, where options name a file or spell it in parts."""

_KEYWORDS_HEAD = '''"""The API's keywords, as `python -m schema.generate` writes them from model/request.py."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict

from kubectl_safedebug.model.request import Sidecar
'''


def keywords() -> str:
    """Each class extends the largest earlier one whose keywords it all takes."""
    hints = Request.__annotations__ | Cluster.__annotations__
    written, text = {"TypedDict": set[str]()}, _KEYWORDS_HEAD
    classes = {"_Common": set.intersection(*ACCEPTED.values())} | ACCEPTED
    for name, names in sorted(classes.items(), key=lambda each: len(each[1])):
        base = max((other for other in written if written[other] <= names), key=lambda other: len(written[other]))
        text += f"\n\nclass {name}({base}, total=False):\n"
        for keyword in (keyword for keyword in KEYWORDS if keyword in names - written[base]):
            kind = re.sub(r"(\w+\.)+|<class |['>]", "", repr(hints[keyword].__origin__))
            kind = "str | " * (KEYWORDS[keyword].convert is one_or_more) + kind
            text += f"    {keyword}: {'PathLike[str] | ' * (KEYWORDS[keyword].metavar in ('FILE', 'DIR'))}{kind}\n"
        written[name] = names
    return text


def reference() -> str:
    text = _REFERENCE_HEAD
    for group in GROUPS:
        options = [each for each in FLAGS.values() if each.group == group.title]
        usual = mode(map(_commands, options))
        text += f"\n## {group.title}\n\nFor {usual}.\n\n| Option | Does | Keyword |\n|---|---|---|\n"
        for option in options:
            spelled = f"-{option.short}, " * bool(option.short) + f"--{option.name} {option.metavar}".strip()
            does = option.help + f". For {_commands(option)}" * (_commands(option) != usual)
            keyword = option.field or _SPELLED_AS.get(option.name.partition("-")[0])
            cells = f"`{spelled}`" + "…" * (option.kind == "list"), does, keyword and f"`{keyword}`"
            text += f"| {' | '.join(cell or '' for cell in cells)} |\n"
    return text


def _commands(option: Option) -> str:
    return "all" if len(option.commands) >= len(SUBCOMMANDS) - 1 else ", ".join(option.commands)


def schemas() -> dict[str, Json]:
    options = {"$ref": "#/definitions/options"}
    script = _file(
        "kubectl safedebug script",
        {
            "description": {"description": "What it is for, as --list-recipes shows it", **TEXT_SCHEMA},
            "params": {
                "description": "Each is given with --param NAME=VALUE, and is $PARAM_NAME in every step",
                "type": "object",
                "propertyNames": {"pattern": NAME},
                "additionalProperties": _closed(_described(Param.keys().values())) | {"type": ["object", "null"]},
            },
            "options": options,
            "include": {
                "description": INCLUDE.help,
                "anyOf": [INCLUDE.schema, {"type": "array", "items": INCLUDE.schema}],
            },
            "steps": {"type": "array", "minItems": 1, "items": {"$ref": "#/definitions/step"}},
        },
        {"options": _options(NOT_IN_SCRIPTS), "step": _one_kind(Step), "turn": _one_kind(Turn)},
    )
    config = _file(
        "kubectl safedebug config file",
        {"defaults": options, "presets": {"type": "object", "additionalProperties": options}},
        {"options": _options(NOT_IN_CONFIG)},
    )
    return {"script.schema.json": script, "config.schema.json": config}


def _closed(properties: Json) -> Json:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _file(title: str, properties: Json, definitions: Json) -> Json:
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": title,
        **_closed({"$schema": {"type": "string"}, "version": {"enum": [1, "1"]}, **properties}),
        "definitions": definitions,
    }


def _described(keys: Iterable[Key]) -> Json:
    return {key.name: {"description": key.help, **key.schema} for key in keys}


def _one_kind(base: type[Item]) -> Json:
    kinds = {name: list(kind.keys().values()) for name, kind in base.kinds().items()}
    fields = _described(key for keys in kinds.values() for key in keys)
    choices = [
        {"required": [kind], "propertyNames": {"enum": [key.name for key in keys]}} for kind, keys in kinds.items()
    ]
    return _closed(fields) | {"oneOf": choices}


def _options(refused: frozenset[str]) -> Json:
    allowed = (option for option in OPTIONS.values() if option.name not in refused)
    return _closed({option.name: {"description": option.help, **_value(option)} for option in allowed})


def _value(option: Option) -> Json:
    if option.choices:
        # To a YAML 1.1 parser, `off` is false.
        return {"enum": [*option.choices, *([False] if "off" in option.choices else [])]}
    if option.kind == "list":
        pairs = [{"type": "string", "pattern": "="}, {"type": "object", "additionalProperties": TEXT_SCHEMA}]
        items = pairs if takes_pairs(option) else [TEXT_SCHEMA]
        return {"anyOf": [*items, {"type": "array", "items": {"anyOf": items}}]}
    plain: dict[str, Json] = {
        "flag": {"enum": [True, False, "yes", "no", "on", "off"]},
        "number": {"type": "integer", "minimum": 0},
        "duration": DURATION_SCHEMA,
    }
    return plain.get(option.kind, TEXT_SCHEMA)


if __name__ == "__main__":
    for name, schema in schemas().items():
        (FOLDER / name).write_text(json.dumps(schema, indent=2) + "\n")
    KEYWORDS_FILE.write_text(keywords())
    REFERENCE_FILE.write_text(reference())
