"""Our containers' variables and volumes: those that they borrow from the target, and those of --env.

Anyone may read a spec, so the values of --env go to the keeper, unless only the spec can serve.
"""

import json
import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from kubectl_safedebug.base.errors import SafedebugError, UsageError
from kubectl_safedebug.base.text import KI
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
_SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SHELLS_OWN = re.compile(
    r"_|E?UID|PPID|GROUPS|S?RANDOM|SECONDS|LINENO|OPTIND|HISTCMD|DIRSTACK|FUNCNAME|SHELLOPTS|EPOCH(REALTIME|SECONDS)"
    r"|BASH(OPTS|PID|_(ALIASES|ARGC|ARGV|CMDS|COMMAND|LINENO|SOURCE|SUBSHELL|VERSINFO))"
)
"""bash or dash would refuse these, or replace their values."""
_MOST_BYTES = 128 * KI - 1
"""Linux starts no program with a longer NAME=VALUE. It bounds their sum too, which takes the application's memory."""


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


def in_spec(request: Request, existing: Json) -> dict[str, str]:
    """Those that must be in the debug container's spec. `existing` is a copy's own container."""
    # A dry run prints its specs.
    values = {name: value and "<redacted>" if request.dry_run else value for name, value in request.env.items()}
    if request.runs_direct:
        return values
    # Only the kubelet can put a value in place of $(NAME).
    expanded = json.dumps([request.custom, *map(existing.get, ("command", "args", "volumeMounts"))])
    return {name: value for name, value in values.items() if f"$({name})" in expanded}


def for_keeper(request: Request) -> dict[str, str]:
    """As in kubectl, --custom wins over --env."""
    custom = {entry["name"] for entry in (request.custom or {}).get("env") or []}
    return {name: value for name, value in request.env.items() if name not in custom and not request.runs_direct}


def check_for_keeper(request: Request) -> None:
    given = for_keeper(request)
    for name in given:
        if not _SHELL_NAME.fullmatch(name) or _SHELLS_OWN.fullmatch(name):
            raise UsageError(
                f"--env cannot set {name!r}, since not every shell can pass that name on.",
                "If its value is no secret, put `env NAME=VALUE` before your command.",
            )
    if sum(len(f"{name}={value}".encode()) for name, value in given.items()) > _MOST_BYTES:
        raise UsageError("The variables of --env take 128 KiB or more.", "Send a file with --push instead.")


def exposure_warning(container: str, names: tuple[str, ...], *, direct: bool) -> str:
    why, fix = "it is direct", "Keep secrets out of --env here"
    if not direct:
        why, fix = "its spec refers to them as $(NAME)", "Give a secret another name"
    return (
        f"The values of --env {', '.join(names)} go into the spec of {container}, since {why}. "
        f"Whoever may read the pod can see them for as long as it exists. {fix}."
    )
