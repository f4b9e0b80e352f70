"""Every check that comes before the first write. Changes nothing, and runs independent checks side by side."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from kubectl_safedebug.base.concurrency import Deadline, in_background
from kubectl_safedebug.base.errors import AdmissionRefused, Cancelled, ConnectionLost, DeadlineExceeded, SafedebugError
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client, resource_path
from kubectl_safedebug.kube.errors import ApiError, Forbidden, NoEphemeralContainers
from kubectl_safedebug.launch.admission import (
    Admitted,
    admit_copy,
    admit_ephemeral,
    admit_new_pod,
    dry_run_appending,
    openshift_findings,
    stored_specs,
    verdict,
)
from kubectl_safedebug.launch.permissions import check_permissions, needed_permissions
from kubectl_safedebug.launch.references import check_references, imported_names
from kubectl_safedebug.launch.shared_network import hosts_warning, port_findings
from kubectl_safedebug.model.conditions import parse_condition
from kubectl_safedebug.model.events import Notify
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan import plans
from kubectl_safedebug.plan.budget import describe, room_risk, size_finding
from kubectl_safedebug.plan.created.copies import copy_plans
from kubectl_safedebug.plan.identity.security import TARGET
from kubectl_safedebug.plan.identity.user import entry_problem
from kubectl_safedebug.plan.limits import least_pause, pause_risk, pod_limits
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.plan.target import choose_target, refuse_hopeless, refuse_impossible, target_name, why_wait
from kubectl_safedebug.virtual.host import Host, inspect_host

_GRACE_SECONDS = 0.1


class Preflight(NamedTuple):
    pod: Pod
    """The one that was pointed at. For a node, the one to be created."""
    plan: Plan | None
    host: Host
    findings: tuple[Finding, ...]
    port_holders: tuple[str, ...] = ()
    """Containers of ours that listen where the application wants to."""


def check_pod(
    client: Client,
    pod: Pod,
    request: Request,
    deadline: Deadline,
    notify: Notify,
    permissions: Future[Finding] | None = None,
) -> Preflight:
    """For ephemeral containers, or a copy. `permissions` is that check, if it is under way already."""
    permissions = permissions or in_background(
        lambda: check_permissions(client, pod.namespace, needed_permissions(pod.name, request), deadline)
    )
    copying = bool(request.copy_to)
    host = in_background(lambda: inspect_host(client, pod, request, deadline, notify, new_pod=copying))
    memory_risk = None if copying else begin_memory_check(client, pod, deadline)
    findings: list[Finding] = []
    admitted = None
    if not copying:
        _check_pod(pod, request, findings)
        findings += filter(None, [size_finding(pod), hosts_warning(pod)])
    if not any(finding.level == "problem" for finding in findings):
        with _finding("admission", findings):
            admitted = (_plan_copy if copying else _plan_ephemeral)(client, pod, request, host, deadline)
    if admitted:
        home = Pod(admitted.plan.manifest) if admitted.plan.manifest else pod
        findings += check_references(client, home, stored_specs(admitted), deadline)
        findings += openshift_findings(pod, admitted.plan)
    ports = {} if copying else dict(port_findings(client, pod, deadline))
    preflight = _conclude(pod, admitted, request, host.result(), permissions.result(), [*findings, *ports.values()])
    risks = filter(None, [memory_risk and memory_risk()])
    return preflight._replace(findings=(*preflight.findings, *risks), port_holders=tuple(ports))


def check_node(
    client: Client, node: str, namespace: str, request: Request, deadline: Deadline, notify: Notify
) -> Preflight:
    plan = plans.node_plan(node, namespace, request, plans.new_session_id())
    pod = Pod(plan.manifest or {})
    permissions = in_background(
        lambda: check_permissions(client, namespace, needed_permissions(pod.name, request, node=True), deadline)
    )
    host = in_background(lambda: inspect_host(client, pod, request, deadline, notify, new_pod=True))
    findings: list[Finding] = []
    admitted = None
    with _finding("admission", findings):
        if _is_windows_node(client, node, deadline):
            plan = plans.node_plan(node, namespace, request, plan.session, windows=True)
        admitted = admit_new_pod(
            [plan], lambda each: [pods.create_pod(client, each.manifest or {}, deadline, dry_run=True)], pod, request
        )
    return _conclude(pod, admitted, request, host.result(), permissions.result(), findings)


def _conclude(
    pod: Pod, admitted: Admitted | None, request: Request, host: Host, permissions: Finding, findings: list[Finding]
) -> Preflight:
    if permissions.level == "problem":
        findings = [finding for finding in findings if not isinstance(finding.error, Forbidden)]
    plan = admitted.plan if admitted else None
    if admitted and plan:
        findings += verdict(admitted)
        findings += [Finding("plan", "warning", warning) for warning in plan.warnings]
        _check_budget(plan, request, findings)
        if Needs.of(request).in_target:
            findings += filter(None, [entry_problem(pod, plan.target, plan.specs[-1], scouting=bool(plan.scout))])
        findings += host.risks(pod, plan) if plan.manifest is None else ()
        if plan.target and (pause := least_pause([step.needs for step in request.steps])):
            findings += filter(None, [pause_risk(Pod(plan.manifest) if plan.manifest else pod, plan.target, pause)])
        if plan.replaces:
            harm = f"--replace deletes pod {plan.replaces}, and what it was doing stops."
            findings.append(Finding("plan", "risk", harm, "Drop --replace to debug a copy beside it."))
    return Preflight(pod, plan, host, (permissions, *findings, *host.findings))


def _check_budget(plan: Plan, request: Request, findings: list[Finding]) -> None:
    if not (guarded := plan.guarded):
        return
    findings.append(Finding("budget", "ok", f"Our budget: {describe(plan.budget, plan.learned_in_the_pod)}."))
    findings += [finding for _, finding in guarded.budget.risks(request)]
    if guarded.marks.budget and (pushes := Needs.of(request).pushes):
        from kubectl_safedebug.transfer.upload.push import push_sizes

        with _finding("budget", findings):
            guarded.budget.check_pushes(push_sizes(pushes), plan.budget)


@contextmanager
def _finding(check: str, findings: list[Finding]) -> Iterator[None]:
    """A verdict becomes a finding. Not getting one stays an error."""
    try:
        yield
    except (Cancelled, ConnectionLost, DeadlineExceeded):
        raise
    except SafedebugError as error:
        findings.append(Finding.problem(check, error))


def _check_pod(pod: Pod, request: Request, findings: list[Finding]) -> None:
    with _finding("pod", findings):
        refuse_hopeless(pod)
        if reason := why_wait(pod, request):
            raise SafedebugError("pod-not-started", f"Pod {pod.name} is not ready for us: {reason}.", "Wait for it.")
        findings.append(Finding("pod", "ok", f"Pod {pod.name} is {pod.phase} on node {pod.node}."))
        with _finding("target", findings):
            if (target := choose_target(pod, request)).visible:
                findings.append(Finding("target", "ok", f"Container {target.name} runs. {target.passed_over}".strip()))
            for each in request.when:
                refuse_impossible(parse_condition(each), pod, target_name(pod, request))


def _plan_ephemeral(client: Client, pod: Pod, request: Request, host: Future[Host], deadline: Deadline) -> Admitted:
    imported = imported_names(client, pod, request, deadline)

    def admit(taken: set[str], virtual: Host | None) -> Admitted:
        _refuse_used_name(pod, request, taken)
        return admit_ephemeral(client, pod, request, plans.new_session_id(taken), virtual, imported, deadline)

    # Most clusters are ordinary, so do not wait to learn that.
    ordinary = in_background(lambda: admit(pod.taken_names, None))
    if not host.result().virtual:
        return ordinary.result()
    return admit(pod.taken_names | host.result().taken_names, host.result())


def _plan_copy(client: Client, pod: Pod, request: Request, host: Future[Host], deadline: Deadline) -> Admitted:
    def dry_run(plan: Plan) -> list[Pod]:
        stored = pods.create_pod(client, plan.manifest or {}, deadline, dry_run=True)
        # The copy cannot take a dry run before it exists, and the original is its twin.
        return dry_run_appending(client, pod, host.result(), deadline, plan) if plan.ephemeral else [stored]

    imported = imported_names(client, pod, request, deadline)
    session = plans.new_session_id(pod.taken_names)
    # A host takes no dry run of a whole pod, only of the containers that a replacement gets later.
    cautious = host.result().cautious if request.replace else host.result().virtual
    candidates = partial(copy_plans, pod, request, session, imported, cautious=cautious)
    try:
        return admit_copy(client, candidates(), dry_run, pod, request, deadline)
    except (AdmissionRefused, Forbidden, NoEphemeralContainers):
        # A copy is the way out where ephemeral containers are not to be had.
        if request.run_as == TARGET or not any(each.scout for each in candidates()):
            raise
        return admit_copy(client, candidates(scouting=False), dry_run, pod, request, deadline)


def _refuse_used_name(pod: Pod, request: Request, taken: set[str]) -> None:
    if request.container in (each["name"] for each in pod.own_containers):
        raise SafedebugError(
            "name-taken",
            f"{request.container} is pod {pod.name}'s own container. As in kubectl debug, -c names the new one.",
            f"Did you mean --target {request.container}? Add --in-target to work inside it, as with kubectl exec.",
        )
    if request.container in taken:
        raise SafedebugError(
            "name-taken",
            f"Pod {pod.name} already has a container called {request.container}. An ephemeral container can never "
            "be removed or restarted, so a name cannot be reused, even after its container has ended.",
            "Choose another name, or leave -c out. To see a container's processes, use --target.",
        )


def _is_windows_node(client: Client, node: str, deadline: Deadline) -> bool:
    try:
        labels = client.get(resource_path("nodes", None, node), deadline)["metadata"].get("labels") or {}
    except ApiError as error:
        if error.status == 403:
            return False
        if error.status == 404:
            raise SafedebugError(
                "no-such-target", f"There is no node {node}.", "See `kubectl get nodes` for their names."
            ) from error
        raise
    return bool(labels.get("kubernetes.io/os") == "windows")


def begin_memory_check(client: Client, pod: Pod, deadline: Deadline) -> Callable[[], Finding | None]:
    """Call the result once the other checks are done. Many clusters lack the metrics API, so nothing waits for it."""
    if not pod_limits(pod).memory:
        return lambda: None
    path = resource_path("pods", pod.namespace, pod.name, group="metrics.k8s.io", version="v1beta1")
    # A slow request is cancelled, since one that times out makes the client drop its spare connections.
    own = Deadline(deadline.at)
    sample = in_background(lambda: client.get(path, own, retry=False))

    def conclude() -> Finding | None:
        with suppress(SafedebugError, TimeoutError):
            return room_risk(pod, sample.result(_GRACE_SECONDS), time.time())
        own.cancellation.cancel()
        return None

    return conclude
