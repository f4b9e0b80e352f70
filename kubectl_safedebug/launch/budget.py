"""The budget as a guard found it in the pod: whether there is room to begin, and what to tell the user."""

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.text import KI, MI, format_duration, size
from kubectl_safedebug.containers.live_container import LiveContainer
from kubectl_safedebug.keeper.program import Allowance
from kubectl_safedebug.model.events import Caution, Notice, Notify
from kubectl_safedebug.model.outcome import Budget
from kubectl_safedebug.plan.budget import COPY_INSTEAD, MEMORY_TO_START, NO_ROOM_FIX, describe, read_mark, ways_on

_UNHELD = {
    "du": "lacks `du`, `find` or `stat`, so it cannot tell what is stored, and gets little disk",
    "meter": "lacks `tee`, `wc` or a full `dd`, so its log does not count against the disk budget",
    "cpu": "cannot read its cgroup, so the CPU budget is not held",
}
_SLOW = {"timer": "a shell with `read -t`", "taskset": "`taskset`"}
_ROOM_FOR_A_SLOW_GUARD = 32 * MI
_QUICKER_IMAGE = "Use an image with busybox, or with bash and util-linux."


def require_room(container: LiveContainer, deadline: Deadline, notify: Notify, *, main: bool) -> None:
    """Before anything runs there. A sidecar's own share of the --max options is what it gets."""
    if (allowance := container.allowance(deadline)) is None:
        return
    for lack in allowance.lacks:
        if lack in _UNHELD:
            notify(Caution(f"{container.name} {_UNHELD[lack]}."))
    wishes = read_mark(container.marks.budget)
    if shortage := _memory_shortage(container, allowance) or _storage_shortage(container, allowance):
        message, fix = shortage
        if not wishes["memory"].forced:
            raise SafedebugError("no-room", f"{message} Nothing was run.", f"{fix} Or accept the risk with --force.")
        notify(Caution(message))
    for resource in ("memory", "disk") if main or allowance.application_memory is not None else ():
        wish, found = wishes[resource], getattr(allowance.budget, resource)
        if wish.amount and not wish.forced and found is not None and wish.amount > found + KI:
            message = f"--max-{resource} {wish.text} could harm the application: only {size(found)} is safe now."
            raise SafedebugError("needs-consent", message, f"Ask for less. {COPY_INSTEAD} Or accept it with --force.")


def show_budget(container: LiveContainer, deadline: Deadline, notify: Notify) -> Budget:
    if (allowance := container.allowance(deadline)) is None:
        return Budget()
    if allowance.budget != Budget():
        notify(Notice(f"Budget: {describe(allowance.budget)}."))
    return allowance.budget


def mention_earlier_overrun(container: LiveContainer, deadline: Deadline, notify: Notify) -> None:
    if (allowance := container.allowance(deadline)) and (resource := allowance.earlier_overrun):
        budget = "disk" if resource == "disk" else "memory"
        notify(Caution(f"Earlier work in {container.name} went past the {budget} budget, and was stopped."))


def refused_allocation(container: LiveContainer) -> Caution:
    allowance = container.last_allowance
    amount = size((allowance.budget.memory if allowance else 0) or 0)
    return Caution(f"An allocation may have been refused by the memory budget of {amount}. {ways_on('memory')}")


def refused_file() -> Caution:
    return Caution(f"A file was kept from growing larger than the storage that is left. {ways_on('disk')}")


def released_tracer(container: LiveContainer, seconds: float) -> Caution:
    return Caution(
        f"A tracer in {container.name} had held the application still for {format_duration(round(seconds, 1))}, "
        "and was ended before a probe could fail. Send its output to a file, or debug a copy with --copy-to NAME."
    )


def _memory_shortage(container: LiveContainer, allowance: Allowance) -> tuple[str, str] | None:
    """Why even light work could get the application killed, and the fix."""
    if allowance.free is None:
        return None
    free = max((allowance.free_at_most or allowance.free) - allowance.others_memory, 0)
    message = f"Pod {container.pod.name} has {size(free)} of memory free."
    if allowance.application_memory is not None:
        others = f", and other debug containers {size(allowance.others_memory)}" * bool(allowance.others_memory)
        message += f" The application holds {size(allowance.application_memory)}{others}."
        if free < MEMORY_TO_START:
            return f"{message} Starting a command takes up to {size(MEMORY_TO_START)}.", NO_ROOM_FIX
    if free < _ROOM_FOR_A_SLOW_GUARD and (lacks := [words for lack, words in _SLOW.items() if lack in allowance.lacks]):
        return f"{message} {_too_slow(container, lacks)}", _QUICKER_IMAGE
    return None


def _storage_shortage(container: LiveContainer, allowance: Allowance) -> tuple[str, str] | None:
    """Without a timer the guard looks too seldom: a burst of writes between two looks could get the pod evicted."""
    free = allowance.storage_free
    if free is None or free >= _ROOM_FOR_A_SLOW_GUARD or "timer" not in allowance.lacks:
        return None
    message = f"Only {size(free)} of pod {container.pod.name}'s storage is known to be free."
    return f"{message} {_too_slow(container, [_SLOW['timer']])}", _QUICKER_IMAGE


def _too_slow(container: LiveContainer, lacks: list[str]) -> str:
    return f"The image of {container.name} lacks {' and '.join(lacks)}, so we could not stop its work in time."
