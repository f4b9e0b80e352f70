"""`--dry-run`: the plans, as text or as a document."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict

from kubectl_safedebug.cli.output.screen import Screen
from kubectl_safedebug.model.dry_run import DryRun
from kubectl_safedebug.model.pod import Json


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
        lines.append(f"  {number}. {container.name} ({container.role})")
        lines += [f"     {key + ':':9} {value}" for key, value in container.facts.items()]
    lines += [f"Budget: {plan.budget_in_words}"] if plan.budget_in_words else []
    lines += [f"Would push {local} to {remote}" for local, remote in plan.push]
    lines += [f"Would run: {shlex.join(plan.command)}"] if plan.command else []
    lines += [f"Would run step: {name}" for name in plan.steps]
    lines += [f"Would collect {path}" for path in plan.collect]
    lines += ["Would save the pod's manifest, events and logs"] if plan.evidence else []
    return [*lines, "Every check passed, and nothing was changed. -o yaml shows the exact specs."]
