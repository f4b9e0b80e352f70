"""One debug session's view of the host: what to fear before the write, and what became of each container after it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import AdmissionRefused, Cancelled, DeadlineExceeded, SafedebugError
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.suggested_commands import command_line
from kubectl_safedebug.model.events import Caution, Fact, Notice, Notify
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.outcome import Finding, HostResult, HostState
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.containers import PlannedContainer
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.virtual.access import (
    K3K_LABEL,
    Access,
    HostRefusal,
    HostTrouble,
    patience,
    reach_host,
    was_named,
)
from kubectl_safedebug.virtual.compare import differences, dropped_target, excess
from kubectl_safedebug.virtual.delivery import GIVE_UP_AFTER, Undelivered, Witness, judge, undelivered
from kubectl_safedebug.virtual.detect import Kind, detect
from kubectl_safedebug.virtual.findings import host_findings, kind_finding, plan_risks

_WORST_FIRST: tuple[HostState, ...] = ("missing", "changed", "unknown", "delivered", "verified")
_OVERDUE = 2.0


@dataclass
class _Journey:
    began: float = field(default_factory=time.monotonic)
    state: HostState = "unknown"
    absent_after: float = 0
    """When the host was last seen to lack it, in seconds since `began`."""
    refusal: str | None = None
    sync_errors: Sequence[str] = ()
    examined: bool = False
    differences: tuple[str, ...] = ()


def inspect_host(
    client: Client,
    pod: Pod,
    request: Request,
    deadline: Deadline,
    notify: Notify,
    *,
    new_pod: bool = False,
    ephemeral: bool | None = None,
) -> "Host":
    """Changes nothing, and is silent on an ordinary cluster. Trouble is a Finding.

    With `new_pod`, `pod` is the original or the manifest of one that we are about to create. `ephemeral` says whether
    our containers are appended, and by default follows from the options.
    """
    if ephemeral is None:
        replaces = request.replace and not (
            pod.container(request.container or "") or not Needs.of(request).adds_containers
        )
        ephemeral = replaces or not new_pod
    kind, access = detect(client, pod, deadline), Access()
    wanted = request.verify_host == "require" or (request.verify_host == "auto" and (ephemeral or not new_pod))
    if wanted and not kind.never_forwards and (kind.virtual or was_named(request)):
        access = reach_host(client, pod, kind, request, deadline)
    if access.pods and kind.system != "vcluster":
        is_k3k = K3K_LABEL in access.pods[0].latest.labels
        kind = kind._replace(system="k3k" if is_k3k else "vcluster", evidence="its host pod says so")
    host = Host(client, pod, request, notify, kind, access)
    findings = [kind_finding(kind, pod, ephemeral=ephemeral)]
    findings += host_findings(kind, access, request, new_pod=new_pod and not ephemeral)
    if kind.virtual and not new_pod and not kind.never_forwards:
        host.backlog = tuple(undelivered(host.witness, pod, deadline))
        repair = f"`{command_line('repair', client, pod)}`"
        findings += [judge(entry, host.backlog, repair, host.generation) for entry in host.backlog]
        if calm := [each.message for each in findings if each.level in ("ok", "skipped")]:
            notify(Fact(" ".join(calm)))
    host.findings = tuple(findings)
    return host


class Host:
    """inspect_host makes this. On an ordinary cluster every method returns at once."""

    def __init__(self, client: Client, pod: Pod, request: Request, notify: Notify, kind: Kind, access: Access) -> None:
        self._client, self._pod, self._request, self._notify = client, pod, request, notify
        self._required = request.verify_host == "require"
        self._watching = kind.virtual and request.verify_host != "off"
        self._journeys: dict[str, _Journey] = {}
        self.kind, self.access = kind, access
        self.witness = Witness(client, kind, access)
        self.virtual = kind.virtual
        self._can_dry_run = bool(access.pods) and not access.no_dry_run
        self.taken_names = frozenset(name for each in access.pods for name in each.latest.taken_names)
        self.findings: tuple[Finding, ...] = ()
        self.backlog: tuple[Undelivered, ...] = ()

    @property
    def cautious(self) -> bool:
        """Whether a refusal could come that no dry run foretells."""
        return self.virtual and not self._can_dry_run

    @property
    def generation(self) -> str | None:
        """`old` if every syncer forwards only the last entry, `new` if one sends all at once, None if unknown."""
        known = {"new" if self.kind.system == "k3k" else each.generation for each in self.access.pods}
        return "new" if "new" in known else "old" if known == {"old"} and self.access.complete else None

    def dry_run(self, specs: Sequence[Json], deadline: Deadline) -> None:
        if not self.virtual or not specs:
            return
        if self._can_dry_run:
            try:
                self._ask_each_host(specs, deadline.within(patience(self._request)))
                return
            except HostTrouble as trouble:
                if self._required or was_named(self._request):
                    raise _lost_host("The dry run on the host failed", trouble) from None
                self._can_dry_run = False
                self._notify(Caution(f"The dry run on the host failed, so we go on without it: {trouble}"))
        # The candidates of `auto` were drawn up for a host that could be asked.
        automatic = self._request.profile == "auto" and not (self._request.run_as or self._request.custom)
        if automatic and self.access.pods and not self.access.no_dry_run:
            target = specs[-1].get("targetContainerName")
            if more := [each for spec in specs for each in excess(self._pod, spec, target)]:
                raise AdmissionRefused("host-refused", f"The host cannot be asked about {more[0]}.", "Try again.")

    def _ask_each_host(self, specs: Sequence[Json], deadline: Deadline) -> None:
        for each in self.access.pods:
            try:
                admitted = each.dry_run(specs, deadline)
            except HostRefusal as refusal:
                raise AdmissionRefused(
                    "host-refused",
                    f"The virtual cluster would accept this, but its host refuses it for {each.address}: {refusal}",
                    "Ask for less with --profile, or ask the host's admin to allow it.",
                ) from None
            changes = [text for spec in specs for text in differences(spec, admitted.container(spec["name"]) or spec)]
            if changes and self._required:
                raise _changed("The host would change what we ask for", changes)

    def risks(self, pod: Pod, plan: Plan) -> tuple[Finding, ...]:
        """A container that is part of a new pod cannot harm an application."""
        if not self.cautious or not plan.ephemeral or self.kind.never_forwards:
            return ()
        return tuple(plan_risks(self.kind, pod, plan))

    def awaiting(self, pod: Pod, name: str, deadline: Deadline) -> None:
        if not self._watching:
            return
        journey = self._journeys.setdefault(name, _Journey())
        if journey.state != "unknown":
            return
        waited = time.monotonic() - journey.began
        arrived = self.witness.arrivals(pod, [name], deadline)[name]
        if arrived:
            journey.state = "delivered"
        if arrived is not False:
            return
        journey.absent_after = waited
        if waited >= _OVERDUE and not journey.examined:
            journey.refusal = self.witness.refusal(pod.container(name) or {"name": name}, deadline)
            journey.examined = True
        if waited >= _OVERDUE:
            journey.sync_errors = self.witness.sync_errors(pod, deadline) or journey.sync_errors
        forbidden = any("is forbidden" in text and f'"{name}"' in text for text in journey.sync_errors)
        if journey.refusal or forbidden or waited >= GIVE_UP_AFTER:
            journey.state = "missing"
            raise self.witness.never_delivered(pod, name, waited, journey.refusal, journey.sync_errors)
        self._regain_last_place(pod, name, deadline)

    def _regain_last_place(self, pod: Pod, name: str, deadline: Deadline) -> None:
        """Another client appended right behind us, and an old syncer forwarded only theirs."""
        last = pod.ephemeral_containers[-1]["name"] if pod.ephemeral_containers else name
        if last != name and pod.container_status(last) is not None:
            try:
                pods.move_container_last(self._client, pod, name, deadline)
            except Cancelled:
                raise
            except SafedebugError as error:
                self._notify(Notice(f"Could not move {name} behind {last}: {error.message}"))

    def timed_out(self, pod: Pod, name: str) -> SafedebugError | None:
        journey = self._journeys.get(name)
        if journey is None or pod.container_status(name) is not None:
            return None
        if journey.state == "delivered":
            return DeadlineExceeded(
                f"{name} reached the host, but had not started in time, and the virtual pod shows no status for it.",
                f"Give a longer --timeout. `{command_line('doctor', self._client, pod)}` shows both sides.",
            )
        if journey.absent_after >= _OVERDUE:
            journey.state = "missing"
            return self.witness.never_delivered(pod, name, journey.absent_after, journey.refusal, journey.sync_errors)
        return DeadlineExceeded(
            f"Time ran out with no sign that {name} reached the host. We cannot tell whether it is slow or lost.",
            "Give a longer --timeout. On a vcluster, `get` on pods/log or --host-context NAME lets us tell.",
        )

    def confirm(
        self, pod: Pod, container: PlannedContainer, deadline: Deadline, *, own_pid_namespace: bool | None
    ) -> None:
        if not self.virtual:
            return
        spec = pod.container(container.name) or container.spec
        journey = self._journeys.setdefault(container.name, _Journey())
        journey.state = "delivered"
        arrived = self._host_copy(container.name, deadline)
        found = [] if arrived is None else differences(spec, arrived)
        target = spec.get("targetContainerName")
        if target and own_pid_namespace and dropped_target(spec) not in found:
            found.append(dropped_target(spec))
        journey.differences = tuple(found)
        journey.state = "changed" if found else "delivered" if arrived is None else "verified"
        others = [text for text in found if not (target and text == dropped_target(spec))]
        sees_all = pod.shares_processes
        lost_sight = (
            f"The virtual cluster dropped the target of {container.name}, so the processes and files of {target} "
            "are not visible. vcluster v0.21 fixes this."
        )
        if found and self._required:
            blind = len(others) < len(found) and not sees_all
            raise _changed(f"{container.name} arrived changed", found, lost_sight if blind else "")
        if len(others) < len(found) and not sees_all:
            self._notify(Caution(lost_sight))
            found = others
        if found:
            self._notify(Caution(f"The host changed what we asked for: {'; '.join(found)}."))
        elif target and arrived is None and own_pid_namespace is None and not sees_all:
            doubt = f"A vcluster older than v0.21 drops the target, and then PID 1 in {container.name} is not {target}."
            self._notify(Caution(f"{doubt} For a direct container, only the host could tell."))

    def _host_copy(self, name: str, deadline: Deadline) -> Json | None:
        if not self.access.pods:
            return None
        try:
            copy = self.access.pods[-1].read(deadline.within(patience(self._request))).container(name)
            if copy is None:
                raise HostTrouble("it runs, yet the host pod does not list it")
        except HostTrouble as trouble:
            if self._required:
                raise _lost_host(f"{name} could not be compared on the host", trouble) from None
            self._notify(Caution(f"{name} could not be compared on the host: {trouble}"))
            return None
        return copy

    def result(self) -> HostResult:
        if self._request.verify_host == "off" or self.kind.system == "unknown":
            return HostResult("unknown")
        if not self.virtual:
            return HostResult("not-virtual")
        journeys = list(self._journeys.values())
        reached = {each.state for each in journeys} or {"unknown"}
        state = next(state for state in _WORST_FIRST if state in reached)
        found = tuple(text for each in journeys for text in each.differences)
        return HostResult(state, self.witness.host_pod_name, found)


def _changed(what: str, found: Sequence[str], more: str = "") -> SafedebugError:
    return SafedebugError(
        "host-changed",
        f"{what}: {'; '.join(found)}. {more}".rstrip(),
        "Accept differences with --verify-host auto." + (" Or use --no-target." if more else ""),
    )


def _lost_host(what: str, trouble: HostTrouble) -> SafedebugError:
    return SafedebugError("no-host-access", f"{what}: {trouble}", "Check the host's context, and try again.")
