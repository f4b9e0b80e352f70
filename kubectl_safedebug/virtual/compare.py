"""How a container differs from another: on the host from the one that was asked for, or in privilege from the target.

Every syncer rewrites `env` and `envFrom`. The host admitted the target, so only an excess in the fields that Pod
Security judges is in doubt.
"""

import json

from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.plan.identity.user import effective_context, own_context
from kubectl_safedebug.plan.target import default_container

_HOSTS_FILE_VOLUME = "vcluster-rewrite-hosts"
_CONFINEMENT = {"seccompProfile": "seccomp", "appArmorProfile": "AppArmor"}


def differences(asked: Json, arrived: Json) -> list[str]:
    found = []
    for key in ("image", "targetContainerName", "stdin", "tty"):
        found += _changed(key, asked.get(key) or None, arrived.get(key) or None)
    # A command's words may hold a secret.
    found += [f"{key} was changed" for key in ("command", "args") if (asked.get(key) or []) != (arrived.get(key) or [])]
    ours, theirs = _mounts(asked), _mounts(arrived)
    for path in sorted(ours.keys() | theirs.keys()):
        found += _changed(f"the mount at {path}", ours.get(path), theirs.get(path))
    ours, theirs = _security(asked), _security(arrived)
    for key in sorted(ours.keys() | theirs.keys()):
        found += _changed(f"securityContext.{key}", ours.get(key), theirs.get(key))
    return [f"{asked['name']}: {text}" for text in found]


def dropped_target(spec: Json) -> str:
    """The one difference that shows without a look at the host."""
    (text,) = differences(spec, spec | {"targetContainerName": None})
    return text


def _changed(what: str, asked: object, arrived: object) -> list[str]:
    if asked == arrived:
        return []
    if arrived is None:
        return [f"{what} ({_shown(asked)}) was dropped"]
    if asked is None:
        return [f"{what} ({_shown(arrived)}) was added"]
    return [f"{what} is {_shown(arrived)}, not {_shown(asked)}"]


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _mounts(spec: Json) -> Json:
    return {
        mount["mountPath"]: mount["name"] + (", read-only" if mount.get("readOnly") else "")
        for mount in spec.get("volumeMounts") or []
        if mount["name"] != _HOSTS_FILE_VOLUME
    }


def _security(spec: Json) -> Json:
    """The securityContext without the empty values that an API server leaves out."""
    context = dict(spec.get("securityContext") or {})
    for key, names in (context.pop("capabilities", None) or {}).items():
        context[f"capabilities.{key}"] = sorted(names or [])
    return {key: value for key, value in context.items() if value not in (None, [], {})}


def excess(pod: Pod, spec: Json, target: str | None) -> list[str]:
    """With no target, the pod's default container is the measure."""
    theirs = effective_context(pod, own_context(pod, target or default_container(pod)))
    ours = effective_context(pod, spec.get("securityContext") or {})
    if theirs.get("privileged"):
        return []
    if ours.get("privileged"):
        return ["privileged mode"]
    return _capabilities(ours, theirs) + _user(ours, theirs) + _confinement(ours, theirs)


def _listed(context: Json, key: str) -> set[str]:
    return set((context.get("capabilities") or {}).get(key) or [])


def _capabilities(ours: Json, theirs: Json) -> list[str]:
    found = [] if "ALL" in _listed(theirs, "add") else sorted(_listed(ours, "add") - _listed(theirs, "add"))
    if "ALL" not in _listed(ours, "drop") and _listed(theirs, "drop") - _listed(ours, "drop"):
        found.append("capabilities that the target drops")
    if theirs.get("allowPrivilegeEscalation") is False and ours.get("allowPrivilegeEscalation") is not False:
        found.append("privilege escalation")
    return found


def _user(ours: Json, theirs: Json) -> list[str]:
    if theirs.get("runAsNonRoot"):
        may_be_root = not ours.get("runAsNonRoot") or ours.get("runAsUser") == 0
    else:
        may_be_root = bool(theirs.get("runAsUser")) and not (ours.get("runAsUser") or ours.get("runAsNonRoot"))
    return ["the right to run as root"] if may_be_root else []


def _confinement(ours: Json, theirs: Json) -> list[str]:
    found = []
    for key, title in _CONFINEMENT.items():
        mine, measure = ((context.get(key) or {}).get("type") for context in (ours, theirs))
        confined = measure not in (None, "Unconfined")
        if (mine == "Unconfined" != measure) or (mine is None and confined):
            found.append(f"no {title} profile")
    if ours.get("seLinuxOptions") and ours["seLinuxOptions"] != theirs.get("seLinuxOptions"):
        found.append("other SELinux options")
    if ours.get("procMount") == "Unmasked" != theirs.get("procMount"):
        found.append("an unmasked /proc")
    return found
