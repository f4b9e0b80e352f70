"""A deleted pod keeps its name, and its share of a quota, until its containers have ended."""

from kubectl_safedebug.base.deadline import Deadline, backoff
from kubectl_safedebug.base.errors import Cancelled, DeadlineExceeded, SafedebugError
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.model.pod import Pod

_USUAL_SECONDS = 5


def await_gone(client: Client, pod: Pod, deadline: Deadline) -> None:
    pauses = backoff(0.1, 1, 1.3)
    while now := pods.reread(client, pod, deadline):
        deadline.sleep(next(pauses))
        if deadline.expired:
            held = ", ".join(now.metadata.get("finalizers") or [])
            raise DeadlineExceeded(
                f"Pod {pod.name} is still being deleted" + (f", and waits for {held}." if held else "."),
                "Give --copy-to another name, or a longer --timeout.",
            )


def removal(client: Client, pod: Pod, deadline: Deadline) -> str:
    """What has become of a pod that we deleted, after a short wait."""
    try:
        await_gone(client, pod, deadline.within(_USUAL_SECONDS))
    except Cancelled:
        raise
    except SafedebugError:
        return f"Pod {pod.name} is being deleted, and goes once its containers have ended."
    return f"Deleted pod {pod.name}."
