"""Reading the pod that the user named, and if there is none, saying which was probably meant."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import DeadlineExceeded
from kubectl_safedebug.base.text import nearest
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.errors import ApiError, NoSuchPod
from kubectl_safedebug.kube.paths import resource_path
from kubectl_safedebug.kube.pods import read_pod
from kubectl_safedebug.model.pod import Json, Pod

_SECONDS, _MOST_PODS = 2, 2000
_WORKLOADS = {"ReplicaSet": "rs", "StatefulSet": "sts", "DaemonSet": "ds", "Job": "job"}


def read_named_pod(client: Client, namespace: str, name: str, deadline: Deadline) -> Pod:
    try:
        return read_pod(client, namespace, name, deadline)
    except NoSuchPod as error:
        with suppress(ApiError, DeadlineExceeded):
            found = client.pages(resource_path("pods", namespace), deadline.within(_SECONDS), metadata_only=True)
            if meant := probably_meant(name, (each["metadata"] for each in islice(found, _MOST_PODS))):
                error.fix = f"Did you mean {meant}? Otherwise check -n and --context."
        raise


def probably_meant(name: str, pods: Iterable[Json]) -> str | None:
    """A pod or its workload. `pods` are their metadata."""
    targets: dict[str, str] = {}
    for metadata in pods:
        targets[metadata["name"]] = metadata["name"]
        if workload := _workload(metadata):
            targets.setdefault(workload.partition("/")[2], workload)
    begun = min((each for each in targets if each.startswith(name)), key=lambda each: (len(each), each), default=None)
    return targets.get(begun or nearest(name, targets) or "")


def _workload(metadata: Json) -> str | None:
    owner = next((each for each in metadata.get("ownerReferences") or [] if each.get("kind") in _WORKLOADS), None)
    if owner is None:
        return None
    if owner["kind"] == "ReplicaSet" and (suffix := (metadata.get("labels") or {}).get("pod-template-hash")):
        return f"deploy/{owner['name'].removesuffix(f'-{suffix}')}"
    return f"{_WORKLOADS[owner['kind']]}/{owner['name']}"
