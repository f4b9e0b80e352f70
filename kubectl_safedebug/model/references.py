"""What the user pointed at: `web`, `pod/web`, `deploy web`, `deployments.v1.apps/web`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import suggestion


class Kind(NamedTuple):
    singular: str
    short: str
    group: str = ""
    custom: bool = False
    """Then the names are as the user wrote them, and only the cluster can tell what they mean."""

    @property
    def plural(self) -> str:
        return f"{self.singular}s"


POD, NODE, SERVICE = Kind("pod", "po"), Kind("node", "no"), Kind("service", "svc")
DEPLOYMENT, REPLICA_SET = Kind("deployment", "deploy", "apps"), Kind("replicaset", "rs", "apps")
KINDS = (
    POD,
    NODE,
    SERVICE,
    DEPLOYMENT,
    REPLICA_SET,
    Kind("statefulset", "sts", "apps"),
    Kind("daemonset", "ds", "apps"),
    Kind("job", "job", "batch"),
)

_SPELLINGS = {
    word + suffix: kind
    for kind in KINDS
    for word in (kind.singular, kind.plural, kind.short)
    for suffix in ("", f".{kind.group}", f".v1.{kind.group}", ".v1")
}
_WITHOUT_PODS = re.compile("(cm|configmap|secret|cj|cronjob|ns|namespace|pvc?|sa|serviceaccount|ing|ingress|hpa)(e?s)?")
_OBJECT_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


class Reference(NamedTuple):
    kind: Kind
    name: str
    namespace: str | None = None

    def __str__(self) -> str:
        group = f".{self.kind.group}" if self.kind.custom and self.kind.group else ""
        return f"{self.kind.singular}{group}/{self.name}"


def is_object_name(name: str) -> bool:
    return bool(_OBJECT_NAME.fullmatch(name))


def names_nodes(word: str) -> bool:
    return _SPELLINGS.get(word.lower().partition("/")[0]) is NODE


def is_built_in(group: str) -> bool:
    return "." not in group or group.endswith(".k8s.io")


def kind_called(word: str) -> Kind | None:
    """None for what cannot have pods, and for a slip of the pen, which need no cluster to be refused."""
    if known := _SPELLINGS.get(word := word.lower()):
        return known
    import difflib

    name, _, group = word.partition(".")
    if group:
        possible = not is_built_in(group.removeprefix("v1."))
    else:
        possible = not (_WITHOUT_PODS.fullmatch(name) or difflib.get_close_matches(name, _SPELLINGS, cutoff=0.85))
    return Kind(name, name, group, custom=True) if possible and is_object_name(word) else None


def unknown_kind(word: str) -> UsageError:
    known = [each.singular for each in KINDS]
    return UsageError(
        f"{word!r} is not a kind that can be debugged.",
        f"{suggestion(word.lower(), known)}Use one of: {', '.join(known)}; or a custom kind that the cluster has.",
    )


def reference(kind: str, name: str, namespace: str | None = None) -> Reference:
    if (found := kind_called(kind)) is None:
        raise unknown_kind(kind)
    if not is_object_name(name):
        raise UsageError(
            f"{name!r} is not the name of a Kubernetes object.",
            "Names hold lower-case letters, digits, `-` and `.`. A command goes after `--`.",
        )
    return Reference(found, name, namespace)


def parse_references(words: Sequence[str], *, with_selector: bool = False) -> tuple[Reference, ...]:
    if with_selector:
        if any(_SPELLINGS.get(word.lower()) is not POD for word in words):
            raise UsageError("Both a name and -l were given.", "Give one or the other. A command goes after `--`.")
        return ()
    kind = "pod"
    if len(words) > 1 and words[0].lower() in _SPELLINGS:
        kind, *words = words
    found = (reference(*word.split("/", 1)) if "/" in word else reference(kind, word) for word in words)
    return tuple(dict.fromkeys(found))
