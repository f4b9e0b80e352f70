"""What a container refers to. The API server stores it without a look, and the kubelet then waits for ever."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from kubectl_safedebug.base.concurrency import Deadline, in_background
from kubectl_safedebug.kube.client import Client, resource_path
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.target import target_name

_FIX = "Put that right, or leave out what brings it: --target-env, --target-mounts, --mount or --custom."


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


def check_references(client: Client, pod: Pod, specs: Sequence[Json], deadline: Deadline) -> list[Finding]:
    """Whether the Secrets and ConfigMaps that our containers need are there, as far as the user may look."""
    references = required_objects(pod, specs)
    objects = dict.fromkeys((each.kind, each.name) for each in references)
    reads = {each: in_background(partial(_keys, client, pod.namespace, *each, deadline)) for each in objects}
    wrong = [text for spec in specs if (text := unusable(pod, spec))]
    unseen = {}
    for kind, name, key, used_by in references:
        try:
            keys = reads[kind, name].result()
        except ApiError as error:
            if error.status == 404 and error.details.get("name"):
                wrong.append(f"{used_by} needs {kind} {name}, which does not exist")
            else:
                unseen[f"{kind} {name}"] = True
            continue
        if key is not None and key not in keys:
            wrong.append(f"{used_by} needs the key {key}, which {kind} {name} does not have")
    if wrong:
        message = f"Our container would never start: {'; '.join(dict.fromkeys(wrong))}."
        return [Finding("references", "problem", message, _FIX, "container-config")]
    if unseen:
        return [Finding("references", "skipped", f"We could not look whether these are there: {', '.join(unseen)}.")]
    return [Finding("references", "ok", "The Secrets and ConfigMaps that we need are there.")] if references else []


def _keys(client: Client, namespace: str, kind: str, name: str, deadline: Deadline) -> set[str]:
    """The API gives no keys without their values, which go no further than this."""
    found = client.get(resource_path(f"{kind.lower()}s", namespace, name), deadline)
    return {*(found.get("data") or {}), *(found.get("binaryData") or {})}


def imported_names(client: Client, pod: Pod, request: Request, deadline: Deadline) -> set[str]:
    """The variables that the target's `envFrom` sets. Secrets are never read, so assume the worst of those."""
    if not request.target_env:
        return set()
    names = set()
    for source in pod.spec_of(target_name(pod, request)).get("envFrom") or []:
        keys = None
        if reference := source.get("configMapRef"):
            try:
                keys = client.get(resource_path("configmaps", pod.namespace, reference["name"]), deadline).get(
                    "data", {}
                )
            except ApiError as error:
                keys = {} if error.status == 404 else None
        prefix = source.get("prefix", "")
        names |= {prefix + key for key in (["LD_PRELOAD"] if keys is None else keys)}
    return names
