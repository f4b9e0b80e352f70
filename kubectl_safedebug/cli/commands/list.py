"""`kubectl safedebug list`."""

import os
import time
from dataclasses import replace
from functools import partial
from typing import Any

import kubectl_safedebug as safedebug
from kubectl_safedebug import FoundSession
from kubectl_safedebug.base.durations import format_duration, timestamp
from kubectl_safedebug.base.errors import FAILED, SafedebugError
from kubectl_safedebug.base.process import STDOUT
from kubectl_safedebug.cli.invocation import Invocation
from kubectl_safedebug.model.events import Event, NamespacesUnreadable, Notice
from kubectl_safedebug.model.pod import Json

_ORDER = ("running", "starting", "failing", "stopping", "ended")
_EXPENDABLE = ("IMAGES", "CONTAINERS", "USER", "REASON", "LEFT", "AGE")


def run(call: Invocation) -> int:
    targets, settings = call.targets(), call.settings("list")
    contexts: list[Any] = list(dict.fromkeys(settings.pop("contexts", ()))) or [None]
    found, unreadable, code = list[FoundSession](), list[str](), 0

    def notify(label: str, event: Event) -> None:
        unreadable.extend(event.names if isinstance(event, NamespacesUnreadable) else ())
        call.screen.notify(replace(event, pod=label))

    for context in contexts:
        label = context if len(contexts) > 1 else ""
        settings |= {"context": context, "notify": partial(notify, label)}
        try:
            found += safedebug.sessions(targets, **settings)
        except SafedebugError as error:
            if len(contexts) == 1 or call.cancellation.cancelled:
                raise
            call.screen.failure(error, label)
            code = FAILED
    if format := call.text("output"):
        document = {"sessions": [_document(each) for each in found], "unreadable_namespaces": unreadable}
        call.screen.document(document, format)
    elif found:
        first = 0 if len(contexts) > 1 else 1 if call.flag("all-namespaces") else 2
        headers = ["CONTEXT", "NAMESPACE", "POD", "SESSION", "CONTAINERS", "IMAGES", "STATE", "AGE", "LEFT"]
        headers += ["USER", "REASON"] if any(each.reason for each in found) else []
        shown = _first_screen(sorted(found, key=lambda each: (_ORDER.index(each.state), -(each.started or 0))))
        call.screen.table(headers[first:], [_row(each)[first : len(headers)] for each in shown], _EXPENDABLE)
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


def _row(session: FoundSession) -> list[str]:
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


def _document(session: FoundSession) -> Json:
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
