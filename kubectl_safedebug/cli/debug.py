"""`kubectl safedebug TARGET...`, and `resume`: make one Request, carry it out, and show what comes of it."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial

from kubectl_safedebug.api import calls
from kubectl_safedebug.api.console import settle_streams
from kubectl_safedebug.api.requests import settings_of
from kubectl_safedebug.cli.guesses import doubtful_word, names_an_option
from kubectl_safedebug.cli.invocation import Invocation
from kubectl_safedebug.cli.output.run_display import RunDisplay, can_compare
from kubectl_safedebug.cli.output.screen import Screen, columns
from kubectl_safedebug.model import STDOUT, SafedebugError, UnknownName, UsageError, some_of
from kubectl_safedebug.model.events import Hooks
from kubectl_safedebug.model.needs import TO_STDOUT
from kubectl_safedebug.model.references import parse_references
from kubectl_safedebug.model.request import Request

_GLANCE_SECONDS = 4
_LONGEST_MENU = 30
_LISTED = 20


def debug(call: Invocation) -> int:
    request, screen = _request(call), call.screen
    with closing(RunDisplay(call, request)) as display:
        hooks = Hooks(display.notify, call.hooks.cancellation, screen.consent if screen.can_ask else None)
        work = None if request.only_evidence else display.work
        outcomes = calls.run(request, hooks, work, _chooser(call, request, display))
    return display.sum_up(outcomes)


def _request(call: Invocation) -> Request:
    arguments, resuming = call.arguments, call.arguments.subcommand == "resume"
    # `resume` takes one target, whatever a preset says of -f or -l.
    targets = parse_references(arguments.words) if resuming else call.targets()
    known, checksums = settings_of(arguments.subcommand), bool(call.report.path)
    asked = call.request(targets, known, command=arguments.command, resume=resuming, checksums=checksums)
    if word := doubtful_word(arguments):
        _require_pod(call, asked, word)
    if resuming and (len(targets) != 1 or asked.many):
        raise UsageError("Exactly one target on one cluster is needed.", "Name a pod, such as web or pod/web.")
    if not targets and asked.selector is None and (asked.many or not call.screen.can_ask):
        raise UsageError("No target was given.", "Name a pod or workload, such as web or deploy/web, or use -l.")
    declined = [name for name, value in call.values.items() if value is False]
    request = settle_streams(asked, declined, call.screen.notify)
    _check(call, request)
    return request


def _require_pod(call: Invocation, asked: Request, name: str) -> None:
    """A pod of that name wins. If there is none, the error gets the guess."""
    try:
        glance = Request(parse_references([name]), asked.cluster, contexts=asked.contexts, timeout=_GLANCE_SECONDS)
        calls.sessions(glance, Hooks(cancellation=call.hooks.cancellation))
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
    streams_a_file = any(TO_STDOUT in step.needs.saves for step in request.steps)
    if streams_a_file and call.report.path == TO_STDOUT:
        raise UsageError("A file and the report cannot both go to stdout.", "Name a file for one of them.")
    if streams_a_file and (os.isatty(STDOUT) or "record" in call.values):
        raise UsageError(
            "A file would be streamed to stdout, which is a terminal or is recorded.",
            "Pipe it into its reader, as in `| wireshark -k -i -`, or redirect it to a file.",
        )
    if "record" in call.values and request.many and not request.tty:
        raise UsageError("--record takes exactly one pod.", "Name that pod.")


def _chooser(call: Invocation, request: Request, display: RunDisplay) -> Callable[[list[str]], list[str]] | None:
    if not request.many:
        return None if request.targets else partial(_pick_pod, call.screen, display.states)
    if request.dry_run or request.only_evidence:
        return None
    if request.tty:
        return _only_pod
    picks = request.selector is not None or request.all
    return partial(_confirm_pods, call.screen) if picks and not call.flag("yes") else None


def _pick_pod(screen: Screen, states: Mapping[str, str], names: list[str]) -> list[str]:
    """Only a number or a whole name picks a pod. Part of a name narrows the list."""
    shown = names = sorted(names)
    while True:
        menu = {str(number): name for number, name in enumerate(shown[:_LONGEST_MENU], 1)}
        lines = columns([(f"{number:>3}", name, states.get(name, "")) for number, name in menu.items()])
        if len(shown) > len(menu):
            lines.append(f"     and {len(shown) - len(menu)} more; type part of a name to see those")
        screen.remark("\n".join(["Pods in this namespace:", *lines]))
        if not (answer := screen.prompt("Which one? ")):
            raise UsageError("No pod was chosen.", "Answer with a number or a name.")
        if answer in menu or answer in names:
            return [menu.get(answer, answer)]
        shown = [name for name in names if answer in name] or names


def _only_pod(names: list[str]) -> list[str]:
    if len(names) > 1:
        raise UsageError(
            f"A terminal takes exactly one pod, and {len(names)} were picked: {some_of(names, _LISTED)}.",
            "Name one of them, or give a command after `--`, without -t.",
        )
    return names


def _confirm_pods(screen: Screen, names: list[str]) -> list[str]:
    if len(names) > 1:
        picked = (
            f"This picks {len(names)} pods, and a container added to one stays in its spec: {some_of(names, _LISTED)}."
        )
        if not screen.can_ask:
            raise SafedebugError("needs-consent", picked, "Add --yes to go on.")
        screen.remark(picked)
        if not screen.ask("Go on?"):
            raise SafedebugError("needs-consent", "You said no, so nothing was changed.", "Narrow the choice of pods.")
    return names
