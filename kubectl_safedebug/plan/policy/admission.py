"""What admission made of a container. The object that comes back is the truth, not the one that was sent."""

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.keeper.marks import read_marks
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.plan.containers import PlannedContainer
from kubectl_safedebug.plan.identity.user import effective_context, granted, own_context, user_of

_TELLING = ("image", "command", "args", "targetContainerName", "securityContext")


def changes(container: PlannedContainer, stored: Pod) -> str | None:
    spec = stored.spec_of(container.name)
    changed = [
        f"image (now {spec.get(key)})" if key == "image" else key
        for key in _TELLING
        if _bare(spec.get(key)) != _bare(container.spec.get(key))
    ]
    # The API server itself adds the service account's mount to a new pod.
    if not _mounts(container.spec) <= _mounts(spec):
        changed.append("volumeMounts")
    return f"The cluster's admission changed {container.name}: {', '.join(changed)}." if changed else None


def loses_keeper(container: PlannedContainer, stored: Pod) -> bool:
    """Whether we could no longer reach its keeper, or find it again."""
    spec = stored.container(container.name)
    if spec is None:
        return True
    if container.marks.direct:
        return False
    streams = (spec.get("stdin"), spec.get("stdinOnce", False), spec.get("tty", False))
    # A webhook may put its own launcher in front.
    started = container.spec["command"][-2] in [*spec.get("command", []), *spec.get("args", [])]
    return not started or streams != (True, False, False) or read_marks(spec) != container.marks


def require_keeper(container: PlannedContainer, stored: Pod) -> None:
    if loses_keeper(container, stored):
        raise SafedebugError(
            "admission-changed",
            f"The cluster's admission drops or rewrites {container.name}, so that we could not stop it.",
            "Ask the cluster's admin to exempt its command, stdin and SAFEDEBUG_* variables.",
        )


def never_starts(container: PlannedContainer, stored: Pod) -> bool:
    """The API server stores root beside runAsNonRoot, and the kubelet then refuses it for ever."""
    context = effective_context(stored, own_context(stored, container.name))
    return bool(context.get("runAsNonRoot")) and context.get("runAsUser") == 0


def loses_access(container: PlannedContainer, stored: Pod) -> bool:
    """Whether it has lost the user or a capability for which it was chosen."""
    sent, got = container.spec.get("securityContext") or {}, own_context(stored, container.name)
    wanted, given = user_of(sent), user_of(effective_context(stored, got))
    other_user = wanted.uid not in (None, given.uid) or wanted.gid not in (None, given.gid)
    return other_user or not set(granted(sent)) <= set(granted(got))


def _mounts(spec: Json) -> set[tuple[str, str, bool]]:
    return {(each["name"], each["mountPath"], bool(each.get("readOnly"))) for each in spec.get("volumeMounts") or []}


def _bare(value: Json | list[str] | str | None) -> object:
    """The API server drops what is empty."""
    if isinstance(value, dict):
        return {key: kept for key, each in value.items() if (kept := _bare(each)) is not None} or None
    return None if value in ([], "") else value
