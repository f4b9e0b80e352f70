"""A copy's own container as the debug container: `start-app` for it, and tools if its image has no shell.

No Kubernetes API tells an image's entrypoint, so two small pods make the runtime tell it. In the first the program
cannot be started, and the error names it. In the second a script lies in that program's place, and reports the
arguments that it gets. Neither has the application's variables, volumes or token.
"""

import copy
import posixpath
import re
import shlex
from collections.abc import Sequence

from kubectl_safedebug.base.text import MI
from kubectl_safedebug.keeper import own_image
from kubectl_safedebug.keeper.marks import KEEPER_COMMAND, SESSION_LABEL, literal
from kubectl_safedebug.keeper.own_image import FOLDER, SHELL_VARIABLE, TOOLS_CONTAINER, TOOLS_SHELL, WORD_VARIABLE
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import DEFAULT_IMAGE, Request
from kubectl_safedebug.plan.containers import PlannedContainer
from kubectl_safedebug.plan.created import new_pods
from kubectl_safedebug.plan.identity.security import SPARE_UID, profile_context
from kubectl_safedebug.plan.limits import pod_limits
from kubectl_safedebug.plan.plans import Plan

MOUNT = {"name": "safedebug-files", "mountPath": FOLDER}
_TOOLS_ROOM = 2048 * MI
_INHERITED = ("runAsGroup", "seLinuxOptions", "appArmorProfile")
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


def entered(plan: Plan, original: Pod) -> PlannedContainer | None:
    """The copy's own container, if it gets a keeper."""
    own = (each for each in plan.containers if plan.manifest and original.uid and original.container(each.name))
    return next((each for each in own if not each.marks.direct), None)


def spec_words(original: Pod, name: str) -> list[str]:
    container = original.spec_of(name)
    return [*container.get("command", []), *container.get("args", [])]


def asks_for_entrypoint(original: Pod, name: str, request: Request) -> bool:
    """A single command that does not name `start-app` is spared the wait."""
    wanted = not request.command or any("start-app" in word for word in request.command)
    return wanted and not original.spec_of(name).get("command")


def foreseen(plan: Plan, original: Pod, request: Request) -> tuple[str, ...]:
    """What a dry run cannot show of a real run."""
    if not (own := entered(plan, original)):
        return ()
    tools = (
        f"If the image of {own.name} has no shell, the copy is made again, with the tools of {tools_image(request)}."
    )
    asks = "Two short-lived pods would ask for its entrypoint."
    return (f"{tools} {asks}" if asks_for_entrypoint(original, own.name, request) else tools,)


def shown_command(original: Pod, name: str, entrypoint: Sequence[str] | None) -> str:
    """With `$(NAME)` as the spec has it, since its value may be a secret."""
    return shlex.join([*(("ENTRYPOINT",) if entrypoint is None else entrypoint), *spec_words(original, name)])


def with_start_app(plan: Plan, original: Pod, container: PlannedContainer) -> Plan:
    words = enumerate(spec_words(original, container.name), 1)
    env = [*container.spec["env"], *({"name": f"{WORD_VARIABLE}{n}", "value": word} for n, word in words)]
    spec = container.spec | {"env": env, "volumeMounts": [*container.spec.get("volumeMounts", []), MOUNT]}
    return _started_by(plan, container._replace(spec=spec), "sh", MI)


def with_tools(plan: Plan, container: PlannedContainer, request: Request) -> list[Plan]:
    """Candidates for a plan that has `start-app`."""
    # A library made for the application's libc could keep every tool from starting. `start-app` gives it back.
    renamed = {"name": own_image.PRELOAD_VARIABLE}
    env = [each | renamed if each["name"] == "LD_PRELOAD" else each for each in container.spec["env"]]
    env += [{"name": "LD_PRELOAD", "value": ""}] if env != container.spec["env"] else []
    plan = _started_by(plan, container._replace(spec=container.spec | {"env": env}), TOOLS_SHELL, _TOOLS_ROOM)
    pod = Pod(plan.manifest or {})
    tools = tools_container(pod, container.name, request)
    variants = [tools]
    if limit := int(pod_limits(pod).disk):
        # The volume counts against the pod's storage limit, which the greatest limit of an init container raises.
        sizes = {"requests": {"ephemeral-storage": "1Mi"}, "limits": {"ephemeral-storage": str(limit + _TOOLS_ROOM)}}
        variants.insert(0, tools | {"resources": sizes})
    specs = (pod.spec | {"initContainers": [each, *pod.init_containers]} for each in variants)
    return [plan._replace(manifest=pod.raw | {"spec": spec}) for spec in specs]


def tools_image(request: Request) -> str:
    return request.default_image or DEFAULT_IMAGE


def tools_container(pod: Pod, name: str, request: Request, *then: str) -> Json:
    return {
        "name": TOOLS_CONTAINER,
        "image": tools_image(request),
        **({"imagePullPolicy": request.image_pull_policy} if request.image_pull_policy else {}),
        "command": [literal(word) for word in own_image.copy_tools(*then)],
        "securityContext": least_privilege(pod, name),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [MOUNT],
    }


def tools_volume(size: int = _TOOLS_ROOM) -> Json:
    return {"name": MOUNT["name"], "emptyDir": {"sizeLimit": f"{size // MI}Mi"}}


def least_privilege(pod: Pod, name: str) -> Json:
    """As that container's user where the spec names one, since a policy may allow no other."""
    own = (pod.spec.get("securityContext") or {}) | (pod.spec_of(name).get("securityContext") or {})
    context = profile_context("restricted", {}) | {key: own[key] for key in _INHERITED if key in own}
    return context | {"runAsUser": own.get("runAsUser") or SPARE_UID, "readOnlyRootFilesystem": True}


def _started_by(plan: Plan, container: PlannedContainer, shell: str, room: int) -> Plan:
    env = [each for each in container.spec["env"] if each["name"] != SHELL_VARIABLE]
    spec = container.spec | {"env": [*env, {"name": SHELL_VARIABLE, "value": shell}]}
    spec["command"] = [literal(word) for word in (*own_image.launcher(spec), *KEEPER_COMMAND)]
    pod = Pod(copy.deepcopy(plan.manifest or {}))
    # The manifest's container may have been amended, so only these fields are taken over.
    changed = {key: spec[key] for key in ("command", "env", "volumeMounts")}
    manifest = new_pods.with_containers(pod.raw, [(pod.spec_of(container.name)) | changed])
    others = [each for each in pod.spec.get("volumes") or [] if each["name"] != MOUNT["name"]]
    manifest["spec"]["volumes"] = [*others, tools_volume(room)]
    containers = tuple(each._replace(spec=spec) if each.name == container.name else each for each in plan.containers)
    return plan._replace(containers=containers, manifest=manifest)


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
