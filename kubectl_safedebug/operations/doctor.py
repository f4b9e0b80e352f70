"""Would a debug session work here, and if not, why. It runs the very checks of a real run, and changes nothing."""

from dataclasses import replace

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import Cancelled, SafedebugError, UsageError
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.errors import ApiError, Forbidden
from kubectl_safedebug.kube.paths import resource_path
from kubectl_safedebug.launch.checks.permissions import Permission, check_permissions, needed_permissions
from kubectl_safedebug.launch.checks.preflight import Preflight, check_node, check_pod
from kubectl_safedebug.model.diagnosis import Diagnosis
from kubectl_safedebug.model.events import Notice, ignore
from kubectl_safedebug.model.hooks import Hooks
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.references import NODE, POD
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.operations.health import examine
from kubectl_safedebug.operations.targets import best_pod
from kubectl_safedebug.virtual.container_states import changed, container_states, frozen_status, loses_targets

_ORDER = ("api", "permissions", "pod-security", "pod", "target", "cluster", "host", "status", "admission", "budget")
_ENFORCE = "pod-security.kubernetes.io/enforce"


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
    try:
        containers = tuple(
            replace(each, holds_port=each.name in preflight.port_holders) for each in container_states(host, pod)
        )
        blind = loses_targets(host, preflight.plan, required=request.verify_host == "require")
        more = [blind, frozen_status(host, pod), *(changed(each, pod) for each in containers)]
        return replace(
            diagnosis,
            findings=(*diagnosis.findings, *preflight.findings, *filter(None, more)),
            pod=pod.name if pod.uid else None,
            kind=host.kind.system,
            host_pod=host.witness.host_pod_name if pod.uid else None,
            containers=containers,
        )
    finally:
        host.close()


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
