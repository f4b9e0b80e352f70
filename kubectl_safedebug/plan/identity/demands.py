"""Demands of a policy that cost the user something, and so are met only once a refusal has pointed to them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.containers import PlannedContainer
from kubectl_safedebug.plan.created.new_pods import with_containers
from kubectl_safedebug.plan.identity.user import own_context
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.plan.policy.refusals import explain
from kubectl_safedebug.plan.target import default_container

READ_ONLY, _ALWAYS_PULL = "read-only", "always-pull"
_READ_ONLY_WARNING = (
    "A policy demands a read-only root file system, so /tmp cannot be written. "
    "/dev/shm can, and so can a volume given with --mount VOLUME:PATH:rw."
)


def demands_in(refusals: Sequence[str], pod: Pod, plan: Plan, request: Request, met: Collection[str]) -> set[str]:
    """Those not yet `met`. Where the last refusal says nothing we know, go by the application, which was admitted."""
    if request.profile != "auto":
        return set()
    words = "\n".join(refusals)
    name = plan.target or (default_container(pod) if pod.containers else "")
    open_to_us = {
        READ_ONLY: "readOnlyRootFilesystem" not in ((request.custom or {}).get("securityContext") or {}),
        _ALWAYS_PULL: not (request.image_pull_policy or (request.custom or {}).get("imagePullPolicy")),
    }
    named = {
        READ_ONLY: bool(re.search(r"read.?only", words, re.IGNORECASE)),
        _ALWAYS_PULL: bool(re.search(r"pull.?policy|always.?pull", words, re.IGNORECASE)),
    }
    like_target = {
        READ_ONLY: bool(own_context(pod, name).get("readOnlyRootFilesystem")),
        _ALWAYS_PULL: (pod.container(name) or {}).get("imagePullPolicy") == "Always",
    }
    understood = "PodSecurity" in refusals[-1] or explain(refusals[-1], pod, plan)
    for signs in (named,) if understood else (named, like_target):
        if found := {demand for demand, seen in signs.items() if seen and open_to_us[demand] and demand not in met}:
            return found
    return set()


def meeting(plan: Plan, demands: Collection[str]) -> Plan:
    def changed(container: PlannedContainer) -> PlannedContainer:
        spec: Json = dict(container.spec)
        if READ_ONLY in demands:
            spec["securityContext"] = (spec.get("securityContext") or {}) | {"readOnlyRootFilesystem": True}
        if _ALWAYS_PULL in demands:
            spec["imagePullPolicy"] = "Always"
        return replace(container, spec=spec)

    if not demands:
        return plan
    plan = replace(plan, containers=tuple(map(changed, plan.containers)), scout=plan.scout and changed(plan.scout))
    if plan.manifest and not plan.ephemeral:
        plan = replace(plan, manifest=with_containers(plan.manifest, plan.specs))
    if READ_ONLY in demands:
        plan = replace(plan, profile=f"{plan.profile}, read-only", warnings=(*plan.warnings, _READ_ONLY_WARNING))
    return plan
