"""Exec and attach, whatever carries them. Only the server's own status counts as an end."""

from collections.abc import Sequence
from typing import Protocol

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.process import Channel
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.streams.websocket_stream import open_websocket


class Stream(Channel, Protocol):
    """What a transport provides. Unlike for a process, `close` only hangs up, and `exit_code` may stay None."""

    @property
    def can_close_stdin(self) -> bool:
        """Without it, `close_stdin` does nothing."""

    @property
    def failure(self) -> str:
        """Once `read` has returned None: the server's words, unless the command succeeded."""


def open_exec(
    client: Client,
    namespace: str,
    pod_name: str,
    container: str,
    command: Sequence[str],
    deadline: Deadline,
    *,
    stdin: bool,
    tty: bool,
) -> Stream:
    """One attempt. From 1.30 the server upgrades first, so a missing container shows only as the stream's `failure`."""
    return open_websocket(client, namespace, pod_name, container, command, deadline, stdin=stdin, tty=tty)


def open_attach(
    client: Client, namespace: str, pod_name: str, container: str, deadline: Deadline, *, stdin: bool, tty: bool
) -> Stream:
    return open_websocket(client, namespace, pod_name, container, None, deadline, stdin=stdin, tty=tty)
