"""A run on one pod."""

from kubectl_safedebug import api
from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.options import Options
from kubectl_safedebug.cli.invocation import Invocation
from kubectl_safedebug.cli.work import Work, recording, step_files
from kubectl_safedebug.plan.references import NODE, Reference

_LONGEST_MENU = 30


def debug_one(call: Invocation, options: Options, reference: Reference | None) -> int:
    collects, pushes = step_files(call)
    api.check(options, node=bool(reference and reference.kind is NODE), collects=collects, pushes=pushes)
    if reference:
        return debug_subject(call, options, api.one_subject(call.cluster(), reference, options, call.hooks()))
    (found,) = api.find([call.cluster()], api.Choice(), options.timeout, lambda _: call.hooks())
    for failure in found.failures:
        if failure.error:
            raise failure.error
    return debug_subject(call, options, choose(call, found.subjects))


def debug_subject(call: Invocation, options: Options, subject: api.Subject) -> int:
    hooks = call.hooks()
    if call.flag("dry-run"):
        from kubectl_safedebug.cli.dry_run import DryRun

        dry_run = DryRun(call, options)
        outcome = dry_run.examine(subject, hooks)
        dry_run.show()
        return call.report.conclude_with(outcome)
    collects, pushes = step_files(call)
    with recording(call) as recorder:
        session = api.new_session(subject, options, hooks, collects=collects, pushes=pushes)
        outcome = Work(call, options, hooks, call.screen.output, recorder=recorder).carry_out(session)
    return call.report.conclude_with(outcome)


def choose(call: Invocation, subjects: list[api.Subject]) -> api.Subject:
    """Only a number or a whole name picks a pod. Part of a name narrows the list."""
    shown = everything = sorted(subjects, key=lambda subject: subject.name)
    while True:
        menu = shown[:_LONGEST_MENU]
        lines = [f"{number:3}  {subject.name}" for number, subject in enumerate(menu, 1)]
        if len(shown) > len(menu):
            lines.append(f"     and {len(shown) - len(menu)} more; type part of a name to see those")
        call.screen.remark("\n".join([f"Pods in namespace {everything[0].namespace}:", *lines]))
        answer = call.screen.prompt("Which one? ")
        if not answer:
            raise UsageError("No pod was chosen.", "Answer with a number or a name.")
        for number, subject in enumerate(menu, 1):
            if answer == str(number):
                return subject
        if exact := [subject for subject in everything if subject.name == answer]:
            return exact[0]
        shown = [subject for subject in everything if answer in subject.name] or everything
