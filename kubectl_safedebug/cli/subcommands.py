"""All but a debug session itself: `list`, `stop`, `doctor`, `repair`, `completion` and `--list-recipes`."""

import os
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial

from kubectl_safedebug import FoundSession
from kubectl_safedebug.api import calls, lookups
from kubectl_safedebug.api.requests import ACCEPTED, one_reference, settings_of
from kubectl_safedebug.cli.invocation import Invocation
from kubectl_safedebug.model import FAILED, STDOUT, SafedebugError, UsageError, format_duration, timestamp
from kubectl_safedebug.model.events import Event, NamespacesUnreadable, Notice
from kubectl_safedebug.model.outcome import ContainerState, Diagnosis
from kubectl_safedebug.model.pod import Json
from kubectl_safedebug.model.references import Reference, parse_references

_ORDER = ("running", "starting", "failing", "stopping", "ended")
_EXPENDABLE = ("IMAGES", "CONTAINERS", "USER", "REASON", "LEFT", "AGE")
_COMPLETION_HELPER = """#!/bin/sh
# Save this as kubectl_complete-safedebug in a folder on PATH, and make it executable.
exec kubectl-safedebug __complete "$@\""""
_USING_RECIPES = """\
Run one:    kubectl safedebug TARGET --recipe NAME [--param NAME=VALUE]
Adapt one:  kubectl safedebug --list-recipes --recipe NAME > mine.yaml"""


def completion(call: Invocation) -> int:
    call.screen.result(_COMPLETION_HELPER)
    return 0


def list_recipes(call: Invocation) -> int:
    if isinstance(named := call.values.get("recipe"), tuple):
        call.screen.output(STDOUT, "---\n".join(map(lookups.recipe_text, named)).encode())
        return 0
    names, code = lookups.recipe_names(), 0
    width = max(map(len, names)) + 2
    for name in names:
        try:
            call.screen.result(f"{name:{width}}" + f"\n{'':{width}}  ".join(lookups.about_recipe(name)))
        except UsageError as error:
            call.screen.failure(error)
            code = FAILED
    call.screen.result(f"\n{_USING_RECIPES}")
    return code


def stop(call: Invocation) -> int:
    calls.stop(call.request(_one_target(call), settings_of("stop")), call.hooks)
    return 0


def repair(call: Invocation) -> int:
    done = calls.repair(call.request(_one_target(call), settings_of("repair")), call.hooks, partial(_confirm, call))
    if done.delivered:
        call.screen.result(f"Delivered to the host of pod {done.pod}: {', '.join(done.delivered)}.")
    elif done.virtual:
        call.screen.result(f"Nothing to repair: every ephemeral container of pod {done.pod} is on the host.")
    else:
        call.screen.result(f"Nothing to repair: nothing suggests that pod {done.pod} is in a virtual cluster.")
    return 0


def _confirm(call: Invocation, what_starts: str) -> bool:
    call.screen.remark(what_starts)
    if not (call.flag("yes") or call.screen.can_ask):
        raise SafedebugError("needs-consent", "There is no terminal to ask on, so nothing was changed.", "Add --yes.")
    return call.flag("yes") or call.screen.ask("Go on?")


def _one_target(call: Invocation) -> list[Reference]:
    """Whatever a preset says of -f or -l."""
    return one_reference(parse_references(call.arguments.words))


def doctor(call: Invocation) -> int:
    diagnosis = calls.doctor(call.request(_one_target(call), ACCEPTED["CheckSettings"]), call.hooks)
    if format := call.text("output"):
        call.screen.document(_diagnosis_document(diagnosis), format)
    else:
        call.screen.table(("CHECK", "RESULT", "DETAIL"), _diagnosis_rows(diagnosis))
        # A cell is one line, which a Role to paste is not.
        for finding in diagnosis.findings:
            if rest := finding.fix.partition("\n")[2]:
                call.screen.result(f"\n{rest}")
        health = diagnosis.health
        if health.log:
            call.screen.result("\n  ".join([f"\nThe last lines of {health.container}:", *health.log]))
        if health.command:
            call.screen.result(f"\n{health.purpose}:\n  {health.command}")
    return 0 if diagnosis.ok else 1


def _diagnosis_rows(diagnosis: Diagnosis) -> Iterator[tuple[str, str, str]]:
    for finding in diagnosis.findings:
        yield finding.check, finding.level, finding.message
        if finding.fix:
            first, more, _ = finding.fix.partition("\n")
            consent = " Or accept it with --force." if finding.level == "risk" else ""
            yield "", "fix", first + (" (below)" if more else "") + consent
    for each in diagnosis.containers:
        sides = each.virtual if each.host is None else f"virtual: {each.virtual}; host: {each.host}"
        yield "container", _verdict(each), f"{each.name}: {sides}"


def _verdict(container: ContainerState) -> str:
    if container.host in ("missing", "refused", "unknown"):
        return str(container.host)
    return "warning" if container.holds_port else "changed" if container.differences else "ok"


def _diagnosis_document(diagnosis: Diagnosis) -> dict[str, object]:
    return {
        "schema": 1,
        "ok": diagnosis.ok,
        "context": diagnosis.context,
        "namespace": diagnosis.namespace,
        "pod": diagnosis.pod,
        "kind": diagnosis.kind,
        "host_pod": diagnosis.host_pod,
        "checks": [{key: value for key, value in vars(each).items() if key != "error"} for each in diagnosis.findings],
        "containers": [asdict(container) for container in diagnosis.containers],
        "health": asdict(diagnosis.health),
    }


def list_sessions(call: Invocation) -> int:
    request = call.request(call.targets(), settings_of("list"))
    several = len(request.clusters) > 1
    found, unreadable, code = list[FoundSession](), list[str](), 0

    def notify(event: Event) -> None:
        unreadable.extend(event.names if isinstance(event, NamespacesUnreadable) else ())
        call.screen.notify(event)

    for cluster in request.clusters:
        label = str(cluster.context) if several else ""
        hooks = replace(call.hooks, notify=notify).about(label)
        try:
            found += calls.sessions(request._replace(cluster=cluster, contexts=()), hooks)
        except SafedebugError as error:
            if not several or hooks.cancellation.cancelled:
                raise
            call.screen.failure(error, label)
            code = FAILED
    if format := call.text("output"):
        document = {"sessions": [_session_document(each) for each in found], "unreadable_namespaces": unreadable}
        call.screen.document(document, format)
    elif found:
        first = 0 if several else 1 if call.flag("all-namespaces") else 2
        headers = ["CONTEXT", "NAMESPACE", "POD", "SESSION", "CONTAINERS", "IMAGES", "STATE", "AGE", "LEFT"]
        headers += ["USER", "REASON"] if any(each.reason for each in found) else []
        shown = _first_screen(sorted(found, key=lambda each: (_ORDER.index(each.state), -(each.started or 0))))
        call.screen.table(headers[first:], [_session_row(each)[first : len(headers)] for each in shown], _EXPENDABLE)
        if left := len(found) - len(shown):
            call.screen.remark(f"And {left} more that ended earlier. A pipe, as in `list | less`, gets them all.")
    elif not code:
        call.screen.notify(Notice("No debug sessions were found."))
    return code


def _first_screen(found: list[FoundSession]) -> list[FoundSession]:
    """Ended ones must not push the live ones out of sight."""
    if not (os.isatty(STDOUT) and (height := os.get_terminal_size(STDOUT).lines)):
        return found
    return found[: max(sum(each.state != "ended" for each in found), height - 3, 1)]


def _session_row(session: FoundSession) -> list[str]:
    now, containers = time.time(), session.containers
    # A scout's last word is what it found, which is for us.
    telling = (each for each in containers if each.state == session.state and each.role != "scout")
    reasons = dict.fromkeys(each.reason for each in telling if each.reason)
    endless = "no limit" if session.state == "running" else "-"
    return [
        session.context,
        session.namespace,
        session.pod,
        session.id or "(not ours)",
        ",".join(each.name for each in containers) or "-",
        ",".join(dict.fromkeys(each.image for each in containers)) or "-",
        session.state + (f" ({','.join(reasons)})" if reasons else ""),
        _roughly(now - session.started) if session.started else "-",
        _roughly(session.expires - now) if session.expires else endless if session.id else "-",
        session.user or "-",
        session.reason or "-",
    ]


def _roughly(seconds: float) -> str:
    if seconds >= 2 * 86400:
        return f"{seconds // 86400:.0f}d"
    return format_duration(max(seconds // 60 * 60 if seconds >= 600 else seconds // 1, 0))


def _session_document(session: FoundSession) -> Json:
    return {
        "context": session.context,
        "namespace": session.namespace,
        "pod": session.pod,
        "session": session.id or None,
        "ours": bool(session.id),
        "created_pod": session.owns_pod,
        "state": session.state,
        "started": _timestamp(session.started),
        "expires": _timestamp(session.expires),
        "user": session.user,
        "reason": session.reason,
        "containers": [
            {
                "name": each.name,
                "role": each.role,
                "image": each.image,
                "state": each.state,
                "reason": each.reason or None,
            }
            for each in session.containers
        ],
    }


def _timestamp(moment: float | None) -> str | None:
    return timestamp(moment) if moment else None
