"""What follows a scout's start: it is stopped, and the other containers are planned with what it found."""

from dataclasses import replace

from kubectl_safedebug.containers.live_container import LiveContainer
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.launch.checks.admission import admit_ephemeral
from kubectl_safedebug.launch.checks.preflight import imported_names
from kubectl_safedebug.launch.startup import StartupWatch
from kubectl_safedebug.model.events import Caution, ContainerProgress, Notice
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.identity.scout import read_report, report
from kubectl_safedebug.plan.identity.security import TARGET
from kubectl_safedebug.plan.plans import Plan


def plan_after(scout: LiveContainer, resources: Resources, startup: StartupWatch, plan: Plan, request: Request) -> Plan:
    client, pod, deadline, notify = resources.client, scout.pod, startup.deadline, startup.notify
    found = report(scout.view.uid, scout.view.gid, scout.view.capabilities)
    resources.stop_scout()
    user = read_report(found)
    saw = f"{plan.target} runs as {user}" if user and user.known else f"{plan.target} cannot be seen"
    notify(ContainerProgress(scout.name, "ready", saw))
    if plan.manifest and request.run_as != TARGET and not (user and user.known):
        notify(Notice(f"The scout has stopped: {saw}. Profile {plan.profile}."))
        return replace(plan, scout=None, fallbacks=())
    request = request._replace(target_container=plan.target, user_name=scout.marks.user)
    names = imported_names(client, pod, request, deadline)
    final = admit_ephemeral(client, pod, request, plan.session, resources.host, names, deadline, found).plan
    for warning in final.warnings:
        if warning not in plan.warnings:
            notify(Caution(warning))
    notify(Notice(f"The scout has stopped: {saw}. Profile {final.profile}."))
    return replace(final, manifest=plan.manifest)
