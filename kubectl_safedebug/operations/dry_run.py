"""Every check of a real run, and then its plan instead of its writes. Plans get pasted, so they hold no secret."""

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.text import format_duration
from kubectl_safedebug.keeper.marks import PREFIX
from kubectl_safedebug.launch.chosen_pod import ChosenPod
from kubectl_safedebug.launch.prepare import prepare
from kubectl_safedebug.model.events import Caution, Hooks
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.outcome import ContainerPlan, DryRun
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.budget import describe
from kubectl_safedebug.plan.containers import PlannedContainer
from kubectl_safedebug.plan.harmless import harmless_command, redacted
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.session.further import requests_of_steps
from kubectl_safedebug.transfer.specs import parse_push
from kubectl_safedebug.transfer.upload.push import planned_files


def dry_run(chosen: ChosenPod, request: Request, hooks: Hooks) -> DryRun:
    plan, *further = (_checked_plan(chosen, each, hooks) for each in (request, *requests_of_steps(request)))
    needs = Needs.of(request)
    return DryRun(
        context=chosen.context,
        namespace=plan.namespace,
        pod=plan.pod,
        session=plan.session,
        profile=plan.profile,
        target=plan.target,
        containers=tuple(
            ContainerPlan(each.name, each.marks.role, redacted(each.spec), _facts(each, its_plan))
            for its_plan in (plan, *further)
            for each in (*its_plan.containers, *filter(None, [its_plan.scout]))
        ),
        manifest=plan.manifest and redacted(plan.manifest),
        replaces=plan.replaces,
        command=tuple(harmless_command(request.command)),
        steps=tuple(step.name for step in request.steps),
        push=tuple((str(local), remote) for text in needs.pushes for local, remote in planned_files(parse_push(text))),
        collect=needs.collects,
        budget=plan.budget,
        learned_in_the_pod=tuple(plan.learned_in_the_pod),
        budget_in_words=describe(plan.budget, plan.learned_in_the_pod) if plan.guarded else "",
        warnings=plan.warnings,
        evidence=request.evidence,
    )


def _checked_plan(chosen: ChosenPod, request: Request, hooks: Hooks) -> Plan:
    plan, preflight = prepare(chosen, request, Deadline.after(request.timeout, hooks.cancellation), hooks.notify)
    for finding in preflight.findings:
        if finding.level == "risk":
            hooks.notify(Caution(finding.message + ("" if request.force else " A real run needs --force.")))
    return plan


def _facts(container: PlannedContainer, plan: Plan) -> dict[str, str]:
    spec, marks = container.spec, container.marks
    variables = [entry["name"] for entry in spec.get("env") or [] if not entry["name"].startswith(PREFIX)]
    mounts = [
        f"{mount['name']} at {mount['mountPath']}" + (" (read-only)" if mount.get("readOnly") else "")
        for mount in spec.get("volumeMounts") or []
    ]
    ends = f"with the debug session, {format_duration(marks.lease or 0)} after we disconnect, or after "
    profile = f"{plan.profile}, or whoever the target turns out to run as" if plan.scout else plan.profile
    if container is plan.scout:
        return {"image": spec["image"], "target": str(marks.target), "ends": "at once, having seen who that runs as"}
    facts = {
        "image": spec["image"],
        "profile": profile,
        "target": marks.target,
        "env": ", ".join(variables),
        "mounts": ", ".join(mounts),
        "command": marks.command and harmless_command([marks.command.removeprefix("exec ")])[0],
        "ready": container.ready and harmless_command([container.ready])[0],
        "reason": marks.reason and f"{marks.reason} ({marks.user})",
        "ends": "with its own command only" if marks.direct else ends + format_duration(marks.ttl or 0),
    }
    return {key: value for key, value in facts.items() if value}
