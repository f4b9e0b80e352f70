"""A run's events, plans and outcomes, on their way to the screen, the report and the recording."""

import os
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

from kubectl_safedebug.api.console import PrefixedLines, Recorder, Work, stdio, terminal
from kubectl_safedebug.cli.guesses import add_guess
from kubectl_safedebug.cli.invocation import Invocation
from kubectl_safedebug.cli.output.comparison import Comparison
from kubectl_safedebug.cli.output.screen import Screen, columns
from kubectl_safedebug.cli.report import exit_code_of, exit_code_of_many
from kubectl_safedebug.model import STDERR, STDOUT, Cancelled, as_ours, counted
from kubectl_safedebug.model.events import Event, Notice, PodProgress, PodsFound, StepProgress
from kubectl_safedebug.model.outcome import DryRun, Outcome
from kubectl_safedebug.model.pod import Json
from kubectl_safedebug.model.request import Request

if TYPE_CHECKING:
    from kubectl_safedebug import Session

_LISTED = 20
_ONLY_WATCHED = "only watched"


def can_compare(request: Request) -> bool:
    has_output = request.command or request.steps or request.stdin or request.runs_direct
    return bool(request.many and has_output and request.attach and not request.tty)


class RunDisplay:
    def __init__(self, call: Invocation, request: Request) -> None:
        self._call, self._request, self._screen = call, request, call.screen
        self._recorder: Recorder | None = None
        self._lock = threading.Lock()
        self._total = 0
        self._results: list[tuple[str, Outcome[Any]]] = []
        self._work = Work(request, call.hooks, self._resized)
        self.states: dict[str, str] = {}
        """Of the pods that were found, by name."""
        self._comparison = Comparison(call.screen) if call.flag("compare") and can_compare(request) else None

    def work(self, session: "Session") -> int | None:
        """Does it, with its output going where this run wants it."""
        self._screen.say_facts()
        if not session.label:
            return self._work(session, self._recorded)
        if self._comparison:
            return self._comparison.take(session.label, partial(self._work, session))
        prefixes = {channel: self._screen.prefix(session.label, channel).encode() for channel in (STDOUT, STDERR)}
        lines = PrefixedLines(prefixes, self._screen.output)
        try:
            return self._work(session, lines)
        finally:
            lines.flush()

    def close(self) -> None:
        if self._recorder:
            self._recorder.close()

    def notify(self, event: Event) -> None:
        if isinstance(event, PodsFound):
            self._count(event.count)
            self.states |= event.states
        elif isinstance(event, PodProgress):
            (self._finished if event.finished else self._began)(event)
        else:
            if isinstance(event, StepProgress) and event.result is None and self._recorder:
                self._recorder.heading(event.name)
            self._screen.notify(event)

    def sum_up(self, outcomes: Sequence[Outcome[Any]]) -> int:
        """Returns the run's exit code."""
        if not self._request.many and outcomes[0].pod is None and outcomes[0].error:
            raise outcomes[0].error
        if self._request.dry_run:
            show_plans(self._screen, [each.value for each in outcomes if each.value], self._call.text("output"))
        if not self._request.many or (self._request.tty and len(outcomes) == 1):
            return self._call.report.conclude_with(outcomes[0])
        if not self._request.dry_run and (self._total > 1 or not outcomes[0].error):
            self._screen.say_facts()
            self._screen.notify(Notice(self._table()))
        try:
            if self._comparison:
                self._comparison.show()
        except stdio.OutputClosed:
            return stdio.OutputClosed.exit_code
        if any(isinstance(each.error, stdio.OutputClosed) for each in outcomes):
            return stdio.OutputClosed.exit_code
        for error in (each.error for each in outcomes if each.error and _is_wait_in_vain(each)):
            self._screen.failure(error)
        return exit_code_of_many(outcomes)

    def _recorded(self, channel: int, data: bytes) -> None:
        self._screen.output(channel, data)
        if self._recorder:
            (self._recorder.write if self._request.tty else self._recorder.write_plain)(data)

    def _resized(self, columns: int, rows: int) -> None:
        if self._recorder:
            self._recorder.resize(columns, rows)

    def _began(self, event: PodProgress) -> None:
        self._call.report.follow(event.outcome)
        if event.pod and not self._screen.quiet:
            self._screen.progress.begin_pod(event.pod)
        if path := self._call.text("record"):
            # Only now, so that a run which finds no pod spares an earlier recording.
            self._recorder = Recorder(path, *terminal.size())

    def _finished(self, event: PodProgress) -> None:
        outcome = event.outcome()
        if outcome.pod is None and not self._request.many:
            return
        began = self._call.report.add(event.outcome)
        if _is_wait_in_vain(outcome):
            return
        self._screen.progress.end_pod(event.pod)
        if isinstance(outcome.error, stdio.OutputClosed):
            self._call.hooks.cancellation.cancel()
        elif outcome.error and (began or not (isinstance(outcome.error, Cancelled) and event.pod)):
            add_guess(outcome.error, self._call.arguments)
            state = "Nothing was changed." if began and outcome.session is None else _added(outcome)
            self._screen.failure(outcome.error, event.pod, state=state)
        self._results.append((event.pod or outcome.context, outcome))
        self._count(0)

    def _count(self, found: int) -> None:
        with self._lock:
            done = len(self._results)
            self._total = max(self._total + found, done)
            failed = sum(1 for _, outcome in self._results if exit_code_of(outcome))
        if self._request.many:
            self._screen.progress.footer = f"{done} of {self._total} done, {failed} failed"

    def _table(self) -> str:
        results = sorted(self._results, key=lambda each: each[0])
        lists_all = len(results) <= _LISTED and not self._screen.is_terse
        states = [self._state(each) for _, each in results]
        rows = [
            [label, state if state == _ONLY_WATCHED else _verdict(each)]
            for (label, each), state in zip(results, states, strict=True)
            if exit_code_of(each) or lists_all
        ]
        tally = Counter(states)
        total = f"{counted(len(results), 'pod')}: " + ", ".join(f"{count} {word}" for word, count in tally.items())
        if (self._request.keep or not self._request.attach) and any(each.containers for _, each in results):
            total += ". `kubectl safedebug list` shows what was left running"
        if folders := {os.path.dirname(os.path.abspath(file.local)) for _, each in results for file in each.files}:
            total += f". The files are in {os.path.commonpath(folders)}"
        return "\n".join([*(columns([["POD", "RESULT"], *rows]) if rows else []), total])

    def _state(self, outcome: Outcome[Any]) -> str:
        if exit_code_of(outcome):
            return "failed"
        return _ONLY_WATCHED if self._request.when and not outcome.triggers else "succeeded"


def _is_wait_in_vain(outcome: Outcome[Any]) -> bool:
    """Over many pods that is no pod's failure, but the whole run's."""
    return outcome.pod is None and getattr(outcome.error, "code", "") == "never-happened"


def _added(outcome: Outcome[Any]) -> str:
    error = as_ours(outcome.error) if outcome.error else None
    added = [name for name in error.added if name != error.unconfirmed] if error else []
    return f"Added to pod {outcome.pod}: {', '.join(added)}." if added else ""


def _verdict(outcome: Outcome[Any]) -> str:
    if isinstance(outcome.error, Cancelled):
        return "interrupted" if outcome.session else "not started"
    words = [] if outcome.value is None else [f"exit {outcome.value}"]
    words += [f"failed: {step.name}" for step in outcome.steps if not step.ok]
    return ", ".join(words + ([f"error: {as_ours(outcome.error).code}"] if outcome.error else [])) or "done"


def show_plans(screen: Screen, plans: Sequence[DryRun], format: str | None) -> None:
    if plans and format:
        screen.document({"pods": [_document(plan) for plan in plans]}, format)
    elif plans:
        screen.result("\n\n".join("\n".join(_lines(plan)) for plan in plans))


def _document(plan: DryRun) -> Json:
    document = {key: value for key, value in vars(plan).items() if key not in ("learned_in_the_pod", "budget_in_words")}
    return document | {
        "containers": [container.spec for container in plan.containers],
        "push": [{"local": local, "remote": remote} for local, remote in plan.push],
        "budget": asdict(plan.budget) | {"learned_in_the_pod": plan.learned_in_the_pod},
    }


def _lines(plan: DryRun) -> list[str]:
    where = f"pod {plan.pod} in namespace {plan.namespace}" + (f" of {plan.context}" if plan.context else "")
    lines = [f"Would create {where}." if plan.manifest else f"Would add to {where}, in this order:"]
    lines += [f"Would delete pod {plan.replaces}."] if plan.replaces else []
    for number, container in enumerate(sorted(plan.containers, key=lambda each: each.role != "scout"), 1):
        role = "sees who the target runs as" if container.role == "scout" else container.role
        lines.append(f"  {number}. {container.name} ({role})")
        lines += [f"     {key + ':':9} {value}" for key, value in container.facts.items()]
    lines += [f"Budget: {plan.budget_in_words}"] if plan.budget_in_words else []
    lines += [f"Would push {local} to {remote}" for local, remote in plan.push]
    lines += [f"Would run: {' '.join(plan.command)}"] if plan.command else []
    lines += [f"Would run step: {name}" for name in plan.steps]
    lines += [f"Would collect {path}" for path in plan.collect]
    lines += ["Would save the pod's manifest, events and logs"] if plan.evidence else []
    return [*lines, "Every check passed, and nothing was changed. -o yaml shows the specs."]
