"""The user's name, for those who later ask who debugged a pod."""

import getpass
from contextlib import suppress

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import DeadlineExceeded
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.kube.paths import resource_path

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
