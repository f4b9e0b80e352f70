"""Whether a container has reached the host, from the best witness at hand, and what to say when it has not.

That goes for ours, and for those that were in the pod before us and may be in our way.
"""

import contextlib
from collections.abc import Sequence
from typing import Literal, NamedTuple

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.virtual.access import Access, HostRefusal, HostTrouble
from kubectl_safedebug.virtual.detect import Kind, is_on_host

GIVE_UP_AFTER = 20.0
"""A working syncer takes well under a second. Pulling the image comes after delivery, so it does not count."""

_PATIENCE = 5
_STILL_ON_ITS_WAY = 2.0
_LEAVE_IT = "Debug another pod, or a copy with --copy-to NAME. Only replacing this pod clears the entry."


class Witness:
    def __init__(self, client: Client, kind: Kind, access: Access) -> None:
        self._client, self._kind, self._access = client, kind, access

    @property
    def host_pod_name(self) -> str | None:
        return self._access.pods[-1].latest.name if self._access.pods else self._kind.host_pod

    def arrivals(self, pod: Pod, names: Sequence[str], deadline: Deadline) -> dict[str, bool | None]:
        """Whether each container has reached the host. None for one of which nothing is proven."""
        unseen = [name for name in names if pod.container_status(name) is None]
        proven: dict[str, bool | None] = dict.fromkeys(names, True)
        if unseen and self._access.pods:
            with contextlib.suppress(HostTrouble):
                host_pod = self._access.pods[-1].read(deadline.within(_PATIENCE), retry=False)
                return proven | {name: host_pod.container(name) is not None for name in unseen}
        # Outside vcluster, the virtual API server answers from its own spec.
        if self._kind.system != "vcluster":
            return proven | dict.fromkeys(unseen)
        return proven | {name: is_on_host(self._client, pod, name, deadline) for name in unseen}

    def refusal(self, spec: Json, deadline: Deadline) -> str | None:
        """The host's words against a container that it lacks: empty if it has none, None if it cannot be asked."""
        if not self._access.pods or self._access.no_dry_run:
            return None
        try:
            for each in self._access.pods:
                if each.read(deadline.within(_PATIENCE)).container(spec["name"]) is None:
                    each.dry_run([spec], deadline.within(_PATIENCE))
        except HostTrouble:
            return None
        except HostRefusal as refusal:
            # The container may have arrived between the read and the dry run.
            return "" if "Duplicate value" in str(refusal) else str(refusal)
        return ""

    def sync_errors(self, pod: Pod, deadline: Deadline) -> list[str]:
        events = pods.warning_events(self._client, pod, deadline.within(_PATIENCE))
        return list(dict.fromkeys(str(event.get("message")) for event in events if event.get("reason") == "SyncError"))

    def never_delivered(
        self, pod: Pod, name: str, seconds: float, refusal: str | None, sync_errors: Sequence[str]
    ) -> SafedebugError:
        host_pod = f"host pod {self.host_pod_name}" if self.host_pod_name else "the host pod"
        lines = [
            f"{name} was never delivered: the virtual cluster accepted it, but after {seconds:.0f} s "
            f"{host_pod} does not have it. This is not a slow start."
        ]
        if refusal:
            lines.append(f"The host refuses it: {refusal}")
        lines += [f"The syncer reports: {text}" for text in sync_errors[-3:]]
        if not refusal and not any(f'"{name}"' in text for text in sync_errors):
            lines += ["Likely reasons:", *(f"  - {reason}" for reason in self._reasons(pod, name, refusal))]
        return SafedebugError(
            "never-delivered",
            "\n".join(lines),
            f"Do not add another. Ask the host's admin to look at the syncer's log for {pod.name}, at the admission "
            f"policy for {host_pod}, and at the syncer's permission to update pods/ephemeralcontainers. "
            "If it was refused "
            "on vcluster v0.21 or later, the pod's status stays frozen until the pod is replaced.",
        )

    def _reasons(self, pod: Pod, name: str, refusal: str | None) -> list[str]:
        others = [each["name"] for each in pod.ephemeral_containers if each["name"] != name]
        stuck = [other for other in others if pod.container_status(other) is None]
        reasons = [f"the undelivered {', '.join(stuck)} blocks it, as on vcluster v0.21 and later"] if stuck else []
        if refusal is None:
            reasons.append("the host's admission policy, such as Pod Security, refused it")
        return [
            *reasons,
            "the syncer may not write pods/ephemeralcontainers (on v0.19: sync.pods.ephemeralContainers is off)",
            "the syncer is down, or far behind",
        ]


class Undelivered(NamedTuple):
    spec: Json
    certain: bool
    """Whether the host is known to lack it. Otherwise all we know is that it has no status."""
    refusal: str | None
    """The host's words against it: empty if it has none, None if it cannot be asked."""

    @property
    def name(self) -> str:
        return str(self.spec["name"])


def undelivered(witness: Witness, pod: Pod, deadline: Deadline) -> list[Undelivered]:
    """Lists them in the order of the pod's spec. Another client's container of a moment ago gets time to arrive."""
    arrivals = witness.arrivals(pod, [spec["name"] for spec in pod.ephemeral_containers], deadline)
    grace = deadline.within(_STILL_ON_ITS_WAY)
    while (absent := [name for name, arrived in arrivals.items() if arrived is False]) and not grace.expired:
        grace.sleep(0.5)
        arrivals |= {name: True for name, arrived in witness.arrivals(pod, absent, deadline).items() if arrived}
    return [
        Undelivered(spec, arrivals[spec["name"]] is False, witness.refusal(spec, deadline))
        for spec in pod.ephemeral_containers
        if not arrivals[spec["name"]]
    ]


def judge(entry: Undelivered, backlog: Sequence[Undelivered], repair: str, generation: str | None) -> Finding:
    """The old syncer forwards the last entry alone. The new one sends all that are missing in one update."""
    lost = f"An earlier container, {entry.name}, never reached the host."
    if entry.refusal:
        refused = f"{lost} The host refuses it: {entry.refusal}\n"
        if generation == "old":
            harmless = "This vcluster is older than v0.21, so it does not block ours."
            return _finding("warning", refused + harmless, "Nothing can start it while that policy holds.")
        if generation == "new":
            blocks = "It would block ours, and it keeps the pod's status frozen."
            return _finding("problem", refused + blocks, _LEAVE_IT)
        may_block = "It would block ours, unless this is a vcluster older than v0.21."
        return _finding("risk", refused + may_block, _LEAVE_IT)
    if entry.certain and generation == "old":
        skipped = f"{lost} A vcluster older than v0.21 forwards only the last entry, so it does not block ours."
        return _finding("warning", skipped, f"{repair} can start it.")
    if blocker := next((other.name for other in backlog if other.refusal), None):
        return _finding("warning", f"{lost} It may be waiting behind the refused {blocker}.", _LEAVE_IT)
    if entry.certain and generation == "new":
        return _finding(
            "risk",
            f"{lost} This cluster forwards all that are missing together, so whatever holds it up would block ours.",
            f"Ask the host's admin to look at the syncer's log. {_LEAVE_IT}",
        )
    if entry.refusal == "":
        return _finding("warning", f"{lost} The host would admit it, so it does not block ours.", f"Try {repair}.")
    if not entry.certain:
        lost = f"An earlier container, {entry.name}, has no status, so it may never have reached the host."
    return _finding(
        "warning",
        f"{lost} If the host refused it, then on vcluster v0.21 and later it will block ours.",
        f"--host-context NAME lets us ask the host. If an older vcluster skipped it, {repair} can start it.",
    )


def _finding(level: Literal["warning", "risk", "problem"], message: str, fix: str) -> Finding:
    return Finding("earlier", level, message, fix, "earlier-undelivered")
