"""A Request in, its result out. The engine is loaded only once the Request has passed its checks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from kubectl_safedebug.base.concurrency import Cleanup, Deadline
from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.model.events import Hooks
from kubectl_safedebug.model.outcome import Diagnosis, Outcome, Repair
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.session.checks import check_locally

if TYPE_CHECKING:
    from kubectl_safedebug.kube.client import Client
    from kubectl_safedebug.plan.status.sessions import FoundSession
    from kubectl_safedebug.session.session import Session

T = TypeVar("T")
Choose = Callable[[list[str]], Iterable[str]]


def run(
    request: Request, hooks: Hooks, work: "Callable[[Session], T] | None" = None, choose: Choose | None = None
) -> list[Outcome[T]]:
    """One Outcome for each pod."""
    check_locally(request)
    if not (request.targets or request.selector or choose):
        raise UsageError("No target was given.", "Name a pod or workload, such as web or deploy/web, or use -l.")
    from kubectl_safedebug.operations.run import carry_out

    return carry_out(request, work, hooks, choose)


def one_session(request: Request, hooks: Hooks) -> Iterator["Session"]:
    with _connected(request, hooks) as (client, request, hooks):
        from kubectl_safedebug.kube.client import CONNECTIONS_FOR_A_RUN

        client.transport.prepare(CONNECTIONS_FOR_A_RUN)
        from kubectl_safedebug.operations.targets import resolve
        from kubectl_safedebug.session.session import Session

        deadline = Deadline.after(request.timeout, hooks.cancellation)
        (chosen,) = resolve(client, request, request.targets[0], deadline, hooks.notify)
        with Session(chosen, request, hooks) as session:
            yield session


def sessions(request: Request, hooks: Hooks) -> list["FoundSession"]:
    with _connected(request, hooks) as connected:
        from kubectl_safedebug.operations.sessions import list_sessions

        return list_sessions(*connected)


def stop(request: Request, hooks: Hooks) -> list["FoundSession"]:
    with _connected(request, hooks) as connected:
        from kubectl_safedebug.operations.sessions import stop

        return stop(*connected)


def doctor(request: Request, hooks: Hooks) -> Diagnosis:
    with _connected(request, hooks) as connected:
        from kubectl_safedebug.operations.doctor import diagnose

        return diagnose(*connected)


def repair(request: Request, hooks: Hooks, confirm: Callable[[str], bool] | None) -> Repair:
    with _connected(request, hooks) as connected:
        from kubectl_safedebug.operations.repair import repair

        return repair(*connected, confirm)


def on_one_cluster(request: Request) -> Request:
    if len(request.clusters) > 1:
        raise UsageError("This works on one cluster at a time.", "Give --context once.")
    return request._replace(cluster=request.clusters[0])


@contextmanager
def _connected(request: Request, hooks: Hooks) -> Iterator[tuple["Client", Request, Hooks]]:
    check_locally(request := on_one_cluster(request))
    from kubectl_safedebug.kube.client import connect

    with Cleanup() as cleanup:
        hooks = cleanup.enter_context(hooks.guarded())
        yield cleanup.enter_context(connect(request.cluster, hooks.notify)), request, hooks
