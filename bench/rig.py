"""Running both sides, timing them in turns, and printing a row."""

import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.distance import far_away
from tests.support.cluster import RealCluster, images, unique
from tests.support.pods import LivePod
from tests.support.waiting import wait_until

MB = 10**6
ROUND_TRIP = 0.15


class Rig:
    def __init__(self, cluster: RealCluster, namespace: str, folder: Path, runs: int | None = None) -> None:
        self.cluster, self.namespace, self.folder = cluster, namespace, folder
        self.runs = runs
        """In place of a group's own number."""
        self.far = False
        self.last_cpu = 0.0
        self.peak = 0
        """The most memory that one of our runs has held, in bytes."""
        self.environment = os.environ | {
            "KUBECONFIG": str(cluster.write_kubeconfig(namespace=namespace)),
            "KUBECACHEDIR": str(folder / "cache"),
            "XDG_CONFIG_HOME": str(folder / "config"),
            "KUBECTL_SAFEDEBUG_IMAGE": images.busybox,
        }

    @contextmanager
    def at_distance(self, round_trip: float = ROUND_TRIP, bits_per_second: float = 0) -> Iterator[None]:
        """Both sides go through a relay that delays them."""
        nearby = self.environment
        with far_away(self.cluster.server, round_trip, bits_per_second) as server:
            kubeconfig = self.cluster.write_kubeconfig(namespace=self.namespace, server=server)
            self.environment, self.far = nearby | {"KUBECONFIG": str(kubeconfig)}, True
            try:
                # kubectl keeps what it discovers of a server, and its first run there is not the usual one.
                self.kubectl("get", "pods")
                yield
            finally:
                self.environment, self.far = nearby, False

    def named(self, work: str) -> str:
        return f"{work}, at {ROUND_TRIP * 1000:.0f} ms" if self.far else work

    def pods(self, count: int, **labels: str) -> list[str]:
        made = [
            LivePod.create(self.cluster, self.namespace, metadata={"labels": labels}, wait=False) for _ in range(count)
        ]
        return [pod.wait_running().name for pod in made]

    def await_no_pods(self) -> None:
        path = f"/api/v1/namespaces/{self.namespace}/pods?limit=1"
        wait_until(lambda: not self.cluster.get(path)["items"], "the pods to go", 600)

    def kubectl(self, *words: object, code: int | None = 0, stdout: int | None = None) -> str:
        """What it wrote. A wrong exit code ends the benchmark, since a failure is often quick."""
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                ["kubectl", *map(str, words)],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout or output,
                stderr=output,
            )
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            text = output.read().decode()
        if code not in (None, process.returncode):
            raise SystemExit(f"kubectl {words} exited with {process.returncode}:\n{text}")
        self.last_cpu = usage.ru_utime + usage.ru_stime
        if words[0] == "safedebug":
            self.peak = max(self.peak, usage.ru_maxrss * 1024)
        return text

    def recipe(self, pod: str) -> str:
        """The only way to a true exit code with kubectl. It leaves its container running, whose name is returned."""
        name = unique("recipe")
        self.kubectl(*debug_words(pod, name), "--", "sleep", "60")
        running = f'--for=jsonpath={{.status.ephemeralContainerStatuses[?(@.name=="{name}")].state.running.startedAt}}'
        self.kubectl("wait", running, f"pod/{pod}", "--timeout=120s")
        self.kubectl("exec", pod, "-c", name, "--", "echo", "hi")
        return name


def debug_words(pod: str, name: str) -> list[str]:
    return ["debug", pod, "-c", name, "--image", images.busybox, "--profile=general", "--target=app"]


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_turns(
    rounds: int, *sides: Callable[[], object], rest: float = 1.5, before: Callable[[], object] = int
) -> list[float]:
    """Each side's median. They take turns to go first, and a random pause keeps them out of step with the kubelet."""
    times: list[list[float]] = [[] for _ in sides]
    for number in range(rounds):
        for index in sorted(range(len(sides)), reverse=bool(number % 2)):
            before()
            time.sleep(rest and rest + random.random())
            times[index].append(timed(sides[index]))
    return [statistics.median(each) for each in times]


def ratio_row(work: str, ours: float, baseline: str, theirs: float, limit: float | None) -> None:
    target, met = ("", None) if limit is None else (f"≤ {limit}", ours / theirs <= limit)
    row(work, f"{ours:.3g} s", f"{baseline}: {theirs:.3g} s", f"{ours / theirs:.2f}", target, met)


def memory_row(work: str, used: float, limit: int) -> None:
    row(work, "", "", f"{used / MB:.3g} MB", f"< {limit} MB", used < limit * MB)


def row(work: str, ours: str, theirs: str, result: str, target: str, met: bool | None) -> None:
    verdict = {True: "met", False: "**missed**", None: ""}[met]
    print(f"| {work} | {ours} | {theirs} | {result} | {target} | {verdict} |", flush=True)
