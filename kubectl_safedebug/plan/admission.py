"""What admission made of a container. The object that comes back is the truth, not the one that was sent."""

from kubectl_safedebug.keeper.marks import read_marks
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.plan.containers import PlannedContainer

_TELLING = ("image", "command", "args", "targetContainerName", "securityContext")


def changes(container: PlannedContainer, stored: Pod) -> str | None:
    spec = stored.container(container.name) or {}
    changed = [
        f"image (now {spec.get(key)})" if key == "image" else key
        for key in _TELLING
        if _bare(spec.get(key)) != _bare(container.spec.get(key))
    ]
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


def _bare(value: Json | list[str] | str | None) -> object:
    """The API server drops what is empty."""
    if isinstance(value, dict):
        return {key: kept for key, each in value.items() if (kept := _bare(each)) is not None} or None
    return None if value in ([], "") else value
