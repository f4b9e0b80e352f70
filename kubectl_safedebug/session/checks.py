"""Everything that can be refused without a cluster. Options and a script's steps get the same checks."""

import os
from pathlib import Path

from kubectl_safedebug.base.errors import SafedebugError, UsageError
from kubectl_safedebug.base.text import suggestion
from kubectl_safedebug.model.conditions import parse_condition
from kubectl_safedebug.model.needs import TO_STDOUT, Needs, StepNeeds
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.validation import check_request
from kubectl_safedebug.transfer.specs import parse_collect, parse_push


def check_locally(request: Request) -> None:
    if request.steps and request.command:
        raise UsageError("Both a script with steps and a command were given.", "Make the command a `run` step.")
    if request.steps and not request.attach:
        raise UsageError("A script needs us to stay, and --attach=false returns at once.", "Drop --attach=false.")
    for step in request.steps:
        try:
            _check_needs(step.needs, request)
        except SafedebugError as error:
            raise UsageError(f"{step.origin}: {error.message}", error.fix, error.code) from None
        for variable, origin in step.needs.secrets:
            if not os.environ.get(variable):
                raise UsageError(
                    f"{origin}: the variable {variable} is empty or not set here.",
                    f"Export {variable} before you run the script.",
                )
    saves = [name for step in request.steps for name in step.needs.saves]
    if TO_STDOUT in saves and request.many:
        raise UsageError(
            "A file can be streamed to stdout from one pod only.", "Name that pod, or save a file for each."
        )
    check_request(request)
    for pattern in filter(None, (parse_condition(each).pattern for each in request.when)):
        from kubectl_safedebug.scripting.step_output import Pattern

        try:
            Pattern(pattern)
        except ValueError as error:
            raise UsageError(
                f"log~ has no regular expression: {error}.", "Put a backslash before ( ) [ ] * + or ?"
            ) from None
    _check_needs(StepNeeds(collects=tuple(request.collect), pushes=tuple(request.push)), request)
    if Needs.of(request).collects or request.evidence or request.when or request.recipe or set(saves) - {TO_STDOUT}:
        from kubectl_safedebug.transfer.download.destination import check_destination

        check_destination(Path(request.collect_to or ".").expanduser())


def _check_needs(needs: StepNeeds, request: Request) -> None:
    direct = {sidecar.name: sidecar.direct for sidecar in request.sidecars}
    used = [*needs.containers, *("debug" for _ in needs.pushes)]
    if (needs.target or "target" in used) and request.no_target:
        raise UsageError("this step needs a target container, and --no-target has none.", "Drop --no-target.")
    for text in needs.pushes:
        from kubectl_safedebug.transfer.upload.push import check_readable

        check_readable(parse_push(text))
    for text in needs.collects:
        where = parse_collect(text, [text.partition(":")[0]] if request.resume else list(direct)).where
        if where == "target" and request.no_target:
            raise UsageError("this step needs a target container, and --no-target has none.", "Drop --no-target.")
        used.append("debug" if where == "target" else where)
    direct["debug"] = direct["target"] = request.runs_direct
    # A resumed debug session's containers are known only to its pod.
    for where in () if request.resume else used:
        if where not in direct:
            raise UsageError(
                f"there is no sidecar called {where!r}.", f"{suggestion(where, direct)}Use one of: {', '.join(direct)}."
            )
        if direct[where]:
            raise UsageError(f"{where} is direct, so nothing can be run in it or copied.", "Use an image with a shell.")
