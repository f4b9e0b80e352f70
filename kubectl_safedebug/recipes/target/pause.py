"""`pauses` and `pause-bytes`: weighing a pause against the probes, taking turns, and the watchdog."""

import re
import threading
import time
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import NamedTuple

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.process import Executor, Process, load_program
from kubectl_safedebug.base.text import MI, format_duration, last_lines, parse_quantity, size
from kubectl_safedebug.model.events import Notice
from kubectl_safedebug.plan.limits import pause_limit, pause_risk
from kubectl_safedebug.recipes.place import Containers, Target, ask
from kubectl_safedebug.transfer.remote import running

BEAT_SECONDS = 0.5
_SILENCE_SECONDS = 10
_ABORTED = 99
_WRITTEN_PER_CPU = 100 * MI
"""How fast an application is taken to produce its dump, in bytes a second."""
_SAMPLE, _SAMPLE_SECONDS = 32 * MI, 2
# The name keeps the guard from slowing it, as it will not slow the real stream. The trap has it outlive dd.
_SEND_SAMPLE = 'printf safedebug-pause >/proc/self/comm; trap : TERM; dd if=/dev/zero bs=65536 count="$1"; exit'

_turn = threading.Lock()


class Watchdog(NamedTuple):
    limit: float

    def words(self, command: list[str]) -> list[str]:
        times = (str(int(seconds * 1000)) for seconds in (self.limit, _SILENCE_SECONDS))
        return ["sh", "-c", load_program(__package__, "watchdog.sh"), "sh", *times, *command]

    def beat(self, process: Process, deadline: Deadline) -> None:
        """Tell the watchdog that the output is still being read."""
        with suppress(BrokenPipeError, DeadlineExceeded):
            process.write(b"\n", deadline.within(BEAT_SECONDS))

    def check(self, exit_code: int | None) -> None:
        if exit_code == _ABORTED:
            raise SafedebugError(
                "pause-aborted",
                f"The pause was aborted, and the application runs again. It was allowed {format_duration(self.limit)}, "
                f"and {_SILENCE_SECONDS}s with no word from us.",
                "Run it from closer to the cluster, or on a pod with more patient probes.",
            )


def taking_turns(deadline: Deadline) -> AbstractContextManager[None]:
    """Pauses one pod at a time, so that a workload never loses two replicas at once."""
    late = partial(DeadlineExceeded, "Time ran out while other pods were paused.", "Raise --command-timeout.")
    return deadline.holding(_turn, late)


def weigh(
    containers: Containers, container: Executor, seconds: float, count_bytes: list[str] | None, deadline: Deadline
) -> Watchdog | None:
    """Raises unless the pause is safe or accepted. Only one that lasts as long as its stream needs a watchdog."""
    target, why = containers.target, ""
    if count_bytes:
        amount = _bytes_to_send(container, count_bytes, deadline)
        rate = _throughput(container, amount, deadline)
        seconds += amount / rate + amount / (_WRITTEN_PER_CPU * cpus_of(target))
        why = f", to send up to {size(amount)} at {size(rate)}/s"
    containers.accept_pause(seconds, pause_risk(target.pod, target.name or "", seconds, why))
    if not count_bytes:
        return None
    limit = pause_limit(target.pod, target.name or "", seconds, forced=containers.force)
    plan = f"about {format_duration(seconds)}{why}. It is aborted after {format_duration(limit)}"
    containers.notify(Notice(f"Pausing {target.name} for {plan}."))
    return Watchdog(limit)


def _bytes_to_send(container: Executor, words: list[str], deadline: Deadline) -> int:
    answer = ask(container, words, deadline, "Estimating the pause")
    if answer.exit_code or not re.fullmatch(r"[0-9]{1,15}", answer.stdout.strip()):
        said = last_lines(answer.stderr) or "pause-bytes printed no whole number."
        raise SafedebugError(
            "pause-unknown",
            f"The pause could not be estimated, so the application was not paused: {said}",
            "Fix that, and run it again.",
        )
    return int(answer.stdout)


def _throughput(container: Executor, amount: int, deadline: Deadline) -> float:
    """Measures the bytes a second from the pod to here."""
    blocks, received = max(min(amount, _SAMPLE), MI) // 65536, 0
    with running(container, ["sh", "-c", _SEND_SAMPLE, "sh", str(blocks)], deadline) as output:
        began = time.monotonic()
        while time.monotonic() - began < _SAMPLE_SECONDS and (piece := output.some(MI)):
            received += len(piece)
        if not received:
            raise output.failure("Measuring the connection with dd")
        return received / (time.monotonic() - began)


def cpus_of(target: Target) -> float:
    limits = (target.pod.spec_of(target.name).get("resources") or {}).get("limits") or {}
    return min(parse_quantity(str(limits.get("cpu", 1))), 1) or 1
