"""Debug sessions that are in the cluster, whoever started them: finding them, and ending them."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace

from kubectl_safedebug.base.concurrency import Deadline, in_parallel
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.containers.live_container import LiveContainer
from kubectl_safedebug.containers.resources import reach, stop_keeper
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client, resource_path
from kubectl_safedebug.kube.errors import Forbidden
from kubectl_safedebug.kube.pods import removal
from kubectl_safedebug.launch.chosen_pod import ChosenPod
from kubectl_safedebug.model.events import Caution, Fact, Hooks, NamespacesUnreadable, Notice
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.operations.targets import pods_in, pods_of, with_sessions
from kubectl_safedebug.plan.status.sessions import FoundSession, choose_session, sessions_in


def list_sessions(client: Client, request: Request, hooks: Hooks) -> list[FoundSession]:
    deadline, refused = Deadline.after(request.timeout, hooks.cancellation), list[str]()
    found: Iterator[Pod]
    if request.targets:
        found = (pod for reference in request.targets for pod in pods_of(client, reference, deadline))
    elif request.all_namespaces:
        found = _everywhere(client, request.selector, deadline, refused)
    else:
        found = pods_in(client, client.namespace, request.selector, deadline)
    sessions = [replace(session, context=client.context) for pod in found for session in sessions_in(pod)]
    if "*" in refused:
        hooks.notify(NamespacesUnreadable("You may not list namespaces, so only your own was read.", ("*",)))
    if named := tuple(name for name in refused if name != "*"):
        hooks.notify(NamespacesUnreadable(f"You may not list pods in these namespaces: {', '.join(named)}.", named))
    return sessions


def _everywhere(client: Client, selector: str | None, deadline: Deadline, unreadable: list[str]) -> Iterator[Pod]:
    with suppress(Forbidden):
        yield from pods_in(client, None, selector, deadline)
        return
    try:
        namespaces = [item["metadata"]["name"] for item in client.pages(resource_path("namespaces"), deadline)]
    except Forbidden:
        namespaces = [client.namespace]
        unreadable.append("*")
    for namespace in namespaces:
        try:
            yield from pods_in(client, namespace, selector, deadline)
        except Forbidden:
            unreadable.append(namespace)


def stop(client: Client, request: Request, hooks: Hooks) -> list[FoundSession]:
    """Raises unless all that was meant has really ended."""
    (reference,), wanted = request.targets, request.session
    found = with_sessions(client, request, Deadline.after(request.timeout, hooks.cancellation))
    if wanted and not found:
        raise SafedebugError(
            "no-such-session", f"No pod of {reference} has debug session {wanted}.", "See `kubectl safedebug list`."
        )
    if not found:
        hooks.notify(Notice(f"No pod of {reference} has a live debug session."))
    stopped, errors = list[FoundSession](), list[SafedebugError]()
    for chosen in found:
        try:
            errors += _stop_in(chosen, request, hooks, stopped)
        except SafedebugError as error:
            errors.append(error)
    for later in errors[1:]:
        hooks.notify(Caution(later.message))
    if errors:
        raise errors[0]
    return stopped


def _stop_in(chosen: ChosenPod, request: Request, hooks: Hooks, stopped: list[FoundSession]) -> list[SafedebugError]:
    deadline, wanted = Deadline.after(request.timeout, hooks.cancellation), request.session
    pod = chosen.read(deadline)
    sessions = sessions_in(pod)
    live = [each for each in sessions if each.stoppable]
    if not live and wanted is None:
        hooks.notify(Notice(f"Pod {pod.name} has no live debug session."))
    elif any(each.id == wanted and not each.stoppable for each in sessions):
        hooks.notify(Notice(f"Debug session {wanted} is not running."))
    else:
        meant = live if request.all_sessions else [choose_session(pod, live, wanted, or_all=True)]
        return in_parallel(lambda each: stopped.append(_stop_one(chosen.client, pod, each, deadline, hooks)), meant)
    return []


def _stop_one(client: Client, pod: Pod, session: FoundSession, deadline: Deadline, hooks: Hooks) -> FoundSession:
    if session.owns_pod:
        pods.delete_pod(client, pod, deadline)
        hooks.notify(Notice(f"Stopped debug session {session.id}. {removal(client, pod, deadline)}"))
        return session
    direct = []
    for each in session.containers:
        if each.marks is None or not each.live:
            continue
        container = LiveContainer(client, pod, each.name, each.marks)
        if each.marks.direct:
            direct.append(each.name)
        elif reach(client, container, deadline, patiently=each.state == "running"):
            with closing(container):
                stop_keeper(container, deadline, hooks.notify)
            hooks.notify(Fact(f"Stopped {each.name}."))
        elif each.state == "starting":
            hooks.notify(Notice(f"{each.name} has not started. If it ever does, it runs nothing and ends by itself."))
    if direct:
        raise SafedebugError(
            "cannot-stop",
            f"{', '.join(direct)} cannot be stopped: a direct container runs only its own command.",
            "It ends with its command, or with the pod.",
        )
    return session
