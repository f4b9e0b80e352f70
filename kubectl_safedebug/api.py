"""The way into the engine. What `kubectl_safedebug` exports from here is stable; the rest serves the command line."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Unpack

from kubectl_safedebug.base.deadline import Cancellation, Deadline
from kubectl_safedebug.base.diagnosis import Diagnosis, Repair
from kubectl_safedebug.base.errors import SafedebugError, UsageError
from kubectl_safedebug.base.events import Caution, Notify, ignore
from kubectl_safedebug.base.hooks import Hooks
from kubectl_safedebug.base.options import Cluster, Options
from kubectl_safedebug.base.pod import Json
from kubectl_safedebug.base.settings import ResumeSettings, Settings, split
from kubectl_safedebug.cluster.client import connect
from kubectl_safedebug.flow import existing, targets
from kubectl_safedebug.flow.fanout import Choice, Found, find, for_each
from kubectl_safedebug.flow.files import check_local, planned_pushes
from kubectl_safedebug.flow.launch import launch
from kubectl_safedebug.flow.listing import find_sessions
from kubectl_safedebug.flow.prepare import prepare
from kubectl_safedebug.flow.session import Session, command_timeout
from kubectl_safedebug.flow.subject import Subject
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.plan.references import NODE, Reference, parse_references
from kubectl_safedebug.plan.sessions import FoundSession
from kubectl_safedebug.plan.validation import check_options

__all__ = [
    "Choice",
    "Found",
    "Session",
    "Subject",
    "command_timeout",
    "debug",
    "find",
    "for_each",
    "planned_pushes",
    "resume",
]


@contextmanager
def debug(
    target: str,
    *,
    notify: Notify = ignore,
    cancellation: Cancellation | None = None,
    consent: Callable[[str], bool] | None = None,
    **settings: Unpack[Settings],
) -> Iterator[Session]:
    """Add the containers to one pod, and stop them when the block ends. `target` is as on the command line."""
    cluster, options = split(settings, Settings)
    hooks, reference = Hooks(notify, cancellation or Cancellation(), consent), _one_reference(target)
    check(options, node=reference.kind is NODE)
    client = connect(cluster, notify)
    try:
        deadline = Deadline.after(options.timeout, hooks.cancellation)
        with new_session(targets.subjects_of(client, reference, deadline, notify)[0], options, hooks) as session:
            yield session
    finally:
        client.close()


@contextmanager
def resume(
    target: str,
    session: str | None = None,
    *,
    notify: Notify = ignore,
    cancellation: Cancellation | None = None,
    **settings: Unpack[ResumeSettings],
) -> Iterator[Session]:
    """Join a debug session that still runs. It is stopped when the block ends, unless `keep` is given."""
    cluster, options = split(settings, ResumeSettings)
    hooks = Hooks(notify, cancellation or Cancellation())
    check(options, resuming=True)
    subject = subject_to_resume(cluster, _one_reference(target), session, options, hooks)
    try:
        with resumed_session(subject, session, options, hooks) as joined:
            yield joined
    finally:
        subject.client.close()


def check(
    options: Options,
    *,
    node: bool = False,
    resuming: bool = False,
    collects: Sequence[str] = (),
    pushes: Sequence[str] = (),
) -> None:
    """Everything that can be refused without a cluster. `collects` and `pushes` are those of a script's steps."""
    check_options(options, node=node)
    check_local(options, [*options.collect, *collects], [*options.push, *pushes], resuming=resuming)


def one_subject(cluster: Cluster, reference: Reference, options: Options, hooks: Hooks) -> Subject:
    deadline = Deadline.after(options.timeout, hooks.cancellation)
    return targets.subjects_of(connect(cluster, hooks.notify), reference, deadline, hooks.notify)[0]


def new_session(
    subject: Subject, options: Options, hooks: Hooks, *, collects: Sequence[str] = (), pushes: Sequence[str] = ()
) -> Session:
    return Session(subject, options, hooks, launch, later_collects=collects, later_pushes=pushes)


def subject_to_resume(
    cluster: Cluster, reference: Reference, session: str | None, options: Options, hooks: Hooks
) -> Subject:
    client = connect(cluster, hooks.notify)
    found = targets.with_sessions(client, reference, session, Deadline.after(options.timeout, hooks.cancellation))
    if not found:
        raise SafedebugError(
            "no-such-session", f"No pod of {reference} has such a debug session.", "See `kubectl safedebug list`."
        )
    if len(found) > 1:
        raise _several_pods(reference, found)
    return found[0]


def resumed_session(
    subject: Subject,
    session: str | None,
    options: Options,
    hooks: Hooks,
    *,
    collects: Sequence[str] = (),
    pushes: Sequence[str] = (),
) -> Session:
    opener = partial(existing.rejoin, session)
    return Session(subject, options, hooks, opener, later_collects=collects, later_pushes=pushes)


def dry_run(subject: Subject, options: Options, hooks: Hooks) -> Plan:
    plan, examination = prepare(subject, options, Deadline.after(options.timeout, hooks.cancellation), hooks.notify)
    examination.host.close()
    for finding in examination.findings:
        if finding.level == "risk":
            hooks.notify(Caution(finding.message + ("" if options.force else " A real run needs --force.")))
    return plan


def stop(
    cluster: Cluster, reference: Reference, session: str | None, everything: bool, seconds: float, hooks: Hooks
) -> int:
    """Returns how many pods were looked at."""
    deadline = Deadline.after(seconds, hooks.cancellation)
    found = targets.with_sessions(connect(cluster, hooks.notify), reference, session, deadline)
    if len(found) > 1 and not everything:
        raise _several_pods(reference, found)
    if session and not found:
        raise SafedebugError(
            "no-such-session", f"No pod of {reference} has debug session {session}.", "See `kubectl safedebug list`."
        )
    errors = []
    for subject in found:
        try:
            existing.stop(subject, session, everything, Deadline.after(seconds, hooks.cancellation), hooks)
        except SafedebugError as error:
            errors.append(error)
    for later in errors[1:]:
        hooks.notify(Caution(later.message))
    if errors:
        raise errors[0]
    return len(found)


def list_sessions(
    cluster: Cluster, choice: Choice, all_namespaces: bool, seconds: float, hooks: Hooks
) -> tuple[str, list[FoundSession], list[str]]:
    """The context's name, its debug sessions, and the namespaces that could not be read."""
    client, unreadable = connect(cluster, hooks.notify), list[str]()
    deadline = Deadline.after(seconds, hooks.cancellation)
    found = list(find_sessions(client, choice.references, choice.selector, all_namespaces, deadline, unreadable))
    return client.context, found, unreadable


def doctor(cluster: Cluster, reference: Reference, options: Options, hooks: Hooks) -> Diagnosis:
    from kubectl_safedebug.flow.doctor import diagnose

    check_options(options, node=reference.kind is NODE)
    deadline = Deadline.after(options.timeout, hooks.cancellation)
    return diagnose(connect(cluster, hooks.notify), reference, options, deadline, hooks.notify)


def repair(
    cluster: Cluster, reference: Reference, options: Options, hooks: Hooks, agree: Callable[[Sequence[Json]], None]
) -> Repair:
    from kubectl_safedebug.flow.repair import repair

    check_options(options)
    client = connect(cluster, hooks.notify)
    pod = targets.one_pod(client, reference, Deadline.after(options.timeout, hooks.cancellation), hooks.notify)
    return repair(client, pod, options, hooks, agree)


def completion_candidates(what: str, cluster: Cluster, target: Reference | None) -> list[str]:
    from kubectl_safedebug.flow.candidates import candidates

    return candidates(what, cluster, target)


def _several_pods(reference: Reference, found: Sequence[Subject]) -> SafedebugError:
    return SafedebugError(
        "several-sessions",
        f"Several pods of {reference} have a live debug session: {', '.join(each.name for each in found)}.",
        "Name the pod, or give --session ID. `stop` also takes --all-sessions.",
    )


def _one_reference(target: str) -> Reference:
    references = parse_references(target.split())
    if len(references) != 1:
        raise UsageError(f"{target!r} does not name exactly one target.", "Write it as NAME or KIND/NAME.")
    return references[0]
