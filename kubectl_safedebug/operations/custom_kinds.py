"""A workload of a kind that only the cluster knows, such as an Argo Rollout: where it is, and what it selects."""

import re
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import ConnectionLost, UsageError
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.kube.paths import api_path, resource_path
from kubectl_safedebug.model.pod import Json
from kubectl_safedebug.model.references import Kind, is_built_in, unknown_kind

_VERSION = re.compile(r"v\d+(?:(?:alpha|beta)\d+)?(?:\.|$)")


class Resource(NamedTuple):
    group: str
    version: str
    plural: str
    scales: bool

    def path(self, namespace: str, name: str, subresource: str | None = None) -> str:
        return resource_path(self.plural, namespace, name, subresource, group=self.group, version=self.version)


def discover(client: Client, kind: Kind, deadline: Deadline) -> Resource:
    """By its name, plural or short name, as kubectl does."""
    wanted = kind.group.removeprefix(found[0]) if (found := _VERSION.match(kind.group)) else kind.group
    groups = [
        each
        for each in client.get("/apis", deadline).get("groups") or []
        if (each["name"] == wanted if wanted else not is_built_in(each["name"]))
    ]
    asked = [in_background(partial(_in_group, client, each, kind.singular, deadline)) for each in groups]
    matches = [resource for each in asked if (resource := each.result())]
    if not matches:
        raise unknown_kind(".".join(filter(None, (kind.singular, kind.group))))
    if matches[1:]:
        names = ", ".join(f"{each.plural}.{each.group}" for each in matches)
        raise UsageError(f"Several kinds are called {kind.singular}.", f"Use one of: {names}.")
    return matches[0]


def selector_of(client: Client, resource: Resource, workload: Json, deadline: Deadline) -> Json | str:
    """What its `scale` gives an autoscaler, or else what stands in the usual places."""
    if resource.scales:
        with suppress(ApiError):
            metadata = workload["metadata"]
            scale = client.get(resource.path(metadata["namespace"], metadata["name"], "scale"), deadline)
            if selector := (scale.get("status") or {}).get("selector"):
                return str(selector)
    spec, status = workload.get("spec") or {}, workload.get("status") or {}
    places = (spec.get("selector"), status.get("selector"), status.get("labelSelector"))
    found = next((each for each in places if each and isinstance(each, str | dict)), {})
    plain = isinstance(found, dict) and all(isinstance(value, str) for value in found.values())
    return {"matchLabels": found} if plain else found


def _in_group(client: Client, group: Json, word: str, deadline: Deadline) -> Resource | None:
    """The preferred version comes first, and need not have every kind."""
    for version in (each["version"] for each in group.get("versions") or []):
        try:
            served = client.get(api_path(group["name"], version), deadline, retry=False).get("resources") or []
        except (ApiError, ConnectionLost):
            # An extension that is down, as the metrics server often is, must not hide the others.
            continue
        names = {each["name"] for each in served}
        for each in served:
            spellings = (each["name"], each.get("singularName"), each["kind"].lower(), *(each.get("shortNames") or []))
            if word in spellings and each.get("namespaced") and "/" not in each["name"]:
                return Resource(group["name"], version, each["name"], f"{each['name']}/scale" in names)
    return None
