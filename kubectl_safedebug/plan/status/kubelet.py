"""Telling a node's trouble from ours. Streams and logs come from its kubelet, and the pod's status does too."""

import re

from kubectl_safedebug.model.pod import Pod

STATUS_LAG = 10
"""Seconds by which a container's end may show later in the status than in its streams."""
# The API server's words for a kubelet that it cannot reach, directly or through Konnectivity.
_NOT_REACHED = re.compile(r"error dialing backend|error sending request|No agent available")


def is_unreachable(trouble: str) -> bool:
    return bool(_NOT_REACHED.search(trouble))


def is_only_created(pod: Pod, name: str) -> bool:
    """Usually for a moment. But a kubelet that restarts just then never starts an ephemeral container."""
    state, details = pod.state(name)
    return state == "waiting" and not details.get("reason") and "containerID" in (pod.status_of(name))


def node_advice(pod: Pod) -> str:
    return (
        f"The kubelet of node {pod.node} is down, overloaded or cut off: see `kubectl describe node {pod.node}`. "
        "Debug a replica on another node, or a copy with --copy-to NAME."
    )
