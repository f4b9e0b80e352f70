"""A container's user, and what that user may read in the target or pass by in a mesh.

The user that it started with is what an exec gets; its main process may since have changed. A mesh's traffic rules
exempt its proxy's uid, so whatever runs as that uid bypasses the mesh.
"""

from typing import NamedTuple

from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.pod import Json, Pod

DEFAULT_CAPABILITIES = (
    *("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "SETPCAP"),
    *("NET_BIND_SERVICE", "NET_RAW", "SYS_CHROOT", "MKNOD", "AUDIT_WRITE", "SETFCAP"),
)
"""containerd's. CRI-O grants fewer."""

CAPABILITIES = (
    *("CHOWN", "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "SETPCAP"),
    *("LINUX_IMMUTABLE", "NET_BIND_SERVICE", "NET_BROADCAST", "NET_ADMIN", "NET_RAW", "IPC_LOCK", "IPC_OWNER"),
    *("SYS_MODULE", "SYS_RAWIO", "SYS_CHROOT", "SYS_PTRACE", "SYS_PACCT", "SYS_ADMIN", "SYS_BOOT", "SYS_NICE"),
    *("SYS_RESOURCE", "SYS_TIME", "SYS_TTY_CONFIG", "MKNOD", "LEASE", "AUDIT_WRITE", "AUDIT_CONTROL", "SETFCAP"),
    *("MAC_OVERRIDE", "MAC_ADMIN", "SYSLOG", "WAKE_ALARM", "BLOCK_SUSPEND", "AUDIT_READ", "PERFMON", "BPF"),
    "CHECKPOINT_RESTORE",
)
"""In the order of their bits in /proc/PID/status."""
_USUAL_UIDS = {
    "istio-proxy": 1337,
    "linkerd-proxy": 2102,
    "consul-dataplane": 5995,
    "envoy-sidecar": 5995,
    "kuma-sidecar": 5678,
}
_PROXY_UID = 1337
"""Istio's, and App Mesh's, whose container is just called `envoy`."""
_ELSE = "Where a policy forbids that, --target-mounts shows its volumes, and --copy-to NAME -c CONTAINER its image."
AS_ROOT = f"Only root with SYS_PTRACE can read it: --profile general --run-as 0. {_ELSE}"


class User(NamedTuple):
    """None is what we do not know."""

    uid: int | None = None
    gid: int | None = None
    capabilities: tuple[str, ...] | None = None
    """Those that its main process was seen to hold."""

    @property
    def known(self) -> bool:
        return self.uid is not None and self.gid is not None

    def __str__(self) -> str:
        if self.uid is None:
            return "the image's user"
        if self.uid == 0 and not self.gid:
            return "root"
        return f"uid {self.uid}" + ("" if self.gid is None else f", gid {self.gid}")


def started_as(pod: Pod, name: str | None) -> User:
    """An image's own USER is in the status only with containerd 2 or CRI-O, from Kubernetes 1.33 on."""
    reported = (pod.status_of(name).get("user") or {}).get("linux") or {}
    declared = user_of(effective_context(pod, own_context(pod, name)))
    return User(reported.get("uid", declared.uid), reported.get("gid", declared.gid))


def runs_as(pod: Pod, name: str | None, seen: User | None = None) -> User:
    """Its main process's, now. What starts as root often drops it, as postgres and redis do."""
    if seen and seen.known:
        return seen
    started = started_as(pod, name)
    return started if started.uid or "SETUID" not in granted(own_context(pod, name)) else User()


def user_of(context: Json) -> User:
    return User(context.get("runAsUser"), context.get("runAsGroup"))


def pod_context(pod: Pod) -> Json:
    return pod.spec.get("securityContext") or {}


def own_context(pod: Pod, name: str | None) -> Json:
    return pod.spec_of(name).get("securityContext") or {}


def effective_context(pod: Pod, context: Json) -> Json:
    return pod_context(pod) | context


def listed(context: Json, key: str) -> list[str]:
    """The capabilities under `add` or `drop`."""
    return [name.upper().removeprefix("CAP_") for name in (context.get("capabilities") or {}).get(key) or []]


def granted(context: Json) -> tuple[str, ...]:
    """The most that a process of such a container can hold."""
    added, dropped = listed(context, "add"), listed(context, "drop")
    if context.get("privileged"):
        return CAPABILITIES
    base = () if "ALL" in dropped else CAPABILITIES if "ALL" in added else DEFAULT_CAPABILITIES
    return tuple(name for name in dict.fromkeys((*base, *added)) if name not in (*dropped, "ALL"))


def capability_names(mask: int) -> tuple[str, ...]:
    return tuple(name for bit, name in enumerate(CAPABILITIES) if mask >> bit & 1)


def proxies(pod: Pod) -> dict[str, int]:
    """The uid of each, by name. A pod that has nothing else is a gateway, and its proxy is the application."""
    found = {}
    for name in (str(each["name"]) for each in pod.own_containers):
        uid = started_as(pod, name).uid
        if name in _USUAL_UIDS or (uid == _PROXY_UID and ("envoy" in name or "proxy" in name)):
            found[name] = _USUAL_UIDS[name] if uid is None else uid
    return found if any(each["name"] not in found for each in pod.containers) else {}


def bypass_warning(pod: Pod, spec: Json) -> str | None:
    uid = effective_context(pod, spec.get("securityContext") or {}).get("runAsUser")
    for name, theirs in proxies(pod).items():
        if uid and uid == theirs:
            return (
                f"{spec['name']} runs as uid {uid}, like the mesh's proxy {name}, so its traffic bypasses the mesh. "
                "To see the network as the application does, give --run-as another uid."
            )
    return None


def as_its_user(theirs: User) -> str:
    if theirs.uid == 0:
        return f"Only root can read it: --run-as 0. {_ELSE}"
    numbers = f", or --run-as {theirs.uid}:{theirs.gid}," if theirs.known else ""
    return f"Use --run-as target{numbers} to read them."


def holds_capabilities(theirs: User) -> str:
    held = ", ".join(theirs.capabilities or ())
    return f"it runs as {theirs}, and holds {held}, which no container that is not root can have"


def sure_obstacle(pod: Pod, spec: Json, theirs: User) -> tuple[str, str] | None:
    """Why that container could not read the target's files, and the fix. None if it might."""
    context = effective_context(pod, spec.get("securityContext") or {})
    ours = user_of(context)
    if ours.uid is None or theirs.uid is None or (ours.uid == 0 and "SYS_PTRACE" in granted(context)):
        return None
    if theirs.uid and theirs.capabilities:
        return holds_capabilities(theirs), AS_ROOT
    if ours.uid != theirs.uid or (ours.known and theirs.known and ours.gid != theirs.gid):
        return f"it runs as {theirs}, and we would be {ours}", as_its_user(theirs)
    # Short of dropping all, what we would hold is up to the runtime.
    lacking = [name for name in theirs.capabilities or () if name not in granted(context)]
    if lacking and "ALL" in listed(context, "drop"):
        return f"it holds {', '.join(lacking)}, which we would lack", AS_ROOT
    return None


def entry_problem(pod: Pod, target: str | None, spec: Json, *, scouting: bool) -> Finding | None:
    """`scouting` says that the container's user is still a guess.

    An exec into the target has the user that the target started with. Unless it holds SYS_PTRACE, it reads only what
    has its uid, its gid and no capability that it lacks. And we must be able to signal it in turn.
    """
    context = effective_context(pod, spec.get("securityContext") or {})
    if target is None:
        return _problem("our container will not see its processes.", "Let the copy share processes.")
    if context.get("readOnlyRootFilesystem") and context.get("runAsUser") != 0:
        return _problem("our container's root is read-only, and it must write some links.", "Leave that out.")
    ours, theirs, held = user_of(context), started_as(pod, target), granted(own_context(pod, target))
    pairs = ((ours.uid, theirs.uid), (ours.gid, theirs.gid))
    if not scouting and any(None not in pair and pair[0] != pair[1] for pair in pairs):
        return _problem(f"{target} started as {theirs}, and our container would be {ours}.", _AUTO)
    more = [] if ours.uid or "SYS_PTRACE" in held else [name for name in granted(context) if name not in held]
    if more and not scouting:
        return _problem(f"our container would hold {more[0]}, which {target} lacks.", _AUTO)
    return None


def may_have_dropped_root(pod: Pod, target: str, ours: str) -> bool:
    """A scout sees who the main process is now, and few runtimes say who it started as."""
    context = effective_context(pod, own_context(pod, target))
    if started_as(pod, target).uid is not None or context.get("runAsNonRoot") or "SETUID" not in granted(context):
        return False
    return user_of(effective_context(pod, own_context(pod, ours))).uid != 0


_AUTO = "Leave --profile, --run-as and the securityContext of --custom out."


def _problem(why: str, fix: str) -> Finding:
    message = f"Nothing could be run in the target: {why}"
    return Finding(
        "target", "problem", message, f"{fix} Or drop --in-target, and use $TARGET_ROOT.", "cannot-enter-target"
    )
