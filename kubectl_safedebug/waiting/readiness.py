"""Judging `unready` from each state of the pod in turn. Those from an outage all come at once, after it."""

import time
from collections.abc import Callable, Sequence

from kubectl_safedebug.base.text import timestamp
from kubectl_safedebug.model.conditions import Condition
from kubectl_safedebug.model.events import Change, Notify
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.plan.status.health import containers_ready_since, written_at


class Readiness:
    def __init__(self, pod: Pod, target: str, conditions: Sequence[Condition], notify: Notify) -> None:
        self.pod, self._target, self._notify = pod, target, notify
        self._conditions = [each for each in conditions if each.figure == "unready"]
        self.held: dict[Condition, float] = {}
        """When each condition last began to hold."""
        self.unready_since: float | None = None
        """By our clock. `_written` is the same moment by the server's."""
        self._written: float | None = None
        self._pending: list[Condition] = []
        self.see(pod)

    def see(self, pod: Pod) -> None:
        before, self.pod = containers_ready_since(self.pod), pod
        if not pod.status_of(self._target).get("ready"):
            if not self.unready_since:
                self.unready_since, self._written, self._pending = time.time(), written_at(pod), [*self._conditions]
        elif self.unready_since:
            began, ended = self._written, written_at(pod)
            # Both times are cut to the second.
            lasted = max(ended - began - 1, 0) if began and ended else 0
            self._hold(began or self.unready_since, lasted)
            self.unready_since, self._pending = None, []
        elif self._conditions and before and (again := containers_ready_since(pod)) and again > before:
            self._judge_unseen(again)

    def judge_present(self, is_current: Callable[[], bool]) -> None:
        """`is_current` asks the server, since in an outage the target may be ready again without our knowing."""
        if self.unready_since:
            lasted = time.time() - self.unready_since
            is_due = any(0 < each.lasting <= lasted for each in self._pending)
            self._hold(self.unready_since, lasted if is_due and is_current() else 0)

    def _hold(self, began: float, lasted: float) -> None:
        self.held |= {each: began + each.lasting for each in self._pending if each.lasting <= lasted}
        self._pending = [each for each in self._pending if each.lasting > lasted]

    def _judge_unseen(self, ready_again: float) -> None:
        """The server had no states from meanwhile, as after its restart."""
        is_alone = len(self.pod.containers + self.pod.native_sidecars) == 1
        sure = {each: ready_again for each in self._conditions if is_alone and not each.lasting}
        self.held |= sure
        if not sure:
            unknown = "for how long" if is_alone else "which container, nor for how long"
            text = f"The pod was unready until {timestamp(ready_again)}, while we could not look. That does not count"
            self._notify(Change(f"{text}, since nothing records {unknown}."))
