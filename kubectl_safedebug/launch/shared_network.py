"""What our containers could disturb in the pod's network: the application's ports, and its lines in /etc/hosts.

One of ours can take a port while the application restarts. And the kubelet writes /etc/hosts afresh whenever a
container starts. Only an exec in the application can read that first, which takes time and a little of its memory, so
it is done only where the pod's spec names the file.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import Cancelled, ConnectionLost, DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.process import STDOUT, load_program
from kubectl_safedebug.base.text import KI, counted, last_lines, size
from kubectl_safedebug.kube.client import Client, RetryPauses
from kubectl_safedebug.kube.streams.handshake import StreamRequest
from kubectl_safedebug.kube.streams.opening import open_stream
from kubectl_safedebug.kube.suggested_commands import command_line
from kubectl_safedebug.model.events import Caution, Fact, Notify
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.plan.budget import COPY_INSTEAD
from kubectl_safedebug.plan.status.application import declared_ports, is_failing, last_end
from kubectl_safedebug.plan.status.sessions import FoundContainer, parse_time, sessions_in

_PORTS_SECONDS = 5
_HOSTS_SECONDS = 10
_LARGEST = 64 * KI


def port_findings(client: Client, pod: Pod, deadline: Deadline) -> Iterator[tuple[str, Finding]]:
    """Each container of ours that is in the way. Only one that has seen the application end is asked."""
    deadline = deadline.within(_PORTS_SECONDS)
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


def hosts_warning(pod: Pod) -> Finding | None:
    if not (writers := _possible_writers(pod)):
        return None
    message = (
        f"Adding a container resets /etc/hosts, to which {' or '.join(writers)} may have added lines. "
        "We save them and put them back by an exec there, so they are gone for a moment."
    )
    return Finding("hosts", "warning", message)


def _possible_writers(pod: Pod) -> list[str]:
    """The running containers whose command, arguments or postStart hook name the file."""
    return [
        each["name"]
        for each in pod.own_containers
        if pod.state(each["name"])[0] == "running"
        and "/etc/hosts" in str([each.get("command"), each.get("args"), (each.get("lifecycle") or {}).get("postStart")])
    ]


class HostsFile:
    def __init__(self, client: Client, pod: Pod, notify: Notify) -> None:
        self._client, self._pod, self._notify = client, pod, notify
        self._writer, self._lines = "", list[bytes]()

    def save(self, deadline: Deadline) -> list[Finding]:
        """Returns the risk, if there may be lines that we could not put back."""
        risks = []
        for name in _possible_writers(self._pod):
            try:
                self._writer, self._lines = name, self._run(name, "save", deadline.within(_HOSTS_SECONDS))
            except Cancelled:
                raise
            except SafedebugError as error:
                message = (
                    f"Adding a container erases any lines that {name} has added to /etc/hosts, "
                    f"and we could not save them: {error.message}"
                )
                risks = [Finding("hosts", "risk", message, COPY_INSTEAD)]
            if self._lines:
                return []
        return risks

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Around the start of one container. The kubelet also resets the file for a start that then fails."""
        try:
            yield
        except BaseException:
            if self._restore() == 0:
                lines = f"any lines that {self._writer} has added to /etc/hosts"
                self._notify(Caution(f"If a container of ours starts after all, that erases {lines}."))
            raise
        self._restore()

    def _restore(self) -> int | None:
        """How many lines it put back, if it could look. As clean-up, it has its own deadline, and only warns."""
        if not self._lines:
            return None
        try:
            lost = len(self._run(self._writer, "restore", Deadline.after(_HOSTS_SECONDS)))
        except SafedebugError as error:
            message = f"Any lines that {self._writer} had added to /etc/hosts may be gone: {error.message}"
            self._notify(Caution(f"{message} Add them again, or have the pod replaced."))
            return None
        if lost:
            self._notify(Fact(f"The kubelet reset /etc/hosts, so we put {counted(lost, 'line')} back."))
        return lost

    def _run(self, container: str, verb: str, deadline: Deadline) -> list[bytes]:
        patience = RetryPauses(deadline, self._notify)
        while True:
            try:
                return self._run_once(container, verb, deadline)
            except ConnectionLost as error:
                patience.wait(error)

    def _run_once(self, container: str, verb: str, deadline: Deadline) -> list[bytes]:
        pod, command = self._pod, ["sh", "-c", load_program(__package__, "hosts_file.sh"), "sh", verb]
        stream = open_stream(self._client, StreamRequest.of(pod, container, command), deadline)
        output, complaints = b"", b""
        with closing(stream):
            with suppress(BrokenPipeError):
                stream.write(b"".join(line + b"\n" for line in [*self._lines, b""]), deadline)
            while item := stream.read(deadline):
                output, complaints = (output + item[1], complaints) if item[0] == STDOUT else (output, item[1])
                if len(output) > _LARGEST:
                    raise SafedebugError("needs-consent", f"The file is over {size(_LARGEST)}.", COPY_INSTEAD)
                if deadline.expired:
                    raise DeadlineExceeded("Time ran out.", COPY_INSTEAD)
        if stream.exit_code != 0:
            raise SafedebugError("needs-consent", f"{last_lines(complaints, 1) or stream.failure}.", COPY_INSTEAD)
        return [line for line in output.split(b"\n") if line]
