"""Debug sessions that are already in a pod: joining one, and stopping one."""

import time
from functools import partial

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.deadline import Deadline, backoff
from kubectl_safedebug.base.errors import DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.events import Caution, Notice
from kubectl_safedebug.base.hooks import Hooks
from kubectl_safedebug.base.options import Options
from kubectl_safedebug.base.pod import Pod
from kubectl_safedebug.cluster import pods
from kubectl_safedebug.cluster.client import Client
from kubectl_safedebug.flow.budget import mention_earlier_overrun, show_budget
from kubectl_safedebug.flow.container import LiveContainer, may_pass
from kubectl_safedebug.flow.footprint import Footprint
from kubectl_safedebug.flow.permissions import Right, require_rights, stream_rights
from kubectl_safedebug.flow.ports import port_findings
from kubectl_safedebug.flow.subject import Subject
from kubectl_safedebug.flow.teardown import stop_keeper
from kubectl_safedebug.plan.sessions import FoundSession, choose_session, sessions_in

_STATUS_LAG = 3
"""Seconds for which a container may run while its status says that it is starting."""


def rejoin(wanted: str | None, footprint: Footprint, subject: Subject, options: Options, hooks: Hooks) -> Deadline:
    client, deadline = subject.client, Deadline.after(options.timeout, hooks.cancellation)
    pod = subject.read(deadline)
    found = choose_session(pod, [each for each in sessions_in(pod) if each.resumable], wanted, or_all=False)
    rights = stream_rights(pod.name, ("attach", "exec"))
    if found.owns_pod and not options.keep:
        rights.append(Right("delete", "pods", pod.name))
    require_rights(client, pod.namespace, rights, deadline)
    footprint.pod, footprint.session, footprint.owns_pod, footprint.resumed = pod, found.id, found.owns_pod, True
    if found.expires:
        footprint.expires = time.monotonic() + found.expires - time.time()
    for each in found.containers:
        if each.marks:
            container = LiveContainer(client, pod, each.name, each.marks)
            container.finished = not each.live
            footprint.containers.append(container)
            if each.live and not each.marks.direct:
                reached = _connect(client, container, deadline, patiently=each.state == "running")
                if reached and not each.expires:
                    footprint.expires = min(footprint.expires, time.monotonic() + (each.marks.ttl or 0) - _STATUS_LAG)
    if not footprint.keepers:
        raise SafedebugError("no-such-session", f"Nothing of debug session {found.id} runs.", "Start a new one.")
    footprint.keepers[-1].ask("here", "-", deadline)
    names = ", ".join(each.name for each in footprint.keepers)
    hooks.notify(Notice(f"Resumed debug session {found.id} in pod {pod.name}: {names}."))
    footprint.pod_before = None if found.owns_pod else pod
    footprint.budget = show_budget(footprint.keepers[-1], deadline, hooks.notify)
    for container in footprint.keepers:
        mention_earlier_overrun(container, deadline, hooks.notify)
    for _, finding in port_findings(client, pod, deadline):
        hooks.notify(Caution(f"{finding.message} {finding.fix}"))
    return deadline


def stop(subject: Subject, wanted: str | None, everything: bool, deadline: Deadline, hooks: Hooks) -> None:
    """Raises unless all that was meant has really ended."""
    pod = subject.read(deadline)
    sessions = sessions_in(pod)
    live = [each for each in sessions if each.stoppable]
    if not live and wanted is None:
        hooks.notify(Notice(f"Pod {pod.name} has no live debug session."))
    elif any(each.id == wanted and not each.stoppable for each in sessions):
        hooks.notify(Notice(f"Debug session {wanted} is not running."))
    else:
        chosen = live if everything else [choose_session(pod, live, wanted, or_all=True)]
        futures = [in_background(partial(_stop_one, subject.client, pod, each, deadline, hooks)) for each in chosen]
        errors = [error for future in futures if (error := future.exception())]
        for error in errors[1:]:
            hooks.notify(Caution(str(error)))
        if errors:
            raise errors[0]


def _stop_one(client: Client, pod: Pod, session: FoundSession, deadline: Deadline, hooks: Hooks) -> None:
    if session.owns_pod:
        pods.delete_pod(client, pod, deadline)
        hooks.notify(Notice(f"Stopped debug session {session.id}, and deleted its pod {pod.name}."))
        return
    require_rights(client, pod.namespace, stream_rights(pod.name, ("attach",)) if session.resumable else [], deadline)
    direct = []
    for each in session.containers:
        if each.marks is None or not each.live:
            continue
        container = LiveContainer(client, pod, each.name, each.marks)
        if each.marks.direct:
            direct.append(each.name)
        elif _connect(client, container, deadline, patiently=each.state == "running"):
            try:
                stop_keeper(container, deadline, hooks.notify)
            finally:
                if container.link:
                    container.link.close()
            hooks.notify(Notice(f"Stopped {each.name}."))
        elif each.state == "starting":
            hooks.notify(Notice(f"{each.name} has not started. If it ever does, it runs nothing and ends by itself."))
    if direct:
        raise SafedebugError(
            "cannot-stop",
            f"{', '.join(direct)} cannot be stopped: a direct container has no keeper.",
            "It ends with its command, or with the pod.",
        )


def _connect(client: Client, container: LiveContainer, deadline: Deadline, *, patiently: bool = True) -> bool:
    """False if it does not run."""
    pauses, brief = backoff(0.2, 2), deadline.within(_STATUS_LAG)
    while True:
        try:
            container.connect(container.pod, deadline)
            return True
        except SafedebugError as error:
            if not may_pass(error):
                raise
            if not patiently and brief.expired:
                return False
            deadline.sleep(next(pauses))
            if deadline.expired:
                raise DeadlineExceeded(f"Cannot reach {container.name}: {error.message}", error.fix) from error
        now = pods.reread(client, container.pod, deadline)
        if now is None or now.state(container.name)[0] == "terminated":
            return False
