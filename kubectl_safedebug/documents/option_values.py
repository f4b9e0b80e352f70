"""The `options` of a script, and the defaults and presets of the config file, which have the same form."""

from typing import TYPE_CHECKING, Any

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import suggestion
from kubectl_safedebug.model.option import Option, Value, Values
from kubectl_safedebug.model.option_table import FLAGS, OPTIONS
from kubectl_safedebug.model.sidecar import Sidecar

if TYPE_CHECKING:
    from kubectl_safedebug.documents.nodes import Node

PERSONAL = frozenset(name for name, option in OPTIONS.items() if option.personal)
_CHOOSING_A_SCRIPT = frozenset({"script", "recipe", "param", "list-recipes"})
NOT_IN_SCRIPTS = PERSONAL | _CHOOSING_A_SCRIPT
NOT_IN_CONFIG = _CHOOSING_A_SCRIPT | {"preset"}


def takes_pairs(option: Option) -> bool:
    return option.kind == "list" and "=" in option.metavar


def read_options(node: "Node", what: str, refused: frozenset[str]) -> Values:
    values: Values = {}
    for name, entry in node.entries(what, OPTIONS).items():
        if name in refused:
            why = "Scripts get shared, so this is left to whoever runs one. " if name in PERSONAL else ""
            raise node.keys[name].error(f"{name} cannot be set in {what}.", f"{why}Give --{name} on the command line.")
        option = OPTIONS[name]
        values[name] = _items(option, entry) if option.kind == "list" else _single(option, entry)
    return values


def _single(option: Option, node: "Node") -> Value:
    try:
        return option.parse(node.text(option.name))
    except ValueError as error:
        raise node.error(f"{option.name}: {error}.", "Write it as on the command line.") from None


def _items(option: Option, node: "Node") -> tuple[str, ...]:
    items: list[str] = []
    for item in node.one_or_more():
        if takes_pairs(option) and isinstance(item.value, dict):
            if any("=" in key for key in item.value):
                # `- a=echo b: c` is a mapping to YAML.
                item.text(option.name)
            items += (f"{key}={value.text(key)}" for key, value in item.value.items())
            continue
        items.append(item.text(option.name))
        if takes_pairs(option) and "=" not in items[-1]:
            raise item.error(f"this item of {option.name} has no `=`.", f"Write it as {option.metavar}.")
    return tuple(items)


def as_keywords(values: Values) -> dict[str, Any]:
    """The same wishes, as the API takes them. Options that only the command line has are left out."""
    keywords: dict[str, Any] = {"default_image": values["default-image"]} if "default-image" in values else {}
    for name, value in values.items():
        if (option := FLAGS.get(name)) and option.field:
            keywords[option.field] = dict(_pairs(values, name)) if option.pairs else value
    if "param" in values:
        keywords["params"] = dict(_pairs(values, "param"))
    if any(name.startswith("sidecar") for name in values):
        keywords["sidecars"] = _sidecars(values)
    if path := values.get("custom"):
        from kubectl_safedebug.documents.custom import load_custom

        keywords["custom"] = load_custom(str(path))
    return keywords


def items(values: Values, name: str) -> tuple[str, ...]:
    value = values.get(name)
    return value if isinstance(value, tuple) else ()


def _pairs(values: Values, option: str) -> list[tuple[str, str]]:
    pairs = [text.partition("=") for text in items(values, option)]
    if not all(name and equals for name, equals, _ in pairs):
        # The text itself is not shown, since it may be a secret.
        raise UsageError(f"--{option} takes NAME=VALUE.", "Put a name and `=` before the value.")
    return [(name, value) for name, _, value in pairs]


def _sidecars(values: Values) -> list[Sidecar]:
    declared = _pairs(values, "sidecar")
    names = [name for name, _ in declared]
    commands, readies = dict(_pairs(values, "sidecar-command")), dict(_pairs(values, "sidecar-ready"))
    targeting, direct = items(values, "sidecar-target"), items(values, "sidecar-direct")
    for option, named in (("command", commands), ("ready", readies), ("target", targeting), ("direct", direct)):
        for name in named:
            if name not in names:
                raise UsageError(
                    f"--sidecar-{option} names {name!r}, and there is no such sidecar.",
                    f"{suggestion(name, names)}Declare it with --sidecar NAME=IMAGE.",
                )
    return [
        Sidecar(name, image, commands.get(name), readies.get(name), name in targeting, name in direct)
        for name, image in declared
    ]
