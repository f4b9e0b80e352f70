"""`--dry-run`: every check, and then the plan instead of the writes."""

import shlex
from dataclasses import asdict, replace

from kubectl_safedebug import api
from kubectl_safedebug.base.durations import format_duration
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.hooks import Hooks
from kubectl_safedebug.base.options import Options
from kubectl_safedebug.base.outcome import PodOutcome
from kubectl_safedebug.base.pod import Json
from kubectl_safedebug.cli.invocation import Invocation
from kubectl_safedebug.cli.work import step_files
from kubectl_safedebug.keeper.marks import PREFIX
from kubectl_safedebug.plan.budget import describe
from kubectl_safedebug.plan.containers import PlannedContainer
from kubectl_safedebug.plan.plans import Plan


class DryRun:
    def __init__(self, call: Invocation, options: Options) -> None:
        collects, pushes = step_files(call)
        self._collects = [*collects, *options.collect]
        self._call, self._options = call, replace(options, collect=self._collects, push=[*options.push, *pushes])
        self._pushes = api.planned_pushes(self._options.push)
        self._plans: list[tuple[str, Plan]] = []

    def examine(self, subject: api.Subject, hooks: Hooks, label: str = "") -> PodOutcome:
        outcome = PodOutcome(subject.context, subject.namespace, subject.name)
        try:
            self._plans.append((subject.context, plan := api.dry_run(subject, self._options, hooks)))
            outcome = replace(outcome, budget=plan.budget)
        except SafedebugError as caught:
            outcome = replace(outcome, error=self._call.screen.failure(caught, label))
        self._call.report.add(outcome)
        return outcome

    def show(self) -> None:
        plans = sorted(self._plans, key=lambda each: (each[0], each[1].pod))
        if not plans:
            return
        if format := self._call.text("output"):
            self._call.screen.document({"pods": [self._document(*each) for each in plans]}, format)
        else:
            self._call.screen.result("\n\n".join("\n".join(self._lines(*each)) for each in plans))

    def _document(self, context: str, plan: Plan) -> Json:
        return {
            "context": context,
            "namespace": plan.namespace,
            "pod": plan.pod,
            "session": plan.session,
            "profile": plan.profile,
            "target": plan.target,
            "containers": plan.specs,
            "manifest": plan.manifest,
            "replaces": plan.replaces,
            "command": list(self._options.command),
            "steps": [step.name for step in self._call.steps],
            "push": [{"local": str(local), "remote": remote} for local, remote in self._pushes],
            "collect": self._collects,
            "budget": asdict(plan.budget) | {"learned_in_the_pod": plan.learned_in_the_pod},
            "warnings": list(plan.warnings),
        }

    def _lines(self, context: str, plan: Plan) -> list[str]:
        where = f"pod {plan.pod} in namespace {plan.namespace}" + (f" of {context}" if context else "")
        lines = [f"Would create {where}." if plan.manifest else f"Would add to {where}, in this order:"]
        lines += [f"Would delete pod {plan.replaces}."] if plan.replaces else []
        for number, container in enumerate(plan.containers, 1):
            lines.append(f"  {number}. {container.name} ({container.marks.role})")
            lines += [f"     {key + ':':9} {value}" for key, value in _facts(container, plan).items() if value]
        lines += [f"Budget: {describe(plan.budget, plan.learned_in_the_pod)}"] if plan.guarded else []
        lines += [f"Would push {local} to {remote}" for local, remote in self._pushes]
        lines += [f"Would run: {shlex.join(self._options.command)}"] if self._options.command else []
        lines += [f"Would run step: {step.name}" for step in self._call.steps]
        lines += [f"Would collect {path}" for path in self._collects]
        return [*lines, "Every check passed, and nothing was changed. -o yaml shows the exact specs."]


def _facts(container: PlannedContainer, plan: Plan) -> dict[str, str | None]:
    spec, marks = container.spec, container.marks
    variables = [entry["name"] for entry in spec.get("env") or [] if not entry["name"].startswith(PREFIX)]
    mounts = [
        f"{mount['name']} at {mount['mountPath']}" + (" (read-only)" if mount.get("readOnly") else "")
        for mount in spec.get("volumeMounts") or []
    ]
    ends = f"with the debug session, {format_duration(marks.lease or 0)} after we fall silent, or after "
    return {
        "image": spec["image"],
        "profile": plan.profile,
        "target": marks.target,
        "env": ", ".join(variables),
        "mounts": ", ".join(mounts),
        "command": marks.command,
        "ready": container.ready,
        "ends": "with its own command only" if marks.direct else ends + format_duration(marks.ttl or 0),
    }
