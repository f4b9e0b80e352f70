"""`kubectl safedebug resume`."""

from kubectl_safedebug import api
from kubectl_safedebug.base.options import Options
from kubectl_safedebug.cli.intent import settled_options
from kubectl_safedebug.cli.invocation import Invocation
from kubectl_safedebug.cli.work import Work, recording, step_files

_STILL_OPEN = (
    "command",
    "stdin",
    "tty",
    "timeout",
    "command_timeout",
    "keep",
    "collect",
    "collect_to",
    "checksums",
    "push",
    "watch",
)
"""The rest shaped the containers, so a preset's or a script's values for it no longer matter."""


def run(call: Invocation) -> int:
    reference, asked, wanted = call.reference(), settled_options(call), call.text("session")
    if call.steps:
        from kubectl_safedebug.documents.scripts import check_steps

        check_steps(call.steps, asked)
    options = Options(**{name: getattr(asked, name) for name in _STILL_OPEN})
    collects, pushes = step_files(call)
    api.check(options, resuming=True, collects=collects, pushes=pushes)
    hooks = call.hooks()
    subject = api.subject_to_resume(call.cluster(), reference, wanted, options, hooks)
    with recording(call) as recorder:
        session = api.resumed_session(subject, wanted, options, hooks, collects=collects, pushes=pushes)
        outcome = Work(call, options, hooks, call.screen.output, recorder=recorder).carry_out(session)
    return call.report.conclude_with(outcome)
