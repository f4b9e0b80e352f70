"""Making a fault happen to a running command at its moment, and which causes a report may then name."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from subprocess import TimeoutExpired

from soak.network import Network
from soak.scenarios import FOR_GOOD, LEASE, Fault
from soak.work import LAST_LINE
from tests.support import faults as mishaps
from tests.support.cli import Running

_MISHAPS = {
    "drop": mishaps.drop,
    "lose-reply": mishaps.lose_reply,
    "half-reply": mishaps.half_reply,
    "never-answer": mishaps.never_answer,
    "503": mishaps.answer(503),
    "503-after-effect": mishaps.answer(503, after_effect=True),
    "cut-down": mishaps.cut_after_bytes(300),
    "cut-up": mishaps.cut_after_bytes(3000, upwards=True),
}
_OUT_OF_REACH = {"connection-lost", "unreachable", "timeout", "lease-expired", "copy-failed"}


def causes(fault: Fault) -> set[str]:
    """Trouble that passes may break a command's stream. Everything else must be tried again."""
    if fault.kind == "signal":
        return {"interrupted"}
    if fault.kind == "delete":
        return {"pod-gone", "pod-deleting", "no-such-pod"}
    if fault.kind == "stop":
        return {"lease-expired"} if fault.seconds > LEASE else set()
    if fault.how == "kubelet":
        # The runtime gives up a start whose caller has gone.
        return _OUT_OF_REACH | {"container-start"}
    if fault.kind == "restart" or fault.seconds > LEASE:
        return _OUT_OF_REACH
    if fault.kind == "stall":
        return set()
    if fault.kind == "request" and not fault.how.startswith("cut"):
        # A container that has not been reached yet waits for only one lease.
        return {"lease-expired"} if fault.how == "never-answer" else set()
    return {"connection-lost"} | ({"lease-expired"} if fault.kind == "forget" else set())


class Strike:
    """Made before the command starts, so that it misses no request. A restart is carried out by others."""

    def __init__(self, fault: Fault, network: Network, delete_pod: Callable[[], object]) -> None:
        self.fault, self._network, self._delete_pod = fault, network, delete_pod
        self._struck = False
        moment = fault.moment
        self._requested = network.after_requests(moment.count) if moment.after == "request" else None
        self._rule = None
        if fault.kind == "request":
            self._rule = network.inject(_MISHAPS[fault.how], moment.after, skip=moment.count)

    @property
    def struck(self) -> bool:
        """False if the run was over before its moment."""
        return bool(self._rule.hits) if self._rule else self._struck

    def carry_out(self, running: Running) -> None:
        if self._rule or not self._await_moment(running):
            return
        self._struck, fault, process = True, self.fault, running.process
        match fault.kind:
            case "cut":
                self._network.cut_everything()
            case "forget":
                self._network.forget()
            case "refuse" | "stall":
                with self._network.outage() if fault.kind == "refuse" else self._network.stall():
                    _outlasts(running, fault.seconds)
            case "signal":
                for name in fault.how.split():
                    process.send_signal(signal.Signals[f"SIG{name}"])
                    time.sleep(0.2)
            case "stop":
                process.send_signal(signal.SIGSTOP)
                _outlasts(running, fault.seconds)
                process.send_signal(signal.SIGCONT)
            case "delete":
                self._delete_pod()

    def _await_moment(self, running: Running) -> bool:
        moment = self.fault.moment
        wanted = {"output": b"\n", "end": LAST_LINE}.get(moment.after)
        while running.process.poll() is None:
            if self._requested and not self._requested.wait(0.2):
                continue
            if not wanted or wanted in running.so_far().stdout:
                return _outlasts(running, moment.delay)
            time.sleep(0.04)
        return False


def _outlasts(running: Running, seconds: float) -> bool:
    with suppress(TimeoutExpired):
        running.process.wait(None if seconds == FOR_GOOD else seconds)
    return running.process.returncode is None
