"""Finding debug sessions across a namespace or a cluster, one page of pods at a time."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.errors import Forbidden
from kubectl_safedebug.kube.paths import resource_path
from kubectl_safedebug.model.events import NamespacesUnreadable
from kubectl_safedebug.model.hooks import Hooks
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.operations.targets import pods_in, pods_of
from kubectl_safedebug.plan.status.sessions import FoundSession, sessions_in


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
