"""The fields of a container and their types, from the `kubernetes` package's models."""

from functools import cache
from typing import TypeAlias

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
