"""Write the JSON Schemas for editors, from the table of options: python -m schema.generate"""

import json
from pathlib import Path

from kubectl_safedebug.base.option_table import OPTIONS, Option
from kubectl_safedebug.base.pod import Json
from kubectl_safedebug.documents.option_values import NOT_IN_CONFIG, NOT_IN_SCRIPTS, takes_pairs
from kubectl_safedebug.documents.scripts import STEP_KEYS, TURN_KEYS

FOLDER = Path(__file__).parent

# An editor's YAML parser retypes `send: 010` before it validates. We take it as the text that was typed.
_TEXT = {"type": ["string", "number", "boolean"]}
_NUMBER = r"([0-9]+(\.[0-9]*)?|\.[0-9]+)"
_DURATION = {"type": ["string", "number"], "minimum": 0, "pattern": f"^({_NUMBER}|({_NUMBER}(ns|us|µs|ms|s|m|h))+)$"}
_EXIT_CODE = {"type": "integer", "minimum": 0, "maximum": 255}
_FIELDS: dict[str, tuple[Json, str]] = {
    "name": (_TEXT, "Shown with the step's result, and in the report"),
    "run": (_TEXT, "A shell line, run with no terminal"),
    "spawn": (_TEXT, "A shell line, run on a terminal and driven by `dialog`"),
    "push": ({"type": "string", "pattern": ".:."}, "LOCAL:REMOTE. LOCAL is relative to the working directory"),
    "collect": ({"type": "string"}, "[WHERE:]PATH, copied out now"),
    "in": (_TEXT, "debug (default), or a sidecar's name"),
    "exit": (
        {"anyOf": [_EXIT_CODE, {"type": "array", "items": _EXIT_CODE, "minItems": 1}, {"const": "any"}]},
        "The exit codes that pass (0)",
    ),
    "match": (_TEXT, "A regular expression that stdout must hold"),
    "timeout": (_DURATION, "Such as 90s or 1h30m; a bare number is seconds"),
    "dialog": ({"type": "array", "items": {"$ref": "#/definitions/turn"}}, "What to wait for and to type, in order"),
    "expect": (_TEXT, "Wait for this regular expression (30s)"),
    "send": (_TEXT, "Type this line"),
    "send-env": (
        {"type": "string", "pattern": "^[A-Za-z_][A-Za-z0-9_]*$"},
        "Type the value of this local variable. It is never shown or recorded",
    ),
}


def schemas() -> dict[str, Json]:
    options = {"$ref": "#/definitions/options"}
    script = _file(
        "kubectl safedebug script",
        {"options": options, "steps": {"type": "array", "minItems": 1, "items": {"$ref": "#/definitions/step"}}},
        {"options": _options(NOT_IN_SCRIPTS), "step": _one_kind(STEP_KEYS), "turn": _one_kind(TURN_KEYS)},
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


def _one_kind(kinds: dict[str, tuple[str, ...]]) -> Json:
    fields = {key: {"description": _FIELDS[key][1], **_FIELDS[key][0]} for keys in kinds.values() for key in keys}
    choices = [{"required": [kind], "propertyNames": {"enum": list(keys)}} for kind, keys in kinds.items()]
    return _closed(fields) | {"oneOf": choices}


def _options(refused: frozenset[str]) -> Json:
    allowed = (option for option in OPTIONS.values() if option.name not in refused)
    return _closed({option.name: {"description": option.help, **_value(option)} for option in allowed})


def _value(option: Option) -> Json:
    if option.choices:
        # To a YAML 1.1 parser, `off` is false.
        return {"enum": [*option.choices, *([False] if "off" in option.choices else [])]}
    if option.kind == "list":
        pairs = [{"type": "string", "pattern": "="}, {"type": "object", "additionalProperties": _TEXT}]
        items = pairs if takes_pairs(option) else [_TEXT]
        return {"anyOf": [*items, {"type": "array", "items": {"anyOf": items}}]}
    plain: dict[str, Json] = {
        "flag": {"enum": [True, False, "yes", "no", "on", "off"]},
        "number": {"type": "integer", "minimum": 0},
        "duration": _DURATION,
    }
    return plain.get(option.kind, _TEXT)


if __name__ == "__main__":
    for name, schema in schemas().items():
        (FOLDER / name).write_text(json.dumps(schema, indent=2) + "\n")
