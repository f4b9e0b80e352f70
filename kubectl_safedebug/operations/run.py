"""Carrying out a Request: on each of its pods, a bounded number at a time. One that fails blocks no other."""

import importlib
import os
import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, as_completed, wait
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from urllib.parse import quote

from kubectl_safedebug.base.background import in_background
from kubectl_safedebug.base.cleanup import Cleanup
from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import Cancelled, SafedebugError, as_ours
from kubectl_safedebug.kube.client import CONNECTIONS_FOR_A_RUN, connect
from kubectl_safedebug.launch.chosen_pod import ChosenPod
from kubectl_safedebug.model.events import PodProgress, PodsFound
from kubectl_safedebug.model.hooks import Hooks
from kubectl_safedebug.model.outcome import Outcome
from kubectl_safedebug.model.references import POD
from kubectl_safedebug.model.request import Cluster, Request
from kubectl_safedebug.operations.targets import resolve

if TYPE_CHECKING:
    from kubectl_safedebug.session.session import Session

T = TypeVar("T")
Work = Callable[["Session"], T]
Choose = Callable[[list[str]], Iterable[str]]

_ANSWER_SECONDS = 15
"""When every cluster must answer before any pod can start, a dead one delays the others by no more than this."""


def carry_out(request: Request, work: Work[T] | None, hooks: Hooks, choose: Choose | None) -> list[Outcome[T]]:
    """`choose` is given the names of all pods that were found, and returns those to go on with."""
    with Cleanup() as cleanup:
        run = _Run(request, work, cleanup.enter_context(hooks.guarded()), cleanup.enter_context(Cleanup()))
        cleanup.push(run.await_threads)
        run.start(choose)
    return sorted(run.outcomes, key=lambda each: (each.context, each.namespace, each.pod or ""))


class _Run(Generic[T]):
    def __init__(self, request: Request, work: Work[T] | None, hooks: Hooks, clients: Cleanup) -> None:
        self._request, self._work, self._hooks, self._clients = request, work, hooks, clients
        # A terminal takes one pod, however that was picked.
        self._many = request.many and (request.dry_run or not request.tty)
        self._folder = request.collect_to or f"safedebug-pods-{os.urandom(3).hex()}"
        self._waiting: queue.SimpleQueue[ChosenPod | None] = queue.SimpleQueue()
        self._threads: list[Future[Any]] = []
        self._consent_lock = threading.Lock()
        self._consents: dict[str, bool] = {}
        self.outcomes: list[Outcome[T]] = []

    def start(self, choose: Choose | None) -> None:
        """Pods are taken up as soon as their cluster has answered."""
        several = choose and len(self._request.clusters) > 1
        seconds = min(self._request.timeout, _ANSWER_SECONDS) if several else self._request.timeout
        self._threads += [in_background(partial(self._find, each, seconds)) for each in self._request.clusters]
        found: Iterable[ChosenPod] = (chosen for answer in as_completed(self._threads) for chosen in answer.result())
        if choose and (found := list(found)):
            wanted = set(choose([self._name(each.context, each.name) for each in found]))
            found = [each for each in found if self._name(each.context, each.name) in wanted]
        for number, chosen in enumerate(found):
            self._waiting.put(chosen)
            if number < self._request.parallel:
                self._threads.append(in_background(self._serve))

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
            self._finish(Outcome(cluster.context or "", cluster.namespace or "", None, error=error))
            return []
        client.transport.prepare(CONNECTIONS_FOR_A_RUN)
        # Most of the engine loads here, while those connections are made.
        importlib.import_module("kubectl_safedebug.session.session")
        for target in request.targets or (None,):
            try:
                found += resolve(client, request, target, deadline, hooks.notify)
            except SafedebugError as error:
                name = target.name if target and target.kind is POD else None
                self._finish(Outcome(client.context, client.namespace, name, error=error))
        distinct = {(each.namespace, each.name, each.is_node): each for each in found}
        hooks.notify(PodsFound(len(distinct), {each.name: each.state for each in found if each.state}))
        return list(distinct.values())

    def _serve(self) -> None:
        while chosen := self._waiting.get():
            unstarted: Outcome[T] = Outcome(chosen.context, chosen.namespace, chosen.name)
            if self._hooks.cancellation.cancelled:
                self._finish(replace(unstarted, error=Cancelled("Interrupted before its turn.")))
            elif self._request.dry_run:
                self._finish(self._dry_run(chosen, unstarted))
            else:
                self._debug(chosen)

    def _dry_run(self, chosen: ChosenPod, outcome: Outcome[Any]) -> Outcome[T]:
        from kubectl_safedebug.operations.dry_run import dry_run

        try:
            plan = dry_run(chosen, self._request, self._hooks_for(chosen))
        except Exception as error:
            return replace(outcome, error=as_ours(error))
        return replace(outcome, value=plan, budget=plan.budget)

    def _debug(self, chosen: ChosenPod) -> None:
        from kubectl_safedebug.session.session import Session

        request, hooks = self._request, self._hooks_for(chosen)
        if self._many:
            folder = os.path.join(self._folder, _folder_name(chosen.context), chosen.namespace, chosen.name)
            request = request._replace(collect_to=folder)
        session = Session(chosen, request, hooks, self._label(chosen.context, chosen.name))
        value: T | None = None
        error: Exception | None = None

        def so_far() -> Outcome[T]:
            return replace(session.outcome(), value=value, error=error)

        hooks.notify(PodProgress(so_far, finished=False))
        try:
            if self._work or chosen.is_node or not request.only_evidence:
                with session:
                    value = self._work(session) if self._work else None
            else:
                session.close()
        except Exception as caught:
            error = caught
        self.outcomes.append(so_far())
        hooks.notify(PodProgress(so_far, finished=True))

    def _finish(self, outcome: Outcome[T]) -> None:
        self.outcomes.append(outcome)
        self._hooks.about(self._label(outcome.context, outcome.pod)).notify(PodProgress(lambda: outcome, finished=True))

    def _hooks_for(self, chosen: ChosenPod) -> Hooks:
        hooks = self._hooks.about(self._label(chosen.context, chosen.name))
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

    def _label(self, context: str, pod: str | None) -> str:
        return self._name(context, pod) if self._many or pod is None else ""


def _folder_name(context: str) -> str:
    name = quote(context or "-", safe="")
    return name if name.strip(".") else name.replace(".", "%2E")
