"""What a running container of ours can really see of its target, and how to say so."""

from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_safedebug.model.pod import Pod


@dataclass(frozen=True)
class TargetView:
    """A keeper's answer to `hello`."""

    keeper_pid: int | None = None
    pid: int | None = None
    uid: int | None = None
    gid: int | None = None
    readable_pid: int | None = None
    """The target's PID, but only if its files could be read."""

    @classmethod
    def parse(cls, words: Sequence[str]) -> "TargetView":
        return cls(*(int(word) if word.isdecimal() else None for word in words[:5]))

    @property
    def root(self) -> str | None:
        return f"/proc/{self.readable_pid}/root" if self.readable_pid else None


def target_locator(pod: Pod, target: str | None) -> str:
    """The argument of `hello`. Where processes are shared, PID 1 is not the target."""
    if target is None:
        return "-"
    if not (pod.spec.get("shareProcessNamespace") or pod.spec.get("hostPID")):
        return "1"
    container_id = str((pod.container_status(target) or {}).get("containerID", "")).rpartition("/")[2]
    return container_id if container_id.isalnum() and pod.state(target)[0] == "running" else "-"


def why_unreadable(view: TargetView, pod: Pod, name: str, target: str) -> tuple[str, str] | None:
    """Why container `name` cannot read the target's files, and the fix."""
    if view.root:
        return None
    state, details = pod.state(target)
    if view.pid is None and state in ("waiting", "terminated"):
        return (
            f"Container {target} is not running ({details.get('reason') or state}), so {name} cannot see it.",
            f"For a shell in its own image, use --copy-to NAME -c {target}.",
        )
    if view.pid is None:
        return (
            f"The processes and files of {target} are not visible from {name}.",
            "Check that it runs and that the cluster honours a target container, or use --copy-to NAME.",
        )
    own = (pod.spec.get("securityContext") or {}) | ((pod.container(name) or {}).get("securityContext") or {})
    same_user = (own.get("runAsUser", 0), own.get("runAsGroup", 0)) == (view.uid, view.gid)
    fix = (
        "It has more privilege than we do: use --profile general --run-as 0, or --profile sysadmin."
        if same_user or view.uid is None
        else f"Use --run-as {view.uid}:{view.gid} to read them."
    )
    return f"The files of {target} cannot be read from {name}: it runs as uid {view.uid}, gid {view.gid}.", fix


def greeting(view: TargetView, pod: Pod, name: str, target: str | None) -> tuple[str, str]:
    """The two lines with which a shell opens."""
    mounts = [mount["mountPath"] for mount in (pod.container(name) or {}).get("volumeMounts") or []]
    mounted = f" Mounted here: {', '.join(mounts)}." if mounts else ""
    network = "the node's network" if pod.spec.get("hostNetwork") else "the pod's network"
    if target and view.pid:
        processes = f"You see {network} and the processes of {target}, whose main one is PID {view.pid}"
        if view.root:
            return f"{processes} ($TARGET_PID).", f"Its files are at {view.root} ($TARGET_ROOT).{mounted}"
        return f"{processes}.", f"Its files cannot be read as this user.{mounted}"
    whose = "the node's" if pod.spec.get("hostPID") else "its" if pod.spec.get("shareProcessNamespace") else "your own"
    return f"You see {network} and {whose} processes.", f"The files are those of {name}.{mounted}"
