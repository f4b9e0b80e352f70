"""The budget as a guard found it in the pod: whether there is room to begin, and what to tell the user."""

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.quantities import KI
from kubectl_safedebug.base.text import size
from kubectl_safedebug.containers.live_container import LiveContainer
from kubectl_safedebug.keeper.messages import Allowance
from kubectl_safedebug.model.events import Caution, Notice, Notify
from kubectl_safedebug.model.outcome import Budget
from kubectl_safedebug.plan.limits.budget import COPY_INSTEAD, LEAST, describe, read_mark, ways_on

_UNHELD = {
    "du": "has no `du`, so only the size of each file and quick writes count against the disk budget",
    "meter": "lacks `tee`, `wc` or a full `dd`, so its log does not count against the disk budget",
    "cpu": "cannot read its cgroup, so the CPU budget is not held",
}


def require_room(container: LiveContainer, deadline: Deadline, notify: Notify, *, main: bool) -> None:
    """Before anything runs there. A sidecar that cannot see the application just keeps to its small share."""
    if (allowance := container.allowance(deadline)) is None:
        return
    for lack in allowance.lacks:
        notify(Caution(f"{container.name} {_UNHELD.get(lack, f'lacks {lack}')}."))
    if not (main or allowance.application_memory is not None):
        return
    for resource, wish in read_mark(container.marks.budget).items():
        found, safe = getattr(allowance.budget, resource), container.budget.safe[resource]
        if resource == "cpu" or wish.forced or found is None or safe is None:
            continue
        if wish.amount and wish.amount > found + KI:
            message = f"--max-{resource} {wish.text} could harm the application: only {size(found)} is safe now."
            fix = f"Ask for less. {COPY_INSTEAD} Or accept it with --force."
            raise SafedebugError("needs-consent", message + _what_holds_it(resource, allowance), fix)
        if not wish.amount and _left(resource, allowance) < LEAST[resource]:
            message = f"Pod {container.pod.name} has no {resource} to spare for us, so nothing was run."
            fix = f"{COPY_INSTEAD} Or accept the risk with --force."
            raise SafedebugError("no-room", message + _what_holds_it(resource, allowance), fix)


def show_budget(container: LiveContainer, deadline: Deadline, notify: Notify) -> Budget:
    if (allowance := container.allowance(deadline)) is None:
        return Budget()
    blind = allowance.application_memory is None and container.budget.limits.memory
    if allowance.budget != Budget():
        why = " The application cannot be seen, so memory is a small fixed share." if blind else ""
        fixed = read_mark(container.marks.budget)["memory"].text != "auto"
        notify(Notice(f"Budget: {describe(allowance.budget)}.{'' if fixed else why}"))
    return allowance.budget


def mention_earlier_overrun(container: LiveContainer, deadline: Deadline, notify: Notify) -> None:
    if (allowance := container.allowance(deadline)) and (resource := allowance.earlier_overrun):
        budget = "disk" if resource == "disk" else "memory"
        notify(Caution(f"Earlier work in {container.name} went past the {budget} budget, and was stopped."))


def refused_allocation(container: LiveContainer) -> Caution:
    allowance = container.link and container.link.state.allowance
    amount = size((allowance.budget.memory if allowance else 0) or 0)
    return Caution(f"An allocation may have been refused by the memory budget of {amount}. {ways_on('memory')}")


def _left(resource: str, allowance: Allowance) -> float:
    if resource == "disk":
        return allowance.budget.disk or 0
    if allowance.application_memory is None:
        return allowance.budget.memory or 0
    return (allowance.budget.memory or 0) - max(allowance.others_memory, LEAST["memory"])


def _what_holds_it(resource: str, allowance: Allowance) -> str:
    if resource == "disk":
        return " A mounted emptyDir is too full."
    if allowance.application_memory is None:
        return " The application cannot be seen."
    others = allowance.others_memory > LEAST["memory"]
    ours = f", and other debug containers {size(allowance.others_memory)}" if others else ""
    return f" The application holds {size(allowance.application_memory)}{ours}."
