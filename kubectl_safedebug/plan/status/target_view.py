"""What a running container of ours can really see of its target, and how to say so."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from kubectl_safedebug.keeper.own_image import shell_of
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.plan.identity.user import (
    AS_ROOT,
    User,
    as_its_user,
    capability_names,
    effective_context,
    holds_capabilities,
    own_context,
    user_of,
)

_DIGITS = {10: "[0-9]{1,10}", 16: "[0-9a-f]{1,16}"}
_USES_ROOT = re.compile(r"\$(TARGET_ROOT\b|\{TARGET_ROOT\})")
_TESTS_ROOT = re.compile(r'\[ (-[nz] )?"\$TARGET_(ROOT|PID)" \]')


class TargetView(NamedTuple):
    """A keeper's answer to `hello`."""

    keeper_pid: int | None = None
    pid: int | None = None
    uid: int | None = None
    gid: int | None = None
    readable_pid: int | None = None
    """The target's PID, but only if its files could be read."""
    capabilities: int | None = None
    """The target's, as bits. This and the rest are None from a keeper of an earlier release."""
    own_uid: int | None = None
    own_gid: int | None = None
    own_capabilities: int | None = None
    tools: frozenset[str] = frozenset()
    """Of those that copying files needs, the ones that it found."""

    @classmethod
    def parse(cls, words: Sequence[str]) -> "TargetView":
        """The sixth word is the keeper's generation."""
        numbers = zip((*words[:5], *words[6:]), (10, 10, 10, 10, 10, 16, 10, 10, 16), strict=False)
        values: list[Any] = [int(word, base) if re.fullmatch(_DIGITS[base], word) else None for word, base in numbers]
        tools = next((word[4:] for word in words if word.startswith("has=")), "")
        return cls(*values)._replace(tools=frozenset(filter(None, tools.split(","))))

    @property
    def root(self) -> str | None:
        return f"/proc/{self.readable_pid}/root" if self.readable_pid else None


def target_locator(pod: Pod, target: str | None) -> str:
    """The argument of `hello`. Where processes are shared, PID 1 is not the target."""
    if target is None:
        return "-"
    if not pod.shares_processes:
        spec = pod.spec_of(target)
        return "pause" if "pause" in f"{spec.get('image')} {spec.get('command')}" else "1"
    container_id = str(pod.status_of(target).get("containerID", "")).rpartition("/")[2]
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
    cannot = f"The files of {target} cannot be read from {name}"
    if view.uid is None:
        return f"{cannot}.", AS_ROOT
    theirs = User(view.uid, view.gid, capability_names(view.capabilities or 0))
    lacking = ", ".join(capability_names((view.capabilities or 0) & ~(view.own_capabilities or 0)))
    if theirs.uid and theirs.capabilities:
        return f"{cannot}: {holds_capabilities(theirs)}.", AS_ROOT
    declared = user_of(effective_context(pod, own_context(pod, name)))
    own = (declared.uid or 0, declared.gid or 0) if view.own_uid is None else (view.own_uid, view.own_gid)
    if own != (view.uid, view.gid):
        return f"{cannot}: it runs as {theirs}.", as_its_user(theirs)
    if lacking:
        return f"{cannot}: it holds {lacking}, which we lack.", AS_ROOT
    return (
        f"{cannot}, though we are its user. Linux hides a process that has changed its user or asked to be hidden, "
        "and AppArmor or SELinux may do so too.",
        AS_ROOT,
    )


def unset_root_warning(view: TargetView, name: str, command: Sequence[str]) -> str | None:
    """A command that first tests the variable knows what it is doing."""
    text = " ".join(command)
    if view.root or not _USES_ROOT.search(text) or _TESTS_ROOT.search(text):
        return None
    return f"$TARGET_ROOT is not set, so a path that starts with it is a file of {name}, and not of the target."


def greeting(view: TargetView, pod: Pod, name: str, target: str | None) -> tuple[str, str]:
    """The two lines with which a shell opens."""
    mounts = [mount["mountPath"] for mount in pod.spec_of(name).get("volumeMounts") or []]
    mounted = f" Mounted here: {', '.join(mounts)}." if mounts else ""
    network = "the node's network" if pod.spec.get("hostNetwork") else "the pod's network"
    if target and view.pid:
        processes = f"You see {network} and the processes of {target}, whose main one is PID {view.pid}"
        if view.root:
            return f"{processes} ($TARGET_PID).", f"Its files are at {view.root} ($TARGET_ROOT).{mounted}"
        return f"{processes}.", f"Its files cannot be read as this user.{mounted}"
    if shell_of(pod.spec_of(name)):
        mounted += " `start-app` runs the application."
    whose = "the node's" if pod.spec.get("hostPID") else "its" if pod.spec.get("shareProcessNamespace") else "your own"
    return f"You see {network} and {whose} processes.", f"The files are those of {name}.{mounted}"
