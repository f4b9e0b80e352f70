"""Starting a copy whose own container is the debug container. Only trying tells whether its image has a shell."""

from collections.abc import Callable
from dataclasses import replace

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import Cancelled, SafedebugError
from kubectl_safedebug.base.text import last_lines
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.keeper.own_image import shell_of, write_start_app
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.pod_removal import await_gone
from kubectl_safedebug.launch.created.admit import QUOTA_LAG, admit_new_pod
from kubectl_safedebug.launch.created.application import watch_application
from kubectl_safedebug.launch.created.entrypoint import Inquiry
from kubectl_safedebug.model.events import Caution, Notice
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.containers import PlannedContainer
from kubectl_safedebug.plan.created import own_image
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.plan.status.failures import NoShell
from kubectl_safedebug.transfer.remote import running


def start_copy(
    resources: Resources,
    plan: Plan,
    original: Pod,
    request: Request,
    deadline: Deadline,
    start: Callable[[Plan], None],
) -> None:
    """`start` creates a plan's pod and waits for its containers."""
    own = own_image.entered(plan, original)
    try:
        if own and shell_of(own.spec):
            _start_in_own_image(resources, plan, own, original, request, deadline, start)
        else:
            start(plan)
    finally:
        # The application's end may also be why we could not start.
        if resources.owns_pod and not deadline.cancellation.cancelled:
            watch_application(resources, original)


def _start_in_own_image(
    resources: Resources,
    plan: Plan,
    own: PlannedContainer,
    original: Pod,
    request: Request,
    deadline: Deadline,
    start: Callable[[Plan], None],
) -> None:
    inquiry = None
    if own_image.asks_for_entrypoint(original, own.name, request):
        resources.notify(Notice(f"Only the image of {own.name} knows its entrypoint. Two short-lived pods ask for it."))
        inquiry = Inquiry(resources, Pod(plan.manifest or {}), original, own.name, request)
    try:
        start(plan)
    except NoShell as error:
        if error.container != own.name:
            raise
        start(_again_with_tools(resources, plan, own, original, request, deadline))
    _offer_start_app(resources, original, own.name, inquiry, deadline)


def _again_with_tools(
    resources: Resources, plan: Plan, own: PlannedContainer, original: Pod, request: Request, deadline: Deadline
) -> Plan:
    client, image = resources.client, own_image.tools_image(request)
    resources.notify(Notice(f"The image of {own.name} has no shell. Making the copy again, with the tools of {image}."))
    if first := resources.pod:
        pods.delete_pod(client, first, deadline)
        resources.forget_pod()
        await_gone(client, first, deadline)

    def dry_run(candidate: Plan) -> list[Pod]:
        return [pods.create_pod(client, candidate.manifest or {}, deadline, dry_run=True)]

    candidates = own_image.with_tools(replace(plan, replaces=None), own, request)
    return admit_new_pod(candidates, dry_run, original, request, deadline.within(QUOTA_LAG)).plan


def _offer_start_app(
    resources: Resources, original: Pod, name: str, inquiry: Inquiry | None, deadline: Deadline
) -> None:
    entrypoint: list[str] | None = [] if (original.container(name) or {}).get("command") else None
    why = ""
    try:
        entrypoint = inquiry.result(deadline) if inquiry else entrypoint
    except Cancelled:
        raise
    except SafedebugError as error:
        why = error.message
    container, shown = resources.container("debug"), own_image.shown_command(original, name, entrypoint)
    command = write_start_app(container.pod.container(name) or {}, entrypoint, shown)
    with running(container, command, deadline) as output:
        failed = output.finish()
    if failed:
        resources.notify(
            Caution(f"There is no `start-app`, which could not be written: {last_lines(output.errors, 1)}")
        )
    elif entrypoint is not None:
        resources.notify(Notice(f"`start-app` runs the command of {name}: {shown}"))
    elif why:
        way = "Give it yourself: `start-app PROGRAM [ARGUMENT...]`, which adds the spec's args."
        resources.notify(Caution(f"The entrypoint of {name} could not be learned. {why}\n{way}"))
