"""Putting `start-app` into a copy's own container, and saying what it runs."""

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import Cancelled, SafedebugError
from kubectl_safedebug.base.text import last_lines
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.keeper.own_image import write_start_app
from kubectl_safedebug.launch.created.entrypoint import Inquiry
from kubectl_safedebug.model.events import Caution, Notice
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.created import own_image
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.transfer.remote import running


class StartApp:
    """Made before the copy is, so that the entrypoint is learned meanwhile."""

    def __init__(self, resources: Resources, plan: Plan, original: Pod, name: str, request: Request) -> None:
        self._resources, self._original, self._name = resources, original, name
        self._inquiry = None
        if own_image.asks_for_entrypoint(original, name, request):
            resources.notify(Notice(f"Only the image of {name} knows its entrypoint. Two short-lived pods ask for it."))
            self._inquiry = Inquiry(resources, Pod(plan.manifest or {}), original, name, request)

    def write(self, deadline: Deadline) -> None:
        name, notify, container = self._name, self._resources.notify, self._resources.container("debug")
        entrypoint = self._entrypoint(deadline)
        shown = own_image.shown_command(self._original, name, entrypoint)
        command = write_start_app(container.pod.container(name) or {}, entrypoint, shown)
        with running(container, command, deadline) as output:
            if output.finish():
                notify(Caution(f"There is no `start-app`, which could not be written: {last_lines(output.errors, 1)}"))
            elif entrypoint is not None:
                notify(Notice(f"`start-app` runs the command of {name}: {shown}"))

    def _entrypoint(self, deadline: Deadline) -> list[str] | None:
        if self._inquiry is None:
            return [] if (self._original.container(self._name) or {}).get("command") else None
        try:
            return self._inquiry.result(deadline)
        except Cancelled:
            raise
        except SafedebugError as error:
            why = f"The entrypoint of {self._name} could not be learned. {error.message}"
            way = "Give it yourself: `start-app PROGRAM [ARGUMENT...]`, which adds the spec's args."
            self._resources.notify(Caution(f"{why}\n{way}"))
            return None
