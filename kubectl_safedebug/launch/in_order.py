"""Carrying out a plan. For each container in order: add it, wait for it, verify it on the host, and make it ready."""

import math
import time
from dataclasses import dataclass

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import AdmissionRefused, SafedebugError
from kubectl_safedebug.containers.live_container import LiveContainer
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.keeper.marks import is_disposable
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.pod_watch import PodWatch
from kubectl_safedebug.launch.admission import admit_ephemeral, explained
from kubectl_safedebug.launch.budget import require_room, show_budget
from kubectl_safedebug.launch.chosen_pod import ChosenPod
from kubectl_safedebug.launch.prepare import await_started, get_consent, prepare
from kubectl_safedebug.launch.references import imported_names
from kubectl_safedebug.launch.shared_network import HostsFile
from kubectl_safedebug.launch.startup import StartupWatch, start_sidecar
from kubectl_safedebug.model.events import Caution, ContainerProgress, Fact, Hooks
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.containers import PlannedContainer
from kubectl_safedebug.plan.identity.scout import read_report, report
from kubectl_safedebug.plan.identity.security import TARGET
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.plan.policy import changes, require_keeper
from kubectl_safedebug.virtual.host import inspect_host


def launch(resources: Resources, chosen: ChosenPod, request: Request, hooks: Hooks) -> Deadline:
    """Returns what is left of --timeout. On failure, `resources` undoes what was done."""
    deadline, notify = Deadline.after(request.timeout, hooks.cancellation), hooks.notify
    plan, preflight = prepare(chosen, request, deadline, notify)
    resources.host, resources.budget = preflight.host, plan.budget
    deadline = get_consent(preflight.findings, request, hooks, deadline)
    hosts_file = HostsFile(resources.client, preflight.pod, notify)
    if plan.manifest is None:
        deadline = get_consent(hosts_file.save(deadline), request, hooks, deadline)
    deadline.raise_if_cancelled()
    if plan.scout:
        notify(Fact(f"Pod {plan.pod}, target {plan.target}. The pod does not say who that runs as, so we look first."))
    elif plan.containers:
        notify(Fact(f"Pod {plan.pod}, {f'target {plan.target}, ' if plan.target else ''}profile {plan.profile}."))
    resources.session = plan.session
    carry_out = _Launch(resources, preflight.pod, request, deadline, hosts_file).carry_out
    if request.copy_to and plan.containers:
        from kubectl_safedebug.launch.copies import start_copy

        start_copy(resources, plan, preflight.pod, request, deadline, carry_out)
    else:
        carry_out(plan)
    return deadline


@dataclass
class _Launch:
    resources: Resources
    original: Pod
    """The pod that was pointed at."""
    request: Request
    deadline: Deadline
    hosts_file: HostsFile

    def carry_out(self, plan: Plan) -> None:
        if plan.manifest is None:
            self.resources.use_pod(pod := self.original)
        else:
            pod = self._create_pod(plan)
        if not plan.containers:
            return
        with PodWatch(self.resources.client, pod, self.resources.notify) as watch:
            startup = StartupWatch(self.resources, watch, self.request, self.deadline)
            if plan.ephemeral:
                pod = self._append_in_order(plan, pod, startup)
            else:
                self._await_in_order(plan, pod, startup)
            if self.request.keep or not self.request.attach:
                startup.await_statuses()
            self.resources.pod = watch.latest if watch.latest.container(self.resources.containers[-1].name) else pod

    def _create_pod(self, plan: Plan) -> Pod:
        resources, deadline, client, notify = (
            self.resources,
            self.deadline,
            self.resources.client,
            self.resources.notify,
        )
        # Ctrl-C must not leave us unsure whether there is a pod to delete.
        pod = pods.create_pod(client, plan.manifest or {}, Deadline(deadline.at))
        resources.use_pod(pod, owned=is_disposable(pod, plan.session))
        if resources.owns_pod:
            resources.expires = time.monotonic() + self.request.ttl
        for each in () if plan.ephemeral else plan.containers:
            resources.add(resources.new_container(pod, each.name, each.marks))
        notify(Fact(f"Created pod {pod.name}."))
        deadline.raise_if_cancelled()
        if plan.replaces:
            pods.delete_pod(client, self.original, deadline)
            notify(Fact(f"Pod {self.original.name} is being deleted. {pod.name} stays in its place."))
        if plan.ephemeral and plan.containers:
            pod = resources.pod = await_started(client, pod, self.request._replace(no_target=True), deadline, notify)
            self._inspect_own_pod(plan, pod)
            if resources.host:
                for finding in resources.host.risks(pod, plan):
                    notify(Caution(finding.message))
                resources.host.dry_run(plan.specs, deadline)
        return pod

    def _inspect_own_pod(self, plan: Plan, pod: Pod) -> None:
        """The host that was checked before was the original's, or nobody's."""
        resources = self.resources
        if resources.host and resources.host.virtual:
            resources.host = inspect_host(
                resources.client, pod, self.request, self.deadline, resources.notify, ephemeral=plan.ephemeral
            )
            for finding in resources.host.findings:
                if finding.level == "problem":
                    raise finding.as_error()

    def _append_in_order(self, plan: Plan, pod: Pod, startup: StartupWatch) -> Pod:
        index = 0
        while index < len(plan.written):
            startup.check()
            with startup.reporting_failure(plan.written[index].name):
                with self.hosts_file.kept():
                    plan, container = self._append(plan, index, pod)
                    startup.await_running(container, ask_host=True)
                pod, planned = container.pod, plan.written[index]
                if planned is plan.scout:
                    self._confirm(container, planned, plan, startup)
                else:
                    ttl = planned.marks.ttl or math.inf
                    self.resources.expires = min(self.resources.expires, time.monotonic() + ttl)
                    self._make_ready(container, planned, plan, startup)
                    index += 1
            if planned is plan.scout:
                plan = self._plan_after(container, plan)
        startup.check()
        return pod

    def _append(self, plan: Plan, index: int, pod: Pod) -> tuple[Plan, LiveContainer]:
        """Where no dry run was possible, the first write chooses among the plans: a refusal adds nothing."""
        resources, offers = self.resources, [plan, *(() if index else plan.fallbacks)]
        for offer in offers:
            planned = offer.written[index]
            resources.notify(ContainerProgress(planned.name, "adding", planned.spec["image"]))
            container = resources.new_container(pod, planned.name, planned.marks)
            try:
                container.pod = pods.append_container(resources.client, pod, planned.spec, self.deadline)
                break
            except SafedebugError as error:
                if error.added:
                    resources.add(container)
                if not isinstance(error, AdmissionRefused):
                    raise
                if offer is offers[-1]:
                    raise explained(error, pod, offer) from None
        resources.add(container)
        if (change := changes(planned, container.pod)) and change not in offer.warnings:
            resources.notify(Caution(change))
        require_keeper(planned, container.pod)
        if offer is not plan and not offer.scout:
            resources.notify(Fact(f"The cluster refused that profile, and took {offer.profile}."))
        return offer, container

    def _await_in_order(self, plan: Plan, pod: Pod, startup: StartupWatch) -> None:
        """The kubelet starts a new pod's containers together. Their commands still start in order."""
        by_name = {container.name: container for container in self.resources.containers}
        for planned in plan.containers:
            self.resources.notify(ContainerProgress(planned.name, "adding", planned.spec["image"]))
        # In the kubelet's order, so that each lease is fed while the next image is pulled.
        for container in filter(None, (by_name.get(spec["name"]) for spec in pod.own_containers)):
            with startup.reporting_failure(container.name):
                startup.await_running(container, ask_host=False)
        self._inspect_own_pod(plan, startup.watch.latest)
        for planned in plan.containers:
            with startup.reporting_failure(planned.name):
                self._make_ready(by_name[planned.name], planned, plan, startup)

    def _confirm(self, container: LiveContainer, planned: PlannedContainer, plan: Plan, startup: StartupWatch) -> None:
        if plan.manifest and container.marks.target and container.link:
            container.look_again(startup.await_target(container.marks.target), self.deadline)
        if self.resources.host:
            own_pid_namespace = container.view.keeper_pid == 1 if container.link else None
            self.resources.host.confirm(container.pod, planned, self.deadline, own_pid_namespace=own_pid_namespace)

    def _make_ready(
        self, container: LiveContainer, planned: PlannedContainer, plan: Plan, startup: StartupWatch
    ) -> None:
        self._confirm(container, planned, plan, startup)
        require_room(container, self.deadline, self.resources.notify, main=planned is plan.guarded)
        if container.marks.role == "sidecar" and container.link:
            start_sidecar(container, planned.ready, startup)
        self.resources.notify(ContainerProgress(container.name, "ready"))
        if planned is plan.guarded:
            self.resources.budget = show_budget(container, self.deadline, self.resources.notify)

    def _plan_after(self, scout: LiveContainer, plan: Plan) -> Plan:
        """Stops the scout, and plans the other containers with what it found."""
        client, pod, deadline, notify = self.resources.client, scout.pod, self.deadline, self.resources.notify
        found = report(scout.view.uid, scout.view.gid, scout.view.capabilities)
        self.resources.stop_scout()
        user = read_report(found)
        saw = f"{plan.target} runs as {user}" if user and user.known else f"{plan.target} cannot be seen"
        notify(ContainerProgress(scout.name, "ready", saw))
        if plan.manifest and self.request.run_as != TARGET and not (user and user.known):
            notify(Fact(f"Container {saw}. Profile {plan.profile}."))
            return plan._replace(scout=None, fallbacks=())
        request = self.request._replace(target_container=plan.target, user_name=scout.marks.user)
        names = imported_names(client, pod, request, deadline)
        final = admit_ephemeral(client, pod, request, plan.session, self.resources.host, names, deadline, found).plan
        for warning in final.warnings:
            if warning not in plan.warnings:
                notify(Caution(warning))
        notify(Fact(f"Container {saw}. Profile {final.profile}."))
        return final._replace(manifest=plan.manifest)
