"""A container's user. The one that it started with is what an exec gets; its main process may since have changed."""

from typing import NamedTuple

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
