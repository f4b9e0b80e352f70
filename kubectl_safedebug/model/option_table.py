"""The declared options, by the names under which each reader looks them up."""

from collections.abc import Iterator

from kubectl_safedebug.model.option import Option
from kubectl_safedebug.model.request import OTHER, Cluster, CommandLine, Request


def _declared(holder: type) -> Iterator[Option]:
    for field, annotation in holder.__annotations__.items():
        for option in getattr(annotation, "__metadata__", ()):
            name = option.name or ("" if option.kind == "object" else field.replace("_", "-"))
            yield option._replace(name=name, field="" if holder is CommandLine else field)


KEYWORDS = {option.field: option for holder in (Request, Cluster) for option in _declared(holder)}
"""Of the API."""
FLAGS = {option.name: option for option in (*KEYWORDS.values(), *_declared(CommandLine)) if option.name}
"""Of the command line."""
OPTIONS = {name: option for name, option in FLAGS.items() if option.group != OTHER.title}
"""Those that a script or a preset can hold."""


def flags_of(subcommand: str) -> dict[str, Option]:
    return {name: option for name, option in FLAGS.items() if subcommand in option.commands}
