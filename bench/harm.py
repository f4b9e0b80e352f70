"""What each kind of greedy command does to an application, through `kubectl debug` and through us."""

import json
import math
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from bench.rig import Rig
from tests.budget.shops import HARMS, Shop
from tests.support.cluster import images
from tests.support.pods import LivePod
from tests.support.waiting import wait_until

COMMANDS = {"nothing greedy": "true"} | HARMS
"""The first shows what any container costs the application, by being started and stopped under its limits."""
RUNS = 20
BUSY_SECONDS = 3
CALM_SECONDS = 0.7
EVICTION_SECONDS = 25
"""The kubelet adds up storage about every 10 s, from figures that may be as old again."""
_STATUS_LAG = 2
_STORING = ("a full disk", "a flooded log")

# Prints when each request began and how long it took, or -1, until its input ends.
_CLIENT = """
import random, select, socket, sys, time
while not select.select([0], [], [], random.uniform(0.02, 0.08))[0]:
    began = time.time()
    try:
        with socket.create_connection((sys.argv[1], 8080), 2) as server:
            server.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
            took = time.time() - began if server.recv(99) else -1
    except OSError:
        took = -1
    print(began, took)
"""


@dataclass
class Tally:
    runs: int = 0
    restarts: int = 0
    evictions: int = 0
    replies: list[float] = field(default_factory=list)
    """Seconds, or -1 for none."""
    late_replies: list[float] = field(default_factory=list)
    """Those from the last seconds of each run, short of its stop. By then a long command is past its start."""

    def times(self) -> tuple[float, float]:
        """The median and the 95th percentile, in milliseconds."""
        answered = [1000 * each for each in self.replies if each > 0]
        cuts = statistics.quantiles(answered, n=20) if len(answered) > 1 else [math.inf] * 19
        return cuts[9], cuts[18]

    def count(self, shop: Shop) -> None:
        # A restart is counted only once the next run has begun, and the status lags behind that too.
        wait_until(lambda: shop.evicted() or shop.serves(), "the application")
        time.sleep(_STATUS_LAG)
        self.evictions += shop.evicted()
        self.restarts += 0 if shop.evicted() else shop.restarts()
        shop.delete()


class Traffic:
    """A client in a pod of its own, and applications for it to ask."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        idles = {"image": images.python, "command": ["/bin/python3", "-c", "import signal; signal.pause()"]}
        self._client = LivePod.create(rig.cluster, rig.namespace, container=idles)

    def open_shop(self, harm: str) -> Shop:
        # Under the usual limits the CPU budget slows a flood so much that one run would take over a minute.
        disk, cpu = ("20Mi", "1") if harm == "a flooded log" else ("100Mi", "200m")
        return Shop.open(self._rig.cluster, self._rig.namespace, holds=350, memory="512Mi", disk=disk, cpu=cpu)

    @contextmanager
    def asking(self, shop: Shop) -> Iterator[Callable[[Tally, Callable[[], object]], None]]:
        """Yields a function that does some work, and gives a tally the replies from that time."""
        program = ["/bin/python3", "-c", _CLIENT, shop.read()["status"]["podIP"]]
        command = ["kubectl", "exec", "-i", self._client.name, "--", *program]
        # A pipe would fill up in a long series, and hold the client still.
        with (replies := self._rig.folder / "replies").open("wb") as file:
            client = subprocess.Popen(command, env=self._rig.environment, stdin=subprocess.PIPE, stdout=file)
        periods = []

        def during(tally: Tally, work: Callable[[], object]) -> None:
            began = time.time()
            work()
            periods.append((tally, began, time.time()))

        try:
            time.sleep(1)
            yield during
        finally:
            client.communicate()
        for when, took in (map(float, line.split()) for line in replies.read_text().splitlines()):
            for tally, began, ended in periods:
                if began <= when <= ended:
                    tally.replies.append(took)
                    if BUSY_SECONDS - 0.5 >= ended - when >= 0.5:
                        tally.late_replies.append(took)


def harm(rig: Rig) -> None:
    traffic = Traffic(rig)
    print("\n| Command | Through | Runs | Restarts | Evictions | Unanswered | Median | 95th percentile | |")
    print("|---" * 9 + "|")
    for name in COMMANDS:
        ours, calm, theirs = Tally(), Tally(), Tally(runs=1)
        while True:
            shop = through_us(rig, traffic, name, ours, calm)
            if ours.runs == (rig.runs or RUNS):
                break
            ours.count(shop)
        our_end = time.monotonic()
        # Our pod's wait for an eviction passes meanwhile.
        victim = traffic.open_shop(name)
        with traffic.asking(victim) as during:
            during(theirs, partial(victim.kubectl_debug, COMMANDS[name]))
            during(theirs, partial(time.sleep, BUSY_SECONDS + 1))
        for tally, pod, end in ((theirs, victim, time.monotonic()), (ours, shop, our_end)):
            while name in _STORING and time.monotonic() < end + EVICTION_SECONDS and not pod.evicted():
                time.sleep(0.5)
            tally.count(pod)
        harm_row(name, "Not run", calm, None)
        harm_row("", "`kubectl debug`", theirs, calm)
        harm_row("", "Us", ours, calm, judged=True)
        if name == "busy loops":
            harm_row("", "Us, between start and stop", replace(ours, replies=ours.late_replies), calm, judged=True)


def through_us(rig: Rig, traffic: Traffic, name: str, ours: Tally, calm: Tally) -> Shop:
    """Runs on one pod, so that what each leaves adds up, until it is harmed. A container's start and stop count."""
    shop, report, line = traffic.open_shop(name), rig.folder / "report", COMMANDS[name]
    words, expected = ["--", "sh", "-c", line], (125, "over-budget")
    if name == "nothing greedy":
        expected = (0, "")
    elif name == "one large allocation":
        expected = (1, "")
    elif name == "busy loops":
        words, expected = [f"--command-timeout={BUSY_SECONDS}", *words], (124, "command-timeout")
    elif name == "a flooded log":
        words = [f"--sidecar=loud={images.busybox}", f"--sidecar-command=loud={line}", "--", "sleep", "60"]
    with traffic.asking(shop) as during:
        while ours.runs < (rig.runs or RUNS):
            during(calm, partial(time.sleep, CALM_SECONDS))
            during(ours, partial(rig.kubectl, "safedebug", shop.name, "--report", report, *words, code=None))
            ours.runs += 1
            time.sleep(0.3)
            found = json.loads(report.read_text())
            as_expected = (found["exit_code"], (found["error"] or {}).get("code", "")) == expected
            time.sleep(0 if as_expected else _STATUS_LAG)
            if shop.evicted() or shop.restarts():
                break
            if not as_expected:
                raise SystemExit(f"{name} ended with {found['exit_code']}: {found['error']}")
    return shop


def harm_row(command: str, way: str, tally: Tally, calm: Tally | None, *, judged: bool = False) -> None:
    times, verdict = [f"{each:.1f} ms" for each in tally.times()], ""
    if calm:
        ratios = [disturbed / usual for disturbed, usual in zip(tally.times(), calm.times(), strict=True)]
        times = [f"{text} ({ratio:.2f})" for text, ratio in zip(times, ratios, strict=True)]
        met = not (tally.restarts or tally.evictions) and ratios[0] <= 1.5 and ratios[1] <= 2
        verdict = ("met" if met else "**missed**") * judged
    counts = (tally.runs, tally.restarts, tally.evictions) if calm else ("", "", "")
    unanswered = f"{tally.replies.count(-1)} of {len(tally.replies)}"
    print("|", " | ".join(map(str, (command.capitalize(), way, *counts, unanswered, *times, verdict))), "|", flush=True)
