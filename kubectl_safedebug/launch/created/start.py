"""Starting a copy. Two things show only once it runs, and each is mended by making it again."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import Cancelled, SafedebugError
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.keeper.own_image import shell_of
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.pod_removal import await_gone
from kubectl_safedebug.launch.checks.preflight import imported_names
from kubectl_safedebug.launch.created.admit import QUOTA_LAG, admit_new_pod, with_free_ports
from kubectl_safedebug.launch.created.application import ApplicationWatch
from kubectl_safedebug.launch.created.start_app import StartApp
from kubectl_safedebug.model.events import Caution, Notice
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.created import own_image
from kubectl_safedebug.plan.created.copies import copy_plans
from kubectl_safedebug.plan.identity.security import TARGET
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.plan.status.failures import NoShell


def start_copy(
    resources: Resources,
    plan: Plan,
    original: Pod,
    request: Request,
    deadline: Deadline,
    start: Callable[[Plan], None],
) -> None:
    """`start` creates a plan's pod and waits for its containers."""
    client, own = resources.client, own_image.entered(plan, original)
    start_app = StartApp(resources, plan, original, own.name, request) if own and shell_of(own.spec) else None
    application = ApplicationWatch(resources, original)
    try:
        start(plan)
    except NoShell as error:
        if not (own and start_app and error.container == own.name):
            raise
        image = own_image.tools_image(request)
        resources.notify(
            Notice(f"The image of {own.name} has no shell. Making the copy again, with tools from {image}.")
        )
        start(_made_room_for(own_image.with_tools(plan, own, request), resources, original, request, deadline))
    except Cancelled:
        raise
    except SafedebugError:
        application.look()
        # After a scout our containers are ephemeral, and those do not keep a pod from finishing.
        if not (plan.scout and application.failed) or request.run_as == TARGET or Needs.of(request).sees_target:
            raise
        resources.notify(Notice("The copy ended with its application. Making it again, with no scout."))
        resources.stop_scout()
        imported = imported_names(client, original, request, deadline)
        cautious = bool(resources.host and resources.host.virtual)
        plans = copy_plans(original, request, plan.session, imported, cautious=cautious, scouting=False)
        plans = with_free_ports(client, plans, original, request, deadline)
        again = _made_room_for(plans, resources, original, request, deadline)
        for warning in (each for each in again.warnings if each not in plan.warnings):
            resources.notify(Caution(warning))
        start(again)
    if start_app:
        start_app.write(deadline)
    application.look()
    resources.cleanup.callback(application.look)


def _made_room_for(
    candidates: Sequence[Plan], resources: Resources, original: Pod, request: Request, deadline: Deadline
) -> Plan:
    """Deletes the first copy, and returns the candidate that a dry run then admits."""
    client = resources.client
    if first := resources.pod:
        pods.delete_pod(client, first, deadline)
        resources.forget_pod()
        await_gone(client, first, deadline)

    def dry_run(candidate: Plan) -> list[Pod]:
        return [pods.create_pod(client, candidate.manifest or {}, deadline, dry_run=True)]

    return replace(
        admit_new_pod(candidates, dry_run, original, request, deadline.within(QUOTA_LAG)).plan, replaces=None
    )
