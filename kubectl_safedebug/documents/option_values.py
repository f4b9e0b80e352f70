"""The `options` of a script, and the defaults and presets of the config file, which have the same form."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import suggestion
from kubectl_safedebug.model.option import Option, Value, Values
from kubectl_safedebug.model.request import FLAGS, KEYWORDS, OPTIONS, Sidecar

if TYPE_CHECKING:
    from kubectl_safedebug.base.yaml_loader import Node

PERSONAL = frozenset(name for name, option in OPTIONS.items() if option.personal)
_CHOOSING_A_SCRIPT = frozenset({"script", "recipe", "param", "list-recipes"})
NOT_IN_SCRIPTS = PERSONAL | _CHOOSING_A_SCRIPT
NOT_IN_CONFIG = _CHOOSING_A_SCRIPT | {"preset"}


def takes_pairs(option: Option) -> bool:
    return option.kind == "list" and "=" in option.metavar and not option.metavar.startswith("[")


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


def as_keywords(values: Values, known: Collection[str]) -> dict[str, Any]:
    """The same wishes, as those fields of a Request that are `known`."""
    keywords: dict[str, Any] = {}
    for name, value in values.items():
        if (option := FLAGS.get(name)) and option.field in known:
            keywords[option.field] = dict(_pairs(values, name)) if option.pairs else value
    if "default-image" in values and "default_image" in known:
        keywords["default_image"] = values["default-image"]
    if "param" in values and "params" in known:
        keywords["params"] = dict(_pairs(values, "param"))
    if "sidecars" in known:
        keywords["sidecars"] = _sidecars(values)
    if (path := values.get("custom")) and "custom" in known:
        from kubectl_safedebug.documents.manifests import load_custom

        keywords["custom"] = load_custom(str(path))
    return keywords


def as_values(keywords: Mapping[str, Any]) -> tuple[Values, dict[str, Any]]:
    """The API's keywords as a command line would give them, and those that no option can spell."""
    values: Values = {}
    objects = {}
    for field, value in keywords.items():
        option = KEYWORDS[field]
        if value is None:
            continue
        if field == "sidecars":
            values |= _sidecar_values(value)
        elif option.name or field == "script":
            values[option.name or field] = _spelled(field, value.items()) if option.pairs else value
        else:
            objects[field] = value
    return values, objects


def _spelled(field: str, pairs: Collection[tuple[str, str]]) -> tuple[str, ...]:
    if any("=" in name for name, _ in pairs):
        raise UsageError(f"A name in {field} holds `=`.", "Give the name and its value apart.")
    return tuple(f"{name}={value}" for name, value in pairs)


def _sidecar_values(sidecars: Collection[Sidecar]) -> Values:
    return {
        "sidecar": _spelled("sidecars", [(each.name, each.image) for each in sidecars]),
        "sidecar-command": tuple(f"{each.name}={each.command}" for each in sidecars if each.command is not None),
        "sidecar-ready": tuple(f"{each.name}={each.ready}" for each in sidecars if each.ready is not None),
        "sidecar-target": tuple(each.name for each in sidecars if each.target),
        "sidecar-direct": tuple(each.name for each in sidecars if each.direct),
    }


def items(values: Values, name: str) -> tuple[str, ...]:
    value = values.get(name)
    return value if isinstance(value, tuple) else ()


def _pairs(values: Values, option: str) -> list[tuple[str, str]]:
    pairs = [text.partition("=") for text in items(values, option)]
    if not all(name and equals for name, equals, _ in pairs):
        # The text itself is not shown, since it may be a secret.
        raise UsageError(f"--{option} takes NAME=VALUE.", "Put a name and `=` before the value.")
    return [(name, value) for name, _, value in pairs]


def _sidecars(values: Values) -> tuple[Sidecar, ...]:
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
    return tuple(
        Sidecar(name, image, commands.get(name), readies.get(name), name in targeting, name in direct)
        for name, image in declared
    )
