"""Carrying out a Request: on each of its pods, a bounded number at a time. One that fails blocks no other."""

import importlib
import itertools
import os
import queue
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, as_completed, wait
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from urllib.parse import quote

from kubectl_safedebug.base.concurrency import Cleanup, Deadline, in_background
from kubectl_safedebug.base.errors import Cancelled, SafedebugError, as_ours
from kubectl_safedebug.kube.client import CONNECTIONS_FOR_A_RUN, Client, connect
from kubectl_safedebug.launch.chosen_pod import ChosenPod
from kubectl_safedebug.model.events import Fact, Hooks, PodProgress, PodsFound, ignore
from kubectl_safedebug.model.outcome import Outcome
from kubectl_safedebug.model.references import POD
from kubectl_safedebug.model.request import Cluster, Request
from kubectl_safedebug.operations.targets import resolve
from kubectl_safedebug.waiting.vigil import Vigil

if TYPE_CHECKING:
    from kubectl_safedebug.session.session import Session

T = TypeVar("T")
Work = Callable[["Session"], T]
Choose = Callable[[list[str]], Iterable[str]]

_ANSWER_SECONDS = 15
"""When every cluster must answer before any pod can start, a dead one delays the others by no more than this."""

_MOST_SPARES = 16
_MOST_PREPARED_PODS = 10
_CONNECTIONS_FOR_ANOTHER_POD = 3
"""One reads the pod, and two try exec and attach."""


def carry_out(request: Request, work: Work[T] | None, hooks: Hooks, choose: Choose | None) -> list[Outcome[T]]:
    """`choose` is given the names of all pods that were found, and returns those to go on with."""
    with Cleanup() as cleanup:
        run = _Run(request, work, cleanup.enter_context(hooks.guarded()), cleanup.enter_context(Cleanup()))
        cleanup.push(run.await_threads)
        run.start(choose)
    run.conclude()
    return sorted(run.outcomes, key=lambda each: (each.context, each.namespace, each.pod or ""))


class _Run(Generic[T]):
    def __init__(self, request: Request, work: Work[T] | None, hooks: Hooks, clients: Cleanup) -> None:
        self._request, self._work, self._hooks, self._clients = request, work, hooks, clients
        # A terminal takes one pod, however that was picked.
        self._many = request.many and (request.dry_run or not request.tty)
        self._folder = request.collect_to or f"safedebug-pods-{os.urandom(3).hex()}"
        self._waiting: queue.SimpleQueue[ChosenPod | None] = queue.SimpleQueue()
        self._slots = threading.Semaphore(request.parallel)
        self._threads: list[Future[Any]] = []
        self._consent_lock = threading.Lock()
        self._consents: dict[str, bool] = {}
        self._vigil = Vigil(request) if request.when and not request.dry_run else None
        self._connected: list[Client] = []
        self._known: set[tuple[str, str, str, str | None]] = set()
        self.outcomes: list[Outcome[T]] = []

    def start(self, choose: Choose | None) -> None:
        """Pods are taken up as soon as their cluster has answered."""
        several = choose and len(self._request.clusters) > 1
        seconds = min(self._request.timeout, _ANSWER_SECONDS) if several else self._request.timeout
        self._threads += [in_background(partial(self._find, each, seconds)) for each in self._request.clusters]
        found: Iterable[ChosenPod] = (chosen for answer in as_completed(self._threads) for chosen in answer.result())
        if choose and (found := list(found)):
            wanted = set(choose([each.label for each in found]))
            found = [each for each in found if each.label in wanted]
        if self._vigil:
            return self._wait(self._vigil, found)
        for number, chosen in enumerate(found):
            self._waiting.put(chosen)
            # For each pod in a slot, one more may still be confirming its stop.
            if number < self._request.parallel * 2:
                self._threads.append(in_background(self._serve))

    def conclude(self) -> None:
        """Over many pods: the one error of a wait in vain, and the page that compares them."""
        if self._many and self._vigil and (error := self._vigil.disappointment()):
            self._finish(Outcome(self.outcomes[0].context, self.outcomes[0].namespace, None, error=error), self._hooks)
        pods = [each for each in self.outcomes if each.pod]
        if self._many and any(file.remote == "summary.md" for each in pods for file in each.files[-100:]):
            from kubectl_safedebug.recipes import summary

            folder = Path(self._folder).expanduser()
            self._hooks.notify(
                Fact(f"Saved {summary.save(folder, summary.NAME, summary.overview(pods, folder)).local}.")
            )

    def _wait(self, vigil: Vigil, found: Iterable[ChosenPod]) -> None:
        """All pods are watched at once. Only their start is limited by --parallel."""
        from kubectl_safedebug.waiting.lookout import signal_newcomers

        self._clients.enter_context(vigil.deadline.cancellation.following(self._hooks.cancellation))
        self._clients.callback(vigil.deadline.cancellation.cancel)
        waiters, news = [self._take_up(each) for each in found], threading.Event()
        if not self._request.follows_pods:
            return
        for client in self._connected:
            for namespace in {each.namespace or client.namespace for each in self._request.targets} or {
                client.namespace
            }:
                in_background(partial(signal_newcomers, client, namespace, news, vigil.deadline))
        while not vigil.is_over:
            unwatched = all(each.done() for each in waiters)
            # A mistake ends the wait at once. Pods that have merely left may yet get successors.
            if unwatched and all(each.error for each in self.outcomes[-1:]):
                return
            every = self._request.all or self._request.selector
            if vigil.deadline.cancellation.wait(0.5) or not (news.is_set() and (every or unwatched)):
                continue
            news.clear()
            waiters += map(self._take_up, self._newcomers(vigil.deadline.within(self._request.timeout)))

    def _newcomers(self, deadline: Deadline) -> Iterator[ChosenPod]:
        for client, target in itertools.product(self._connected, self._request.targets or (None,)):
            with suppress(SafedebugError):
                for each in resolve(client, self._request, target, deadline, ignore):
                    if (each.context, each.namespace, each.name, each.uid) not in self._known:
                        self._hooks.notify(PodsFound(1))
                        yield each._replace(label=self._name(each.context, each.name))

    def _take_up(self, chosen: ChosenPod) -> Future[None]:
        def in_its_turn() -> None:
            with ExitStack() as slot:
                slot.enter_context(self._slots)
                self._debug(chosen, slot.close)

        self._known.add((chosen.context, chosen.namespace, chosen.name, chosen.uid))
        self._threads.append(waiter := in_background(in_its_turn))
        return waiter

    def await_threads(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Whatever stops this thread or one of those stops them all, and they clean up first."""
        for _ in self._threads:
            self._waiting.put(None)
        try:
            for thread in () if error else as_completed(self._threads):
                thread.result()
        except BaseException as caught:
            error = caught
            raise
        finally:
            if error:
                self._hooks.cancellation.by_keyboard |= isinstance(error, KeyboardInterrupt)
                self._hooks.cancellation.cancel()
                wait(self._threads)

    def _find(self, cluster: Cluster, seconds: float) -> list[ChosenPod]:
        request, hooks = self._request, self._hooks.about(self._name(cluster.context or "", None))
        deadline, found = Deadline.after(seconds, hooks.cancellation), list[ChosenPod]()
        try:
            client = self._clients.enter_context(connect(cluster, hooks.notify))
        except SafedebugError as error:
            self._finish(Outcome(cluster.context or "", cluster.namespace or "", None, error=error), hooks)
            return []
        self._connected.append(client)
        client.transport.prepare(self._first_connections())
        # Most of the engine loads here, while those connections are made.
        importlib.import_module("kubectl_safedebug.session.session")
        for target in request.targets or (None,):
            try:
                found += resolve(client, request, target, deadline, hooks.notify)
            except SafedebugError as error:
                name = target.name if target and target.kind is POD else None
                about = self._hooks.about(self._name(client.context, name)) if self._many and name else hooks
                self._finish(Outcome(client.context, client.namespace, name, error=error), about)
        found = list({(each.namespace, each.name, each.is_node): each for each in found}.values())
        client.transport.spares = max(client.transport.spares, min(len(found), request.parallel, _MOST_SPARES))
        hooks.notify(PodsFound(len(found), {each.name: each.state for each in found if each.state}))
        namesakes = Counter(each.name for each in found)
        return [
            each._replace(label=self._name(each.context, each.full_name if namesakes[each.name] > 1 else each.name))
            for each in found
        ]

    def _first_connections(self) -> int:
        """For one cluster. The first pods all begin their checks at once, and none should wait for a handshake."""
        request = self._request
        expected = request.parallel if request.selector or request.all else len(request.targets)
        pods = min(expected, request.parallel // len(request.clusters), _MOST_PREPARED_PODS) if self._many else 1
        return CONNECTIONS_FOR_A_RUN + _CONNECTIONS_FOR_ANOTHER_POD * max(pods - 1, 0)

    def _serve(self) -> None:
        while True:
            with ExitStack() as slot:
                slot.enter_context(self._slots)
                if not (chosen := self._waiting.get()):
                    return
                unstarted: Outcome[T] = Outcome(chosen.context, chosen.namespace, chosen.name)
                if self._hooks.cancellation.cancelled:
                    interrupted = replace(unstarted, error=Cancelled("Interrupted before its turn."))
                    self._finish(interrupted, self._hooks_for(chosen))
                elif self._request.dry_run:
                    self._finish(self._dry_run(chosen, unstarted), self._hooks_for(chosen))
                else:
                    self._debug(chosen, slot.close)

    def _dry_run(self, chosen: ChosenPod, outcome: Outcome[Any]) -> Outcome[T]:
        from kubectl_safedebug.operations.dry_run import dry_run

        try:
            plan = dry_run(chosen, self._request, self._hooks_for(chosen))
        except Exception as error:
            return replace(outcome, error=as_ours(error))
        return replace(outcome, value=plan, budget=plan.budget)

    def _debug(self, chosen: ChosenPod, free_slot: Callable[[], object]) -> None:
        from kubectl_safedebug.session.session import Session

        request, hooks = self._request, self._hooks_for(chosen)
        if self._many:
            folder = os.path.join(self._folder, _folder_name(chosen.context), chosen.namespace, chosen.name)
            request = request._replace(collect_to=folder)
        session = Session(chosen, request, hooks, self._label(chosen), free_slot)
        outcome, waiter = session.outcome, None
        if self._vigil:
            from kubectl_safedebug.waiting.waiter import Waiter

            outcome = (waiter := Waiter(chosen, request, hooks, self._label(chosen), self._vigil, free_slot)).outcome
        value: T | None = None
        error: Exception | None = None

        def so_far() -> Outcome[T]:
            return replace(outcome(), error=error) if waiter else replace(outcome(), value=value, error=error)

        hooks.notify(PodProgress(so_far, finished=False))
        try:
            if waiter and self._vigil:
                waiter.run(self._work)
                error = None if self._many else self._vigil.disappointment()
            elif self._work or chosen.is_node or not request.only_evidence:
                with session:
                    value = self._work(session) if self._work else None
            else:
                session.close()
        except Exception as caught:
            error = caught
        self.outcomes.append(so_far())
        hooks.notify(PodProgress(so_far, finished=True))

    def _finish(self, outcome: Outcome[T], hooks: Hooks) -> None:
        self.outcomes.append(outcome)
        hooks.notify(PodProgress(lambda: outcome, finished=True))

    def _hooks_for(self, chosen: ChosenPod) -> Hooks:
        hooks = self._hooks.about(self._label(chosen))
        return replace(hooks, consent=partial(self._consent, chosen)) if self._many and hooks.consent else hooks

    def _consent(self, chosen: ChosenPod, harm: str) -> bool:
        """One answer serves every pod with the same harm."""
        kind, ask = harm.replace(chosen.name, ""), self._hooks.consent
        with self._consent_lock:
            if kind not in self._consents:
                self._consents[kind] = bool(ask and ask(f"{harm} Your answer holds for all such pods."))
            return self._consents[kind]

    def _name(self, context: str, pod: str | None) -> str:
        return "/".join(filter(None, [context if len(self._request.clusters) > 1 else "", pod]))

    def _label(self, chosen: ChosenPod) -> str:
        return chosen.label if self._many else ""


def _folder_name(context: str) -> str:
    name = quote(context or "-", safe="")
    return name if name.strip(".") else name.replace(".", "%2E")
