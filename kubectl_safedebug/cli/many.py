"""A run over many pods: confirm, work on a few at a time with prefixed output, and sum up."""

import os
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from urllib.parse import quote

from kubectl_safedebug import api
from kubectl_safedebug.base.errors import Cancelled, SafedebugError, UsageError
from kubectl_safedebug.base.events import Notice
from kubectl_safedebug.base.hooks import Hooks
from kubectl_safedebug.base.options import Cluster, Options
from kubectl_safedebug.base.outcome import PodOutcome
from kubectl_safedebug.base.process import STDERR, STDOUT
from kubectl_safedebug.base.text import counted
from kubectl_safedebug.cli.dry_run import DryRun
from kubectl_safedebug.cli.invocation import Invocation
from kubectl_safedebug.cli.report import exit_code_of, exit_code_of_many
from kubectl_safedebug.cli.screen import columns
from kubectl_safedebug.cli.single import debug_subject
from kubectl_safedebug.cli.work import Work, step_files
from kubectl_safedebug.local.lines import PrefixedLines
from kubectl_safedebug.local.stdio import OutputClosed, SharedStdin, read_stdin
from kubectl_safedebug.plan.references import NODE, Reference

_ANSWER_SECONDS = 15
"""When every cluster must answer before any pod can start, a dead one delays the others by no more than this."""
_LISTED = 20


def debug_many(call: Invocation, options: Options, references: tuple[Reference, ...]) -> int:
    collects, pushes = step_files(call)
    api.check(options, node=any(each.kind is NODE for each in references), collects=collects, pushes=pushes)
    run = _Run(call, options)
    picks = "selector" in call.values or call.flag("all")
    must_confirm = picks and not (call.flag("yes") or call.flag("dry-run"))
    seconds = options.timeout
    if run.several_clusters and (must_confirm or options.tty):
        seconds = min(seconds, _ANSWER_SECONDS)
    choice = api.Choice(references, call.text("selector"), call.flag("all"))
    subjects: Iterable[api.Subject] = run.arrivals(api.find(call.clusters(), choice, seconds, run.hooks_for_cluster))
    if must_confirm or options.tty:
        subjects = list(subjects)
        if options.tty and subjects and not call.flag("dry-run"):
            debug_subject(call, options, _only_one(subjects))
            return exit_code_of_many(call.report.outcomes)
        if must_confirm and len(subjects) > 1:
            _confirm(call, [run.label(each.context, each.name) for each in subjects])
    api.for_each(subjects, run.work_on, call.number("parallel", 10), call.hooks(), run.count)
    return run.sum_up()


class _Run:
    def __init__(self, call: Invocation, options: Options) -> None:
        self._call, self._options = call, options
        self.several_clusters = len(call.clusters()) > 1
        self._folder = options.collect_to or f"safedebug-pods-{os.urandom(3).hex()}"
        self._stdin = SharedStdin() if options.stdin and not options.tty else None
        self._dry_run = DryRun(call, options) if call.flag("dry-run") else None
        self._consent_lock = threading.Lock()
        self._consents: dict[str, bool] = {}
        self._total = 0
        self._done: list[bool] = []

    def label(self, context: str, pod: str | None) -> str:
        return "/".join(filter(None, [context if self.several_clusters else "", pod]))

    def hooks_for_cluster(self, cluster: Cluster) -> Hooks:
        label = self.label(cluster.context or "", None)
        return Hooks(self._call.screen.notify_for(label), self._call.cancellation)

    def arrivals(self, answers: Iterable[api.Found]) -> Iterator[api.Subject]:
        for found in answers:
            self._total += len(found.subjects) + len(found.failures)
            for failure in found.failures:
                if failure.error:
                    self._call.screen.failure(failure.error, self.label(failure.context, failure.pod))
                self._call.report.add(failure)
                self._done.append(False)
            self._show_tally()
            yield from found.subjects

    def work_on(self, subject: api.Subject) -> PodOutcome:
        call, screen = self._call, self._call.screen
        label = self.label(subject.context, subject.name)
        consent = (lambda harm: self._consent(harm, subject, label)) if screen.can_ask else None
        hooks = Hooks(screen.notify_for(label), call.cancellation, consent)
        if self._dry_run:
            return self._dry_run.examine(subject, hooks, label)
        folder = os.path.join(self._folder, _folder_name(subject.context), subject.namespace, subject.name)
        options = replace(self._options, collect_to=folder)
        lines = PrefixedLines({each: screen.prefix(label, each).encode() for each in (STDOUT, STDERR)}, screen.output)
        source = self._stdin.source() if self._stdin else read_stdin
        collects, pushes = step_files(call)
        session = api.new_session(subject, options, hooks, collects=collects, pushes=pushes)
        if not screen.quiet:
            screen.board.begin_pod(label)
        try:
            return Work(call, options, hooks, lines, source, label=label, flush=lines.flush).carry_out(session)
        finally:
            screen.board.end_pod(label)

    def count(self, outcome: PodOutcome, worked_on: bool) -> None:
        if not worked_on:
            self._call.report.add(outcome)
        if isinstance(outcome.error, OutputClosed):
            self._call.cancellation.cancel()
        self._done.append(exit_code_of(outcome) == 0)
        self._show_tally()

    def sum_up(self) -> int:
        outcomes = self._call.report.outcomes
        if self._dry_run:
            self._dry_run.show()
        elif self._total > 1 or not outcomes[0].error:
            listed = [each for each in outcomes if exit_code_of(each) or len(outcomes) <= _LISTED]
            rows = [[self.label(each.context, each.pod) or each.context, _verdict(each)] for each in listed]
            tally = Counter("failed" if exit_code_of(each) else "succeeded" for each in outcomes)
            total = f"{counted(len(outcomes), 'pod')}: " + ", ".join(f"{n} {word}" for word, n in tally.items())
            self._call.screen.notify(Notice("\n".join([*(columns([["POD", "RESULT"], *rows]) if rows else []), total])))
        if any(isinstance(each.error, OutputClosed) for each in outcomes):
            return OutputClosed.exit_code
        return exit_code_of_many(outcomes)

    def _show_tally(self) -> None:
        self._call.screen.board.footer = f"{len(self._done)} of {self._total} done, {self._done.count(False)} failed"

    def _consent(self, harm: str, subject: api.Subject, label: str) -> bool:
        """One answer serves every pod with the same harm."""
        kind = harm.replace(subject.name, "")
        with self._consent_lock:
            if kind not in self._consents:
                self._consents[kind] = self._call.screen.consent(f"{harm} Your answer holds for all such pods.", label)
            return self._consents[kind]


def _verdict(outcome: PodOutcome) -> str:
    own = [] if outcome.exit_code is None else [f"exit {outcome.exit_code}"]
    own += [f"failed: {step.name}" for step in outcome.steps if not step.ok]
    if isinstance(outcome.error, Cancelled):
        return "interrupted" if outcome.session else "not started"
    return ", ".join(own + ([f"error: {outcome.error.code}"] if outcome.error else [])) or "done"


def _folder_name(context: str) -> str:
    name = quote(context or "-", safe="")
    return name if name.strip(".") else name.replace(".", "%2E")


def _names(labels: list[str]) -> str:
    return ", ".join(labels[:_LISTED]) + (f" and {len(labels) - _LISTED} more" if len(labels) > _LISTED else "")


def _only_one(subjects: list[api.Subject]) -> api.Subject:
    if len(subjects) > 1:
        raise UsageError(
            f"A terminal takes exactly one pod, and {len(subjects)} were picked: {_names([s.name for s in subjects])}.",
            "Name one of them, or give a command after `--`, without -t.",
        )
    return subjects[0]


def _confirm(call: Invocation, labels: list[str]) -> None:
    picked = f"This picks {len(labels)} pods, and a container added to one stays in its spec: {_names(labels)}."
    if not call.screen.can_ask:
        raise SafedebugError("needs-consent", picked, "Add --yes to go on.")
    call.screen.remark(picked)
    if not call.screen.ask("Go on?"):
        raise SafedebugError("needs-consent", "You said no, so nothing was changed.", "Narrow the choice of pods.")
