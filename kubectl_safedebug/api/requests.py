"""From a function's keywords to a checked Request."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import suggestion
from kubectl_safedebug.model.option import as_text, checked
from kubectl_safedebug.model.option_table import KEYWORDS
from kubectl_safedebug.model.references import Reference, parse_references, reference
from kubectl_safedebug.model.request import Cluster, Request, as_params
from kubectl_safedebug.session.checks import check_locally

Target = Any
"""`NAME` or `KIND/NAME`, or an object of the `kubernetes` package such as a V1Pod."""


def _of(subcommand: str) -> set[str]:
    return {field for field, option in KEYWORDS.items() if subcommand in option.commands}


_CHOOSING = {"selector", "all", "parallel", "dry_run", "resume", "session"}
_MAIN_COMMAND = {"command", "stdin", "tty", "direct", "arguments_only", "attach"}
_OPPOSITES = (("target_container", "no_target"), ("no_target", "target_container"))
ACCEPTED = {
    "EachSettings": (_of("debug") | _of("resume")) - {"parallel"},
    "CheckSettings": _of("debug") - _CHOOSING,
    "Settings": _of("debug") - _CHOOSING - _MAIN_COMMAND,
    "RecipeSettings": _of("debug") - _CHOOSING - _MAIN_COMMAND - {"script", "recipe", "params"},
    "ResumeSettings": _of("resume") - _CHOOSING - _MAIN_COMMAND,
    "ListSettings": _of("list"),
    "StopSettings": _of("stop") - _CHOOSING,
    "RepairSettings": _of("repair"),
}
"""By the name of their class in keywords.py."""


def build(kind: type, targets: Sequence[Reference], settings: Mapping[str, object], **fixed: object) -> Request:
    """`fixed` are settings that the function has arguments of its own for."""
    known = ACCEPTED[kind.__name__]
    for name in settings.keys() - known:
        fix = f"{suggestion(name, known)}Settings are the long options, with _ for -."
        raise UsageError(f"There is no setting {name!r} here.", fix)
    given = {**settings, **fixed}
    if given.get("script") is not None or given.get("recipe") is not None or given.get("params"):
        given = _with_script(given, known)
    values: dict[str, Any] = {name: _accepted(name, value) for name, value in given.items()}
    cluster = Cluster(**{name: values.pop(name) for name in Cluster._fields if name in values})
    request = Request(tuple(targets), cluster, **values)
    request = request._replace(checksums=request.checksums or request.evidence)
    if kind.__name__ != "EachSettings":
        if len(request.clusters) > 1:
            raise UsageError("This works on one cluster at a time.", "Give --context once.")
        request = request._replace(cluster=request.clusters[0])
    check_locally(request)
    return request


def _with_script(given: dict[str, object], known: set[str]) -> dict[str, object]:
    """The script is read and gets its parameters, and its options go below the caller's."""
    from kubectl_safedebug.documents.option_values import as_keywords
    from kubectl_safedebug.documents.recipes import script_path
    from kubectl_safedebug.scripting.script import Script, load_script

    script, options = given.get("script"), {}
    recipe = None if given.get("recipe") is None else checked("recipe", as_text, given["recipe"])
    if not isinstance(script, str | os.PathLike | Script | None):
        raise UsageError(f"script takes a path, not {type(script).__name__}.", "Name the script's file.")
    if not isinstance(script, Script):
        if (path := script_path(None if script is None else as_text(script), recipe)) is None:
            raise UsageError("A parameter was given, and there is no script to take it.", "Add --recipe or --script.")
        script = load_script(path)
        overruled = {other for one, other in _OPPOSITES if given.get(one)}
        options = {name: value for name, value in as_keywords(script.options).items() if name in known - overruled}
    return options | given | {"script": script.with_params(checked("params", as_params, given.get("params", {})))}


def references(targets: Target | Iterable[Target] | None) -> list[Reference]:
    # The kubernetes package's models can be iterated too.
    single = isinstance(targets, str) or hasattr(targets, "metadata") or not isinstance(targets, Iterable)
    items: Any = [targets] if single else targets
    return [] if targets is None else list(dict.fromkeys(each for item in items for each in _references(item)))


def one_reference(target: Target) -> list[Reference]:
    if len(found := references(target)) != 1:
        raise UsageError("Exactly one target is needed.", "Name a pod or a workload, such as web or deploy/web.")
    return found


def _references(target: Target) -> Sequence[Reference]:
    if isinstance(target, Reference):
        return [target]
    if isinstance(target, str):
        return parse_references(target.split())
    kind, metadata = type(target).__name__, getattr(target, "metadata", None)
    if not (kind.startswith("V1") and metadata):
        raise UsageError(f"A target is a name or a V1Pod, not {kind}.", "Write it as NAME or KIND/NAME.")
    return [reference(kind.removeprefix("V1"), metadata.name or "", metadata.namespace)]


def _accepted(name: str, value: object) -> object:
    optional = (Request._field_defaults | Cluster._field_defaults)[name] is None
    return None if value is None and optional else checked(name, KEYWORDS[name].accept, value)
