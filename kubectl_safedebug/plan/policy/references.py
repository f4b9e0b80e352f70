"""What a container refers to. The API server stores it without a look, and the kubelet then waits for ever."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kubectl_safedebug.model.pod import Json, Pod


class ObjectReference(NamedTuple):
    kind: str
    """`Secret` or `ConfigMap`."""
    name: str
    key: str | None
    used_by: str


def required_objects(pod: Pod, specs: Sequence[Json]) -> list[ObjectReference]:
    found = [each for spec in specs for each in (*_in_variables(spec), *_in_volumes(pod, spec))]
    return list(dict.fromkeys(found))


def unusable(pod: Pod, spec: Json) -> str | None:
    """What is wrong with a reference to the pod itself."""
    own = pod.own_containers
    devices = {device["name"] for each in own for device in each.get("volumeDevices") or []}
    for mount in spec.get("volumeMounts") or []:
        if mount["name"] in devices:
            return f"volume {mount['name']} is a block device, and cannot be mounted"
    for entry in spec.get("env") or []:
        named = ((entry.get("valueFrom") or {}).get("resourceFieldRef") or {}).get("containerName")
        if named and named not in (spec["name"], *(each["name"] for each in own)):
            return f"variable {entry['name']} needs container {named}, which the pod does not have"
    return None


def _in_variables(spec: Json) -> Iterator[ObjectReference]:
    for entry in spec.get("env") or []:
        for kind, field in (("Secret", "secretKeyRef"), ("ConfigMap", "configMapKeyRef")):
            if (source := (entry.get("valueFrom") or {}).get(field)) and not source.get("optional"):
                yield ObjectReference(kind, source["name"], source["key"], f"variable {entry['name']}")
    for entry in spec.get("envFrom") or []:
        for kind, field in (("Secret", "secretRef"), ("ConfigMap", "configMapRef")):
            if (source := entry.get(field)) and not source.get("optional"):
                yield ObjectReference(kind, source["name"], None, "envFrom")


def _in_volumes(pod: Pod, spec: Json) -> Iterator[ObjectReference]:
    """The kubelet prepares a volume only once a container mounts it. Until that succeeds, it restarts none."""
    started = (each for each in pod.own_containers if pod.container_status(each["name"]))
    prepared = {mount["name"] for each in started for mount in each.get("volumeMounts") or []}
    wanted = {mount["name"] for mount in spec.get("volumeMounts") or []} - prepared
    for volume in (each for each in pod.spec.get("volumes") or [] if each["name"] in wanted):
        for holder in (volume, *((volume.get("projected") or {}).get("sources") or [])):
            for kind, field in (("Secret", "secret"), ("ConfigMap", "configMap")):
                if (source := holder.get(field)) and not source.get("optional"):
                    name = source.get("secretName") or source["name"]
                    for key in [item["key"] for item in source.get("items") or []] or [None]:
                        yield ObjectReference(kind, name, key, f"volume {volume['name']}")
