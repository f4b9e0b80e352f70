"""Deliver the containers that an old vcluster skipped. It forwards only the last entry, so each gets that place."""

import json
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.text import counted
from kubectl_safedebug.keeper.marks import read_marks
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.suggested_commands import command_line
from kubectl_safedebug.launch.permissions import Permission, require_permissions
from kubectl_safedebug.model.events import Caution, Hooks, Notice
from kubectl_safedebug.model.outcome import Repair
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.operations.targets import one_pod
from kubectl_safedebug.plan.target import refuse_hopeless
from kubectl_safedebug.virtual.delivery import GIVE_UP_AFTER, Undelivered
from kubectl_safedebug.virtual.host import Host, inspect_host


def repair(client: Client, request: Request, hooks: Hooks, confirm: Callable[[str], bool] | None) -> Repair:
    """`confirm` is told which containers would start. Any that stays behind is an error."""
    deadline = Deadline.after(request.timeout, hooks.cancellation)
    pod = one_pod(client, request.targets[0], deadline, hooks.notify)
    refuse_hopeless(pod)
    host = inspect_host(client, pod, request, deadline, hooks.notify)
    _pass_on_findings(host, hooks)
    hopeless = {entry.name: why for entry in host.backlog if (why := _why_hopeless(entry, pod, host))}
    movable = [entry.spec for entry in host.backlog if entry.name not in hopeless]
    delivered: list[str] = []
    if movable:
        require_permissions(
            client, pod.namespace, [Permission("patch", "pods/ephemeralcontainers", pod.name)], deadline
        )
        starts = f"This starts {counted(len(movable), 'skipped container')}, which cannot be undone:"
        if confirm and not confirm("\n".join([starts, *map(_described, movable)])):
            raise SafedebugError(
                "needs-consent", "You said no, so nothing was changed.", "Run it again if you want them."
            )
        # The user's time to answer is not ours.
        deadline = Deadline.after(request.timeout, hooks.cancellation)
    for name in (spec["name"] for spec in movable):
        if why := _deliver(client, pod, name, host, deadline, hooks):
            hopeless[name] = why
        else:
            delivered.append(name)
    if hopeless:
        raise _cannot_help(pod, hopeless, delivered)
    return Repair(pod.name, host.virtual, tuple(delivered))


def _pass_on_findings(host: Host, hooks: Hooks) -> None:
    for finding in (each for each in host.findings if each.check != "earlier"):
        if finding.level == "problem":
            useless = "Reordering cannot help: " if host.kind.never_forwards else ""
            raise replace(finding, message=useless + finding.message).as_error()
        if finding.level == "warning":
            hooks.notify(Caution(finding.message))


def _why_hopeless(entry: Undelivered, pod: Pod, host: Host) -> str:
    if entry.refusal:
        return f"the host refuses it: {entry.refusal}"
    if host.generation == "new" or host.kind.system != "vcluster":
        blockers = [each.name for each in host.backlog if each.refusal]
        cause = f"the refused {blockers[0]} blocks it" if blockers else "its syncer is stuck or does not forward at all"
        return f"this cluster does not go by the order of the list, and {cause}."
    if entry.name == pod.ephemeral_containers[-1]["name"]:
        return "it is last already, so the syncer has had its chance. The host may refuse it, or the syncer be down."
    return ""


def _deliver(client: Client, pod: Pod, name: str, host: Host, deadline: Deadline, hooks: Hooks) -> str:
    """Why it did not arrive, or nothing. The next one may move only once this one is on the host."""
    hooks.notify(Notice(f"Moving {name} to the end of the list."))
    pod = pods.move_container_last(client, _fresh(client, pod, deadline), name, deadline)
    patience = deadline.within(GIVE_UP_AFTER)
    while not host.witness.arrivals(pod, [name], deadline)[name]:
        if patience.expired:
            if deadline.expired:
                raise DeadlineExceeded(
                    f"{name} was moved to the end of the list, but had not reached the host within --timeout.",
                    f"See `{command_line('doctor', client, pod)}`. "
                    "On vcluster v0.21 and later, reordering cannot help.",
                )
            return "it did not arrive from the last place either. The host refuses it or another undelivered entry."
        patience.sleep(0.3)
        # A read that the deadline cuts short would blame the network.
        with suppress(DeadlineExceeded):
            pod = _fresh(client, pod, deadline)
    hooks.notify(Notice(f"{name} has reached the host."))
    if pod.spec_of(name).get("targetContainerName"):
        hooks.notify(Notice(f"A vcluster that skips containers also drops their target, so {name} will not see it."))
    return ""


def _fresh(client: Client, pod: Pod, deadline: Deadline) -> Pod:
    fresh = pods.reread(client, pod, deadline)
    if fresh is None:
        raise SafedebugError("pod-gone", f"Pod {pod.name} was deleted.", "Its replacement needs no repair.")
    return fresh


def _cannot_help(pod: Pod, hopeless: dict[str, str], delivered: Sequence[str]) -> SafedebugError:
    lines = [f"Delivered {', '.join(delivered)}."] if delivered else []
    lines += [f"Reordering cannot help {name}: {why}" for name, why in hopeless.items()]
    return SafedebugError(
        "cannot-repair",
        "\n".join(lines),
        f"Ask the host's admin to look at the syncer's log and the host's policy, or replace pod {pod.name}.",
    )


def _described(spec: Json) -> str:
    marks = read_marks(spec)
    if marks and not marks.direct:
        runs = f"an idle shell for debug session {marks.session}, which ends after {marks.lease} s with no client"
    else:
        words = [*(spec.get("command") or ["ENTRYPOINT"]), *(spec.get("args") or [])]
        runs = f"{shlex.join(words)}, until that exits by itself"
    facts = {
        "image": spec.get("image"),
        "runs": runs,
        "security context": spec.get("securityContext") and json.dumps(spec["securityContext"]),
        "mounts": ", ".join(f"{each['name']} at {each['mountPath']}" for each in spec.get("volumeMounts") or []),
    }
    return f"  {spec['name']}" + "".join(f"\n    {key}: {value}" for key, value in facts.items() if value)
