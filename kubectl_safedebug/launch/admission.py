"""Offering plans to the cluster's admission, by dry runs, until it takes one. A new pod is amended as it demands."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple

from kubectl_safedebug.base.concurrency import Deadline, in_background
from kubectl_safedebug.base.errors import AdmissionRefused, SafedebugError
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client, resource_path
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.kube.pods import await_gone
from kubectl_safedebug.model.events import Notice
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan import plans
from kubectl_safedebug.plan.created import own_image
from kubectl_safedebug.plan.created.amendments import Amendments
from kubectl_safedebug.plan.created.copies import may_run_on, needs_another_node, with_free_ports
from kubectl_safedebug.plan.identity.candidates import SCC_ANNOTATION
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.plan.policy import (
    READ_ONLY,
    allows_no_dry_run,
    changes,
    demands_in,
    explain,
    loses_access,
    meeting,
    never_starts,
    require_keeper,
    rules_out,
)
from kubectl_safedebug.transfer.specs import parse_push
from kubectl_safedebug.virtual.compare import excess
from kubectl_safedebug.virtual.host import Host

DryRun = Callable[[Plan], Sequence[Pod]]
"""Returns the pod as it would be stored, for each way in which the plan was tried."""

_ONE_BY_ONE = 2
"""So many candidates settle it on most clusters. The rest are then tried side by side."""
_MOST_ROUNDS = 6
QUOTA_LAG = 5
"""Seconds for which a quota may still count a pod that is gone."""


class Admitted(NamedTuple):
    plan: Plan
    stored: Sequence[Pod] = ()
    """Empty if a webhook allows no dry run."""
    refusal: str = ""
    """The cluster's words against the best candidate, or against dry runs."""


def admit_ephemeral(
    client: Client,
    pod: Pod,
    request: Request,
    session: str,
    host: Host | None,
    imported_names: Collection[str],
    deadline: Deadline,
    found: str | None = None,
) -> Admitted:
    """`found` is the report of this run's scout."""
    cautious = bool(host and host.cautious)
    candidates = plans.ephemeral_plans(
        pod, request, session, cautious=cautious, imported_names=imported_names, found=found
    )
    return first_admitted(candidates, partial(dry_run_appending, client, pod, host, deadline), pod, request)


def dry_run_appending(client: Client, pod: Pod, host: Host | None, deadline: Deadline, plan: Plan) -> list[Pod]:
    """They are written one at a time, and a webhook may look only at the last. So try each alone, and all together."""
    alone = [
        in_background(partial(pods.dry_run_containers, client, pod, [spec], deadline))
        for spec in (plan.specs if len(plan.specs) > 1 else ())
    ]
    together = pods.dry_run_containers(client, pod, plan.specs, deadline)
    stored = [each.result() for each in alone] or [together]
    if host:
        host.dry_run(plan.specs, deadline)
    return stored


def first_admitted(candidates: Sequence[Plan], dry_run: DryRun, pod: Pod, request: Request) -> Admitted:
    refused: list[tuple[Plan, AdmissionRefused]] = []
    demands: set[str] = set()
    while True:
        offers = [meeting(plan, demands) for plan in candidates]
        if admitted := _best(offers, dry_run, pod, request, refused):
            if READ_ONLY in demands:
                _refuse_unwritable_pushes(admitted, request)
            return _unless_blind(admitted)
        words = [_words(error) for _, error in refused]
        if not (more := demands_in(words, pod, candidates[0], request, demands)):
            break
        demands |= more
    # The most modest candidate's refusal has the fewest reasons, unless --custom made that candidate invalid.
    plan, error = next((each for each in reversed(refused) if not _is_invalid(each[1])), refused[0])
    raise explained(error, pod, plan)


def verdict(admitted: Admitted) -> Iterator[Finding]:
    plan = admitted.plan
    if not admitted.stored:
        yield Finding(
            "admission",
            "risk",
            f"We cannot check what the cluster would admit, or how it would change it: {admitted.refusal}. "
            "Only the real write can tell, and a container that is added stays in the pod.",
            "Ask the cluster's admin to give that webhook `sideEffects: NoneOnDryRun`.",
            "no-dry-run",
        )
    elif plan.profile and not plan.scout:
        yield Finding("admission", "ok", f"A dry run admits the profile {plan.profile}.")
    elif plan.scout:
        yield Finding("admission", "ok", f"A dry run admits a brief container, to first see who {plan.target} runs as.")


def openshift_findings(pod: Pod, plan: Plan) -> list[Finding]:
    """OpenShift lets into a pod only those who could have created all of it."""
    if plan.manifest or SCC_ANNOTATION not in pod.annotations:
        return []
    if not (more := dict.fromkeys(each for spec in plan.specs for each in excess(pod, spec, plan.target))):
        return []
    harm = (
        f"This asks for more than the target has ({', '.join(more)}). On OpenShift, those who may not ask for as much "
        f"may then be unable to exec into pod {pod.name}, until it is replaced."
    )
    return [Finding("admission", "warning", harm, "--profile auto and --copy-to NAME avoid that.")]


def explained(error: AdmissionRefused, pod: Pod, plan: Plan) -> AdmissionRefused:
    if not _is_invalid(error) and (explanation := explain(_words(error), pod, plan)):
        error.message = f"{error.message}\n{explanation[0]}".strip()
        error.fix = explanation[1]
    return error


def _refuse_unwritable_pushes(admitted: Admitted, request: Request) -> None:
    mounts = [each["mountPath"] for each in admitted.plan.specs[-1].get("volumeMounts") or []]
    for remote in (parse_push(text).remote for text in Needs.of(request).pushes):
        if not any(PurePosixPath(remote).is_relative_to(each) for each in ("/dev", "/proc", *mounts)):
            raise SafedebugError(
                "read-only",
                f"{remote} could not be written, since a policy demands a read-only root file system.",
                "Push to /dev/shm, or to a volume given with --mount VOLUME:PATH:rw.",
            )


def _unless_blind(admitted: Admitted) -> Admitted:
    if not admitted.plan.obstacle:
        return admitted
    why, fix = admitted.plan.obstacle
    message = f"The files of {admitted.plan.target} could not be read: {why}."
    if admitted.stored and admitted.refusal:
        message += f"\nThe cluster refused our first choice: {admitted.refusal}"
    raise SafedebugError("target-unreadable", message, fix)


def _best(
    offers: list[Plan], dry_run: DryRun, pod: Pod, request: Request, refused: list[tuple[Plan, AdmissionRefused]]
) -> Admitted | None:
    """Adds to `refused`."""
    weakened = None
    offers = sorted(offers, key=lambda plan: plan.obstacle is not None)
    for plan, answer in _answers(offers, dry_run, pod, refused):
        first_words = _words(refused[0][1]) if refused else ""
        try:
            stored = answer.result()
            admitted = Admitted(_as_stored(plan, stored), stored, first_words)
        except AdmissionRefused as error:
            if allows_no_dry_run(_words(error)):
                return Admitted(plan._replace(fallbacks=tuple(offers[offers.index(plan) + 1 :])), (), _words(error))
            refused.append((plan, error))
            continue
        last = plan.containers[-1] if plan.containers and Needs.of(request).reads_target else None
        if not (last and loses_access(last, stored[-1])):
            return admitted
        weakened = weakened or admitted
    return weakened


def _answers(
    offers: list[Plan], dry_run: DryRun, pod: Pod, refused: list[tuple[Plan, AdmissionRefused]]
) -> Iterator[tuple[Plan, Future[Sequence[Pod]]]]:
    left, rounds = offers, 0
    while left:
        count = 1 if (rounds := rounds + 1) <= _ONE_BY_ONE else len(left)
        yield from [(plan, in_background(partial(dry_run, plan))) for plan in left[:count]]
        left = [plan for plan in left[count:] if not any(rules_out(_words(each), pod, plan) for _, each in refused)]


def _as_stored(plan: Plan, stored: Sequence[Pod]) -> Plan:
    """`stored` has one pod for all of the containers, or one for each."""
    warnings = []
    for container, pod in zip(plan.written, stored if stored[1:] else [*stored] * len(plan.written), strict=True):
        require_keeper(container, pod)
        change = changes(container, pod)
        if never_starts(container, pod):
            raise AdmissionRefused(
                "refused",
                f"{change or ''} {container.name} would have runAsNonRoot and uid 0, and so never start.".strip(),
                "Give another user with --run-as UID:GID.",
            )
        warnings += [change] if change else []
    return plan._replace(warnings=(*plan.warnings, *warnings))


def _words(error: SafedebugError) -> str:
    return str(getattr(error, "server_message", "") or error.message)


def _is_invalid(error: AdmissionRefused) -> bool:
    """A ValidatingAdmissionPolicy also answers 422."""
    return getattr(error, "status", 0) == 422 and "denied" not in _words(error)


def stored_specs(admitted: Admitted) -> list[Json]:
    """Our containers as admission would leave them, or as planned if it cannot be asked."""
    found = ((each, [pod.container(each.name) for pod in admitted.stored]) for each in admitted.plan.written)
    return [next(filter(None, specs), each.spec) for each, specs in found]


def admit_copy(
    client: Client, candidates: Sequence[Plan], dry_run: DryRun, original: Pod, request: Request, deadline: Deadline
) -> Admitted:
    plain = all_with_free_ports(client, candidates, original, request, deadline)
    richer = [
        own_image.with_start_app(each, original, own) for each in plain if (own := own_image.entered(each, original))
    ]
    for text in own_image.foreseen(plain[0], original, request) if request.dry_run else ():
        client.notify(Notice(text))
    waited = _await_free_name(client, plain[0], deadline)
    return admit_new_pod([*richer, *plain], dry_run, original, request, deadline.within(QUOTA_LAG * waited))


def all_with_free_ports(
    client: Client, candidates: Sequence[Plan], original: Pod, request: Request, deadline: Deadline
) -> list[Plan]:
    other_node = not needs_another_node(original) or _has_other_node(client, original, deadline)
    return [with_free_ports(each, original, request, other_node=other_node) for each in candidates]


def admit_new_pod(
    candidates: Sequence[Plan], dry_run: DryRun, original: Pod, request: Request, quota_lag: Deadline | None = None
) -> Admitted:
    amendments = Amendments(original)

    def amended_dry_run(plan: Plan) -> Sequence[Pod]:
        rounds = 0
        while True:
            offer = amendments.applied(plan)
            try:
                stored = dry_run(offer)
            except AdmissionRefused as error:
                if "exceeded quota" in error.message and quota_lag and not quota_lag.expired:
                    quota_lag.sleep(0.5)
                    continue
                amendments.learn_from_refusal(error.message)
                if amendments.applied(plan).manifest == offer.manifest or rounds == _MOST_ROUNDS:
                    raise
            else:
                if not plan.ephemeral:
                    amendments.learn_from_stored(Pod(offer.manifest or {}), stored[0])
                if amendments.applied(plan).manifest == offer.manifest or rounds == _MOST_ROUNDS:
                    return stored
            rounds += 1

    try:
        admitted = first_admitted(candidates, amended_dry_run, original, request)
    except AdmissionRefused as error:
        if request.copy_to and re.search("(exceeded|failed) quota", error.message):
            error.fix = "A copy counts as its original does. Make room, or debug the pod itself, which takes no quota."
        raise
    return admitted._replace(plan=amendments.applied(admitted.plan))


def _await_free_name(client: Client, plan: Plan, deadline: Deadline) -> bool:
    """Whether there was a pod of that name on its way out. One that stays is for the dry run to find."""
    with suppress(ApiError):
        if (earlier := pods.read_pod(client, plan.namespace, plan.pod, deadline)).deleting:
            client.notify(Notice(f"Waiting for the earlier pod {earlier.name} to go."))
            await_gone(client, earlier, deadline)
            return True
    return False


def _has_other_node(client: Client, original: Pod, deadline: Deadline) -> bool:
    """True if we may not know."""
    with suppress(ApiError):
        nodes = client.pages(resource_path("nodes"), deadline, metadata_only=True)
        return any(each["metadata"]["name"] != original.node and may_run_on(original, each) for each in nodes)
    return True
