"""The wait in one pod. Each run of the target gets a debug session of its own, since its end takes ours along."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import Cancelled, SafedebugError, UsageError
from kubectl_safedebug.base.text import format_duration
from kubectl_safedebug.kube.pod_watch import PodWatch
from kubectl_safedebug.kube.suggested_commands import debug_line
from kubectl_safedebug.launch.chosen_pod import ChosenPod
from kubectl_safedebug.model.conditions import parse_condition
from kubectl_safedebug.model.events import Change, Fact, Hooks, Triggered, Waiting
from kubectl_safedebug.model.outcome import ApplicationResult, CollectedFile, Outcome, StepResult, Trigger
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.status.application import End, ends
from kubectl_safedebug.plan.status.failures import STATUS_LAG, pod_failure
from kubectl_safedebug.plan.status.health import is_ready
from kubectl_safedebug.plan.target import refuse_impossible, target_name
from kubectl_safedebug.recipes import summary
from kubectl_safedebug.recipes.target.logs import explain_end
from kubectl_safedebug.session.session import Session
from kubectl_safedebug.waiting.lookout import QUIET_SECONDS, Lookout
from kubectl_safedebug.waiting.samples import History
from kubectl_safedebug.waiting.vigil import Vigil

MOST_SESSIONS = 5
"""An ephemeral container can never be removed, so a target that keeps crashing is given up."""
_MOST_STATES = 500
_REFUSALS = ("missing-tool", "needs-consent")
"""Errors that the target's end cannot have caused."""


class _Ended(Exception):
    """The target, or its pod."""


class Waiter:
    def __init__(
        self,
        chosen: ChosenPod,
        request: Request,
        hooks: Hooks,
        label: str,
        vigil: Vigil,
        on_waiting: Callable[[], object],
    ) -> None:
        self._folder = Path(request.collect_to or f"safedebug-{chosen.name[:200]}-{os.urandom(3).hex()}").expanduser()
        self._chosen, self._hooks, self._label, self._vigil, self._on_waiting = chosen, hooks, label, vigil, on_waiting
        self._request = request._replace(collect_to=str(self._folder))
        self._conditions = [parse_condition(each) for each in request.when]
        self._history, self._moments = History(), list[float]()
        self._sessions: list[Session] = []
        self._triggers: list[Trigger] = []
        self._ends: list[StepResult] = []
        self._files: list[CollectedFile] = []
        self._values: list[Any] = []
        self._cut_work: list[SafedebugError] = []
        """Why work that had begun was not finished. The wait may go on after that, but cannot succeed."""

    def run(self, work: Callable[[Session], object] | None) -> None:
        """However it ends, the samples and the summary are saved."""
        pod = self._chosen.read(Deadline.after(self._request.timeout, self._hooks.cancellation))
        target = target_name(pod, self._request)
        for each in self._conditions:
            refuse_impossible(each, pod, target)
        with ExitStack() as stack:
            stack.callback(self._save, pod)
            keep = _MOST_STATES * any(each.figure == "unready" for each in self._conditions)
            watch = stack.enter_context(PodWatch(self._chosen.client, pod, self._hooks.notify, QUIET_SECONDS, keep))
            self._vigil.readiness[self] = lambda: is_ready(watch.latest)
            stack.callback(self._vigil.readiness.pop, self)
            try:
                while self._await_running(watch, target):
                    self._follow_one_run(watch, target, work)
            except Cancelled:
                if self._hooks.cancellation.cancelled or self._is_working or not self._vigil.is_over:
                    raise
            if self._cut_work:
                raise self._cut_work[0]

    def outcome(self) -> Outcome[Any]:
        parts, chosen = [each.outcome() for each in self._sessions], self._chosen
        last = parts[-1] if parts else Outcome(chosen.context, chosen.namespace, chosen.name)
        failed = next((each for each in self._values if isinstance(each, int) and each), None)
        restarts = sum(part.application.restarts or 0 for part in parts)
        reason = next(filter(None, (part.application.reason for part in reversed(parts))), None)
        return replace(
            last,
            value=failed or next(reversed(self._values), None),
            containers=tuple(each for part in parts for each in part.containers),
            files=(*(each for part in parts for each in part.files), *self._files),
            steps=(*(each for part in parts for each in part.steps), *self._ends),
            application=ApplicationResult(restarts, reason) if reason else last.application,
            triggers=tuple(self._triggers),
            printed="".join(part.printed for part in parts),
        )

    @property
    def _is_working(self) -> bool:
        return len(self._triggers) > len(self._values) + len(self._cut_work)

    def _await_running(self, watch: PodWatch, target: str) -> bool:
        """False if the wait is over first."""
        while not self._vigil.is_over:
            if failure := pod_failure(pod := watch.latest, watch.gone):
                if not self._request.follows_pods:
                    raise failure
                self._hooks.notify(Change(f"No longer watched: {failure.message}"))
                break
            if pod.state(target)[0] == "running":
                return True
            self._on_waiting()
            self._hooks.notify(Waiting(f"{target} does not run", None))
            watch.wait(5, self._vigil.deadline)
        return False

    def _follow_one_run(self, watch: PodWatch, target: str, work: Callable[[Session], object] | None) -> None:
        if len(self._sessions) == MOST_SESSIONS:
            raise SafedebugError(
                "keeps-restarting",
                f"Container {target} has ended {MOST_SESSIONS} times, and each wait leaves a container behind.",
                "Its reasons and last logs were saved. To catch it as it starts, use --copy-to NAME.",
            )
        before = watch.latest

        def end() -> End | None:
            return next((each for each in ends(before, watch.latest) if each.container == target), None)

        def check() -> None:
            if end() or pod_failure(watch.latest, watch.gone):
                raise _Ended

        last_ready = lambda: self._vigil.is_last_ready(self)  # noqa: E731
        self._sessions.append(
            session := Session(self._chosen, self._request, self._hooks, self._label, is_last_ready=last_ready)
        )
        try:
            with session:
                self._wait_and_work(session, watch, check, work)
        except (_Ended, SafedebugError) as error:
            if isinstance(error, Cancelled | UsageError) or getattr(error, "code", "") in _REFUSALS:
                raise
            # The target's end takes our container with it in one of many ways, and the status tells a moment later.
            lag = Deadline.after(STATUS_LAG if session.id else 0, self._hooks.cancellation)
            while not (end() or pod_failure(watch.latest, watch.gone)):
                if lag.expired:
                    raise
                watch.wait(1, lag)
            if isinstance(error, SafedebugError) and self._is_working:
                self._cut_work.append(error)
                self._ends.append(StepResult("the work, which the target's end cut short", False))
        if (ended := end()) and not watch.latest.deleting and session.outcome().containers:
            finding, _ = explain_end(session.place, ended, Deadline(cancellation=self._hooks.cancellation))
            self._ends.append(StepResult("wait", True, findings=(finding,)))
            self._moments.append(time.time())
            self._hooks.notify(Change(finding.message))

    def _wait_and_work(
        self, session: Session, watch: PodWatch, check: Callable[[], None], work: Callable[[Session], object] | None
    ) -> None:
        session.rehearse()
        self._on_waiting()
        left = format_duration(round(self._vigil.deadline.remaining(self._request.ttl)))
        news = Change(f"Waiting for {' or '.join(each.text for each in self._conditions)}, for up to {left}.")
        starting = Deadline.after(self._request.timeout, self._hooks.cancellation)
        parts = self._chosen.client, session.place, watch, self._conditions, self._history
        with closing(Lookout(*parts, self._request.lease, starting, news)) as lookout:
            while not self._vigil.is_over and (trigger := lookout.next(self._vigil.deadline, check)):
                if number := self._vigil.claim():
                    self._fired(session, trigger, number)
                    self._values.append(work(session) if work else None)
                    if number < self._request.times:
                        session.end_work()
        if self._hooks.cancellation.cancelled:
            raise Cancelled

    def _fired(self, session: Session, trigger: Trigger, number: int) -> None:
        self._triggers.append(trigger)
        self._moments.append(datetime.fromisoformat(trigger.time).timestamp())
        session.begin_work(self._folder / str(number) if self._request.times > 1 else self._folder)
        self._hooks.notify(Triggered(summary.happened(trigger), trigger))

    def _save(self, pod: Pod) -> None:
        if not self._history.samples:
            return
        for name, text in (("samples.csv", self._history.csv()), ("samples.svg", self._history.svg(self._moments))):
            self._files.append(summary.save(self._folder, name, text))
        command = debug_line(self._chosen.client, pod, *summary.options(self._request))
        steps = [step for each in self._sessions for step in each.begun_steps]
        page = summary.page(self.outcome(), self._request, command, self._folder, steps)
        self._files.append(summary.save(self._folder, summary.NAME, page))
        self._hooks.notify(Fact(f"Saved {self._files[-1].local}, with the samples."))
