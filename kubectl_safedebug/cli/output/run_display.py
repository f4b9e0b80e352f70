"""A run's events and outcomes, on their way to the screen, the report and the recording."""

import threading
from collections import Counter
from typing import TYPE_CHECKING, Any

from kubectl_safedebug.base.errors import Cancelled, as_ours
from kubectl_safedebug.base.text import counted
from kubectl_safedebug.cli.guesses import add_guess
from kubectl_safedebug.cli.invocation import Invocation
from kubectl_safedebug.cli.output.dry_run import show_plans
from kubectl_safedebug.cli.output.screen import columns
from kubectl_safedebug.cli.report import exit_code_of, exit_code_of_many
from kubectl_safedebug.local import terminal
from kubectl_safedebug.local.stdio import OutputClosed
from kubectl_safedebug.model.events import Event, Notice, PodProgress, PodsFound, StepProgress
from kubectl_safedebug.model.outcome import Outcome
from kubectl_safedebug.model.request import Request

if TYPE_CHECKING:
    from kubectl_safedebug.cli.output.comparison import Comparison
    from kubectl_safedebug.local.recorder import Recorder

_LISTED = 20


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
        self._lookup_failure: Exception | None = None
        self.states: dict[str, str] = {}
        """Of the pods that were found, by name."""
        self.comparison: Comparison | None = None
        if call.flag("compare") and can_compare(request):
            from kubectl_safedebug.cli.output import comparison

            self.comparison = comparison.Comparison(call.screen)

    def recorder(self) -> "Recorder | None":
        return self._recorder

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

    def sum_up(self) -> int:
        """Returns the run's exit code."""
        report = self._call.report
        if self._lookup_failure:
            raise self._lookup_failure
        outcomes = report.outcomes
        if self._request.dry_run:
            show_plans(self._screen, [each.value for each in outcomes if each.value], self._call.text("output"))
        if not self._request.many or (self._request.tty and len(outcomes) == 1):
            return report.conclude_with(outcomes[0])
        if not self._request.dry_run and (self._total > 1 or not outcomes[0].error):
            self._screen.notify(Notice(self._table()))
        try:
            if self.comparison:
                self.comparison.show()
        except OutputClosed:
            return OutputClosed.exit_code
        if any(isinstance(each.error, OutputClosed) for each in outcomes):
            return OutputClosed.exit_code
        return exit_code_of_many(outcomes)

    def _began(self, event: PodProgress) -> None:
        self._call.report.follow(event.outcome)
        if event.pod and not self._screen.quiet:
            self._screen.progress.begin_pod(event.pod)
        if path := self._call.text("record"):
            from kubectl_safedebug.local.recorder import Recorder

            # Only now, so that a run which finds no pod spares an earlier recording.
            self._recorder = Recorder(path, *terminal.size())

    def _finished(self, event: PodProgress) -> None:
        outcome = event.outcome()
        if outcome.pod is None and not self._request.many:
            self._lookup_failure = outcome.error
            return
        began = self._call.report.add(event.outcome)
        self._screen.progress.end_pod(event.pod)
        if isinstance(outcome.error, OutputClosed):
            self._call.cancellation.cancel()
        elif outcome.error and (began or not (isinstance(outcome.error, Cancelled) and event.pod)):
            add_guess(outcome.error, self._call.arguments)
            error = self._screen.failure(outcome.error, event.pod)
            if began and outcome.session is None:
                self._screen.remark("Nothing was changed.", event.pod)
            elif added := [name for name in error.added if name != error.unconfirmed]:
                self._screen.remark(f"Added to pod {outcome.pod}: {', '.join(added)}.", event.pod)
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
        rows = [[label, _verdict(each)] for label, each in results if exit_code_of(each) or len(results) <= _LISTED]
        tally = Counter("failed" if exit_code_of(each) else "succeeded" for _, each in results)
        total = f"{counted(len(results), 'pod')}: " + ", ".join(f"{count} {word}" for word, count in tally.items())
        return "\n".join([*(columns([["POD", "RESULT"], *rows]) if rows else []), total])


def _verdict(outcome: Outcome[Any]) -> str:
    if isinstance(outcome.error, Cancelled):
        return "interrupted" if outcome.session else "not started"
    words = [] if outcome.value is None else [f"exit {outcome.value}"]
    words += [f"failed: {step.name}" for step in outcome.steps if not step.ok]
    return ", ".join(words + ([f"error: {as_ours(outcome.error).code}"] if outcome.error else [])) or "done"
