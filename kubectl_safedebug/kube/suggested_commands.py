"""Command lines that we suggest, complete enough to paste."""

import shlex
from collections.abc import Sequence

from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.model.pod import Pod


def command_line(subcommand: str, client: Client, pod: Pod, session: str | None = None, *more: str) -> str:
    words = ["kubectl", "safedebug", subcommand, f"pod/{pod.name}", *_whereabouts(client, pod)]
    return shlex.join([*words, *(() if session is None else ("--session", session)), *more])


def debug_line(client: Client, pod: Pod, *options: str) -> str:
    return shlex.join(["kubectl", "safedebug", f"pod/{pod.name}", *_whereabouts(client, pod), *options])


def describe_line(client: Client, pod: Pod) -> str:
    return shlex.join(["kubectl", "describe", f"pod/{pod.name}", *_whereabouts(client, pod)])


def logs_line(client: Client, pod: Pod, container: str, how: Sequence[str] = ("-f",)) -> str:
    return shlex.join(["kubectl", "logs", *how, pod.name, *_whereabouts(client, pod), "-c", container])


def _whereabouts(client: Client, pod: Pod) -> list[str]:
    """No token or server address, since either may hold a secret."""
    settings = client.settings
    given = {
        "-n": pod.namespace,
        "--kubeconfig": settings.kubeconfig,
        "--context": client.context,
        "--cluster": settings.cluster,
        "--user": settings.user,
        "--as": settings.as_user,
        "--as-uid": settings.as_uid,
    }
    pairs = [*given.items(), *(("--as-group", group) for group in settings.as_groups)]
    pairs += [("--as-user-extra", pair) for pair in settings.as_user_extra]
    return [word for flag, value in pairs if value for word in (flag, value)]
