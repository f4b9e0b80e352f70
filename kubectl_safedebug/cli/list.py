"""`kubectl safedebug list`."""

import time
from datetime import UTC, datetime

from kubectl_safedebug import api
from kubectl_safedebug.base.durations import format_duration
from kubectl_safedebug.base.errors import FAILED, SafedebugError, UsageError
from kubectl_safedebug.base.events import Notice
from kubectl_safedebug.base.pod import Json
from kubectl_safedebug.cli.invocation import Invocation
from kubectl_safedebug.plan.sessions import FoundSession


def run(call: Invocation) -> int:
    choice, everywhere = api.Choice(call.references(), call.text("selector")), call.flag("all-namespaces")
    if everywhere and choice.references:
        raise UsageError("A target lies in one namespace, and -A looks in all.", "Drop one of them.")
    clusters, found, unreadable, code = call.clusters(), list[tuple[str, FoundSession]](), list[str](), 0
    for cluster in clusters:
        label = (cluster.context or "") if len(clusters) > 1 else ""
        try:
            context, sessions, refused = api.list_sessions(
                cluster, choice, everywhere, call.options().timeout, call.hooks()
            )
        except SafedebugError as error:
            if len(clusters) == 1 or call.cancellation.cancelled:
                raise
            call.screen.failure(error, label)
            code = FAILED
            continue
        found += [(context, session) for session in sessions]
        unreadable += refused
        if "*" in refused:
            call.screen.warn("You may not list namespaces, so only your own was read.", label)
        if named := [name for name in refused if name != "*"]:
            call.screen.warn(f"You may not list pods in these namespaces: {', '.join(named)}.", label)
    if format := call.text("output"):
        document = {"sessions": [_document(*each) for each in found], "unreadable_namespaces": unreadable}
        call.screen.document(document, format)
    elif found:
        first = 0 if len(clusters) > 1 else 1 if everywhere else 2
        headers = ["CONTEXT", "NAMESPACE", "POD", "SESSION", "CONTAINERS", "IMAGES", "STATE", "AGE", "LEFT"]
        call.screen.table(headers[first:], [_row(*each)[first:] for each in found])
    elif not code:
        call.screen.notify(Notice("No debug sessions were found."))
    return code


def _row(context: str, session: FoundSession) -> list[str]:
    now, containers = time.time(), session.containers
    reasons = dict.fromkeys(each.reason for each in containers if each.reason and each.state == session.state)
    endless = "no limit" if session.state == "running" else "-"
    return [
        context,
        session.namespace,
        session.pod,
        session.id or "(not ours)",
        ",".join(each.name for each in containers) or "-",
        ",".join(dict.fromkeys(each.image for each in containers)) or "-",
        session.state + (f" ({','.join(reasons)})" if reasons else ""),
        _roughly(now - session.started) if session.started else "-",
        _roughly(session.expires - now) if session.expires else endless if session.id else "-",
    ]


def _roughly(seconds: float) -> str:
    if seconds >= 2 * 86400:
        return f"{seconds // 86400:.0f}d"
    return format_duration(max(seconds // 60 * 60 if seconds >= 600 else seconds // 1, 0))


def _document(context: str, session: FoundSession) -> Json:
    return {
        "context": context,
        "namespace": session.namespace,
        "pod": session.pod,
        "session": session.id or None,
        "ours": bool(session.id),
        "created_pod": session.owns_pod,
        "state": session.state,
        "started": _timestamp(session.started),
        "expires": _timestamp(session.expires),
        "containers": [
            {
                "name": each.name,
                "role": each.marks and each.marks.role,
                "image": each.image,
                "state": each.state,
                "reason": each.reason or None,
            }
            for each in session.containers
        ],
    }


def _timestamp(moment: float | None) -> str | None:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if moment else None
