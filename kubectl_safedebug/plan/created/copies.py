"""The plans for a copy of a pod.

A port of a node belongs to one pod, so a copy does without it, runs on another node, or is refused.
"""

import copy
from collections.abc import Collection, Sequence

from kubectl_safedebug.base.errors import SafedebugError, UsageError
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.pod import Json, Pod, without
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.containers import Setting, planned_containers
from kubectl_safedebug.plan.created import new_pods
from kubectl_safedebug.plan.environment import share
from kubectl_safedebug.plan.identity import security
from kubectl_safedebug.plan.identity.scout import planned_scout, scouted
from kubectl_safedebug.plan.identity.user import User, runs_as
from kubectl_safedebug.plan.plans import Plan, container_warnings, needs_scout, privileges_to_try, refuse_windows
from kubectl_safedebug.plan.status.failures import WITHOUT_HOST_PORTS
from kubectl_safedebug.plan.target import default_container, is_windows, target_name


def copy_plans(
    original: Pod,
    request: Request,
    session: str,
    imported_names: Collection[str] = (),
    *,
    cautious: bool = False,
    scouting: bool = True,
) -> list[Plan]:
    """`scouting` says whether the copy can take ephemeral containers, as a scout and those after it are."""
    images_only = not Needs.of(request).adds_containers
    bare = new_pods.pod_copy(original, request, session, images_only=images_only)
    pod = Pod(bare)
    plan = Plan(session, pod.namespace, pod.name, (), "", manifest=bare, ephemeral=False)
    warnings = _copy_warnings(original, pod, request)
    plan = plan._replace(replaces=original.name if request.replace else None, warnings=warnings)
    if images_only:
        return [plan]
    refuse_windows(is_windows(pod), f"Pod {original.name}", request)
    existing = pod.container(request.container or "")
    _refuse_blocked_sidecars(pod, request)
    source = None if request.no_target or existing else _copy_target(original, pod, request)
    target = source if pod.shares_processes else None
    if target is None:
        _refuse_unseen_target(request, existing)
    shared = share(pod, source, request, imported_names)
    seen = _user_in(original, pod, target)
    # A copy of an application that crashes would have nothing to look at.
    scouting = scouting and (original.state(target or "")[0] == "running" or bool(Needs.of(request).sees_target))
    privileges = (
        [security.existing_container(request.profile, pod, existing["name"], request.run_as)]
        if existing
        else privileges_to_try(pod, target, request, cautious, seen)
    )
    plans = []
    for privilege in privileges:
        with_scout = scouting and needs_scout(privilege, request)
        # A replacement keeps the application's restart policy, which would restart a keeper among its containers.
        ephemeral = with_scout or (request.replace and not existing)
        containers = planned_containers(
            Setting(pod, session, request, privilege.context, shared, target, ephemeral and request.replace), existing
        )
        if ephemeral:
            # The copy shares its processes, and a target that is not running would keep us from starting.
            containers = tuple(each._replace(spec=without(each.spec, "targetContainerName")) for each in containers)
        plans.append(
            plan._replace(
                containers=containers,
                profile=privilege.description,
                target=target,
                scout=planned_scout(pod, request, containers) if with_scout else None,
                ephemeral=ephemeral,
                manifest=bare if ephemeral else new_pods.with_containers(bare, [each.spec for each in containers]),
                warnings=(*plan.warnings, *shared.skipped, *container_warnings(containers, pod, not request.replace)),
            )
        )
    return plans


def _user_in(original: Pod, pod: Pod, target: str | None) -> User | None:
    """What the original has shown of its user, if the copy runs the same image."""
    theirs, ours = (each.spec_of(target) for each in (original, pod))
    user = runs_as(original, target, scouted(original, target))
    return user if target and user.known and theirs.get("image") == ours.get("image") else None


def _copy_target(original: Pod, pod: Pod, request: Request) -> str:
    return default_container(original) if request.target_container is None else target_name(pod, request)


def _refuse_unseen_target(request: Request, existing: Json | None) -> None:
    needs = Needs.of(request)
    only_borrows = not existing and needs.reads_target_spec
    flags = [*(["--target"] if request.target_container and not only_borrows else []), *needs.sees_target]
    if flags and existing:
        raise UsageError(
            f"{flags[0]} needs a target, and with -c {existing['name']} you are in that container itself.",
            f"Drop {flags[0]}, and use its paths as they are.",
        )
    if flags:
        raise UsageError(
            f"{flags[0]} needs to see the target, and the copy does not share its processes.", "Add --share-processes."
        )


def _refuse_blocked_sidecars(pod: Pod, request: Request) -> None:
    if request.sidecars and any(each["name"] == request.container for each in pod.init_containers):
        raise SafedebugError(
            "init-container",
            f"{request.container} is an init container, and no sidecar can start while you work in it.",
            "Drop the sidecars.",
        )


def _copy_warnings(original: Pod, pod: Pod, request: Request) -> tuple[str, ...]:
    warnings = []
    if request.keep_labels and len(pod.labels) > 1:
        warnings.append("The copy keeps its labels: Services may send it traffic, and a controller may adopt it.")
    if request.replace and original.labels.keys() - pod.labels.keys():
        warnings.append("The replacement loses its labels, so no Service will send it traffic. See --keep-labels.")
    if not request.replace and (claims := new_pods.writable_claims(pod)):
        warnings.append(f"The copy can write to {', '.join(claims)} while the original does, which may damage data.")
    if any(each["name"] == request.container for each in pod.init_containers):
        warnings.append(f"{request.container} is an init container: those after it will not start in the copy.")
    if request.replace and pod.container(request.container or ""):
        warnings.append(
            f"In the replacement, {request.container} runs your command instead of the application and ends with it. "
            "No container is restarted."
        )
    return tuple(warnings)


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
    return plan._replace(manifest=pod.raw, warnings=(*plan.warnings, note))


def _holds_ports(pod: Pod) -> bool:
    return bool(pod.node and not pod.has_finished and host_ports(pod.own_containers))
