"""The execs and attaches of a run, tried before it has a container, and as like the real ones as they can be."""

import os
from typing import NamedTuple

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.keeper.framing import wrapped
from kubectl_safedebug.keeper.marks import read_marks
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.errors import NoSuchPod, Refused
from kubectl_safedebug.kube.streams.handshake import StreamRequest
from kubectl_safedebug.kube.streams.probe import probe
from kubectl_safedebug.model.request import Request


class StreamUse(NamedTuple):
    """What a policy may judge by."""

    command: tuple[str, ...] | None
    """None attaches."""
    stdin: bool
    tty: bool
    container: str | None
    """Its name, if the user chose one or it exists already."""

    @property
    def subresource(self) -> str:
        return "attach" if self.command is None else "exec"

    def __repr__(self) -> str:
        """A command may hold a secret."""
        return f"StreamUse({self.subresource})"


def stream_use(subresource: str, request: Request) -> StreamUse:
    direct = request.runs_direct and request.attach
    if subresource == "attach":
        return StreamUse(None, request.stdin or not direct, request.tty and direct, request.container)
    tty = request.tty and not direct
    # The wrapper runs nothing before its first line of input, and a probe sends none.
    command = wrapped(request.command or ["sh"], "probe", "terminal" if tty else "none")
    return StreamUse(tuple(command), True, tty, request.container)


def try_stream(client: Client, namespace: str, pod_name: str, use: StreamUse, deadline: Deadline) -> bool:
    """Raises the refusal that the real stream would get. False if that could not be learned."""

    def try_with(container: str) -> bool:
        return probe(client, StreamRequest(namespace, pod_name, container, use.command, use.stdin, use.tty), deadline)

    try:
        return try_with(f"debug-probe-{os.urandom(4).hex()}")
    except Refused as refusal:
        try:
            existing = pods.read_pod(client, namespace, pod_name, deadline).container(use.container or "")
        except NoSuchPod:
            # A policy that looks at the pod cannot judge one that we have yet to create.
            if "not found" in refusal.server_message or "could not find" in refusal.server_message:
                return False
            existing = None
        # Of the containers that exist, only one with a keeper takes no harm from a probe.
        if use.container is None or (existing and not ((marks := read_marks(existing)) and not marks.direct)):
            raise
    # A policy may allow just some names.
    return try_with(use.container)
