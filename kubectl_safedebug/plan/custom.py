"""`--custom`: a partial container spec, merged over the debug container's as kubectl merges it."""

from functools import cache
from typing import Any, TypeAlias

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import suggestion
from kubectl_safedebug.keeper.marks import PREFIX
from kubectl_safedebug.model.pod import Json, without

FIXED = {
    "name": "Use -c NAME.",
    "image": "Use --image.",
    "command": "Give the command after `--`.",
    "lifecycle": "Remove it.",
    "volumeDevices": "Remove it.",
}
"""The fields that kubectl does not let --custom change, with what to do instead."""

_MERGE_KEYS = {"env": "name", "volumeMounts": "mountPath", "ports": "containerPort"}
_TYPE_NAMES: dict[object, str] = {str: "text", int: "a whole number", bool: "true or false"}
Shape: TypeAlias = "type | tuple[type, ...] | list[Shape] | dict[str, Shape]"
"""A type, several types, a list of one shape, or a mapping's fields."""

ANY_KEY = "*"

# In a container, `object` is a port's number or name, and a mapping of text holds quantities, which may be numbers.
_PLAIN: dict[str, Shape] = {
    "str": str,
    "int": int,
    "bool": bool,
    "object": (int, str),
    "Dict[str, str]": {ANY_KEY: (int, str)},
}


def check_custom(custom: Json) -> None:
    if isinstance(custom, dict) and (fixed := [key for key in FIXED if custom.get(key)]):
        raise UsageError(f"--custom cannot set {fixed[0]}.", FIXED[fixed[0]])
    _check_shape(without(custom, *FIXED) if isinstance(custom, dict) else custom, container_fields(), "the container")
    for key, merge_key in _MERGE_KEYS.items():
        if not all(item.get(merge_key) for item in custom.get(key) or []):
            raise UsageError(f"An item of {key} in --custom has no {merge_key}.", "Give each item one.")
    if ours := [entry["name"] for entry in custom.get("env") or [] if entry["name"].startswith(PREFIX)]:
        raise UsageError(f"--custom cannot set {ours[0]}.", f"Use a name outside {PREFIX}*.")


def apply_custom(spec: Json, custom: Json) -> Json:
    """Mappings merge; `env`, `volumeMounts` and `ports` merge item by item; any other list is replaced."""
    return _merged(spec, without(custom, *FIXED))


def _merged(base: Json, patch: Json) -> Json:
    merged = dict(base)
    for key, value in patch.items():
        if isinstance(value, dict):
            merged[key] = _merged(base.get(key) or {}, value)
        elif value and key in _MERGE_KEYS:
            merged[key] = _merged_items(base.get(key) or [], value, _MERGE_KEYS[key])
        elif value is not None and value != []:
            merged[key] = value
    return merged


def _merged_items(base: list[Json], patch: list[Json], merge_key: str) -> list[Json]:
    """New items go last, so that a variable can refer to those that were there."""
    items = {item[merge_key]: item for item in base}
    for item in patch:
        # A variable has either a value or a source, so the newer one replaces it whole.
        earlier = {} if "value" in item or "valueFrom" in item else items.get(item[merge_key], {})
        items[item[merge_key]] = _merged(earlier, item)
    return list(items.values())


def _check_shape(value: Any, shape: Shape, path: str) -> None:
    if isinstance(shape, dict):
        _require(isinstance(value, dict), path, "a mapping")
        for key, inner in value.items():
            if key not in shape and ANY_KEY not in shape:
                raise UsageError(f"{key!r} in --custom is no field of {path}.", f"{suggestion(key, shape)}Fix it.")
            if inner is not None:
                _check_shape(inner, shape.get(key) or shape[ANY_KEY], key)
    elif isinstance(shape, list):
        _require(isinstance(value, list), path, "a list")
        for item in value:
            _check_shape(item, shape[0], path)
    else:
        fits = isinstance(value, shape) and (shape is bool or not isinstance(value, bool))
        _require(fits, path, _TYPE_NAMES.get(shape, "text or a whole number"))


def _require(holds: bool, path: str, expected: str) -> None:
    if not holds:
        raise UsageError(f"In --custom, {path} must be {expected}.", "Write it as in a pod's manifest.")


@cache
def container_fields() -> dict[str, Shape]:
    return _fields("V1Container")


def _fields(model_name: str) -> dict[str, Shape]:
    from kubernetes.client import models  # Slow, and only --custom needs it.

    model = getattr(models, model_name)
    return {model.attribute_map[name]: _shape(kind) for name, kind in model.openapi_types.items()}


def _shape(kind: str) -> Shape:
    if kind.startswith("List["):
        return [_shape(kind.removeprefix("List[").removesuffix("]"))]
    return _PLAIN.get(kind) or _fields(kind)
