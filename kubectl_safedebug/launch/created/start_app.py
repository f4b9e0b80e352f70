"""`start-app` in a copy's own container: learning the image's entrypoint, writing it, and saying what it runs."""

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.deadline import Cancellation, Deadline
from kubectl_safedebug.base.errors import Cancelled, DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.text import last_lines
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.keeper.own_image import TOOLS_CONTAINER, write_start_app
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.pod_watch import PodWatch
from kubectl_safedebug.kube.suggested_commands import command_line
from kubectl_safedebug.model.events import Caution, Fact, ignore
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.created import entrypoint, own_image
from kubectl_safedebug.plan.created.entrypoint import ARGUMENTS, CONTAINER
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.plan.status.failures import describe, pod_failure, start_failure
from kubectl_safedebug.transfer.remote import running

_PATIENCE = 30
"""Seconds that a copy which is ready waits for the answer."""
_WRITE_SECONDS = 10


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
        if pods.allowed(self._client, "delete", "pods", copy.namespace, None, self._deadline) is False:
            raise _unknown("You may not delete the pods that would ask for it.")
        said = self._last_words(entrypoint.naming_pod(copy, original, name))
        if (program := entrypoint.program_in(said)) is None:
            raise _unknown(f"The runtime did not name it: {said.strip()[-200:]}")
        if program == ARGUMENTS:
            return []
        said = self._last_words(entrypoint.reporting_pod(copy, original, name, program, request))
        if (words := entrypoint.entrypoint_in(program, said)) is None:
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
                        if entrypoint.program_in(now.state(CONTAINER)[1].get("message", "")):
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
