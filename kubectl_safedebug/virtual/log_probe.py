"""A vcluster passes log requests on to its host, so a tenant can put two questions to the host pod."""

import re

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import unless_it_fails
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.model.pod import Pod

_NO_SUCH_CONTAINER = "safedebug-probe-no-such-container"
_NOT_VALID = re.compile(r"container \S+ is not valid for pod ([a-z0-9.-]+)")
_PATIENCE = 5


def answering_pod(client: Client, pod: Pod, deadline: Deadline) -> str | None:
    """The name of the pod that really serves this pod's logs. Raises if the request itself failed."""
    try:
        pods.read_log(client, pod, _NO_SUCH_CONTAINER, deadline, retry=False, limitBytes="1")
    except ApiError as error:
        if found := _NOT_VALID.search(error.server_message):
            return found[1]
        if error.status == 404 and error.details.get("kind") == "pods":
            return error.details.get("name") or None
        raise
    return None


def is_on_host(client: Client, pod: Pod, container: str, deadline: Deadline) -> bool | None:
    """Whether the host pod has the container. None if the answer proves nothing, such as when logs are forbidden."""
    with unless_it_fails():
        try:
            pods.read_log(client, pod, container, deadline.within(_PATIENCE), retry=False, limitBytes="1")
            return True
        except ApiError as error:
            if _NOT_VALID.search(error.server_message):
                return False
            # The kubelet's words for a container that it knows, but that has no log yet.
            if error.status == 400 and f'container "{container}" in pod' in error.server_message:
                return True
    return None
