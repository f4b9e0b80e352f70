"""`kubectl safedebug TARGET...`: check the request, then hand it to one pod or to many."""

import os

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.options import Options
from kubectl_safedebug.cli.intent import settled_options
from kubectl_safedebug.cli.invocation import Invocation
from kubectl_safedebug.plan.references import NODE, Reference
from kubectl_safedebug.plan.validation import check_options


def run(call: Invocation) -> int:
    references = call.references()
    many = "selector" in call.values or call.flag("all") or len(references) > 1 or len(call.clusters()) > 1
    if not references and "selector" not in call.values and (many or not call.screen.can_ask):
        raise UsageError("No target was given.", "Name a pod or workload, such as web or deploy/web, or use -l.")
    options = settled_options(call, many=many)
    _check(call, options, references, many)
    # Only now, so that a mistake is told without the wait for these.
    if many:
        from kubectl_safedebug.cli.many import debug_many

        return debug_many(call, options, references)
    from kubectl_safedebug.cli.single import debug_one

    return debug_one(call, options, references[0] if references else None)


def _check(call: Invocation, options: Options, references: tuple[Reference, ...], many: bool) -> None:
    check_options(options, node=any(reference.kind is NODE for reference in references))
    if call.steps:
        from kubectl_safedebug.documents.scripts import check_steps

        check_steps(call.steps, options)
    if "output" in call.given and not call.flag("dry-run"):
        raise UsageError("-o only works with --dry-run.", "For a run's results as JSON, use --report FILE.")
    if call.number("parallel", 1) < 1:
        raise UsageError("--parallel must be at least 1.", "Leave it out for 10 at a time.")
    inputs = [*filter(None, (call.text("script"), call.text("custom"))), *call.items("filename")]
    if (record := call.text("record")) and os.path.realpath(record) in map(os.path.realpath, inputs):
        raise UsageError(f"--record would overwrite {record}.", "Give the recording another name.")
    if options.stdin and not options.tty and {"-", "/dev/stdin"}.intersection(inputs):
        raise UsageError("Stdin cannot be both a file to read and the command's input.", "Drop -i, or name a file.")
    for name in ("copy-to", "record") if many else ():
        if name in call.values and not options.tty:
            raise UsageError(f"--{name} takes exactly one pod.", "Name that pod.")
