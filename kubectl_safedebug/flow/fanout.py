"""One function over many pods, a bounded number at a time. A failure is a value, and blocks no other pod."""

import queue
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import Cancelled, SafedebugError
from kubectl_safedebug.base.hooks import Hooks
from kubectl_safedebug.base.options import Cluster
from kubectl_safedebug.base.outcome import PodOutcome
from kubectl_safedebug.cluster.client import connect
from kubectl_safedebug.flow import targets
from kubectl_safedebug.flow.subject import Subject
from kubectl_safedebug.plan.references import POD, Reference


@dataclass(frozen=True)
class Choice:
    """Which pods, in each cluster."""

    references: tuple[Reference, ...] = ()
    selector: str | None = None
    every: bool = False


@dataclass
class Found:
    """One cluster's answer."""

    subjects: list[Subject] = field(default_factory=list)
    failures: list[PodOutcome] = field(default_factory=list)


def find(
    clusters: Sequence[Cluster], choice: Choice, seconds: float, hooks: Callable[[Cluster], Hooks]
) -> Iterator[Found]:
    """Each cluster's pods, as soon as that cluster has answered."""
    answers: queue.SimpleQueue[Callable[[], Found]] = queue.SimpleQueue()
    for cluster in clusters:
        asking = partial(_find_in, cluster, choice, seconds, hooks(cluster), prove=len(clusters) > 1)
        in_background(asking).add_done_callback(lambda future: answers.put(future.result))
    for _ in clusters:
        yield answers.get()()


def _find_in(cluster: Cluster, choice: Choice, seconds: float, hooks: Hooks, *, prove: bool) -> Found:
    """With `prove`, a named pod is read here, so that a dead cluster takes no turn from a live one."""
    found, deadline = Found(), Deadline.after(seconds, hooks.cancellation)
    try:
        client = connect(cluster, hooks.notify)
    except SafedebugError as error:
        return Found([], [PodOutcome(cluster.context or "", cluster.namespace or "", None, error=error)])
    for reference in choice.references or (None,):
        try:
            if reference is None:
                found.subjects += targets.selected(client, choice.selector, deadline, hooks.notify)
            elif prove and reference.kind is POD:
                found.subjects.append(Subject.of(client, targets.one_pod(client, reference, deadline, hooks.notify)))
            else:
                found.subjects += targets.subjects_of(client, reference, deadline, hooks.notify, every=choice.every)
        except SafedebugError as error:
            name = reference.name if reference and reference.kind is POD else None
            found.failures.append(PodOutcome(client.context, client.namespace, name, error=error))
    found.subjects = list({(each.namespace, each.name, each.is_node): each for each in found.subjects}.values())
    return found


def for_each(
    subjects: Iterable[Subject],
    work: Callable[[Subject], PodOutcome],
    parallel: int,
    hooks: Hooks,
    on_outcome: Callable[[PodOutcome, bool], None],
) -> None:
    """`subjects` may arrive slowly. Once cancelled, no new pod is started, and `on_outcome` is told False."""
    waiting: queue.SimpleQueue[Subject | None] = queue.SimpleQueue()

    def serve() -> None:
        while subject := waiting.get():
            if hooks.cancellation.cancelled:
                error = Cancelled("Interrupted before its turn.")
                on_outcome(PodOutcome(subject.context, subject.namespace, subject.name, error=error), False)
            else:
                on_outcome(work(subject), True)

    workers: list[Future[None]] = []
    try:
        for subject in subjects:
            waiting.put(subject)
            if len(workers) < parallel:
                workers.append(in_background(serve))
    finally:
        for _ in workers:
            waiting.put(None)
        for worker in workers:
            worker.result()
