"""A Plan is all that a run will write. `--dry-run` prints the very Plan that a real run carries out."""

import secrets
from collections.abc import Collection
from typing import NamedTuple

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.keeper.marks import is_disposable
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.outcome import Budget
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.containers import PlannedContainer, Setting, planned_containers
from kubectl_safedebug.plan.created import new_pods
from kubectl_safedebug.plan.environment import Shared, exposure_warning, share
from kubectl_safedebug.plan.identity import scout, security
from kubectl_safedebug.plan.identity.candidates import auto_candidates
from kubectl_safedebug.plan.identity.security import TARGET, Privilege, capable_roots, with_capabilities
from kubectl_safedebug.plan.identity.user import User, bypass_warning, runs_as, sure_obstacle
from kubectl_safedebug.plan.target import choose_target, is_windows

# Kubernetes' own alphabet for generated names: no vowels, so no words.
_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"


class Plan(NamedTuple):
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
    notices: tuple[str, ...] = ()
    scout: PlannedContainer | None = None
    """It goes first. The others' user is a guess until it has looked, and they are then planned anew."""
    obstacle: tuple[str, str] | None = None
    """Why the run, which must read the target's files, surely could not, and the fix."""
    fallbacks: "tuple[Plan, ...]" = ()
    """Where no dry run is possible: what to try if the real write is refused."""

    @property
    def written(self) -> tuple[PlannedContainer, ...]:
        return (self.scout, *self.containers) if self.scout else self.containers

    @property
    def specs(self) -> list[Json]:
        return [container.spec for container in self.written]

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
    pod: Pod,
    request: Request,
    session: str,
    *,
    cautious: bool = False,
    imported_names: Collection[str] = (),
    found: str | None = None,
) -> list[Plan]:
    """Candidates for the dry run, best first. `found` is the report of this run's scout."""
    refuse_windows(is_windows(pod), f"Pod {pod.name}", request)
    target = choose_target(pod, request)
    if target.visible is None and request.run_as == TARGET:
        # Only a script that copes without its target gets this far.
        request = request._replace(run_as=None)
    shared = share(pod, target.name, request, imported_names)
    warnings = (*filter(None, [target.left_out]), *shared.skipped)
    seen = scout.read_report(found) if found else scout.scouted(pod, target.visible)
    plans, is_copy = [], is_disposable(pod, session)
    for privilege in privileges_to_try(pod, target.visible, request, cautious, seen):
        # A copy that has been scouted has no application to protect.
        setting = Setting(pod, session, request, privilege.context, shared, target.visible, not is_copy)
        containers = planned_containers(setting)
        plan = Plan(session, pod.namespace, pod.name, containers, privilege.description, target.visible)
        if found:
            debug = scout.remembering(containers[-1], pod, str(target.visible), found)
            plan = plan._replace(containers=(*containers[:-1], debug))
        elif needs_scout(privilege, request):
            plan = plan._replace(scout=scout.planned_scout(pod, request, containers))
        if target.visible and Needs.of(request).reads_target and not plan.scout:
            # The user who gives numbers may know better than an earlier scout.
            theirs = runs_as(pod, target.visible, seen if request.run_as in (None, TARGET) else None)
            plan = plan._replace(obstacle=sure_obstacle(pod, containers[-1].spec, theirs))
        plan = plan._replace(notices=tuple(filter(None, [target.passed_over])))
        plans.append(plan._replace(warnings=warnings + container_warnings(containers, pod, can_delete=is_copy)))
    return plans


def needs_scout(privilege: Privilege, request: Request) -> bool:
    """A scout needs a shell, which the image of a direct container may lack. So that gets one only by asking."""
    return privilege.wants_scout and (request.run_as == TARGET or not request.runs_direct)


def node_plan(node: str, namespace: str, request: Request, session: str, *, windows: bool = False) -> Plan:
    refuse_windows(windows, f"Node {node}", request)
    profile = "general" if request.profile == "auto" else request.profile
    bare = new_pods.node_pod(node, namespace, request, session, profile)
    pod = Pod(bare)
    privilege = with_capabilities(security.named_profile(profile, pod, None, request.run_as, node=True), request)
    mounts = share(pod, None, request, ()).mounts
    shared = Shared(mounts=[new_pods.HOST_ROOT, *mounts] if "volumes" in pod.spec else mounts)
    containers = planned_containers(Setting(pod, session, request, privilege.context, shared, None, ephemeral=False))
    manifest = new_pods.with_containers(bare, [container.spec for container in containers])
    warnings = container_warnings(containers, pod, can_delete=True)
    return Plan(session, namespace, pod.name, containers, privilege.description, None, manifest, False, None, warnings)


def privileges_to_try(
    pod: Pod, target: str | None, request: Request, cautious: bool, seen: User | None = None
) -> list[Privilege]:
    """`seen` is what a scout found."""
    if request.run_as == TARGET and seen and not runs_as(pod, target, seen).known:
        raise SafedebugError(
            "no-identity",
            f"We could not see the processes of {target}, so we do not know who it runs as.",
            "Give the numbers with --run-as UID:GID. A sandboxed runtime or a virtual cluster may hide the target.",
        )
    if request.capabilities:
        return capable_roots(pod, request, cautious=cautious)
    if request.profile != "auto":
        return [security.named_profile(request.profile, pod, target, request.run_as, seen)]
    if is_windows(pod):
        return [Privilege({}, "auto: nothing added")]
    return auto_candidates(pod, target, request, seen, cautious=cautious)


def refuse_windows(windows: bool, what: str, request: Request) -> None:
    if windows and Needs.of(request).keepers:
        raise SafedebugError(
            "windows",
            f"{what} runs Windows, and our containers need a POSIX shell to end by themselves.",
            "Use --direct with a Windows image. That container has no lease or TTL.",
        )


def container_warnings(containers: tuple[PlannedContainer, ...], pod: Pod, can_delete: bool) -> tuple[str, ...]:
    end = "it ends with its pod" if can_delete else "it has no lease or TTL, we cannot stop it or hold it to a budget"
    warnings = [
        f"{container.name} is direct: {end}, and its output goes to the pod's log."
        for container in containers
        if container.marks.direct
    ]
    if (debug := containers[-1]).exposed:
        warnings.append(exposure_warning(debug.name, debug.exposed, direct=debug.marks.direct))
    own = containers[-1].spec.get("securityContext") or {}
    uid = ((pod.spec.get("securityContext") or {}) | own).get("runAsUser")
    if uid and (own.get("privileged") or (own.get("capabilities") or {}).get("add")):
        warnings.append(f"Added capabilities have no effect for uid {uid}. Use --run-as 0 if you need them.")
    return (*warnings, *filter(None, [bypass_warning(pod, containers[-1].spec)]))
