"""What a container asks for beyond the target. The host admitted the target, so only the excess is in doubt.

The fields are those that Pod Security judges.
"""

from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.plan.identity.user import effective_context, own_context
from kubectl_safedebug.plan.target import default_container

_CONFINEMENT = {"seccompProfile": "seccomp", "appArmorProfile": "AppArmor"}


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
