"""From what a caller gives, by keywords or on the command line, to a Request."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import suggestion
from kubectl_safedebug.documents.option_values import as_keywords, as_values, items
from kubectl_safedebug.documents.presets import config_files, merge_options, recipe_files, script_paths
from kubectl_safedebug.model.events import Notify
from kubectl_safedebug.model.option import Values, checked
from kubectl_safedebug.model.references import Reference, parse_references, reference
from kubectl_safedebug.model.request import FLAGS, KEYWORDS, Cluster, Request
from kubectl_safedebug.plan.images import with_mirrors

if TYPE_CHECKING:
    from kubectl_safedebug.scripting.script import Script

Target = Any
"""`NAME` or `KIND/NAME`, or an object of the `kubernetes` package such as a V1Pod."""


def settings_of(subcommand: str) -> set[str]:
    return {field for field, option in KEYWORDS.items() if subcommand in option.commands}


_CHOOSING = {"selector", "all", "parallel", "dry_run", "resume", "session"}
_WAITING = {"when", "when_timeout", "times"}
_WORK_SECONDS = 3600
"""What the TTL allows beyond the wait."""
_MAIN_COMMAND = {"command", "stdin", "tty", "direct", "arguments_only", "attach"}
ACCEPTED = {
    "EachSettings": (settings_of("debug") | settings_of("resume")) - {"parallel"},
    "CheckSettings": settings_of("debug") - _CHOOSING,
    "Settings": settings_of("debug") - _CHOOSING - _MAIN_COMMAND - _WAITING - {"fail_on_findings"},
    "RecipeSettings": settings_of("debug") - _CHOOSING - _MAIN_COMMAND - {"script", "recipe", "params"},
    "ResumeSettings": settings_of("resume") - _CHOOSING - _MAIN_COMMAND - {"fail_on_findings"},
    "ListSettings": settings_of("list"),
    "StopSettings": settings_of("stop") - _CHOOSING,
    "RepairSettings": settings_of("repair"),
}
"""By the name of their class in keywords.py."""


class Options(NamedTuple):
    values: Values
    script: "Script | None" = None


def layered(given: Values, *, with_config: bool, maybe_node: bool = False) -> Options:
    """The caller's values, over their script's, over what is in the user's config file and environment."""
    script = None
    if paths := {} if given.get("list-recipes") else script_paths(given):
        from kubectl_safedebug.scripting.script import load_scripts

        script = load_scripts(paths)
    merge = partial(merge_options, given, with_config=with_config, maybe_node=maybe_node)
    merged = merge(script.options if script else {})
    # A wait needs the target, even for steps that do without one.
    if script and merged.get("when") and script.options.get("no-target"):
        merged = merge((script := script.apart()).options)
    return Options(merged, script)


def request_for(targets: Sequence[Reference], options: Options, known: Collection[str], **objects: Any) -> Request:
    """Options that are not `known` are left out, since a preset may hold those of other subcommands."""
    settings = as_keywords(options.values, known) | objects
    if options.script:
        settings["script"] = options.script.with_params(settings.get("params", {}))
    elif settings.get("params"):
        raise UsageError("A parameter was given, and there is no script to take it.", "Add --recipe or --script.")
    if settings.get("when"):
        settings.setdefault("ttl", settings.get("when_timeout", Request().when_timeout) + _WORK_SECONDS)
    cluster = Cluster(**{name: settings.pop(name) for name in Cluster._fields if name in settings})
    request = with_mirrors(Request(tuple(targets), cluster, **settings))
    return request._replace(checksums=request.checksums or request.evidence)


def from_keywords(kind: type, targets: Sequence[Reference], settings: Mapping[str, object], **fixed: object) -> Request:
    """`fixed` are settings that the function has arguments of its own for."""
    known = ACCEPTED[kind.__name__]
    for name in settings.keys() - known:
        fix = f"{suggestion(name, known)}Settings are the long options, with _ for -."
        raise UsageError(f"There is no setting {name!r} here.", fix)
    values, objects = as_values({name: _accepted(name, value) for name, value in {**settings, **fixed}.items()})
    return request_for(targets, layered(values, with_config=False), {*known, *fixed}, **objects)


def files_read(options: Options) -> list[str]:
    """Every local file that a run may read, so that none is written over."""
    values = options.values
    names = [name for name in values if name in FLAGS and FLAGS[name].metavar == "FILE"]
    named = (items(values, name) or [str(values[name])] for name in names if name not in ("report", "record"))
    steps = options.script.steps if options.script else ()
    pushes = [*items(values, "push"), *(spec for step in steps for spec in step.needs.pushes)]
    return [
        *(path for paths in named for path in paths),
        *(str(path) for name in items(values, "recipe") for path in recipe_files().get(name, ())),
        *(spec[: colon.start()] for spec in pushes for colon in re.finditer(":", spec)),
        *(os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep),
        *map(str, config_files()),
    ]


def typed_references(words: Sequence[str], values: Values, notify: Notify) -> tuple[Reference, ...]:
    """The targets of a command line: its words, and the objects in the manifests of -f."""
    found = parse_references(words, with_selector="selector" in values)
    if not (paths := items(values, "filename")):
        return found
    from kubectl_safedebug.documents.manifests import load_manifest_targets

    if "selector" in values:
        raise UsageError("Both -f and -l were given.", "Give one or the other.")
    namespace = str(values["namespace"]) if "namespace" in values else None
    return tuple(dict.fromkeys(found + load_manifest_targets(paths, namespace, notify)))


def references(targets: Target | Iterable[Target] | None) -> list[Reference]:
    # The kubernetes package's models can be iterated too.
    single = isinstance(targets, str | Reference) or hasattr(targets, "metadata") or not isinstance(targets, Iterable)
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
