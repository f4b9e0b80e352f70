"""From a pod's name to a plan that may be carried out, or to a debug session that is already there."""

import time
from collections.abc import Iterable
from dataclasses import replace

from kubectl_safedebug.base.concurrency import Deadline, in_background
from kubectl_safedebug.base.errors import Cancelled, DeadlineExceeded, SafedebugError
from kubectl_safedebug.containers.resources import STATUS_LAG, Resources, reach
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.kube.pod_watch import PodWatch
from kubectl_safedebug.kube.reviews import user_name
from kubectl_safedebug.kube.suggested_commands import command_line
from kubectl_safedebug.launch.budget import mention_earlier_overrun, show_budget
from kubectl_safedebug.launch.chosen_pod import ChosenPod
from kubectl_safedebug.launch.permissions import (
    Permission,
    check_permissions,
    needed_permissions,
    require_permissions,
    stream_permissions,
)
from kubectl_safedebug.launch.preflight import Preflight, check_node, check_pod
from kubectl_safedebug.launch.shared_network import port_findings
from kubectl_safedebug.model.events import Caution, Fact, Hooks, Notice, Notify
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.identity.scout import SCOUT
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.plan.status.failures import event_lines, pod_failure
from kubectl_safedebug.plan.status.sessions import choose_session, sessions_in
from kubectl_safedebug.plan.target import refuse_hopeless, why_wait


def prepare(chosen: ChosenPod, request: Request, deadline: Deadline, notify: Notify) -> tuple[Plan, Preflight]:
    """Raises the first problem, and passes the warnings on."""
    if request.reason:
        request = request._replace(user_name=user_name(chosen.client, deadline))
    if chosen.is_node:
        preflight = check_node(chosen.client, chosen.name, chosen.namespace, request, deadline, notify)
    else:
        preflight = _check_when_started(chosen, request, deadline, notify)
    problems = [finding for finding in preflight.findings if finding.level == "problem"]
    if problems or preflight.plan is None:
        for finding in problems[1:]:
            notify(Caution(f"{finding.message} {finding.fix}".strip()))
        raise problems[0].as_error()
    for finding in preflight.findings:
        if finding.level == "warning":
            notify(Caution(f"{finding.message} {finding.fix}".strip()))
    for notice in preflight.plan.notices:
        notify(Fact(notice))
    return preflight.plan, preflight


def get_consent(findings: Iterable[Finding], request: Request, hooks: Hooks, deadline: Deadline) -> Deadline:
    """Returns the deadline, moved by the time that the user took to answer."""
    asked_at = time.monotonic()
    for risk in (finding for finding in findings if finding.level == "risk"):
        accept_risk(risk, request.force, hooks)
    return replace(deadline, at=deadline.at + time.monotonic() - asked_at)


def await_started(client: Client, pod: Pod, request: Request, deadline: Deadline, notify: Notify) -> Pod:
    refuse_hopeless(pod)
    if not why_wait(pod, request):
        return pod
    said = None
    with PodWatch(client, pod, notify) as watch:
        while True:
            pod = watch.latest
            if failure := pod_failure(pod, watch.gone):
                raise failure
            if (reason := why_wait(pod, request)) is None:
                return pod
            if deadline.expired:
                events = pods.warning_events(client, pod, Deadline.after(3, deadline.cancellation))
                raise DeadlineExceeded(
                    f"Pod {pod.name} did not start in time: {reason}.{event_lines(events)}",
                    "Fix that, or give a longer --timeout.",
                )
            if reason != said:
                notify(Notice(f"Waiting for pod {pod.name}: {reason}."))
                said = reason
            watch.wait(5, deadline)


def _check_when_started(chosen: ChosenPod, request: Request, deadline: Deadline, notify: Notify) -> Preflight:
    client, namespace = chosen.client, chosen.namespace
    needed = needed_permissions(chosen.name, request)
    permissions = in_background(lambda: check_permissions(client, namespace, needed, deadline))
    try:
        pod = chosen.read(deadline)
    except ApiError as error:
        if error.status == 403:
            require_permissions(client, namespace, [Permission("get", "pods", chosen.name), *needed], deadline)
        raise
    if not request.copy_to:
        refuse_hopeless(pod)
        if why_wait(pod, request) and permissions.result().level == "problem":
            raise permissions.result().as_error()
        pod = await_started(client, pod, request, deadline, notify)
        mention = in_background(lambda: _mention_live_sessions(client, pod, deadline.within(2), notify))
    preflight = check_pod(client, pod, request, deadline, notify, permissions)
    if not request.copy_to:
        mention.exception()
    return preflight


def _mention_live_sessions(client: Client, pod: Pod, deadline: Deadline, notify: Notify) -> None:
    for earlier in sessions_in(pod):
        if earlier.resumable and earlier.state == "running":
            # The status lags by a second, so a script's previous run would seem live. The log does not.
            last = [each for each in earlier.containers if each.state == "running"][-1]
            if b"safedebug: stopped" not in pods.log_tail(client, pod, last.name, deadline, lines=1):
                way = command_line("resume", client, pod, earlier.id)
                notify(Notice(f"Debug session {earlier.id} is live in this pod. To join it instead: {way}"))


def accept_risk(risk: Finding, force: bool, hooks: Hooks) -> None:
    """Raises, unless it is forced or the user agrees."""
    if force:
        hooks.notify(Caution(risk.message))
    elif not (hooks.consent and hooks.consent(risk.message)):
        if hooks.cancellation.cancelled:
            raise Cancelled
        raise SafedebugError(risk.code or "needs-consent", risk.message, f"{risk.fix} Or accept it with --force.")


def rejoin(resources: Resources, chosen: ChosenPod, request: Request, hooks: Hooks) -> Deadline:
    client, deadline = chosen.client, Deadline.after(request.timeout, hooks.cancellation)
    pod = chosen.read(deadline)
    found = choose_session(pod, [each for each in sessions_in(pod) if each.resumable], request.session, or_all=False)
    permissions = stream_permissions(
        pod.name, ("attach", "exec"), request._replace(container=found.containers[-1].name)
    )
    if found.owns_pod and not request.keep:
        permissions.append(Permission("delete", "pods", pod.name))
    require_permissions(client, pod.namespace, permissions, deadline)
    resources.session, resources.joined = found.id, True
    resources.use_pod(pod, owned=found.owns_pod)
    if found.expires:
        resources.expires = time.monotonic() + found.expires - time.time()
    for each in found.containers:
        if each.marks and each.role != SCOUT:
            container = resources.new_container(pod, each.name, each.marks)
            container.finished = not each.live
            resources.add(container)
            if each.live and not each.marks.direct:
                reached = reach(client, container, deadline, patiently=each.state == "running")
                if reached and not each.expires:
                    resources.expires = min(resources.expires, time.monotonic() + (each.marks.ttl or 0) - STATUS_LAG)
    if not resources.keepers:
        raise SafedebugError("no-such-session", f"Nothing of debug session {found.id} runs.", "Start a new one.")
    resources.keepers[-1].ask("here", "-", deadline)
    resources.others_answer_by = Deadline.after(1)
    names = ", ".join(each.name for each in resources.keepers)
    hooks.notify(Fact(f"Resumed debug session {found.id} in pod {pod.name}: {names}."))
    resources.budget = show_budget(resources.keepers[-1], deadline, hooks.notify)
    for container in resources.keepers:
        mention_earlier_overrun(container, deadline, hooks.notify)
    for _, finding in port_findings(client, pod, deadline):
        hooks.notify(Caution(f"{finding.message} {finding.fix}"))
    return deadline
