"""A port of a node belongs to one pod, so a copy does without it, runs on another node, or is refused."""

import copy
from collections.abc import Sequence
from dataclasses import replace

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.plan.status.failures import WITHOUT_HOST_PORTS


def host_ports(containers: Sequence[Json]) -> list[int]:
    """Under hostNetwork the API server has filled in each `hostPort`."""
    return sorted({port["hostPort"] for each in containers for port in each.get("ports") or [] if port.get("hostPort")})


def needs_another_node(original: Pod) -> bool:
    return bool(original.spec.get("hostNetwork") and _holds_ports(original))


def may_run_on(pod: Pod, node: Json) -> bool:
    """False only where that is sure. The scheduler has the last word."""
    name, labels = node["metadata"]["name"], node["metadata"].get("labels") or {}
    affinity = (pod.spec.get("affinity") or {}).get("nodeAffinity") or {}
    terms = (affinity.get("requiredDuringSchedulingIgnoredDuringExecution") or {}).get("nodeSelectorTerms") or [{}]
    # That is how a DaemonSet ties a pod to its node.
    named = (
        all((name in each["values"]) == (each["operator"] == "In") for each in term.get("matchFields") or [])
        for term in terms
    )
    return any(named) and (pod.spec.get("nodeSelector") or {}).items() <= labels.items()


def with_free_ports(plan: Plan, original: Pod, request: Request, *, other_node: bool) -> Plan:
    """`other_node` says whether there may be another for the copy."""
    if not (plan.manifest and _holds_ports(original)):
        return plan
    pod, node = Pod(copy.deepcopy(plan.manifest)), original.node
    containers = pod.own_containers
    if not (ports := ", ".join(map(str, host_ports(containers)))):
        return plan
    if request.replace:
        if request.same_node:
            raise SafedebugError(
                "host-ports",
                f"Node {node} would reject the replacement, since {original.name} still has its port {ports} then.",
                "Drop --same-node. The scheduler waits until the port is free.",
            )
        return plan
    if not pod.spec.get("hostNetwork"):
        for port in (port for each in containers for port in each.get("ports") or []):
            port.pop("hostPort", None)
            port.pop("hostIP", None)
        note = f"The copy does without the node's port {ports}, which would bring it traffic."
    elif other_node and not request.same_node:
        note = (
            f"The copy uses its node's network, and {original.name} has port {ports} on {node}. So it runs elsewhere."
        )
    else:
        # In the container that is entered, nothing listens until the user says so.
        for each in containers:
            if each["name"] == request.container:
                each.pop("ports", None)
        if left := ", ".join(map(str, host_ports(containers))):
            why = "--same-node keeps it there" if request.same_node else "no other node can take it"
            message = f"The copy needs port {left} of its node. {original.name} has that on {node}, and {why}."
            raise SafedebugError("host-ports", message, WITHOUT_HOST_PORTS)
        note = (
            f"The copy shares the network of {node} with {original.name}. `start-app` would compete for port {ports}."
        )
    return replace(plan, manifest=pod.raw, warnings=(*plan.warnings, note))


def _holds_ports(pod: Pod) -> bool:
    return bool(pod.node and not pod.has_finished and host_ports(pod.own_containers))
