"""Finding debug sessions across a namespace or a cluster, one page of pods at a time."""

from collections.abc import Iterator

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.pod import Pod
from kubectl_safedebug.cluster.client import Client
from kubectl_safedebug.cluster.errors import ApiError
from kubectl_safedebug.cluster.paths import resource_path
from kubectl_safedebug.flow.targets import pods_in, pods_of
from kubectl_safedebug.plan.references import Reference
from kubectl_safedebug.plan.sessions import FoundSession, sessions_in


def find_sessions(
    client: Client,
    references: tuple[Reference, ...],
    selector: str | None,
    all_namespaces: bool,
    deadline: Deadline,
    unreadable: list[str],
) -> Iterator[FoundSession]:
    """Adds to `unreadable` the namespaces that were refused; `*` stands for those that could not even be named."""
    found: Iterator[Pod]
    if references:
        found = (pod for reference in references for pod in pods_of(client, reference, deadline))
    elif all_namespaces:
        found = _everywhere(client, selector, deadline, unreadable)
    else:
        found = pods_in(client, client.namespace, selector, deadline)
    for pod in found:
        yield from sessions_in(pod)


def _everywhere(client: Client, selector: str | None, deadline: Deadline, unreadable: list[str]) -> Iterator[Pod]:
    try:
        yield from pods_in(client, None, selector, deadline)
        return
    except ApiError as error:
        if error.status != 403:
            raise
    try:
        namespaces = [item["metadata"]["name"] for item in client.pages(resource_path("namespaces"), deadline)]
    except ApiError as error:
        if error.status != 403:
            raise
        namespaces = [client.namespace]
        unreadable.append("*")
    for namespace in namespaces:
        try:
            yield from pods_in(client, namespace, selector, deadline)
        except ApiError as error:
            if error.status != 403:
                raise
            unreadable.append(namespace)
