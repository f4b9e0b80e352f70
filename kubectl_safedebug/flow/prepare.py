"""From a pod's name to a plan that may be carried out: read it, wait until it has started, check, and get consent."""

import time
from dataclasses import replace

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.events import Caution, Notice, Notify
from kubectl_safedebug.base.hooks import Hooks
from kubectl_safedebug.base.options import Options
from kubectl_safedebug.base.pod import Pod
from kubectl_safedebug.cluster import pods
from kubectl_safedebug.cluster.advice import command_line
from kubectl_safedebug.cluster.client import Client
from kubectl_safedebug.cluster.errors import ApiError
from kubectl_safedebug.cluster.watch import PodWatch
from kubectl_safedebug.flow.permissions import Right, check_rights, needed_rights, require_rights
from kubectl_safedebug.flow.preflight import Examination, examine, examine_node
from kubectl_safedebug.flow.subject import Subject
from kubectl_safedebug.plan.diagnose import event_lines, pod_failure
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.plan.sessions import sessions_in
from kubectl_safedebug.plan.target import refuse_hopeless, why_wait


def prepare(subject: Subject, options: Options, deadline: Deadline, notify: Notify) -> tuple[Plan, Examination]:
    """Raises the first problem, and passes the warnings on. The caller closes the examination's host."""
    if subject.is_node:
        examination = examine_node(subject.client, subject.name, subject.namespace, options, deadline, notify)
    else:
        examination = _examine_pod(subject, options, deadline, notify)
    problems = [finding for finding in examination.findings if finding.level == "problem"]
    if problems or examination.plan is None:
        examination.host.close()
        for finding in problems[1:]:
            notify(Caution(f"{finding.message} {finding.fix}".strip()))
        raise problems[0].as_error()
    for finding in examination.findings:
        if finding.level == "warning":
            notify(Caution(f"{finding.message} {finding.fix}".strip()))
    return examination.plan, examination


def get_consent(examination: Examination, options: Options, hooks: Hooks, deadline: Deadline) -> Deadline:
    """Returns the deadline, moved by the time that the user took to answer."""
    asked_at = time.monotonic()
    for risk in (finding for finding in examination.findings if finding.level == "risk"):
        if options.force:
            hooks.notify(Caution(risk.message))
        elif not (hooks.consent and hooks.consent(risk.message)):
            deadline.raise_if_cancelled()
            raise SafedebugError(risk.code or "needs-consent", risk.message, f"{risk.fix} Or accept it with --force.")
    return replace(deadline, at=deadline.at + time.monotonic() - asked_at)


def await_started(client: Client, pod: Pod, options: Options, deadline: Deadline, notify: Notify) -> Pod:
    refuse_hopeless(pod)
    if not why_wait(pod, options):
        return pod
    said = None
    with PodWatch(client, pod, notify) as watch:
        while True:
            pod = watch.latest
            if failure := pod_failure(pod, watch.gone):
                raise failure
            if (reason := why_wait(pod, options)) is None:
                return pod
            if deadline.expired:
                events = pods.warning_events(client, pod, Deadline.after(3, deadline.cancellation))
                raise DeadlineExceeded(
                    f"Pod {pod.name} did not start in time: {reason}.{event_lines(events)}",
                    "Mend that, or give a longer --timeout.",
                )
            if reason != said:
                notify(Notice(f"Waiting for pod {pod.name}: {reason}."))
                said = reason
            watch.wait(5, deadline)


def _examine_pod(subject: Subject, options: Options, deadline: Deadline, notify: Notify) -> Examination:
    client, namespace = subject.client, subject.namespace
    needed = needed_rights(subject.name, options)
    rights = in_background(lambda: check_rights(client, namespace, needed, deadline))
    try:
        pod = subject.read(deadline)
    except ApiError as error:
        if error.status == 403:
            require_rights(client, namespace, [Right("get", "pods", subject.name), *needed], deadline)
        raise
    if not options.copy_to:
        refuse_hopeless(pod)
        if why_wait(pod, options) and rights.result().level == "problem":
            raise rights.result().as_error()
        pod = await_started(client, pod, options, deadline, notify)
        mention = in_background(lambda: _mention_live_sessions(client, pod, deadline.within(2), notify))
    examination = examine(client, pod, options, deadline, notify, rights)
    if not options.copy_to:
        mention.exception()
    return examination


def _mention_live_sessions(client: Client, pod: Pod, deadline: Deadline, notify: Notify) -> None:
    for earlier in sessions_in(pod):
        if earlier.resumable and earlier.state == "running":
            # The status lags by a second, so a script's previous run would seem live. The log does not.
            last = [each for each in earlier.containers if each.state == "running"][-1]
            if b"safedebug: stopped" not in pods.log_tail(client, pod, last.name, deadline, lines=1):
                way = command_line("resume", client, pod, earlier.id)
                notify(Notice(f"Debug session {earlier.id} is live in this pod. To join it instead: {way}"))
