"""What the cluster says of the user: their name, for those who later ask who debugged a pod, and what they may do."""

import getpass
from contextlib import suppress

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import DeadlineExceeded
from kubectl_safedebug.kube.client import Client, resource_path
from kubectl_safedebug.kube.errors import ApiError

_GROUP = "authentication.k8s.io"
_SECONDS = 5


class _User:
    name = ""


def user_name(client: Client, deadline: Deadline) -> str:
    """The name that `kubectl auth whoami` gives. Before Kubernetes 1.28 it is `local:` and the login name."""
    if not (user := client.learned(_User)).name:
        with suppress(ApiError, DeadlineExceeded):
            review = {"apiVersion": f"{_GROUP}/v1", "kind": "SelfSubjectReview"}
            path = resource_path("selfsubjectreviews", group=_GROUP)
            status = client.send("POST", path, review, deadline.within(_SECONDS), repeatable=True).get("status") or {}
            user.name = str((status.get("userInfo") or {}).get("username") or "")
    return user.name or f"local:{login_name()}"


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError, ImportError):  # A uid with no entry in /etc/passwd, as in many CI images.
        return "unknown"


def is_allowed(
    client: Client, verb: str, resource: str, namespace: str, name: str | None, deadline: Deadline
) -> bool | None:
    """None when we may not ask, or the authorizer cannot tell. Passing trouble is waited out, not taken for that."""
    plural, _, subresource = resource.partition("/")
    attributes = {"verb": verb, "resource": plural, "subresource": subresource, "namespace": namespace, "name": name}
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": {key: value for key, value in attributes.items() if value}},
    }
    path = resource_path("selfsubjectaccessreviews", group="authorization.k8s.io")
    # Half of the time at most, so that a broken review endpoint does not stop what would work.
    patient = deadline.within(min(deadline.remaining() / 2, 45))
    with suppress(ApiError, DeadlineExceeded):
        status = client.send("POST", path, review, patient, repeatable=True).get("status") or {}
        if status.get("allowed") or status.get("denied") or not status.get("evaluationError"):
            return bool(status.get("allowed"))
    return None
