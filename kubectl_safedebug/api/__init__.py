"""The public functions. Each builds a Request, and loads the engine only once that has passed its checks."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar, Unpack

from kubectl_safedebug.api.keywords import (
    CheckSettings,
    EachSettings,
    ListSettings,
    RecipeSettings,
    RepairSettings,
    ResumeSettings,
    Settings,
    StopSettings,
)
from kubectl_safedebug.api.requests import Target, build, one_reference, references
from kubectl_safedebug.base.cleanup import Cleanup
from kubectl_safedebug.base.deadline import Cancellation, Deadline
from kubectl_safedebug.base.errors import Cancelled, UsageError
from kubectl_safedebug.base.process import STDOUT
from kubectl_safedebug.model.diagnosis import Diagnosis, Repair
from kubectl_safedebug.model.dry_run import DryRun
from kubectl_safedebug.model.events import Notify, ignore
from kubectl_safedebug.model.hooks import Hooks
from kubectl_safedebug.model.option import as_text, checked, instance_of
from kubectl_safedebug.model.outcome import Outcome, RecipeResult
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.model.step import TO_STDOUT

if TYPE_CHECKING:
    from kubectl_safedebug.kube.client import Client
    from kubectl_safedebug.plan.status.sessions import FoundSession
    from kubectl_safedebug.session.session import Session

T = TypeVar("T")
Ask = Callable[[str], bool]


@contextmanager
def debug(
    target: Target,
    *,
    notify: Notify = ignore,
    cancellation: Cancellation | None = None,
    consent: Ask | None = None,
    **settings: Unpack[Settings],
) -> Iterator["Session"]:
    """Add the containers to one pod, and stop them when the block ends. `target` is as on the command line."""
    request = build(Settings, one_reference(target), settings)
    yield from _one_session(request, _hooks(notify, cancellation, consent))


@contextmanager
def resume(
    target: Target,
    session: str | None = None,
    *,
    notify: Notify = ignore,
    cancellation: Cancellation | None = None,
    **settings: Unpack[ResumeSettings],
) -> Iterator["Session"]:
    """Join a debug session that still runs. It is stopped when the block ends, unless `keep` is given."""
    request = build(ResumeSettings, one_reference(target), settings, resume=True, session=session)
    yield from _one_session(request, _hooks(notify, cancellation))


def each(
    targets: Target | Iterable[Target] | None,
    work: "Callable[[Session], T] | None",
    *,
    parallel: int = 10,
    choose: Callable[[list[str]], Iterable[str]] | None = None,
    notify: Notify = ignore,
    cancellation: Cancellation | None = None,
    consent: Ask | None = None,
    **settings: Unpack[EachSettings],
) -> list[Outcome[T]]:
    """Call `work` in a debug session on every pod. Whatever fails for one pod is in that pod's outcome."""
    request = build(EachSettings, references(targets), settings, parallel=parallel)
    if not (request.targets or request.selector or choose):
        raise UsageError("No target was given.", "Name a pod or workload, such as web or deploy/web, or use -l.")
    hooks = _hooks(notify, cancellation, consent, work=work, choose=choose)
    from kubectl_safedebug.operations.run import carry_out

    return carry_out(request, work, hooks, choose)


def recipe(
    name: str,
    target: Target,
    params: Mapping[str, str | int] | None = None,
    *,
    notify: Notify = ignore,
    cancellation: Cancellation | None = None,
    consent: Ask | None = None,
    **settings: Unpack[RecipeSettings],
) -> RecipeResult:
    """Run a recipe on one pod. A step that fails is a result, not an error."""
    fixed = {"recipe": checked("name", as_text, name), "params": {} if params is None else params}
    request, shown = build(RecipeSettings, one_reference(target), settings, **fixed), bytearray()
    if any(TO_STDOUT in step.needs.saves for step in request.steps):
        fix = "Name a file, or read the stream with debug(recipe=...) and Session.script(output=...)."
        raise UsageError("recipe() returns files, and this would stream to stdout.", fix)

    def keep(channel: int, data: bytes) -> None:
        shown.extend(data if channel == STDOUT else b"")

    with contextmanager(_one_session)(request, _hooks(notify, cancellation, consent)) as session:
        steps = session.script(output=keep)
    outcome, ok = session.outcome(), all(step.ok for step in steps)
    return RecipeResult(ok, outcome.files, outcome.findings, outcome.steps, shown.decode(errors="replace"))


def dry_run(
    target: Target,
    *,
    notify: Notify = ignore,
    cancellation: Cancellation | None = None,
    **settings: Unpack[CheckSettings],
) -> DryRun:
    """Make every check of a real run, and return its plan."""
    request = build(CheckSettings, one_reference(target), settings, dry_run=True)
    from kubectl_safedebug.operations.run import carry_out

    outcomes: list[Outcome[DryRun]] = carry_out(request, None, _hooks(notify, cancellation), None)
    if outcomes[0].value is None:
        raise outcomes[0].error or Cancelled
    return outcomes[0].value


def sessions(
    target: Target | Iterable[Target] | None = None,
    *,
    notify: Notify = ignore,
    cancellation: Cancellation | None = None,
    **settings: Unpack[ListSettings],
) -> list["FoundSession"]:
    """Debug sessions, running and ended, and ephemeral containers that are not ours."""
    request = build(ListSettings, references(target), settings)
    from kubectl_safedebug.operations.list_sessions import list_sessions

    with _connected(request, _hooks(notify, cancellation)) as (client, hooks):
        return list_sessions(client, request, hooks)


def stop(
    target: Target,
    session: str | None = None,
    *,
    notify: Notify = ignore,
    cancellation: Cancellation | None = None,
    **settings: Unpack[StopSettings],
) -> list["FoundSession"]:
    """End our containers in a pod, or delete a pod that we created. Returns the debug sessions that were stopped."""
    request = build(StopSettings, one_reference(target), settings, session=session)
    from kubectl_safedebug.operations.stop import stop

    with _connected(request, _hooks(notify, cancellation)) as (client, hooks):
        return stop(client, request, hooks)


def doctor(
    target: Target,
    *,
    notify: Notify = ignore,
    cancellation: Cancellation | None = None,
    **settings: Unpack[CheckSettings],
) -> Diagnosis:
    """Whether a debug session would work, and if not, why. Changes nothing."""
    request = build(CheckSettings, one_reference(target), settings)
    from kubectl_safedebug.operations.doctor import diagnose

    with _connected(request, _hooks(notify, cancellation)) as (client, hooks):
        return diagnose(client, request, hooks)


def repair(
    target: Target,
    *,
    notify: Notify = ignore,
    cancellation: Cancellation | None = None,
    confirm: Ask | None = None,
    **settings: Unpack[RepairSettings],
) -> Repair:
    """Deliver the containers that an old vcluster skipped. `confirm` is told which, and may decline."""
    request = build(RepairSettings, one_reference(target), settings)
    from kubectl_safedebug.operations.repair import repair

    with _connected(request, _hooks(notify, cancellation, confirm=confirm)) as (client, hooks):
        return repair(client, request, hooks, confirm)


def _hooks(notify: Notify, cancellation: Cancellation | None, consent: Ask | None = None, **more: object) -> Hooks:
    checked("notify", instance_of(Callable, "a function"), notify)
    for name, function in {"consent": consent, **more}.items():
        checked(name, instance_of(Callable | None, "a function"), function)
    checked("cancellation", instance_of(Cancellation | None, "a Cancellation"), cancellation)
    return Hooks(notify, cancellation or Cancellation(), consent)


@contextmanager
def _connected(request: Request, hooks: Hooks) -> Iterator[tuple["Client", Hooks]]:
    from kubectl_safedebug.kube.client import connect

    with Cleanup() as cleanup:
        hooks = cleanup.enter_context(hooks.guarded())
        yield cleanup.enter_context(connect(request.cluster, hooks.notify)), hooks


def _one_session(request: Request, hooks: Hooks) -> Iterator["Session"]:
    from kubectl_safedebug.kube.client import CONNECTIONS_FOR_A_RUN

    with _connected(request, hooks) as (client, hooks):
        client.transport.prepare(CONNECTIONS_FOR_A_RUN)
        from kubectl_safedebug.operations.targets import resolve
        from kubectl_safedebug.session.session import Session

        deadline = Deadline.after(request.timeout, hooks.cancellation)
        (chosen,) = resolve(client, request, request.targets[0], deadline, hooks.notify)
        with Session(chosen, request, hooks) as session:
            yield session
