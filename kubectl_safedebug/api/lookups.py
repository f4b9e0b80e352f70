"""What there is to choose from: names for completion, and the recipes."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.documents.option_values import as_keywords
from kubectl_safedebug.documents.parsing import read_text
from kubectl_safedebug.documents.presets import SHIPPED, find_recipe, preset_names, recipe_files, script_paths
from kubectl_safedebug.model.events import Event, Notice
from kubectl_safedebug.model.option import Values
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.references import NODE, Reference, is_object_name, reference
from kubectl_safedebug.model.request import Cluster
from kubectl_safedebug.plan.status.sessions import sessions_in

_SECONDS = 2


def candidates(what: str, values: Values, target: Reference | None) -> list[str]:
    """`what` is presets, recipes, contexts, namespaces, a kind's plural, or the `target`'s containers or sessions.

    Someone is waiting at a prompt, so there is one short try, and failing means no names.
    """
    given = as_keywords(values, {"contexts", *Cluster._fields})
    cluster, found = Cluster(context=given.pop("contexts", [None])[-1], **given), []
    with suppress(SafedebugError):
        # One by one, to keep those that came in time.
        for name in _names(what, cluster, target):
            found.append(name)
    return found


def parameters(values: Values) -> list[str]:
    """As `NAME=`. Only of a plain file, since a pipe can be read just once."""
    from kubectl_safedebug.scripting.script import load_script

    paths = filter(os.path.isfile, map(os.path.expanduser, script_paths(values).values()))
    return list(dict.fromkeys(f"{name}=" for path in paths for name in load_script(path).params))


def recipe_names() -> list[str]:
    return list(recipe_files())


def recipe_text(name: str) -> str:
    return read_text(find_recipe(name))


def about_recipe(name: str) -> list[str]:
    """Its purpose, where it is if it is the user's own, and a line for each parameter."""
    from kubectl_safedebug.scripting.script import load_script

    script = load_script(path := find_recipe(name))
    lines = [script.description, *([] if path.startswith(str(SHIPPED)) else [f"Yours, in {path}"])]
    for key, param in script.params.items():
        default = " (required)" if param.default is None else f" ({param.default})" if param.default else ""
        lines.append(f"{key + '=':9} {' '.join(param.description.split())}{default}")
    return lines


def _names(what: str, cluster: Cluster, target: Reference | None) -> Iterator[str]:
    if what == "presets":
        yield from preset_names()
    elif what == "recipes":
        yield from recipe_files()
    elif what == "contexts":
        from kubectl_safedebug.kube.config.kubeconfig import context_names

        yield from context_names(cluster.kubeconfig)
    else:
        # A shell may evaluate what it is offered.
        yield from filter(is_object_name, _from_cluster(what, cluster, target))


def _from_cluster(what: str, cluster: Cluster, target: Reference | None) -> Iterator[str]:
    from kubectl_safedebug.kube.client import connect, resource_path

    deadline = Deadline.after(_SECONDS)

    def give_up_before_a_retry(event: Event) -> None:
        if isinstance(event, Notice):
            deadline.cancellation.cancel()

    with closing(connect(cluster, give_up_before_a_retry, interactive=False)) as client:
        if what in ("containers", "sessions"):
            if target:
                path = resource_path(target.kind.plural, client.namespace, target.name, group=target.kind.group)
                whole = Pod(client.get(path, deadline, retry=False))
                yield from _inside(Pod(whole.spec["template"]) if "template" in whole.spec else whole, what)
            return
        if what in ("namespaces", NODE.plural):
            path = resource_path(what)
        else:
            path = resource_path(what, client.namespace, group=reference(what, "any").kind.group)
        yield from (Pod(item).name for item in client.pages(path, deadline, metadata_only=True))


def _inside(pod: Pod, what: str) -> list[str]:
    if what == "sessions":
        return [session.id for session in sessions_in(pod) if session.resumable]
    return [container["name"] for container in pod.containers + pod.init_containers]
