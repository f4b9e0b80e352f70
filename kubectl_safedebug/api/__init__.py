"""The public functions. Each turns its keywords into a Request, and makes one call with it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar, Unpack

from kubectl_safedebug.api import calls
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
from kubectl_safedebug.api.requests import Target, from_keywords, one_reference, references
from kubectl_safedebug.base.concurrency import Cancellation
from kubectl_safedebug.base.errors import Cancelled, UsageError
from kubectl_safedebug.base.process import STDOUT
from kubectl_safedebug.model.events import Hooks, Notify, ignore
from kubectl_safedebug.model.needs import TO_STDOUT
from kubectl_safedebug.model.option import checked, instance_of, one_or_more
from kubectl_safedebug.model.outcome import Diagnosis, DryRun, Outcome, RecipeResult, Repair
from kubectl_safedebug.operations.work import exit_code_of_steps

if TYPE_CHECKING:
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
    request = from_keywords(Settings, one_reference(target), settings)
    yield from calls.one_session(request, _hooks(notify, cancellation, consent))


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
    request = from_keywords(ResumeSettings, one_reference(target), settings, resume=True, session=session)
    yield from calls.one_session(request, _hooks(notify, cancellation))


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
    request = from_keywords(EachSettings, references(targets), settings, parallel=parallel)
    return calls.run(request, _hooks(notify, cancellation, consent, work=work, choose=choose), work, choose)


def recipe(
    name: str | Sequence[str],
    target: Target,
    params: Mapping[str, str | int] | None = None,
    *,
    notify: Notify = ignore,
    cancellation: Cancellation | None = None,
    consent: Ask | None = None,
    **settings: Unpack[RecipeSettings],
) -> RecipeResult:
    """Run a recipe, or several, on one pod. A step that fails is a result, not an error."""
    fixed = {"recipe": checked("name", one_or_more, name), "params": {} if params is None else params}
    request, shown = from_keywords(RecipeSettings, one_reference(target), settings, **fixed), bytearray()
    if any(TO_STDOUT in step.needs.saves for step in request.steps):
        fix = "Name a file, or read the stream with debug(recipe=...) and Session.script(output=...)."
        raise UsageError("recipe() returns files, and this would stream to stdout.", fix)

    def keep(channel: int, data: bytes) -> None:
        shown.extend(data if channel == STDOUT else b"")

    def work(session: "Session") -> int:
        return exit_code_of_steps(session.script(output=keep), request)

    outcomes = calls.run(calls.on_one_cluster(request), _hooks(notify, cancellation, consent), work)
    if error := next((each.error for each in outcomes if each.error), None):
        raise error
    outcome = max(outcomes, key=lambda each: len(each.triggers))
    ok = not outcome.value
    return RecipeResult(
        ok, outcome.files, outcome.findings, outcome.steps, shown.decode(errors="replace"), outcome.triggers
    )


def dry_run(
    target: Target,
    *,
    notify: Notify = ignore,
    cancellation: Cancellation | None = None,
    **settings: Unpack[CheckSettings],
) -> DryRun:
    """Make every check of a real run, and return its plan."""
    request = from_keywords(CheckSettings, one_reference(target), settings, dry_run=True)
    outcomes: list[Outcome[DryRun]] = calls.run(calls.on_one_cluster(request), _hooks(notify, cancellation))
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
    request = from_keywords(ListSettings, references(target), settings)
    return calls.sessions(request, _hooks(notify, cancellation))


def stop(
    target: Target,
    session: str | None = None,
    *,
    notify: Notify = ignore,
    cancellation: Cancellation | None = None,
    **settings: Unpack[StopSettings],
) -> list["FoundSession"]:
    """End our containers in a pod, or delete a pod that we created. Returns the debug sessions that were stopped."""
    request = from_keywords(StopSettings, one_reference(target), settings, session=session)
    return calls.stop(request, _hooks(notify, cancellation))


def doctor(
    target: Target,
    *,
    notify: Notify = ignore,
    cancellation: Cancellation | None = None,
    **settings: Unpack[CheckSettings],
) -> Diagnosis:
    """Whether a debug session would work, and if not, why. Changes nothing."""
    request = from_keywords(CheckSettings, one_reference(target), settings)
    return calls.doctor(request, _hooks(notify, cancellation))


def repair(
    target: Target,
    *,
    notify: Notify = ignore,
    cancellation: Cancellation | None = None,
    confirm: Ask | None = None,
    **settings: Unpack[RepairSettings],
) -> Repair:
    """Deliver the containers that an old vcluster skipped. `confirm` is told which, and may decline."""
    request = from_keywords(RepairSettings, one_reference(target), settings)
    return calls.repair(request, _hooks(notify, cancellation, confirm=confirm), confirm)


def _hooks(notify: Notify, cancellation: Cancellation | None, consent: Ask | None = None, **more: object) -> Hooks:
    checked("notify", instance_of(Callable, "a function"), notify)
    for name, function in {"consent": consent, **more}.items():
        checked(name, instance_of(Callable | None, "a function"), function)
    checked("cancellation", instance_of(Cancellation | None, "a Cancellation"), cancellation)
    return Hooks(notify, cancellation or Cancellation(), consent)
