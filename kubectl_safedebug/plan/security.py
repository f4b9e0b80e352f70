"""Security contexts: kubectl's profiles, and the candidates that `auto` offers to the dry run."""

import copy
import re
from dataclasses import dataclass

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.model.pod import Json, Pod

SPARE_UID = 65532
"""For a container that must not be root, when nothing says who it should be."""

_ADDED = {"general": ["SYS_PTRACE"], "netadmin": ["NET_ADMIN", "NET_RAW"]}
_CONFINEMENT = ("seccompProfile", "appArmorProfile", "seLinuxOptions")


@dataclass(frozen=True)
class Privilege:
    context: Json
    description: str


def parse_run_as(text: str) -> tuple[int, int | None]:
    found = re.fullmatch(r"([0-9]{1,10})(?::([0-9]{1,10}))?", text)
    if not found or any(int(number or 0) >= 2**31 for number in found.groups()):
        raise UsageError(f"--run-as {text!r} is not UID or UID:GID.", "Use numbers, such as 1000:1000.")
    return int(found[1]), int(found[2]) if found[2] else None


def named_profile(profile: str, pod: Pod, target: str | None, run_as: str | None, *, node: bool = False) -> Privilege:
    context = _runnable(_with_user(profile_context(profile, {}, node=node), pod, run_as), pod, target)
    return Privilege(context, profile + (f", as {_who(context)}" if "runAsUser" in context else ""))


def existing_container(profile: str, pod: Pod, name: str, run_as: str | None) -> Privilege:
    """A copy's own container keeps its context, unless a profile or --run-as changes it."""
    context = _with_user(profile_context(profile, _own_context(pod, name)), pod, run_as)
    if profile == "restricted":
        context = _runnable(context, pod, name)
    return Privilege(context, "auto: the container's own" if profile == "auto" else profile)


def profile_context(profile: str, existing: Json, *, node: bool = False) -> Json:
    if profile == "restricted":
        return _restricted()
    if profile == "baseline" or (profile == "general" and node):
        return {}
    context = copy.deepcopy(existing)
    if profile == "sysadmin":
        context["privileged"] = True
    if profile in _ADDED:
        capabilities = context.setdefault("capabilities", {})
        capabilities["add"] = [*capabilities.get("add", []), *_ADDED[profile]]
    return context


def auto_candidates(pod: Pod, target: str | None, run_as: str | None, *, cautious: bool) -> list[Privilege]:
    """Most useful first. `cautious` is for a virtual cluster whose host cannot be asked: one refusal may be fatal."""
    measure = target or pod.containers[0]["name"]
    own = _own_context(pod, measure)
    may_add = not (cautious or pod.spec.get("hostPID"))
    uid, gid = parse_run_as(run_as) if run_as else identity(pod, measure if cautious else target)
    non_root = _non_root(pod, own, uid or SPARE_UID, gid if uid else None)
    if uid and (run_as or gid is not None):
        candidates = [non_root]
    elif run_as:
        candidates = _root(gid, with_ptrace=may_add)
    elif uid == 0 and gid is not None:
        candidates = [_like_root_target(own, gid, may_add), non_root]
    elif _pod_context(pod).get("runAsNonRoot") or (cautious and (uid or own.get("runAsNonRoot"))):
        candidates = [non_root]
    elif cautious:
        candidates = [_like_root_target(own, None, may_add), non_root]
    else:
        candidates = [*_root(None, with_ptrace=may_add and target is not None), non_root]
    return [Privilege(context, f"auto: {_describe(context)}") for context in candidates]


def identity(pod: Pod, name: str | None) -> tuple[int | None, int | None]:
    """An image's own USER is in the status on few runtimes, so either number may be unknown."""
    reported = ((pod.container_status(name or "") or {}).get("user") or {}).get("linux") or {}
    declared = _pod_context(pod) | _own_context(pod, name)
    return reported.get("uid", declared.get("runAsUser")), reported.get("gid", declared.get("runAsGroup"))


def _pod_context(pod: Pod) -> Json:
    return pod.spec.get("securityContext") or {}


def _own_context(pod: Pod, name: str | None) -> Json:
    return (pod.container(name or "") or {}).get("securityContext") or {}


def _restricted() -> Json:
    return {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }


def _user(uid: int, gid: int | None) -> Json:
    return {"runAsUser": uid} | ({} if gid is None else {"runAsGroup": gid})


def _non_root(pod: Pod, own: Json, uid: int, gid: int | None) -> Json:
    context = _restricted() | _user(uid, gid)
    confinement = {key: value for key in _CONFINEMENT if (value := own.get(key) or _pod_context(pod).get(key))}
    return context | {key: value for key, value in confinement.items() if value.get("type") != "Unconfined"}


def _root(gid: int | None, *, with_ptrace: bool) -> list[Json]:
    plain = _user(0, gid) | {"runAsNonRoot": False}
    return [plain | {"capabilities": {"add": ["SYS_PTRACE"]}}, plain] if with_ptrace else [plain]


def _like_root_target(own: Json, gid: int | None, may_add: bool) -> Json:
    """Reading a process's files takes all of its capabilities, or SYS_PTRACE."""
    context = {key: own[key] for key in (*_CONFINEMENT, "allowPrivilegeEscalation") if key in own}
    theirs = own.get("capabilities") or {}
    added = ["SYS_PTRACE"] if own.get("privileged") else theirs.get("add")
    capabilities = {key: value for key, value in (("add", may_add and added), ("drop", theirs.get("drop"))) if value}
    if capabilities:
        context["capabilities"] = capabilities
    return context if gid is None else context | _root(gid, with_ptrace=False)[0]


def _with_user(context: Json, pod: Pod, run_as: str | None) -> Json:
    if run_as is None:
        return context
    uid, gid = parse_run_as(run_as)
    forbids_root = (_pod_context(pod) | context).get("runAsNonRoot")
    return context | _user(uid, gid) | ({"runAsNonRoot": False} if uid == 0 and forbids_root else {})


def _runnable(context: Json, pod: Pod, target: str | None) -> Json:
    """Under runAsNonRoot the kubelet never starts an image that runs as root or names its user, so give a number."""
    effective = _pod_context(pod) | context
    if not effective.get("runAsNonRoot") or effective.get("runAsUser"):
        return context
    uid, gid = identity(pod, target)
    return context | (_user(uid, gid) if uid else _user(SPARE_UID, None))


def _who(context: Json) -> str:
    uid, gid = context.get("runAsUser"), context.get("runAsGroup")
    if uid is None:
        return "the image's user"
    return "root" if uid == 0 and not gid else f"uid {uid}" + ("" if gid is None else f", gid {gid}")


def _describe(context: Json) -> str:
    capabilities = context.get("capabilities") or {}
    if added := capabilities.get("add"):
        return f"{_who(context)} with {', '.join(added)}"
    return f"{_who(context)}, " + ("no capabilities" if "ALL" in capabilities.get("drop", []) else "nothing added")
