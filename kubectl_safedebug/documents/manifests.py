"""The Kubernetes YAML that users give us.

Of an object of `-f` only kind, name and namespace count: the rest is read from the cluster. In `--custom`, each value
gets the type that its field has in Kubernetes, whatever it looks like.
"""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import some_of
from kubectl_safedebug.base.yaml_loader import BOOLEANS, Node
from kubectl_safedebug.documents.parsing import load_document, load_documents
from kubectl_safedebug.model.events import Notice, Notify, ignore
from kubectl_safedebug.model.pod import Json
from kubectl_safedebug.model.references import Reference, is_object_name, kind_called, unknown_kind
from kubectl_safedebug.plan.custom import ANY_KEY, FIXED, Shape, check_custom, container_fields

LARGEST_MANIFEST = 8 << 20

_SUFFIXES = (".json", ".yaml", ".yml")
_WORKLOAD_KEYS = frozenset({"template", "podTemplate", "replicas", "workloadRef"})
_MOST_NAMED = 10


class _Object(NamedTuple):
    title: str
    target: Reference | UsageError
    has_pods: bool
    """For a custom kind we go by keys such as `template`. A selector is no sign: a ServiceMonitor has one too."""


def load_manifest_targets(
    paths: Sequence[str], namespace: str | None = None, notify: Notify = ignore
) -> tuple[Reference, ...]:
    """`namespace` is the one that the user named, if any."""
    objects = [
        each
        for path in paths
        for file in _files(path)
        for document in load_documents(file, largest=LARGEST_MANIFEST, strict=False, may_be_empty=file != path)
        for each in _objects(document)
    ]
    if paths and not objects:
        raise UsageError(f"There is no object in {', '.join(paths)}.", "Give -f the manifest of a pod.")
    used = [each for each in objects if each.has_pods] or objects
    found = [each.target for each in used if isinstance(each.target, Reference)]
    if objects and not found and isinstance(error := objects[0].target, UsageError):
        raise error
    if skipped := [each.title for each in objects if each.target not in found]:
        notify(Notice(f"Skipping what has no pods of its own: {some_of(skipped, _MOST_NAMED)}."))
    for target in found:
        if namespace and target.namespace not in (None, namespace):
            raise UsageError(
                f"The manifest has {target} in namespace {target.namespace}, and --namespace says {namespace}.",
                "Drop --namespace, or make the two agree.",
            )
    return tuple(dict.fromkeys(found))


def _files(path: str) -> list[str]:
    if path.startswith(("http://", "https://")):
        raise UsageError("-f does not download.", "Pipe the manifest in: curl URL | kubectl safedebug -f - ...")
    if path == "-" or not os.path.isdir(path):
        return [path]
    try:
        files = (os.path.join(path, name) for name in sorted(os.listdir(path)) if name.endswith(_SUFFIXES))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.", "Give the path of a readable file.") from None
    return [file for file in files if not os.path.isdir(file)]


def _objects(node: Node) -> Iterator[_Object]:
    entries = node.entries("a manifest")
    kind = _text(entries, "kind")
    if not (kind.endswith("List") and "items" in entries):
        yield _object(node, kind, _text(entries, "apiVersion"))
        return
    for item in entries["items"].items("items"):
        # The items of a PodList, as the API sends it, do not repeat their kind.
        own = item.entries("a manifest")
        version = _text(own, "apiVersion") or _text(entries, "apiVersion")
        yield _object(item, _text(own, "kind") or kind.removesuffix("List"), version)


def _object(node: Node, kind: str, api_version: str) -> _Object:
    entries = node.entries("a manifest")
    metadata = entries["metadata"].entries("metadata") if "metadata" in entries else {}
    name, namespace = _text(metadata, "name"), _text(metadata, "namespace")
    # Other groups have kinds of the same names, such as Knative's Service.
    group = api_version.rpartition("/")[0]
    word = f"{kind}.{group}" if group else kind
    found = kind_called(word)
    if kind and (found is None or (found.custom and not (group and name))):
        error = unknown_kind(word)
        return _Object(f"{kind}/{name}".rstrip("/"), entries.get("kind", node).error(error.message, error.fix), False)
    if not (found and name):
        missing = "metadata.name" if kind else "kind"
        raise node.error(f"this object has no {missing}.", "Use a manifest such as `kubectl get -o yaml` prints.")
    for key, text in (("name", name), ("namespace", namespace)):
        if text and not is_object_name(text):
            raise metadata[key].error(f"{text[:80]!r} is not a {key}.", "Use lower-case letters, digits, `-` and `.`.")
    has_pods = not found.custom or ("spec" in entries and not _WORKLOAD_KEYS.isdisjoint(_keys(entries["spec"])))
    return _Object(f"{kind}/{name}", Reference(found, name, namespace or None), has_pods)


def _keys(node: Node) -> list[str]:
    return [] if node.is_null else list(node.entries("spec"))


def _text(entries: dict[str, Node], key: str) -> str:
    return entries[key].text(key) if key in entries and not entries[key].is_null else ""


def load_custom(path: str) -> Json:
    document = load_document(path)
    if isinstance(document.value, dict) and {"spec", "containers"} & document.value.keys():
        raise document.error("this describes a pod.", "--custom takes one container's fields, such as `env:`.")
    custom = _mapping(document, container_fields(), "a container")
    for key, value in custom.items():
        try:
            check_custom({key: value})
        except UsageError as error:
            raise document.keys[key].error(error.message, error.fix) from None
    return custom


def _mapping(node: Node, shape: dict[str, Shape], what: str) -> Json:
    typed: Json = {}
    for key, entry in node.entries(what, None if ANY_KEY in shape else shape).items():
        field = shape.get(key) or shape[ANY_KEY]
        if entry.value is None or (field is not str and entry.is_null):
            continue
        # What such a field holds does not matter, since it is refused.
        refused = shape is container_fields() and key in FIXED
        typed[key] = bool(entry.value) if refused else _typed(entry, field, key)
    return typed


def _typed(node: Node, shape: Shape, what: str) -> object:
    if isinstance(shape, dict):
        return _mapping(node, shape, what)
    if isinstance(shape, list):
        return [_typed(item, shape[0], what) for item in node.items(what)]
    text = node.text(what)
    if shape is bool:
        if text.lower() not in BOOLEANS:
            raise node.error(f"{what} is neither true nor false.", "Write one of the two.")
        return BOOLEANS[text.lower()]
    if shape is not str and re.fullmatch(r"-?(0|[1-9][0-9]{0,17})(\.0)?", text):
        return int(text.removesuffix(".0"))
    if shape is int:
        raise node.error(f"{what} is not a whole number.", "Use decimal digits, with no leading zero.")
    return text
