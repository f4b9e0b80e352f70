"""Two small pods that make the runtime tell an image's entrypoint, which no Kubernetes API does.

In the first the program cannot be started, and the error names it. In the second a script lies in that program's place,
and reports the arguments that it gets. Neither has the application's variables, volumes or token.
"""

import posixpath
import re

from kubectl_safedebug.keeper.marks import SESSION_LABEL
from kubectl_safedebug.keeper.own_image import FOLDER, TOOLS_SHELL
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.created.own_image import MOUNT, least_privilege, tools_container, tools_volume

CONTAINER = "entrypoint"
ARGUMENTS = "safedebug-arguments"
"""Stands for the spec's `args`, which take the place of the image's CMD."""

_EMPTY = "/.safedebug-empty/a/b/c"
"""As PATH and working directory it makes a name that is not absolute fail, and so appear as the image has it."""
_SEPARATOR, _END = "\x1f", "safedebug-end"
_REPORTER = f"#!{TOOLS_SHELL}\nprintf '%s\\037' \"$@\" {_END} >/dev/termination-log\n"
_NAMED = re.compile(
    r'exec: "(?P<runc>[^"\\]+)": |^exec (?P<kernel>/.+): [a-z ]+$|'
    r"(?:executable file|exec container process[^`]*|the path) `(?P<crun>[^`]+)`",
    re.MULTILINE,
)
_PLACEMENT = ("imagePullSecrets", "serviceAccountName", "nodeName", "nodeSelector", "tolerations", "runtimeClassName")
_SMALL = {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "500m", "memory": "128Mi"}}
_NO_SIDECAR = {"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"}
_SECONDS = 300


def naming_pod(copy: Pod, original: Pod, name: str) -> Json:
    # Linux starts no program with a variable of over 32 pages. The kubelet expands these to 256 KiB.
    env = {"A": "." * 64, "B": "$(A)" * 64, "C": "$(B)" * 64}
    return _pod(copy, original, name, "name", env, {}, {})


def program_in(message: str) -> str | None:
    found = _NAMED.search(message)
    return found[str(found.lastgroup)].removeprefix(f"{_EMPTY}/") if found else None


def reporting_pod(copy: Pod, original: Pod, name: str, program: str, request: Request) -> Json:
    tools = tools_container(copy, name, request, f"{FOLDER}/reporter", _REPORTER) | {"resources": _SMALL}
    in_its_place = MOUNT | {"subPath": "reporter", "mountPath": posixpath.normpath(posixpath.join(_EMPTY, program))}
    spec = {"initContainers": [tools], "volumes": [tools_volume()]}
    return _pod(copy, original, name, "args", {"LD_PRELOAD": ""}, {"volumeMounts": [MOUNT, in_its_place]}, spec)


def entrypoint_in(program: str, message: str) -> list[str] | None:
    """None if the report was cut, as one of over 4 KiB is."""
    *words, end = message.removesuffix(_SEPARATOR).split(_SEPARATOR)
    whole = end == _END and len(message.encode()) < 4096
    return [program, *(word for word in words if word != ARGUMENTS)] if whole else None


def _pod(copy: Pod, original: Pod, name: str, part: str, env: Json, fields: Json, more: Json) -> Json:
    session, own = copy.labels[SESSION_LABEL], copy.spec_of(name)
    container: Json = {
        "name": CONTAINER,
        "image": own.get("image"),
        "imagePullPolicy": own.get("imagePullPolicy"),
        **({"args": [ARGUMENTS]} if original.spec_of(name).get("args") else {}),
        "env": [{"name": key, "value": value} for key, value in (env | {"PATH": _EMPTY}).items()],
        "workingDir": _EMPTY,
        "resources": _SMALL,
        "securityContext": least_privilege(copy, name),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    spec = {key: copy.spec[key] for key in _PLACEMENT if key in copy.spec} | {
        "containers": [container | fields],
        "affinity": {"nodeAffinity": _node_affinity(copy, original)},
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "restartPolicy": "Never",
        "activeDeadlineSeconds": _SECONDS,
        "terminationGracePeriodSeconds": 1,
    }
    metadata = {
        "name": f"{copy.name[:40].rstrip('.-')}-entrypoint-{part}-{session}",
        "namespace": copy.namespace,
        "labels": {SESSION_LABEL: session},
        "annotations": _NO_SIDECAR,
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec | more}


def _node_affinity(copy: Pod, original: Pod) -> Json:
    """The original's node has the image."""
    affinity: Json = (copy.spec.get("affinity") or {}).get("nodeAffinity") or {}
    there = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [original.node]}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": there}]}
    return affinity | preferred if original.node else affinity
