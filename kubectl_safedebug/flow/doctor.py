"""Would a debug session work here, and if not, why. It runs the very checks of a real run, and changes nothing."""

from dataclasses import replace

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.diagnosis import Diagnosis
from kubectl_safedebug.base.errors import Cancelled, SafedebugError, UsageError
from kubectl_safedebug.base.events import Notify, ignore
from kubectl_safedebug.base.options import Options
from kubectl_safedebug.base.outcome import Finding
from kubectl_safedebug.cluster.client import Client
from kubectl_safedebug.cluster.errors import ApiError
from kubectl_safedebug.cluster.paths import resource_path
from kubectl_safedebug.flow.permissions import Right, check_rights, needed_rights
from kubectl_safedebug.flow.preflight import Examination, examine, examine_node
from kubectl_safedebug.flow.targets import subjects_of
from kubectl_safedebug.plan.references import POD, Reference
from kubectl_safedebug.virtual.sides import both_sides, changed, frozen_status, loses_targets

_ORDER = ("api", "permissions", "pod-security", "pod", "target", "cluster", "host", "status", "admission", "budget")
_ENFORCE = "pod-security.kubernetes.io/enforce"


def diagnose(client: Client, reference: Reference, options: Options, deadline: Deadline, notify: Notify) -> Diagnosis:
    namespace = reference.namespace or client.namespace
    api = _api(client, deadline)
    diagnosis = Diagnosis(client.context, namespace, (api,))
    if api.level == "problem":
        return diagnosis
    security = in_background(lambda: _pod_security(client, namespace, deadline))
    try:
        diagnosis = _with_examination(diagnosis, _examine(client, reference, options, deadline, notify), options)
    except (Cancelled, UsageError):
        raise
    except SafedebugError as error:
        found = [Finding.problem("pod", error)]
        if error.code == "forbidden" and reference.kind is POD:
            needed = [Right("get", "pods", reference.name), *needed_rights(reference.name, options)]
            found.append(check_rights(client, namespace, needed, deadline))
        diagnosis = replace(diagnosis, findings=(api, *found))
    findings = [*diagnosis.findings, security.result()]
    findings.sort(key=lambda each: _ORDER.index(each.check) if each.check in _ORDER else len(_ORDER))
    return replace(diagnosis, findings=tuple(findings))


def _examine(client: Client, reference: Reference, options: Options, deadline: Deadline, notify: Notify) -> Examination:
    """The checks' own notices would only repeat the table."""
    subject = subjects_of(client, reference, deadline, notify)[0]
    if subject.is_node:
        return examine_node(client, subject.name, subject.namespace, options, deadline, ignore)
    return examine(client, subject.read(deadline), options, deadline, ignore)


def _with_examination(diagnosis: Diagnosis, examination: Examination, options: Options) -> Diagnosis:
    host, pod = examination.host, examination.pod
    try:
        containers = tuple(
            replace(each, holds_port=each.name in examination.port_holders) for each in both_sides(host, pod)
        )
        blind = loses_targets(host, examination.plan, required=options.verify_host == "require")
        more = [blind, frozen_status(host, pod), *(changed(each, pod) for each in containers)]
        return replace(
            diagnosis,
            findings=(*diagnosis.findings, *examination.findings, *filter(None, more)),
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
        why = "may not be read" if error.code == "forbidden" else f"was not read ({error.message.rstrip('.')})"
        return Finding("pod-security", "skipped", f"Namespace {namespace} {why}. The dry run applies its level anyway.")
    level = (metadata.get("labels") or {}).get(_ENFORCE)
    return Finding("pod-security", "ok", f"Namespace {namespace} enforces {level or 'no level of its own'}.")
