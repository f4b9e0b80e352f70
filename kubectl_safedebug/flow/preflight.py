"""Every check that comes before the first write. Changes nothing, and runs independent checks side by side."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import Cancelled, ConnectionLost, DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.events import Notify
from kubectl_safedebug.base.options import Options
from kubectl_safedebug.base.outcome import Finding
from kubectl_safedebug.base.pod import Pod
from kubectl_safedebug.cluster import pods
from kubectl_safedebug.cluster.client import Client
from kubectl_safedebug.cluster.errors import ApiError
from kubectl_safedebug.cluster.paths import resource_path
from kubectl_safedebug.flow.files import push_sizes
from kubectl_safedebug.flow.permissions import check_rights, needed_rights
from kubectl_safedebug.flow.ports import port_findings
from kubectl_safedebug.plan import admission, plans
from kubectl_safedebug.plan.budget import describe
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.plan.pod_size import size_finding
from kubectl_safedebug.plan.target import choose_target, refuse_hopeless, target_name, why_wait
from kubectl_safedebug.virtual.host import Host, inspect_host

_REFUSALS = ("refused", "host-refused")


@dataclass(frozen=True)
class Examination:
    pod: Pod
    """The one that was pointed at. For a node, the one to be created."""
    plan: Plan | None
    host: Host
    findings: tuple[Finding, ...]
    port_holders: tuple[str, ...] = ()
    """Containers of ours that listen where the application wants to."""


def examine(
    client: Client,
    pod: Pod,
    options: Options,
    deadline: Deadline,
    notify: Notify,
    rights: Future[Finding] | None = None,
) -> Examination:
    """For ephemeral containers, or a copy. `rights` is that check, if it is under way already."""
    rights = rights or in_background(
        lambda: check_rights(client, pod.namespace, needed_rights(pod.name, options), deadline)
    )
    copying = bool(options.copy_to)
    host = in_background(lambda: inspect_host(client, pod, options, deadline, notify, new_pod=copying))
    findings: list[Finding] = []
    plan = None
    if not copying:
        _check_pod(pod, options, findings)
        findings += filter(None, [size_finding(pod)])
    if not any(finding.level == "problem" for finding in findings):
        with _finding("admission", findings):
            plan = (_plan_copy if copying else _plan_ephemeral)(client, pod, options, host, deadline)
    ports = {} if copying else dict(port_findings(client, pod, deadline))
    examination = _conclude(pod, plan, options, host.result(), rights.result(), [*findings, *ports.values()])
    return replace(examination, port_holders=tuple(ports))


def examine_node(
    client: Client, node: str, namespace: str, options: Options, deadline: Deadline, notify: Notify
) -> Examination:
    plan = plans.node_plan(node, namespace, options, plans.new_session_id())
    pod = Pod(plan.manifest or {})
    rights = in_background(
        lambda: check_rights(client, namespace, needed_rights(pod.name, options, node=True), deadline)
    )
    host = in_background(lambda: inspect_host(client, pod, options, deadline, notify, new_pod=True))
    findings: list[Finding] = []
    admitted = None
    with _finding("admission", findings):
        if _is_windows_node(client, node, deadline):
            plan = plans.node_plan(node, namespace, options, plan.session, windows=True)
        admitted = _first_admitted([plan], lambda each: pods.create_pod(client, pod.raw, deadline, dry_run=True))
    return _conclude(pod, admitted, options, host.result(), rights.result(), findings)


def _conclude(
    pod: Pod, plan: Plan | None, options: Options, host: Host, rights: Finding, findings: list[Finding]
) -> Examination:
    if rights.level == "problem":
        findings = [finding for finding in findings if finding.code != "forbidden"]
    if plan:
        if plan.profile:
            findings.append(Finding("admission", "ok", f"A dry run admits the profile {plan.profile}."))
        findings += [Finding("plan", "warning", warning) for warning in plan.warnings]
        _check_budget(plan, options, findings)
        findings += host.risks(pod, plan) if plan.manifest is None else ()
        if plan.replaces:
            harm = f"--replace deletes pod {plan.replaces}, and what it was doing stops."
            findings.append(Finding("plan", "risk", harm, "Drop --replace to debug a copy beside it."))
    return Examination(pod, plan, host, (rights, *findings, *host.findings))


def _check_budget(plan: Plan, options: Options, findings: list[Finding]) -> None:
    if not (guarded := plan.guarded):
        return
    findings.append(Finding("budget", "ok", f"Our budget: {describe(plan.budget, plan.learned_in_the_pod)}."))
    findings += [finding for _, finding in guarded.budget.risks(options)]
    if options.push and guarded.marks.budget:
        with _finding("budget", findings):
            guarded.budget.check_pushes(push_sizes(options.push), plan.budget)


@contextmanager
def _finding(check: str, findings: list[Finding]) -> Iterator[None]:
    """A verdict becomes a finding. Not getting one stays an error."""
    try:
        yield
    except (Cancelled, ConnectionLost, DeadlineExceeded):
        raise
    except SafedebugError as error:
        findings.append(Finding.problem(check, error))


def _check_pod(pod: Pod, options: Options, findings: list[Finding]) -> None:
    with _finding("pod", findings):
        refuse_hopeless(pod)
        if reason := why_wait(pod, options):
            raise SafedebugError("pod-not-started", f"Pod {pod.name} is not ready for us: {reason}.", "Wait for it.")
        findings.append(Finding("pod", "ok", f"Pod {pod.name} is {pod.phase} on node {pod.node}."))
        with _finding("target", findings):
            if name := choose_target(pod, options).visible:
                findings.append(Finding("target", "ok", f"Container {name} runs."))


def _plan_ephemeral(client: Client, pod: Pod, options: Options, host: Future[Host], deadline: Deadline) -> Plan:
    imported = _imported_names(client, pod, options, deadline)

    def admit(taken: set[str], virtual: Host | None) -> Plan:
        _refuse_used_name(pod, options, taken)
        cautious = bool(virtual and virtual.cautious)
        session = plans.new_session_id(taken)

        def dry_run(plan: Plan) -> Pod:
            stored = pods.dry_run_containers(client, pod, plan.specs, deadline)
            if virtual:
                virtual.dry_run(plan.specs, deadline)
            return stored

        candidates = plans.ephemeral_plans(pod, options, session, cautious=cautious, imported_names=imported)
        return _first_admitted(candidates, dry_run)

    # Most clusters are ordinary, so do not wait to learn that.
    ordinary = in_background(lambda: admit(pod.taken_names, None))
    if not host.result().virtual:
        return ordinary.result()
    return admit(pod.taken_names | host.result().taken_names, host.result())


def _plan_copy(client: Client, pod: Pod, options: Options, host: Future[Host], deadline: Deadline) -> Plan:
    def dry_run(plan: Plan) -> Pod:
        stored = pods.create_pod(client, plan.manifest or {}, deadline, dry_run=True)
        if plan.ephemeral:
            # The copy cannot take a dry run before it exists, and the original is its twin.
            stored = pods.dry_run_containers(client, pod, plan.specs, deadline)
            host.result().dry_run(plan.specs, deadline)
        return stored

    imported = _imported_names(client, pod, options, deadline)
    session = plans.new_session_id(pod.taken_names)
    # A host takes no dry run of a whole pod, only of the containers that a replacement gets later.
    cautious = host.result().cautious if options.replace else host.result().virtual
    return _first_admitted(plans.copy_plans(pod, options, session, imported, cautious=cautious), dry_run)


def _first_admitted(candidates: Sequence[Plan], dry_run: Callable[[Plan], Pod]) -> Plan:
    refusals = []
    for plan in candidates:
        try:
            stored = dry_run(plan)
        except SafedebugError as error:
            if error.code not in _REFUSALS:
                raise
            refusals.append(error)
            continue
        for container in plan.containers:
            if admission.loses_keeper(container, stored):
                raise SafedebugError(
                    "admission-changed",
                    f"The cluster's admission would drop or rewrite {container.name}, so that we could not stop it.",
                    "Ask the cluster's admin to exempt its command, stdin and SAFEDEBUG_* variables.",
                )
        changes = (admission.changes(container, stored) for container in plan.containers)
        return replace(plan, warnings=(*plan.warnings, *filter(None, changes)))
    # The most modest candidate's refusal has the fewest reasons, unless --custom made that candidate invalid.
    raise next((each for each in reversed(refusals) if getattr(each, "status", 0) != 422), refusals[0])


def _refuse_used_name(pod: Pod, options: Options, taken: set[str]) -> None:
    if options.container in taken:
        raise SafedebugError(
            "name-taken",
            f"Pod {pod.name} already has a container called {options.container}. An ephemeral container can never "
            "be removed or restarted, so a name cannot be reused, even after its container has ended.",
            "Choose another name, or leave -c out. To see a container's processes, use --target.",
        )


def _imported_names(client: Client, pod: Pod, options: Options, deadline: Deadline) -> set[str]:
    """The variables that the target's `envFrom` sets. Secrets are never read, so assume the worst of those."""
    if not options.target_env:
        return set()
    names = set()
    for source in (pod.container(target_name(pod, options)) or {}).get("envFrom") or []:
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
