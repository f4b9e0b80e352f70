"""All containers of a pod share its ports, so one of ours can take the application's while that restarts."""

from collections.abc import Iterator
from contextlib import closing, suppress

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.process import STDOUT
from kubectl_safedebug.base.programs import load_program
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.streams.handshake import StreamRequest
from kubectl_safedebug.kube.streams.opening import open_stream
from kubectl_safedebug.kube.suggested_commands import command_line
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.plan.status.application import declared_ports, is_failing, last_end
from kubectl_safedebug.plan.status.sessions import FoundContainer, parse_time, sessions_in

_SECONDS = 5


def port_findings(client: Client, pod: Pod, deadline: Deadline) -> Iterator[tuple[str, Finding]]:
    """Each container of ours that is in the way. Only one that has seen the application end is asked."""
    deadline = deadline.within(_SECONDS)
    for session in sessions_in(pod):
        for ours in session.containers:
            if not ours.marks or ours.marks.direct or ours.state != "running" or session.owns_pod:
                continue
            troubled = [spec for spec in pod.containers if _ended_since(pod, spec["name"], ours)]
            held = _listening_ports(client, pod, ours.name, deadline) if troubled else set()
            for spec in troubled:
                name, taken = spec["name"], held & declared_ports(spec)
                if taken or (held and is_failing(pod, name) and not declared_ports(spec)):
                    ports = ", ".join(map(str, sorted(taken or held)))
                    effect = f"which container {name} needs" if taken else f"which may be why {name} keeps failing"
                    message = f"{ours.name}, of debug session {session.id}, listens on port {ports}, {effect}."
                    fix = f"Stop it with: {command_line('stop', client, pod, session.id)}"
                    yield ours.name, Finding("ports", "warning", message, fix, "port-taken")


def _ended_since(pod: Pod, name: str, ours: FoundContainer) -> bool:
    return (parse_time(last_end(pod, name).get("finishedAt")) or 0) >= (ours.started or 1)


def _listening_ports(client: Client, pod: Pod, container: str, deadline: Deadline) -> set[int]:
    command, output = ["sh", "-c", load_program("kubectl_safedebug.keeper", "command/listeners.sh")], b""
    with suppress(SafedebugError, ValueError):
        stream = open_stream(client, StreamRequest.of(pod, container, command, stdin=False), deadline)
        with closing(stream):
            while len(output) < 65536 and (item := stream.read(deadline)):
                output += item[1] if item[0] == STDOUT else b""
        return {int(word, 16) for word in output.split()}
    return set()
