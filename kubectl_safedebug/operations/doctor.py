"""Would a debug session work here, and if not, why. It runs the very checks of a real run, and changes nothing."""

from dataclasses import replace
from datetime import UTC, datetime

from kubectl_safedebug.base.concurrency import Deadline, in_background
from kubectl_safedebug.base.errors import Cancelled, SafedebugError, UsageError
from kubectl_safedebug.base.text import MI
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client, resource_path
from kubectl_safedebug.kube.errors import ApiError, Forbidden
from kubectl_safedebug.kube.suggested_commands import debug_line, describe_line
from kubectl_safedebug.launch.permissions import Permission, check_permissions, needed_permissions
from kubectl_safedebug.launch.preflight import Preflight, check_node, check_pod
from kubectl_safedebug.model.events import Hooks, Notice, ignore
from kubectl_safedebug.model.outcome import ContainerState, Diagnosis, Finding, Health
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.references import NODE, POD
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.operations.targets import best_pod
from kubectl_safedebug.plan.harmless import REDACTED
from kubectl_safedebug.plan.images import SHIPPED_IMAGES, mirrored
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.plan.status.application import last_end
from kubectl_safedebug.plan.status.failures import describe
from kubectl_safedebug.plan.status.health import health_findings, remedy, worst_container
from kubectl_safedebug.session.further import requests_of_steps
from kubectl_safedebug.virtual.compare import differences, dropped_target
from kubectl_safedebug.virtual.host import Host

_ORDER = ("api", "permissions", "pod-security", "pod", "target", "cluster", "host", "status", "admission", "budget")
_ENFORCE = "pod-security.kubernetes.io/enforce"
LOG_LINES = 15
_LONGEST_LINE = 500
_SECONDS = 10


def diagnose(client: Client, request: Request, hooks: Hooks) -> Diagnosis:
    (reference,), deadline, notify = request.targets, Deadline.after(request.timeout, hooks.cancellation), hooks.notify
    namespace = reference.namespace or client.namespace
    api = _api(client, deadline)
    diagnosis = Diagnosis(client.context, namespace, (api,), forced=request.force)
    if api.level == "problem":
        return diagnosis
    security = in_background(lambda: _pod_security(client, namespace, deadline))
    examined, replicas = None, None
    try:
        # The checks' own notices would only repeat the table.
        if reference.kind is NODE:
            preflight = check_node(client, reference.name, namespace, request, deadline, ignore)
        else:
            pod, replicas = best_pod(client, reference, deadline)
            if reference.kind is not POD:
                notify(Notice(f"Using pod {pod.name} of {reference}."))
            examined = in_background(lambda: examine(client, pod, deadline))
            preflight = check_pod(client, pod, request, deadline, ignore)
            further = (check_pod(client, pod, each, deadline, ignore) for each in requests_of_steps(request))
            against = (found for each in further for found in each.findings if found.level in ("problem", "risk"))
            preflight = preflight._replace(findings=tuple(dict.fromkeys((*preflight.findings, *against))))
        diagnosis = _with_preflight(diagnosis, preflight, request)
    except (Cancelled, UsageError):
        raise
    except SafedebugError as error:
        found = [Finding.problem("pod", error)]
        if isinstance(error, Forbidden) and reference.kind is POD:
            needed = [Permission("get", "pods", reference.name), *needed_permissions(reference.name, request)]
            found.append(check_permissions(client, namespace, needed, deadline))
        diagnosis = replace(diagnosis, findings=(api, *found))
    findings = [*diagnosis.findings, security.result()]
    findings.sort(key=lambda each: _ORDER.index(each.check) if each.check in _ORDER else len(_ORDER))
    health, symptoms = examined.result() if examined else (diagnosis.health, [])
    return replace(diagnosis, findings=(*findings, *symptoms, *filter(None, [replicas])), health=health)


def _with_preflight(diagnosis: Diagnosis, preflight: Preflight, request: Request) -> Diagnosis:
    host, pod = preflight.host, preflight.pod
    containers = tuple(
        replace(each, holds_port=each.name in preflight.port_holders) for each in container_states(host, pod)
    )
    blind = loses_targets(host, preflight.plan, required=request.verify_host == "require")
    more = [
        _images(preflight.plan, request),
        blind,
        frozen_status(host, pod),
        *(changed(each, pod) for each in containers),
    ]
    return replace(
        diagnosis,
        findings=(*diagnosis.findings, *preflight.findings, *filter(None, more)),
        pod=pod.name if pod.uid else None,
        kind=host.kind.system,
        host_pod=host.witness.host_pod_name if pod.uid else None,
        containers=containers,
    )


def _images(plan: Plan | None, request: Request) -> Finding | None:
    if not (plan and plan.containers):
        return None
    used = ", ".join(dict.fromkeys(each.spec["image"] for each in plan.written))
    for_recipes = " and ".join(mirrored(image, request.image_mirror) for image in SHIPPED_IMAGES)
    return Finding("images", "ok", f"This would use {used}. Recipes use {for_recipes}. No pull was tried.")


def _api(client: Client, deadline: Deadline) -> Finding:
    try:
        version = client.get("/version", deadline, retry=False).get("gitVersion")
    except (Cancelled, UsageError):
        raise
    except SafedebugError as error:
        if isinstance(error, ApiError) and error.status == 403:
            return Finding("api", "ok", f"{client.server} answers, and keeps its version to itself.")
        return Finding.problem("api", error)
    return Finding("api", "ok", f"{client.server} answers, as Kubernetes {version}.")


def _pod_security(client: Client, namespace: str, deadline: Deadline) -> Finding:
    """For information: the verdict is the dry run's, which also meets cluster-wide defaults and webhooks."""
    try:
        metadata = client.get(resource_path("namespaces", name=namespace), deadline, retry=False)["metadata"]
    except Cancelled:
        raise
    except SafedebugError as error:
        why = "may not be read" if isinstance(error, Forbidden) else f"was not read ({error.message.rstrip('.')})"
        return Finding("pod-security", "skipped", f"Namespace {namespace} {why}. The dry run applies its level anyway.")
    level = (metadata.get("labels") or {}).get(_ENFORCE)
    return Finding("pod-security", "ok", f"Namespace {namespace} enforces {level or 'no level of its own'}.")


def examine(client: Client, pod: Pod, deadline: Deadline) -> tuple[Health, list[Finding]]:
    """Why a pod is unwell. What may not be read is named, and stops nothing."""
    deadline, name = deadline.within(_SECONDS), worst_container(pod)
    log = in_background(lambda: _last_log(client, pod, name, deadline) if name else ())
    health, events, unread = Health(name), [], []
    try:
        events = _warning_events(client, pod, deadline)
    except SafedebugError as error:
        unread.append(_unread("event", "Warnings and failing probes", "list events", error))
    try:
        health = replace(health, log=log.result())
    except SafedebugError as error:
        unread.append(_unread("log", f"The last lines of {name}", "get pods/log", error))
    if way := remedy(pod):
        command = describe_line(client, pod) if way.options is None else debug_line(client, pod, *way.options)
        health = replace(health, purpose=way.purpose, command=command)
    findings = health_findings(pod, events, datetime.now(UTC))
    if any(REDACTED in each.message for each in findings):
        text = f"{REDACTED} stands for text that may hold a secret. To see it: {describe_line(client, pod)}"
        unread.append(Finding("secrets", "skipped", text))
    return health, [*findings, *unread]


def _warning_events(client: Client, pod: Pod, deadline: Deadline) -> list[Json]:
    """All pages, since the newest come last."""
    query = {"fieldSelector": f"involvedObject.uid={pod.uid},type=Warning"}
    return list(client.pages(resource_path("events", pod.namespace), deadline, query=query))


def _last_log(client: Client, pod: Pod, name: str, deadline: Deadline) -> tuple[str, ...]:
    """Of the run that ended last, or else of the one under way."""
    state, ended = pod.state(name)[0], bool(last_end(pod, name))
    if not (ended or state == "running"):
        return ()
    previous = str(ended and state == "running").lower()
    log = pods.read_log(client, pod, name, deadline, previous=previous, tailLines=str(LOG_LINES), limitBytes=str(MI))
    if log.startswith(pods.NO_LOG):
        raise SafedebugError("not-found", "the node no longer has them", "")
    text = log.decode(errors="replace")
    lines = text.rstrip().split("\n") if text.strip() else []
    return tuple(line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..." for line in lines)


def _unread(check: str, what: str, permission: str, error: SafedebugError) -> Finding:
    if isinstance(error, Cancelled):
        raise error
    why = f"you may not {permission}" if isinstance(error, Forbidden) else error.message.rstrip(".")
    return Finding(check, "skipped", f"{what} are not shown: {why}.")


def container_states(host: Host, pod: Pod) -> list[ContainerState]:
    host_pod = host.access.pods[-1].latest if host.access.pods else None
    statuses = pod.status.get("ephemeralContainerStatuses") or []
    entries = [*pod.ephemeral_containers, *(host_pod.ephemeral_containers if host_pod else ()), *statuses]
    return [_sides(host, pod, host_pod, name) for name in dict.fromkeys(entry["name"] for entry in entries)]


def changed(container: ContainerState, pod: Pod) -> Finding | None:
    if not container.differences:
        return None
    asked = pod.spec_of(container.name)
    if asked.get("targetContainerName") and dropped_target(asked) in container.differences:
        fix = "vcluster v0.21 and later keep the target."
    else:
        fix = "Ask the host's admin which admission webhook changes it."
    return Finding("earlier", "warning", f"{'; '.join(container.differences)}.", fix, "host-changed")


def loses_targets(host: Host, plan: Plan | None, required: bool) -> Finding | None:
    if host.generation != "old" or not (plan and any(spec.get("targetContainerName") for spec in plan.specs)):
        return None
    return Finding(
        "target",
        "problem" if required else "warning",
        f"This vcluster is older than v0.21 and drops the target, so {plan.target} would not be visible.",
        "Upgrade vcluster to v0.21 or later. Until then use --copy-to NAME, or --no-target.",
        "host-changed",
    )


def frozen_status(host: Host, pod: Pod) -> Finding | None:
    if not host.access.pods:
        return None
    for name in (container["name"] for container in pod.containers):
        here, there = (each.status_of(name).get("restartCount", 0) for each in (pod, host.access.pods[-1].latest))
        if there > here:
            return Finding(
                "status",
                "warning",
                f"The pod's status is behind the host's: {name} has restart count {there} there, and {here} here.",
                "If that lasts, the status is frozen. Replace the pod.",
                "status-frozen",
            )
    return None


def _sides(host: Host, pod: Pod, host_pod: Pod | None, name: str) -> ContainerState:
    asked, arrived = pod.container(name), host_pod and host_pod.container(name)
    here = _state(pod, name) if asked else "not in the spec"
    if not host.virtual:
        return ContainerState(name, here, None)
    if lost := next((entry for entry in host.backlog if entry.name == name), None):
        return ContainerState(name, here, "refused" if lost.refusal else "missing" if lost.certain else "unknown")
    if not (host_pod and arrived):
        known = pod.container_status(name) or not host.kind.never_forwards
        return ContainerState(name, here, "delivered" if known else "missing")
    return ContainerState(name, here, _state(host_pod, name), tuple(differences(asked, arrived) if asked else ()))


def _state(pod: Pod, name: str) -> str:
    return describe(pod, name) if pod.container_status(name) else "no status"
