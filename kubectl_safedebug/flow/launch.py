"""Carrying out a plan. For each container in order: add it, wait for it, verify it on the host, and make it ready."""

import time
from dataclasses import replace

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.events import Caution, ContainerProgress, Notice, Notify
from kubectl_safedebug.base.hooks import Hooks
from kubectl_safedebug.base.options import Options
from kubectl_safedebug.base.pod import Pod
from kubectl_safedebug.cluster import pods
from kubectl_safedebug.cluster.watch import PodWatch
from kubectl_safedebug.flow import sidecars
from kubectl_safedebug.flow.budget import require_room, show_budget
from kubectl_safedebug.flow.container import LiveContainer
from kubectl_safedebug.flow.footprint import Footprint
from kubectl_safedebug.flow.prepare import await_started, get_consent, prepare
from kubectl_safedebug.flow.subject import Subject
from kubectl_safedebug.flow.waiting import Vigil
from kubectl_safedebug.keeper.marks import is_disposable
from kubectl_safedebug.plan import admission
from kubectl_safedebug.plan.containers import PlannedContainer
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.virtual.host import inspect_host


def launch(footprint: Footprint, subject: Subject, options: Options, hooks: Hooks) -> Deadline:
    """Returns what is left of --timeout. On failure, `footprint` tells what must be unwound."""
    deadline, notify = Deadline.after(options.timeout, hooks.cancellation), hooks.notify
    plan, examination = prepare(subject, options, deadline, notify)
    footprint.host, footprint.budget = examination.host, plan.budget
    deadline = get_consent(examination, options, hooks, deadline)
    deadline.raise_if_cancelled()
    if plan.containers:
        notify(Notice(f"Pod {plan.pod}, {f'target {plan.target}, ' if plan.target else ''}profile {plan.profile}."))
    footprint.session = plan.session
    if plan.manifest is None:
        pod = footprint.pod = examination.pod
    else:
        pod = _create_pod(footprint, plan, examination.pod, options, deadline, notify)
    if plan.containers:
        footprint.pod_before = None if footprint.owns_pod else pod
        start = _append_in_order if plan.ephemeral else _await_in_order
        start(footprint, plan, pod, options, deadline, notify)
    return deadline


def _create_pod(
    footprint: Footprint, plan: Plan, original: Pod, options: Options, deadline: Deadline, notify: Notify
) -> Pod:
    client = footprint.client
    # Ctrl-C must not leave us unsure whether there is a pod to delete.
    pod = footprint.pod = pods.create_pod(client, plan.manifest or {}, Deadline(deadline.at))
    footprint.owns_pod = is_disposable(pod, plan.session)
    if footprint.owns_pod:
        footprint.expires = time.monotonic() + options.ttl
    if not plan.ephemeral:
        footprint.containers += [LiveContainer(client, pod, each.name, each.marks) for each in plan.containers]
    notify(Notice(f"Created pod {pod.name}."))
    deadline.raise_if_cancelled()
    if plan.replaces:
        pods.delete_pod(client, original, deadline)
        notify(Notice(f"Deleted pod {original.name}. {pod.name} stays in its place."))
    if plan.ephemeral and plan.containers:
        pod = footprint.pod = await_started(client, pod, replace(options, no_target=True), deadline, notify)
        _inspect_own_pod(footprint, plan, pod, options, deadline, notify)
        for finding in footprint.host.risks(pod, plan) if footprint.host else ():
            notify(Caution(finding.message))
        if footprint.host:
            footprint.host.dry_run(plan.specs, deadline)
    return pod


def _inspect_own_pod(
    footprint: Footprint, plan: Plan, pod: Pod, options: Options, deadline: Deadline, notify: Notify
) -> None:
    """The host that was checked before was the original's, or nobody's."""
    if footprint.host and footprint.host.virtual:
        footprint.host.close()
        footprint.host = inspect_host(footprint.client, pod, options, deadline, notify, ephemeral=plan.ephemeral)
        for finding in footprint.host.findings:
            if finding.level == "problem":
                raise finding.as_error()


def _append_in_order(
    footprint: Footprint, plan: Plan, pod: Pod, options: Options, deadline: Deadline, notify: Notify
) -> None:
    with PodWatch(footprint.client, pod, notify) as watch:
        vigil = Vigil(footprint, watch, deadline, notify)
        for planned in plan.containers:
            vigil.check()
            with vigil.reporting_failure(planned.name):
                container = _append(footprint, planned, pod, plan, deadline, notify)
                pod = container.pod
                vigil.await_running(container, ask_host=True)
                footprint.expires = min(footprint.expires, time.monotonic() + (planned.marks.ttl or float("inf")))
                _make_ready(footprint, vigil, container, planned, plan)
        vigil.check()
        if options.keep or not options.attach:
            vigil.await_statuses()
        footprint.pod = watch.latest if watch.latest.container(plan.containers[-1].name) else pod


def _append(
    footprint: Footprint, planned: PlannedContainer, pod: Pod, plan: Plan, deadline: Deadline, notify: Notify
) -> LiveContainer:
    notify(ContainerProgress(planned.name, "adding", planned.spec["image"]))
    container = LiveContainer(footprint.client, pod, planned.name, planned.marks)
    try:
        container.pod = pods.append_container(footprint.client, pod, planned.spec, deadline)
    except SafedebugError as error:
        if error.added:
            footprint.containers.append(container)
        raise
    footprint.containers.append(container)
    if (change := admission.changes(planned, container.pod)) and change not in plan.warnings:
        notify(Caution(change))
    return container


def _await_in_order(
    footprint: Footprint, plan: Plan, pod: Pod, options: Options, deadline: Deadline, notify: Notify
) -> None:
    """The kubelet starts a new pod's containers together. Their commands still start in order."""
    by_name = {container.name: container for container in footprint.containers}
    with PodWatch(footprint.client, pod, notify) as watch:
        vigil = Vigil(footprint, watch, deadline, notify)
        for planned in plan.containers:
            notify(ContainerProgress(planned.name, "adding", planned.spec["image"]))
        # In the kubelet's order, so that each lease is fed while the next image is pulled.
        for spec in pod.init_containers + pod.containers:
            if container := by_name.get(spec["name"]):
                with vigil.reporting_failure(container.name):
                    vigil.await_running(container, ask_host=False)
        _inspect_own_pod(footprint, plan, watch.latest, options, deadline, notify)
        for planned in plan.containers:
            with vigil.reporting_failure(planned.name):
                _make_ready(footprint, vigil, by_name[planned.name], planned, plan)
        if options.keep or not options.attach:
            vigil.await_statuses()
        footprint.pod = watch.latest


def _make_ready(
    footprint: Footprint, vigil: Vigil, container: LiveContainer, planned: PlannedContainer, plan: Plan
) -> None:
    if plan.manifest and container.marks.target and container.link:
        container.look_again(vigil.await_target(container.marks.target), vigil.deadline)
    if footprint.host:
        own_pid_namespace = container.sight.keeper_pid == 1 if container.link else None
        footprint.host.confirm(container.pod, planned, vigil.deadline, own_pid_namespace=own_pid_namespace)
    require_room(container, vigil.deadline, vigil.notify, main=planned is plan.guarded)
    if container.marks.role == "sidecar" and container.link:
        sidecars.start(container, planned.ready, vigil)
    vigil.notify(ContainerProgress(container.name, "ready"))
    if planned is plan.guarded:
        footprint.budget = show_budget(container, vigil.deadline, vigil.notify)
