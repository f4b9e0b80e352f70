"""Every check that comes before the first write. Changes nothing, and runs independent checks side by side."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import AdmissionRefused, Cancelled, ConnectionLost, DeadlineExceeded, SafedebugError
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.errors import ApiError, Forbidden, NoEphemeralContainers
from kubectl_safedebug.kube.paths import resource_path
from kubectl_safedebug.launch.checks.admission import (
    Admitted,
    admit_ephemeral,
    dry_run_appending,
    openshift_findings,
    stored_specs,
    verdict,
)
from kubectl_safedebug.launch.checks.memory import begin_memory_check
from kubectl_safedebug.launch.checks.permissions import check_permissions, needed_permissions
from kubectl_safedebug.launch.checks.ports import port_findings
from kubectl_safedebug.launch.created.admit import admit_copy, admit_new_pod
from kubectl_safedebug.launch.hosts_file import hosts_warning
from kubectl_safedebug.model.conditions import parse_condition
from kubectl_safedebug.model.events import Notify
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan import plans
from kubectl_safedebug.plan.conditions import refuse_impossible
from kubectl_safedebug.plan.created.copies import copy_plans
from kubectl_safedebug.plan.identity.access import entry_problem
from kubectl_safedebug.plan.identity.security import TARGET
from kubectl_safedebug.plan.limits.budget import describe
from kubectl_safedebug.plan.limits.pauses import least_pause, pause_risk
from kubectl_safedebug.plan.limits.room_to_start import size_finding
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.plan.policy.references import required_objects, unusable
from kubectl_safedebug.plan.target import choose_target, refuse_hopeless, target_name, why_wait
from kubectl_safedebug.virtual.host import Host, inspect_host

_FIX = "Put that right, or leave out what brings it: --target-env, --target-mounts, --mount or --custom."


@dataclass(frozen=True)
class Preflight:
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
    return replace(preflight, findings=(*preflight.findings, *risks), port_holders=tuple(ports))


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


def imported_names(client: Client, pod: Pod, request: Request, deadline: Deadline) -> set[str]:
    """The variables that the target's `envFrom` sets. Secrets are never read, so assume the worst of those."""
    if not request.target_env:
        return set()
    names = set()
    for source in pod.spec_of(target_name(pod, request)).get("envFrom") or []:
        keys = None
        if reference := source.get("configMapRef"):
            try:
                keys = client.get(resource_path("configmaps", pod.namespace, reference["name"]), deadline).get(
                    "data", {}
                )
            except ApiError as error:
                keys = {} if error.status == 404 else None
        prefix = source.get("prefix", "")
        names |= {prefix + key for key in (["LD_PRELOAD"] if keys is None else keys)}
    return names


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


def check_references(client: Client, pod: Pod, specs: Sequence[Json], deadline: Deadline) -> list[Finding]:
    """Whether the Secrets and ConfigMaps that our containers need are there, as far as the user may look."""
    references = required_objects(pod, specs)
    objects = dict.fromkeys((each.kind, each.name) for each in references)
    reads = {each: in_background(partial(_keys, client, pod.namespace, *each, deadline)) for each in objects}
    wrong = [text for spec in specs if (text := unusable(pod, spec))]
    unseen = {}
    for kind, name, key, used_by in references:
        try:
            keys = reads[kind, name].result()
        except ApiError as error:
            if error.status == 404 and error.details.get("name"):
                wrong.append(f"{used_by} needs {kind} {name}, which does not exist")
            else:
                unseen[f"{kind} {name}"] = True
            continue
        if key is not None and key not in keys:
            wrong.append(f"{used_by} needs the key {key}, which {kind} {name} does not have")
    if wrong:
        message = f"Our container would never start: {'; '.join(dict.fromkeys(wrong))}."
        return [Finding("references", "problem", message, _FIX, "container-config")]
    if unseen:
        return [Finding("references", "skipped", f"We could not look whether these are there: {', '.join(unseen)}.")]
    return [Finding("references", "ok", "The Secrets and ConfigMaps that we need are there.")] if references else []


def _keys(client: Client, namespace: str, kind: str, name: str, deadline: Deadline) -> set[str]:
    """The API gives no keys without their values, which go no further than this."""
    found = client.get(resource_path(f"{kind.lower()}s", namespace, name), deadline)
    return {*(found.get("data") or {}), *(found.get("binaryData") or {})}
