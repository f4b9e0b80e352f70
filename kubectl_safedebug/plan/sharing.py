"""What our containers borrow from the target: its variables and its volumes."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass, field

from kubectl_safedebug.base.errors import SafedebugError, UsageError
from kubectl_safedebug.keeper.marks import PREFIX
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Request

STANDARD_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/busybox"
BREAKS_OUR_SHELL = frozenset(
    {"PATH", "LD_PRELOAD", "LD_LIBRARY_PATH", "LD_AUDIT", "ENV", "BASH_ENV", "IFS", "SHELLOPTS", "BASHOPTS"}
)
_HOLDS_OUR_SHELL = frozenset(
    {"/", "/bin", "/sbin", "/lib", "/lib64", "/usr", "/usr/bin", "/usr/sbin", "/usr/lib", "/proc", "/dev"}
)


@dataclass
class Shared:
    env: list[Json] = field(default_factory=list)
    env_from: list[Json] = field(default_factory=list)
    mounts: list[Json] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def parse_mount(text: str) -> Json:
    volume, path, *mode = [*text.split(":"), ""] if ":" not in text else text.split(":")
    if not volume or not path.startswith("/") or mode not in ([], ["rw"], ["ro"]):
        raise UsageError(f"--mount {text!r} is not VOLUME:PATH[:rw].", "Use an absolute path, such as data:/mnt/data.")
    if posixpath.normpath(path) in _HOLDS_OUR_SHELL:
        raise UsageError(f"A volume at {path} would hide the image's own tools.", "Mount it elsewhere, such as /mnt.")
    return {"name": volume, "mountPath": path, "readOnly": mode != ["rw"]}


def share(pod: Pod, source: str | None, request: Request, imported_names: Collection[str]) -> Shared:
    """`imported_names` are the variables that the target's `envFrom` may set."""
    shared = Shared(mounts=[_chosen_mount(pod, text) for text in request.mounts])
    container = pod.spec_of(source)
    if container and request.target_env:
        _share_env(container, imported_names, shared)
    if container and request.target_mounts:
        _share_mounts(container, shared)
    return shared


def _chosen_mount(pod: Pod, text: str) -> Json:
    mount = parse_mount(text)
    volumes = [volume["name"] for volume in pod.spec.get("volumes") or []]
    if mount["name"] not in volumes:
        raise SafedebugError(
            "no-such-volume",
            f"Pod {pod.name} has no volume {mount['name']}.",
            f"Its volumes are: {', '.join(volumes) or 'none'}.",
        )
    return mount


def _share_env(container: Json, imported_names: Collection[str], shared: Shared) -> None:
    shared.env_from = container.get("envFrom") or []
    harmful = set(BREAKS_OUR_SHELL.intersection(imported_names))
    # One key cannot be left out of envFrom, but env wins over it.
    shared.env = [{"name": name, "value": STANDARD_PATH if name == "PATH" else ""} for name in sorted(harmful)]
    for entry in container.get("env") or []:
        if entry["name"] in BREAKS_OUR_SHELL:
            harmful.add(entry["name"])
        elif resource := (entry.get("valueFrom") or {}).get("resourceFieldRef"):
            # With no container named, this would mean ours, which has no resources.
            named = {"containerName": container["name"]} | resource
            shared.env.append({"name": entry["name"], "valueFrom": {"resourceFieldRef": named}})
        elif not entry["name"].startswith(PREFIX):
            shared.env.append(entry)
    if harmful:
        shared.skipped.append(f"Not copying {', '.join(sorted(harmful))} from the target: it could break our shell.")


def _share_mounts(container: Json, shared: Shared) -> None:
    chosen = {mount["mountPath"] for mount in shared.mounts}
    for mount in container.get("volumeMounts") or []:
        path = mount["mountPath"]
        if mount.get("subPath") or mount.get("subPathExpr"):
            reason = "an ephemeral container cannot mount a subPath"
        elif posixpath.normpath(path) in _HOLDS_OUR_SHELL:
            reason = "it would hide the image's own tools"
        else:
            if path not in chosen:
                shared.mounts.append({"name": mount["name"], "mountPath": path, "readOnly": True})
            continue
        shared.skipped.append(f"Not mounting {mount['name']} at {path}: {reason}. Read it at $TARGET_ROOT{path}.")
    for device in container.get("volumeDevices") or []:
        shared.skipped.append(f"Not mounting {device['name']}: it is a block device.")
