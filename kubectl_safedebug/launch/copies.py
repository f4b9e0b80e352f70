"""Starting a copy, with `start-app` in its own container, and saying so if its application fails.

Two things show only once it runs, and it is then made again.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from kubectl_safedebug.base.concurrency import Cancellation, Deadline, in_background
from kubectl_safedebug.base.errors import Cancelled, DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.text import last_lines
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.keeper.marks import read_marks
from kubectl_safedebug.keeper.own_image import TOOLS_CONTAINER, shell_of, write_start_app
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.pod_watch import PodWatch
from kubectl_safedebug.kube.pods import await_gone
from kubectl_safedebug.kube.reviews import is_allowed
from kubectl_safedebug.kube.suggested_commands import command_line
from kubectl_safedebug.launch.admission import QUOTA_LAG, admit_new_pod, all_with_free_ports
from kubectl_safedebug.launch.references import imported_names
from kubectl_safedebug.model.events import Caution, Fact, ignore
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.created import own_image
from kubectl_safedebug.plan.created.copies import copy_plans
from kubectl_safedebug.plan.created.own_image import (
    ARGUMENTS,
    CONTAINER,
    entrypoint_in,
    naming_pod,
    program_in,
    reporting_pod,
)
from kubectl_safedebug.plan.identity.security import TARGET
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.plan.status.application import is_failing, last_end
from kubectl_safedebug.plan.status.failures import NoShell, describe, pod_failure, start_failure
from kubectl_safedebug.transfer.remote import running

_SECONDS = 3
_PID_1 = re.compile(rb"\bpid[ =]?1\b", re.IGNORECASE)
_PATIENCE = 30
"""Seconds that a copy which is ready waits for the answer."""
_WRITE_SECONDS = 10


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
        resources.notify(Fact(f"The image of {own.name} has no shell. Making the copy again, with tools from {image}."))
        start(_made_room_for(own_image.with_tools(plan, own, request), resources, original, request, deadline))
    except Cancelled:
        raise
    except SafedebugError:
        application.look()
        # After a scout our containers are ephemeral, and those do not keep a pod from finishing.
        if not (plan.scout and application.failed) or request.run_as == TARGET or Needs.of(request).sees_target:
            raise
        resources.notify(Fact("The copy ended with its application. Making it again, without asking who that is."))
        resources.stop_scout()
        imported = imported_names(client, original, request, deadline)
        cautious = bool(resources.host and resources.host.virtual)
        plans = copy_plans(original, request, plan.session, imported, cautious=cautious, scouting=False)
        plans = all_with_free_ports(client, plans, original, request, deadline)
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

    return admit_new_pod(candidates, dry_run, original, request, deadline.within(QUOTA_LAG)).plan._replace(
        replaces=None
    )


class ApplicationWatch:
    def __init__(self, resources: Resources, original: Pod) -> None:
        self._resources, self._original = resources, original
        self.failed: set[str] = set()

    def look(self) -> None:
        """Each container's failure is told once."""
        resources = self._resources
        if resources.interrupted or not resources.owns_pod:
            return
        with suppress(SafedebugError):
            if (pod := _settled(resources, self.failed)) is None or pod.deleting:
                return
            for name in (each["name"] for each in pod.containers if not read_marks(each)):
                if name not in self.failed and last_end(pod, name).get("exitCode"):
                    self.failed.add(name)
                    resources.notify(Caution(_failure(resources, self._original, pod, name)))


def _settled(resources: Resources, told: set[str]) -> Pod | None:
    """A keeper sees that its target is gone a second before the status says so."""
    deadline, pod = Deadline.after(_SECONDS), resources.pod
    for container in resources.keepers:
        if (target := container.marks.target) and target not in told and container.view.pid:
            container.look_again(container.pod, deadline)
    gone = [each.marks.target for each in resources.keepers if each.marks.target and not each.view.pid]
    while pod := pod and pods.reread(resources.client, pod, deadline, retry=False):
        if deadline.remaining() < 0.5 or all(pod.state(name)[0] != "running" for name in gone):
            break
        deadline.sleep(0.25)
    return pod


def _failure(resources: Resources, original: Pod, pod: Pod, name: str) -> str:
    end, log = last_end(pod, name), pods.log_tail(resources.client, pod, name, Deadline.after(_SECONDS), lines=5)
    text = f"In the copy, {name} has ended ({end.get('reason')}, exit code {end['exitCode']})."
    we_share = pod.spec.get("shareProcessNamespace") and not original.spec.get("shareProcessNamespace")
    if we_share and (_PID_1.search(log) or not is_failing(original, name)):
        text += " It is not PID 1 there, as some programs must be. For those, use --share-processes=false."
    return text + (f" Its last output:\n{last_lines(log)}" if log.strip() else "")


class StartApp:
    """Made before the copy is, so that the entrypoint is learned meanwhile."""

    def __init__(self, resources: Resources, plan: Plan, original: Pod, name: str, request: Request) -> None:
        self._resources, self._original, self._name = resources, original, name
        self._inquiry = None
        if own_image.asks_for_entrypoint(original, name, request):
            resources.notify(Fact(f"Only the image of {name} knows its entrypoint. Two short-lived pods ask for it."))
            self._inquiry = Inquiry(resources, Pod(plan.manifest or {}), original, name, request)

    def write(self, deadline: Deadline) -> None:
        name, notify, container = self._name, self._resources.notify, self._resources.container("debug")
        entrypoint = self._entrypoint(deadline)
        shown = own_image.shown_command(self._original, name, entrypoint)
        command = write_start_app(container.pod.spec_of(name), entrypoint, shown)
        with running(container, command, deadline) as output:
            if output.finish():
                notify(Caution(f"There is no `start-app`, which could not be written: {last_lines(output.errors, 1)}"))
            elif entrypoint is not None:
                notify(Fact(f"`start-app` runs the command of {name}: {shown}"))

    def _entrypoint(self, deadline: Deadline) -> list[str] | None:
        if self._inquiry is None:
            return [] if self._original.spec_of(self._name).get("command") else None
        try:
            return self._inquiry.result(deadline)
        except Cancelled:
            raise
        except SafedebugError as error:
            why = f"The entrypoint of {self._name} could not be learned. {error.message}"
            way = "Give it yourself: `start-app PROGRAM [ARGUMENT...]`, which adds the spec's args."
            self._resources.notify(Caution(f"{why}\n{way}"))
            return None


class Inquiry:
    """Learns an image's entrypoint while the copy starts. Whatever goes wrong here stops nothing else."""

    def __init__(self, resources: Resources, copy: Pod, original: Pod, name: str, request: Request) -> None:
        self._resources, self._client = resources, resources.client
        self._deadline = Deadline.after(request.timeout, Cancellation())
        self._answer = in_background(lambda: self._ask(copy, original, name, request))
        resources.cleanup.callback(self._end)

    def result(self, deadline: Deadline) -> list[str]:
        """What goes before the spec's `args`."""
        patience = deadline.within(min(_PATIENCE, deadline.remaining() / 2))
        while not self._answer.done():
            if patience.expired:
                self._end()
                raise DeadlineExceeded("The pods that ask for it did not run in time.", "")
            patience.sleep(0.05)
        return self._answer.result()

    def _end(self) -> None:
        self._deadline.cancellation.cancel()
        self._answer.exception()

    def _ask(self, copy: Pod, original: Pod, name: str, request: Request) -> list[str]:
        if is_allowed(self._client, "delete", "pods", copy.namespace, None, self._deadline) is False:
            raise _unknown("You may not delete the pods that would ask for it.")
        said = self._last_words(naming_pod(copy, original, name))
        if (program := program_in(said)) is None:
            raise _unknown(f"The runtime did not name it: {said.strip()[-200:]}")
        if program == ARGUMENTS:
            return []
        said = self._last_words(reporting_pod(copy, original, name, program, request))
        if (words := entrypoint_in(program, said)) is None:
            raise _unknown(f"It starts with {program}, whose arguments were not reported.")
        return words

    def _last_words(self, manifest: Json) -> str:
        self._deadline.raise_if_cancelled()
        # Being cancelled must not leave us unsure whether there is a pod to delete.
        pod = pods.create_pod(self._client, manifest, Deadline.after(_WRITE_SECONDS))
        try:
            with PodWatch(self._client, pod, ignore) as watch:
                while (now := watch.latest).state(CONTAINER)[0] != "terminated":
                    if failure := start_failure(now, CONTAINER, None) or pod_failure(now, watch.gone):
                        # crun looks for the program while it creates the container.
                        if program_in(now.state(CONTAINER)[1].get("message", "")):
                            break
                        raise failure
                    # Where the default image is out of reach, a shell must not wait for the kubelet's second try.
                    if (pull := now.state(TOOLS_CONTAINER)[1]).get("reason") == "ErrImagePull":
                        raise _unknown(f"The default image cannot be pulled: {pull.get('message')}")
                    if self._deadline.expired:
                        raise _unknown(f"Pod {pod.name} did not run in time: {describe(now, CONTAINER)}.")
                    watch.wait(1, self._deadline)
                return str(now.state(CONTAINER)[1].get("message", ""))
        finally:
            self._delete(pod)

    def _delete(self, pod: Pod) -> None:
        try:
            pods.delete_pod(self._client, pod, Deadline.after(_WRITE_SECONDS))
        except SafedebugError as error:
            way = command_line("stop", self._client, pod)
            self._resources.notify(Caution(f"Could not delete pod {pod.name}: {error.message} Try: {way}"))


def _unknown(why: str) -> SafedebugError:
    return SafedebugError("container-start", why, "")
