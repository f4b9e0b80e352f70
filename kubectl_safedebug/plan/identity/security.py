"""Security contexts: kubectl's profiles, --run-as and --capability."""

import copy
import re
from typing import NamedTuple

from kubectl_safedebug.base.errors import SafedebugError, UsageError
from kubectl_safedebug.base.text import suggestion
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.identity.user import (
    CAPABILITIES,
    DEFAULT_CAPABILITIES,
    User,
    effective_context,
    listed,
    own_context,
    runs_as,
    user_of,
)

TARGET = "target"
"""The value of --run-as that means the user of the target's main process."""
SPARE_UID = 65532
"""For a container that must not be root, when nothing says who it should be."""

_ADDED = {"general": ["SYS_PTRACE"], "netadmin": ["NET_ADMIN", "NET_RAW"]}


class Privilege(NamedTuple):
    context: Json
    description: str
    wants_scout: bool = False
    """Whether its user is a guess, which a look at the target should replace."""


def parse_run_as(text: str) -> User:
    """`target` has no numbers yet."""
    if text == TARGET:
        return User()
    found = re.fullmatch(r"([0-9]{1,10})(?::([0-9]{1,10}))?", text)
    if not found or any(int(number or 0) >= 2**31 for number in found.groups()):
        raise UsageError(f"--run-as {text!r} is not UID or UID:GID.", "Use numbers, such as 1000:1000, or `target`.")
    return User(int(found[1]), int(found[2]) if found[2] else None)


def named_profile(
    profile: str, pod: Pod, target: str | None, run_as: str | None, seen: User | None = None, *, node: bool = False
) -> Privilege:
    theirs = runs_as(pod, target, seen)
    user = theirs if run_as == TARGET else parse_run_as(run_as) if run_as else User()
    if user.uid == 0 and profile == "restricted":
        raise SafedebugError(
            "no-identity",
            f"Container {target} runs as root, which --profile restricted does not allow us.",
            "Drop --profile, or --run-as.",
        )
    context = _runnable(_with_user(profile_context(profile, {}, node=node), pod, user), pod, theirs)
    description = profile + (f", as {user_of(context)}" if "runAsUser" in context else "")
    return Privilege(context, description, wants_scout=run_as == TARGET and not theirs.known)


def existing_container(profile: str, pod: Pod, name: str, run_as: str | None) -> Privilege:
    """A copy's own container keeps its context, unless a profile or --run-as changes it."""
    context = _with_user(profile_context(profile, own_context(pod, name)), pod, parse_run_as(run_as or TARGET))
    if profile == "restricted":
        context = _runnable(context, pod, runs_as(pod, name))
    return Privilege(context, "auto: the container's own" if profile == "auto" else profile)


def profile_context(profile: str, existing: Json, *, node: bool = False) -> Json:
    if profile == "restricted":
        return restricted()
    if profile == "baseline" or (profile == "general" and node):
        return {}
    context = copy.deepcopy(existing)
    if profile == "sysadmin":
        context["privileged"] = True
    if profile in _ADDED:
        capabilities = context.setdefault("capabilities", {})
        capabilities["add"] = [*capabilities.get("add", []), *_ADDED[profile]]
    return context


def restricted() -> Json:
    return {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }


def as_user(user: User) -> Json:
    return {key: value for key, value in (("runAsUser", user.uid), ("runAsGroup", user.gid)) if value is not None}


def _with_user(context: Json, pod: Pod, user: User) -> Json:
    forbids_root = effective_context(pod, context).get("runAsNonRoot")
    return context | as_user(user) | ({"runAsNonRoot": False} if user.uid == 0 and forbids_root else {})


def _runnable(context: Json, pod: Pod, theirs: User) -> Json:
    """Under runAsNonRoot the kubelet never starts an image that runs as root or names its user, so give a number."""
    effective = effective_context(pod, context)
    if not effective.get("runAsNonRoot") or effective.get("runAsUser"):
        return context
    return context | as_user(theirs if theirs.uid else User(SPARE_UID))


def check_capabilities(request: Request) -> None:
    if not request.capabilities:
        return
    for name in (name for name in request.capabilities if name not in CAPABILITIES):
        nearest = suggestion(name.upper().removeprefix("CAP_"), CAPABILITIES)
        raise UsageError(f"{name[:60]!r} is not a capability.", f"{nearest}Write it as NET_RAW is written.")
    wanted = ", ".join(request.capabilities)
    if request.profile == "restricted" or parse_run_as(request.run_as or "0").uid != 0:
        clash = "--profile restricted" if request.profile == "restricted" else f"--run-as {request.run_as}"
        raise UsageError(
            f"Only root can use {wanted}, and {clash} rules that out.", f"Drop {clash}, or use --run-as 0."
        )
    if request.copy_to and request.container:
        raise UsageError("--capability is for a new container, and -c may name one of the copy's own.", "Drop -c.")


def capable_roots(pod: Pod, request: Request, *, cautious: bool) -> list[Privilege]:
    """Pod Security `baseline` forbids asking for NET_RAW, and allows keeping it where the runtime grants it unasked."""
    wanted = list(dict.fromkeys(request.capabilities))
    if request.profile != "auto":
        return [with_capabilities(named_profile(request.profile, pod, None, request.run_as or "0"), request)]
    gid = parse_run_as(request.run_as or "0").gid
    root = restricted() | {"runAsNonRoot": False, "runAsUser": 0} | ({} if gid is None else {"runAsGroup": gid})
    words = f"auto: root with only {', '.join(wanted)}"
    asking = Privilege(root | {"capabilities": {"drop": ["ALL"], "add": wanted}}, words)
    if not set(wanted) <= set(DEFAULT_CAPABILITIES):
        return [asking]
    others = [name for name in DEFAULT_CAPABILITIES if name not in wanted]
    keeping = Privilege(root | {"capabilities": {"drop": others}}, f"{words}, if the runtime grants them")
    return [keeping] if cautious else [asking, keeping]


def with_capabilities(privilege: Privilege, request: Request) -> Privilege:
    """A profile gets those that it would not have anyway."""
    held = {*DEFAULT_CAPABILITIES, *(added := listed(privilege.context, "add"))}
    if not (missing := [name for name in dict.fromkeys(request.capabilities) if name not in held]):
        return privilege
    context = privilege.context | {"capabilities": {"add": [*added, *missing]}}
    return privilege._replace(context=context, description=f"{privilege.description} with {', '.join(missing)}")
