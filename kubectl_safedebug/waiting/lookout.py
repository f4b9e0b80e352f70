"""Following one run of the target: its figures by a command in the pod, its readiness by a watch, and its log.

A namespace is followed too, so that a wait can take up its workload's new pods.
"""

import json
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple

from kubectl_safedebug.base.concurrency import Cancellation, Deadline, backoff, in_background
from kubectl_safedebug.base.errors import ConnectionLost, SafedebugError
from kubectl_safedebug.base.process import STDOUT, load_program
from kubectl_safedebug.base.text import timestamp
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client, resource_path
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.kube.pod_watch import PodWatch
from kubectl_safedebug.kube.transport import Request
from kubectl_safedebug.model.conditions import MEASURED, Condition
from kubectl_safedebug.model.events import Change, Waiting
from kubectl_safedebug.model.outcome import Trigger
from kubectl_safedebug.plan.status.failures import STATUS_LAG
from kubectl_safedebug.recipes.place import Containers, Shell
from kubectl_safedebug.recipes.target.tools import with_libraries
from kubectl_safedebug.scripting.step_output import Pattern
from kubectl_safedebug.waiting.readiness import Readiness
from kubectl_safedebug.waiting.samples import History, Sample, Verdicts, judging

QUIET_SECONDS = 120
"""A watch or a log that is silent for so long is opened anew."""
_STALE_SECONDS = 8
_LONGEST_LINE = 16384
_ONLY_METADATA = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1, application/json"}
_PAUSE_SECONDS = 5


class _Held(NamedTuple):
    moment: float
    value: float | None = None
    uptime: float = 0
    """By which a verdict is known when the judge repeats it."""


class Lookout:
    def __init__(
        self,
        client: Client,
        place: Containers,
        watch: PodWatch,
        conditions: Sequence[Condition],
        history: History,
        lease: float,
        starting: Deadline,
        announcement: Change,
    ) -> None:
        """`announcement` is made once the judge is known, since only from then on is nothing missed."""
        self._client, self._place, self._watch, self._conditions = client, place, watch, conditions
        self._lease, self._heard = lease, time.monotonic()
        self._history, self._life, self._news = history, Cancellation(), threading.Event()
        self._measured = [each for each in conditions if each.figure in MEASURED]
        self._held: dict[Condition, _Held] = {}
        """When each condition last began to hold."""
        self._spent: dict[Condition, _Held] | None = None
        watch.states.clear()
        self._readiness = Readiness(watch.latest, place.target.name or "", conditions, place.notify)
        history.begin_run()
        self._unsaid = [announcement]
        followers: list[Callable[[], None]] = [self._sample]
        if any(each.pattern for each in conditions):
            newest = place.target_log({"timestamps": "true", "tailLines": "1"}, starting)
            followers.append(partial(self._follow_log, newest.partition(b" ")[0]))
        self._followers = [in_background(each) for each in followers]

    def close(self) -> None:
        self._life.cancel()
        for each in self._followers:
            each.exception()

    def next(self, deadline: Deadline, check: Callable[[], object]) -> Trigger | None:
        """Waits until a condition begins to hold, or the wait is over. `check` is called at each look."""
        self._judge_readiness(deadline)
        # What began during the last work may be that work's own doing.
        self._spent = {} if self._spent is None else self._held.copy()
        while not (deadline.expired or deadline.cancellation.cancelled):
            check()
            self._watch.wait(0, Deadline())
            for follower in self._followers:
                if follower.done():
                    follower.result()
            self._news.clear()
            self._judge_readiness(deadline)
            if fresh := self._held.copy().items() - self._spent.items():
                condition, (moment, value, _) = min(fresh, key=lambda each: (each[1].moment, each[0].text))
                late = timestamp(time.time()) if time.time() - moment > _STALE_SECONDS else None
                return Trigger(condition.text, value, timestamp(moment), late)
            self._place.notify(Waiting(*self._distance()))
            self._news.wait(deadline.remaining(0.5))
        return None

    def _judge_readiness(self, deadline: Deadline) -> None:
        def is_current() -> bool:
            with suppress(ConnectionLost):
                pod = pods.reread(self._client, self._readiness.pod, deadline.within(_PAUSE_SECONDS), retry=False)
                return pod is not None and pod.version == self._readiness.pod.version
            return False

        while self._watch.states:
            self._readiness.see(self._watch.states.popleft())
        self._readiness.judge_present(is_current)
        self._held |= {condition: _Held(moment) for condition, moment in self._readiness.held.items()}

    def _distance(self) -> tuple[str, float | None]:
        """In words, and as the share of the way that the nearest condition has come."""
        if time.monotonic() - self._heard > _STALE_SECONDS:
            return "no word from the pod", None
        words, shares = [], []
        for each in self._conditions:
            if each not in self._measured or not (reading := self._history.reading(each)):
                readiness = "unready" if self._readiness.unready_since else "ready"
                words.append(readiness if each.figure == "unready" else f"no {each.text}")
                continue
            now, before, threshold = reading
            trend = "steady" if abs(now - before) <= threshold / 100 else "rising" if now > before else "falling"
            above = "above (until that ends)" if each in self._held else "above"
            left = f"{each.shown(threshold - now)} to go" if now <= threshold else above
            words.append(f"{each.figure} {each.shown(now)}, {trend}, {left}")
            shares.append(min(now / (threshold or 1), 1))
        return "; ".join(words), max(shares, default=None)

    def _sample(self) -> None:
        """The first command is the judge, which is left running when its stream is cut. Later ones listen to it."""
        shell = with_libraries(Shell(), ["samples"], self._place).plus(load_program(__package__, "judge.sh"))
        judge = 0
        with ExitStack() as until_the_end:
            for life in self._attempts():
                words = shell.words(f"listen_again {judge}" if judge else judging(self._measured))
                # After an outage longer than the lease there is no container to come back to.
                process = self._place.container("debug").start(words, life.within(self._lease), stdin=True)
                with suppress(ConnectionLost), ExitStack() as attempt:
                    attempt.callback(process.close)
                    output = (data for channel, data in iter(partial(process.read, life), None) if channel == STDOUT)
                    for line in _line_starts(output):
                        if (speaker := self._hear(line)) and not judge:
                            judge = speaker
                            until_the_end.push(attempt.pop_all())
                    self._place.target_end(life.within(STATUS_LAG))
                    raise SafedebugError(
                        "target-unreadable", "The target's figures can no longer be read.", "Run it again."
                    )

    def _hear(self, line: bytes) -> int | None:
        """Returns the judge's PID, if the line has it."""
        if sample := Sample.parse(line):
            self._history.add(sample)
        if verdicts := Verdicts.parse(line, self._measured):
            while self._unsaid:
                self._place.notify(self._unsaid.pop())
            for condition, (uptime, value) in verdicts.held.items():
                if condition not in self._held or self._held[condition].uptime != uptime:
                    self._held[condition] = _Held(self._history.moment(uptime), value, uptime)
        self._heard = time.monotonic()
        self._news.set()
        return verdicts.judge if verdicts else None

    def _follow_log(self, seen: bytes) -> None:
        """Times are the node's own. They also tell which lines have come before, after a cut or a rotation."""
        pod, name, *_ = self._place.target
        patterns = {each: Pattern(each.pattern) for each in self._conditions if each.pattern}
        for life in self._attempts():
            query = {"follow": "true", "timestamps": "true"}
            query |= {"sinceTime": seen.decode(errors="replace")} if seen else {}
            request, before = pods.log_request(pod, name or "", query), seen
            try:
                for line in _line_starts(self._client.transport.pieces(request, life, QUIET_SECONDS)):
                    life.raise_if_cancelled()
                    stamp, _, text = line.partition(b" ")
                    if stamp[:1].isdigit() and stamp > before:
                        seen, words = stamp, text.decode(errors="replace")
                        for each in (each for each, pattern in patterns.items() if pattern.search(words)):
                            self._held[each] = _Held(datetime.fromisoformat(stamp.decode()).timestamp())
                            self._news.set()
            except (ConnectionLost, ApiError) as error:
                if getattr(error, "status", 0) == 403:
                    raise

    def _attempts(self) -> Iterator[Deadline]:
        life, pauses = Deadline(cancellation=self._life), backoff(0.1, 1)
        while True:
            yield life
            life.sleep(next(pauses))


def _line_starts(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """A line may have any length, so only its start is kept."""
    rest = b""
    for piece in pieces:
        *lines, rest = (line[:_LONGEST_LINE] for line in (rest + piece).split(b"\n"))
        yield from lines


def signal_newcomers(client: Client, namespace: str, news: threading.Event, deadline: Deadline) -> None:
    """Until the deadline. Where there is no watch to be had, there may be news after each pause."""
    query = {"watch": "true", "resourceVersion": "0", "allowWatchBookmarks": "true"}
    request = Request("GET", resource_path("pods", namespace), query, headers=_ONLY_METADATA)
    while not deadline.expired:
        with suppress(ConnectionLost, ApiError, ValueError):
            for line in client.transport.lines(request, deadline, QUIET_SECONDS):
                if json.loads(line).get("type") == "ADDED":
                    news.set()
        deadline.sleep(_PAUSE_SECONDS)
        news.set()
