"""The scout: a container that only looks at who the target runs as, and how the pod remembers what it found.

A scout's SAFEDEBUG_SCOUTED names the image and the container that it looked at, and its termination message holds
what it found. The status lags, so the containers that follow it carry both in that variable. This is a stored format.
"""

import hashlib
import re

from kubectl_safedebug.keeper.marks import KEEPER_COMMAND, PREFIX, literal, whole_seconds
from kubectl_safedebug.model.pod import Json, Pod, without
from kubectl_safedebug.model.request import DEFAULT_IMAGE, Request
from kubectl_safedebug.plan.budget import ContainerBudget
from kubectl_safedebug.plan.containers import PlannedContainer
from kubectl_safedebug.plan.identity.user import User, capability_names

SCOUT = "scout"
"""Its role."""

_VARIABLE = f"{PREFIX}SCOUTED"
_FOUND = re.compile(r"found (?:-|([0-9]{1,10}):([0-9]{1,10}):([0-9a-f]{1,16}))")
_LEASE, _TTL = 30, 300


def planned_scout(pod: Pod, request: Request, others: tuple[PlannedContainer, ...]) -> PlannedContainer:
    """It is like the debug container wherever a policy may care, but needs no privilege, volume or variable."""
    debug = others[-1]
    lease, ttl = whole_seconds(min(request.lease, _LEASE)), whole_seconds(min(request.ttl, _TTL))
    marks = debug.marks._replace(
        role=SCOUT, name=SCOUT, lease=lease, ttl=ttl, command=None, budget=None, in_target=False
    )
    names = (f"{stem}-{marks.session}" for stem in (SCOUT, *(f"{SCOUT}{number}" for number in range(len(others)))))
    with_shell = (each.spec["image"] for each in reversed(others) if not each.marks.direct)
    shared = ("imagePullPolicy", "targetContainerName", "terminationMessagePolicy")
    spec = {key: debug.spec[key] for key in shared if key in debug.spec} | {
        "name": next(name for name in names if all(name != each.name for each in others)),
        "image": next(with_shell, request.default_image or DEFAULT_IMAGE),
        "command": [literal(word) for word in KEEPER_COMMAND],
        "stdin": True,
        "env": [*marks.env(), {"name": _VARIABLE, "value": " ".join(_subject(pod, str(marks.target)))}],
    }
    if context := _unprivileged(debug.spec.get("securityContext") or {}):
        spec["securityContext"] = context
    return PlannedContainer(spec, marks, ContainerBudget(pod, spec, marks, ephemeral=False))


def report(uid: int | None, gid: int | None, capabilities: int | None) -> str:
    """As the scout's keeper words it."""
    return "found -" if uid is None or gid is None else f"found {uid}:{gid}:{capabilities or 0:x}"


def read_report(text: str) -> User | None:
    """A User with no numbers if the scout saw no target, and None if this is no report."""
    if not (found := _FOUND.fullmatch(text.strip().removeprefix("safedebug: "))):
        return None
    return User(int(found[1]), int(found[2]), capability_names(int(found[3], 16))) if found[1] else User()


def remembering(container: PlannedContainer, pod: Pod, target: str, found: str) -> PlannedContainer:
    entry = {"name": _VARIABLE, "value": " ".join((*_subject(pod, target), found))}
    return container._replace(spec=container.spec | {"env": [*container.spec["env"], entry]})


def scouted(pod: Pod, target: str | None) -> User | None:
    """What the last scout found, while it still holds. That it saw nothing holds only until the target restarts."""
    image, instance = _subject(pod, target or "")
    for spec in reversed(pod.ephemeral_containers):
        value = next((each.get("value", "") for each in spec.get("env") or [] if each["name"] == _VARIABLE), "")
        words = value.split(" ", 2)
        if words[0] == image:
            user = read_report(words[2] if words[2:] else pod.state(spec["name"])[1].get("message", ""))
            if user and (user.known or words[1:2] == [instance]):
                return user
    return None


def _subject(pod: Pod, target: str) -> tuple[str, str]:
    status = pod.status_of(target)
    image = status.get("imageID") or pod.spec_of(target).get("image")
    return _short(f"{target} {image}"), _short(str(status.get("containerID")))


def _short(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _unprivileged(context: Json) -> Json:
    kept = without(context, "capabilities", *(["privileged"] if context.get("privileged") else []))
    dropped = (context.get("capabilities") or {}).get("drop")
    return kept | ({"capabilities": {"drop": dropped}} if dropped else {})
