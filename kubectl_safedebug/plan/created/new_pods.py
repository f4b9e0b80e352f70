"""The pods that we create, before our containers are put in: a copy of a pod, or one on a node."""

import copy
import json
import re
from collections.abc import Iterator

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.keeper.marks import REPLACES_ANNOTATION, SESSION_LABEL, whole_seconds
from kubectl_safedebug.model.pod import Json, Pod, without
from kubectl_safedebug.model.request import Request

HOST_ROOT = {"name": "host-root", "mountPath": "/host"}
_PROBES = {"livenessProbe": "keep_liveness", "readinessProbe": "keep_readiness", "startupProbe": "keep_startup"}
_KEPT = "kubectl-safedebug/original-"
_FIELD = re.compile(r"metadata\.(labels|annotations)(?:\['(.*)'\])?")
_SAYS_NO = ("false", "disabled")


def pod_copy(original: Pod, request: Request, session: str, *, images_only: bool = False) -> Json:
    spec = copy.deepcopy(original.spec)
    spec.pop("ephemeralContainers", None)
    if not request.same_node:
        spec.pop("nodeName", None)
    _set_images(spec, original, request)
    # kubectl's legacy profile drops the labels and nothing else, whatever the --keep flags say.
    legacy = request.profile == "legacy"
    # With no debug container, kubectl applies no profile at all.
    as_it_was = legacy or images_only
    if not as_it_was:
        _drop_probes(spec, request)
    if not (legacy or request.keep_init_containers):
        spec.pop("initContainers", None)
    if request.share_processes is not None:
        spec["shareProcessNamespace"] = request.share_processes
    elif not (as_it_was or spec.get("hostPID")):
        spec.setdefault("shareProcessNamespace", True)
    labels = original.labels if request.keep_labels and not legacy else opt_outs(original.labels)
    annotations = original.annotations if request.keep_annotations or as_it_was else opt_outs(original.annotations)
    annotations = {
        key: value
        for key, value in annotations.items()
        if key != REPLACES_ANNOTATION and not key.startswith("kubernetes.io/config.")
    }
    if request.replace:
        annotations[REPLACES_ANNOTATION] = original.name
    else:
        _end_by_itself(spec, request)
    manifest = _manifest(str(request.copy_to), original.namespace, session, labels, annotations, spec)
    keep_downward_api(original, manifest)
    return manifest


def node_pod(node: str, namespace: str, request: Request, session: str, profile: str) -> Json:
    spec: Json = {"containers": [], "nodeName": node, "tolerations": [{"operator": "Exists"}]}
    _end_by_itself(spec, request)
    if profile not in ("baseline", "restricted"):
        spec |= {"hostNetwork": True, "hostPID": True, "hostIPC": True}
    if profile in ("legacy", "general", "sysadmin"):
        spec["volumes"] = [{"name": HOST_ROOT["name"], "hostPath": {"path": "/"}}]
    name = f"node-debugger-{node[:200].rstrip('.-')}-{session}"
    return _manifest(name, namespace, session, {"app.kubernetes.io/managed-by": "kubectl-safedebug"}, {}, spec)


def with_containers(manifest: Json, containers: list[Json]) -> Json:
    """A container with the name of one that is there takes its place. The others go last, in order."""
    spec = dict(manifest["spec"])
    unplaced = {container["name"]: _never_restarted(container, spec) for container in containers}
    for key in ("initContainers", "containers"):
        if key in spec:
            spec[key] = [unplaced.pop(container["name"], container) for container in spec[key]]
    spec["containers"] += unplaced.values()
    if containers:
        # A keeper that has ended must stay ended.
        spec["restartPolicy"] = "Never"
    return manifest | {"spec": spec}


def writable_claims(pod: Pod) -> list[str]:
    """The persistent volume claims that the pod's containers may write to."""
    mounts = [mount for each in pod.own_containers for mount in each.get("volumeMounts") or []]
    mounts += [device for each in pod.containers for device in each.get("volumeDevices") or []]
    written = {mount["name"] for mount in mounts if not mount.get("readOnly")}
    claims = (
        volume.get("persistentVolumeClaim") for volume in pod.spec.get("volumes") or [] if volume["name"] in written
    )
    return [claim["claimName"] for claim in claims if claim and not claim.get("readOnly")]


def _never_restarted(container: Json, spec: Json) -> Json:
    """A container's own restart policy beats the pod's. An init container without one may have no probe or hook."""
    dropped = ["restartPolicy", "restartPolicyRules"]
    if any(each["name"] == container["name"] for each in spec.get("initContainers") or []):
        dropped += [*_PROBES, "lifecycle"]
    return without(container, *dropped)


def _manifest(name: str, namespace: str, session: str, labels: Json, annotations: Json, spec: Json) -> Json:
    metadata = {"name": name, "namespace": namespace, "labels": labels | {SESSION_LABEL: session}}
    if annotations:
        metadata["annotations"] = annotations
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _end_by_itself(spec: Json, request: Request) -> None:
    spec |= {"restartPolicy": "Never", "activeDeadlineSeconds": whole_seconds(request.ttl)}


def _set_images(spec: Json, original: Pod, request: Request) -> None:
    names = [container["name"] for container in original.containers + original.init_containers]
    if unknown := [name for name in request.set_image if name not in ("*", *names)]:
        raise SafedebugError(
            "no-such-container",
            f"--set-image names {unknown[0]}, and pod {original.name} has no such container.",
            f"Use * or one of: {', '.join(names)}.",
        )
    for container in spec["containers"]:
        container["image"] = request.set_image.get(container["name"], request.set_image.get("*", container["image"]))
    for container in spec.get("initContainers") or []:
        container["image"] = request.set_image.get(container["name"], container["image"])


def _drop_probes(spec: Json, request: Request) -> None:
    for container in spec["containers"]:
        for probe, flag in _PROBES.items():
            if not getattr(request, flag):
                container.pop(probe, None)


def opt_outs(values: dict[str, str]) -> dict[str, str]:
    """What injectors must obey in a copy too: `sidecar.istio.io/inject: "false"`, `linkerd.io/inject: disabled`."""
    return {key: value for key, value in values.items() if key.endswith("inject") and value.lower() in _SAYS_NO}


def keep_downward_api(original: Pod, manifest: Json) -> None:
    """A copy loses labels that its application may read. It reads an annotation of ours, which no selector matches."""
    metadata, names = manifest["metadata"], dict[str, str]()
    for reference in _field_references(Pod(manifest)):
        if not (found := _FIELD.fullmatch(path := reference.get("fieldPath", ""))):
            continue
        theirs, ours, key = original.metadata.get(found[1]) or {}, metadata.get(found[1]) or {}, found[2]
        if key is None:
            lines = (f"{name}={json.dumps(theirs[name], ensure_ascii=False)}" for name in sorted(theirs))
            value = "\n".join(lines)
        elif (value := theirs.get(key, "")) == ours.get(key, "") and not key.startswith(_KEPT):
            continue
        name = names.setdefault(path, f"{_KEPT}{len(names) + 1}")
        metadata.setdefault("annotations", {})[name] = value
        reference["fieldPath"] = f"metadata.annotations['{name}']"


def _field_references(pod: Pod) -> Iterator[Json]:
    holders = [entry.get("valueFrom") for each in pod.own_containers for entry in each.get("env") or []]
    for volume in pod.spec.get("volumes") or []:
        for source in (volume, *((volume.get("projected") or {}).get("sources") or [])):
            holders += (source.get("downwardAPI") or {}).get("items") or []
    return (holder["fieldRef"] for holder in holders if holder and holder.get("fieldRef"))
