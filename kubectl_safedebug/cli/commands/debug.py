"""`kubectl safedebug TARGET...`, and `resume`: turn the options into one call of `each`, and show what it does."""

import os
from collections.abc import Callable
from contextlib import closing
from functools import partial

import kubectl_safedebug as safedebug
from kubectl_safedebug.base.errors import SafedebugError, UnknownName, UsageError
from kubectl_safedebug.base.process import STDOUT
from kubectl_safedebug.cli.guesses import doubtful_word, names_an_option
from kubectl_safedebug.cli.invocation import Invocation
from kubectl_safedebug.cli.output import questions
from kubectl_safedebug.cli.output.run_display import RunDisplay, can_compare
from kubectl_safedebug.cli.work import Work, settle_streams
from kubectl_safedebug.model.events import ignore
from kubectl_safedebug.model.request import Request, as_params
from kubectl_safedebug.model.step import TO_STDOUT

_GLANCE_SECONDS = 4


def run(call: Invocation) -> int:
    if call.flag("list-recipes"):
        from kubectl_safedebug.cli.commands import recipes

        return recipes.run(call)
    resuming = call.arguments.subcommand == "resume"
    targets = call.target() if resuming else call.targets()
    settings = call.settings(call.arguments.subcommand)
    settings |= {"command": call.arguments.command, "script": call.script, "checksums": bool(call.report.path)}
    asked = Request(targets, **{name: value for name, value in settings.items() if name in Request._fields})
    if word := doubtful_word(call.arguments):
        _require_pod(call, word)
    if resuming and (len(targets) != 1 or asked.many):
        raise UsageError("Exactly one target on one cluster is needed.", "Name a pod, such as web or pod/web.")
    if not targets and asked.selector is None and (asked.many or not call.screen.can_ask):
        raise UsageError("No target was given.", "Name a pod or workload, such as web or deploy/web, or use -l.")
    streams = settle_streams(call, asked)
    request = asked._replace(**streams)
    _check(call, request)
    with closing(RunDisplay(call, request)) as display:
        settings |= streams | {"notify": display.notify}
        safedebug.each(
            targets,
            None if request.only_evidence else Work(call, request, display),
            choose=_chooser(call, request, display),
            consent=call.screen.consent if call.screen.can_ask else None,
            resume=resuming,
            **settings,
        )
    return display.sum_up()


def _require_pod(call: Invocation, name: str) -> None:
    """A pod of that name wins. If there is none, the error gets the guess."""
    settings = call.settings("list")
    settings.update(selector=None, timeout=_GLANCE_SECONDS, notify=ignore)
    try:
        safedebug.sessions(name, **settings)
    except SafedebugError as error:
        if isinstance(error, UnknownName) or names_an_option(call.arguments):
            raise


def _check(call: Invocation, request: Request) -> None:
    if "output" in call.arguments.values and not request.dry_run:
        raise UsageError("-o only works with --dry-run.", "For a run's results as JSON, use --report FILE.")
    if request.stdin and not request.tty and call.reads_stdin:
        raise UsageError("Stdin cannot be both a file to read and the command's input.", "Drop -i, or name a file.")
    if call.arguments.values.get("compare") and not (can_compare(request) or request.dry_run):
        raise UsageError(
            "--compare needs the output of several pods.",
            "Use --all, -l or several names, and a command after `--` or a script, with no -t or --attach=false.",
        )
    steps = call.script.with_params(as_params(request.params)).steps if call.script else ()
    if any(TO_STDOUT in step.needs.saves for step in steps) and (os.isatty(STDOUT) or "record" in call.values):
        raise UsageError(
            "A file would be streamed to stdout, which is a terminal or is recorded.",
            "Pipe it into its reader, as in `| wireshark -k -i -`, or redirect it to a file.",
        )
    if "record" in call.values and request.many and not request.tty:
        raise UsageError("--record takes exactly one pod.", "Name that pod.")


def _chooser(call: Invocation, request: Request, display: RunDisplay) -> Callable[[list[str]], list[str]] | None:
    if not request.many:
        return None if request.targets else partial(questions.pick_pod, call.screen, display.states)
    if request.dry_run or request.only_evidence:
        return None
    if request.tty:
        return questions.only_pod
    picks = request.selector is not None or request.all
    return partial(questions.confirm_pods, call.screen) if picks and not call.flag("yes") else None
