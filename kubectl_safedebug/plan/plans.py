"""A Plan is all that a run will write. `--dry-run` prints the very Plan that a real run carries out."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, replace

from kubectl_safedebug.base.errors import SafedebugError, UsageError
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.outcome import Budget
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan import new_pods, security
from kubectl_safedebug.plan.containers import PlannedContainer, Setting, planned_containers
from kubectl_safedebug.plan.security import Privilege
from kubectl_safedebug.plan.sharing import Shared, share
from kubectl_safedebug.plan.target import choose_target, default_container, is_windows, target_name

# Kubernetes' own alphabet for generated names: no vowels, so no words.
_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"


@dataclass(frozen=True)
class Plan:
    session: str
    namespace: str
    pod: str
    """Where the containers will run."""
    containers: tuple[PlannedContainer, ...]
    profile: str
    target: str | None = None
    manifest: Json | None = None
    """The pod to create, if any."""
    ephemeral: bool = True
    """Whether the containers are appended one by one. Otherwise they are in the manifest."""
    replaces: str | None = None
    warnings: tuple[str, ...] = ()

    @property
    def specs(self) -> list[Json]:
        return [container.spec for container in self.containers]

    @property
    def guarded(self) -> PlannedContainer | None:
        """The container whose budget is shown: the debug container, unless that is direct."""
        return next((each for each in reversed(self.containers) if not each.marks.direct), None)

    @property
    def budget(self) -> Budget:
        """The most that it can turn out to be."""
        return self.guarded.budget.at_most(self.guarded.marks.budget) if self.guarded else Budget()

    @property
    def learned_in_the_pod(self) -> list[str]:
        return self.guarded.budget.learned_in_the_pod(self.guarded.marks.budget) if self.guarded else []


def new_session_id(taken: Collection[str] = ()) -> str:
    while True:
        session = "".join(secrets.choice(_ALPHABET) for _ in range(5))
        if not any(name.endswith(session) for name in taken):
            return session


def ephemeral_plans(
    pod: Pod, request: Request, session: str, *, cautious: bool = False, imported_names: Collection[str] = ()
) -> list[Plan]:
    """Candidates for the dry run, best first."""
    _refuse_windows(is_windows(pod), f"Pod {pod.name}", request)
    target = choose_target(pod, request)
    shared = share(pod, target.name, request, imported_names)
    warnings = (*filter(None, [target.left_out]), *shared.skipped)
    plans = []
    for privilege in _privileges(pod, target.visible, request, cautious):
        containers = planned_containers(Setting(pod, session, request, privilege.context, shared, target.visible))
        plan = Plan(session, pod.namespace, pod.name, containers, privilege.description, target.visible)
        plans.append(replace(plan, warnings=warnings + _warnings(containers, pod, can_delete=False)))
    return plans


def copy_plans(
    original: Pod, request: Request, session: str, imported_names: Collection[str] = (), *, cautious: bool = False
) -> list[Plan]:
    images_only = not Needs.of(request).adds_containers
    bare = new_pods.pod_copy(original, request, session, images_only=images_only)
    pod = Pod(bare)
    plan = Plan(session, pod.namespace, pod.name, (), "", manifest=bare, ephemeral=False)
    warnings = _copy_warnings(original, pod, request)
    plan = replace(plan, replaces=original.name if request.replace else None, warnings=warnings)
    if images_only:
        return [plan]
    _refuse_windows(is_windows(pod), f"Pod {original.name}", request)
    existing = pod.container(request.container or "")
    _refuse_blocked_sidecars(pod, request)
    source = None if request.no_target or existing else _copy_target(original, pod, request)
    target = source if pod.spec.get("shareProcessNamespace") or pod.spec.get("hostPID") else None
    if target is None:
        _refuse_unseen_target(request, existing)
    shared = share(pod, source, request, imported_names)
    # A replacement keeps the application's restart policy, which would restart a keeper among its containers.
    ephemeral = request.replace and not existing
    privileges = (
        [security.existing_container(request.profile, pod, existing["name"], request.run_as)]
        if existing
        else _privileges(pod, target, request, cautious)
    )
    plans = []
    for privilege in privileges:
        containers = planned_containers(
            Setting(pod, session, request, privilege.context, shared, target, ephemeral), existing
        )
        if ephemeral:
            # The copy shares its processes, and a target that is not running would keep us from starting.
            containers = tuple(replace(each, spec=_untargeted(each.spec)) for each in containers)
        plans.append(
            replace(
                plan,
                containers=containers,
                profile=privilege.description,
                target=target,
                ephemeral=ephemeral,
                manifest=bare if ephemeral else new_pods.with_containers(bare, [each.spec for each in containers]),
                warnings=(*plan.warnings, *shared.skipped, *_warnings(containers, pod, not request.replace)),
            )
        )
    return plans


def node_plan(node: str, namespace: str, request: Request, session: str, *, windows: bool = False) -> Plan:
    _refuse_windows(windows, f"Node {node}", request)
    profile = "general" if request.profile == "auto" else request.profile
    bare = new_pods.node_pod(node, namespace, request, session, profile)
    pod = Pod(bare)
    privilege = security.named_profile(profile, pod, None, request.run_as, node=True)
    mounts = share(pod, None, request, ()).mounts
    shared = Shared(mounts=[new_pods.HOST_ROOT, *mounts] if "volumes" in pod.spec else mounts)
    containers = planned_containers(Setting(pod, session, request, privilege.context, shared, None, ephemeral=False))
    manifest = new_pods.with_containers(bare, [container.spec for container in containers])
    warnings = _warnings(containers, pod, can_delete=True)
    return Plan(session, namespace, pod.name, containers, privilege.description, None, manifest, False, None, warnings)


def _privileges(pod: Pod, target: str | None, request: Request, cautious: bool) -> list[Privilege]:
    if request.profile != "auto":
        return [security.named_profile(request.profile, pod, target, request.run_as)]
    if is_windows(pod):
        return [Privilege({}, "auto: nothing added")]
    return security.auto_candidates(pod, target, request.run_as, cautious=cautious)


def _copy_target(original: Pod, pod: Pod, request: Request) -> str:
    return default_container(original) if request.target_container is None else target_name(pod, request)


def _untargeted(spec: Json) -> Json:
    return {key: value for key, value in spec.items() if key != "targetContainerName"}


def _refuse_windows(windows: bool, what: str, request: Request) -> None:
    if windows and Needs.of(request).keepers:
        raise SafedebugError(
            "windows",
            f"{what} runs Windows, and the keeper that ends our containers needs a POSIX shell.",
            "Use --direct with a Windows image. That container has no lease or TTL.",
        )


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


def _warnings(containers: tuple[PlannedContainer, ...], pod: Pod, can_delete: bool) -> tuple[str, ...]:
    end = "it ends with its pod" if can_delete else "it has no lease or TTL, we cannot stop it or hold it to a budget"
    warnings = [
        f"{container.name} is direct: {end}, and its output goes to the pod's log."
        for container in containers
        if container.marks.direct
    ]
    own = containers[-1].spec.get("securityContext") or {}
    uid = ((pod.spec.get("securityContext") or {}) | own).get("runAsUser")
    if uid and (own.get("privileged") or (own.get("capabilities") or {}).get("add")):
        warnings.append(f"Added capabilities have no effect for uid {uid}. Use --run-as 0 if you need them.")
    return tuple(warnings)
