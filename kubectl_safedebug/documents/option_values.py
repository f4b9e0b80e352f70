"""The `options` of a script, and the defaults and presets of the config file, which have the same form."""

from kubectl_safedebug.base.option_table import GROUPS, OPTIONS, Option, Value, Values
from kubectl_safedebug.documents.nodes import Node

PERSONAL = frozenset(
    {"replace", *(option.name for group in ("Cluster", "Virtual cluster", "Consent") for option in GROUPS[group])}
)
"""Scripts get shared, so where one runs, as whom and with what consent is never theirs to say."""

NOT_IN_SCRIPTS = PERSONAL | {"script"}
NOT_IN_CONFIG = frozenset({"script", "preset"})


def takes_pairs(option: Option) -> bool:
    return option.kind == "list" and "=" in option.metavar


def read_options(node: Node, what: str, refused: frozenset[str]) -> Values:
    values: Values = {}
    for name, entry in node.entries(what, OPTIONS).items():
        if name in refused:
            why = "Scripts get shared, so this is left to whoever runs one. " if name in PERSONAL else ""
            raise node.keys[name].error(f"{name} cannot be set in {what}.", f"{why}Give --{name} on the command line.")
        option = OPTIONS[name]
        values[name] = _items(option, entry) if option.kind == "list" else _single(option, entry)
    return values


def _single(option: Option, node: Node) -> Value:
    try:
        return option.parse(node.text(option.name))
    except ValueError as error:
        raise node.error(f"{option.name}: {error}.", "Write it as on the command line.") from None


def _items(option: Option, node: Node) -> tuple[str, ...]:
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
