"""What a debug session costs the pod and the API server, and what a large `list` costs us."""

import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from bench.rig import Rig, memory_row, row, timed
from tests.support.pods import LivePod, idler

IDLE_SECONDS = 30
LISTED_PODS = 5000
_REQUEST = re.compile(r"^ *[0-9.]+ (?:GET|POST|PATCH|DELETE) ", re.MULTILINE)
# Every process in the debug container's mount namespace but this probe: kB resident, and nanoseconds on a core.
_PROBE = """for p in /proc/[0-9]*; do
  if [ "$p" != /proc/$$ ] && [ "$p/ns/mnt" -ef /proc/$$/ns/mnt ]; then
    while read -r key value _; do [ "$key" != Pss: ] || kb=$value; done <"$p/smaps_rollup"
    read -r ns _ <"$p/schedstat"
    echo "$kb $ns"
  fi
done"""


def idle(rig: Rig) -> None:
    first, second = rig.pods(2)
    count = len(_REQUEST.findall(rig.kubectl("safedebug", first, "-v1", "--", "true")))
    row("API requests, one command", "", "", str(count), "", None)

    log = rig.folder / "requests"
    command = ["kubectl", "safedebug", second, "-c", "idle", "-v1", "-i"]
    with log.open("wb") as file, subprocess.Popen(command, env=rig.environment, stdin=subprocess.PIPE, stderr=file):

        def sample() -> tuple[int, int, int]:
            lines = rig.kubectl("exec", second, "-c", "idle", "--", "sh", "-c", _PROBE).splitlines()
            kilobytes, nanoseconds = (sum(map(int, column)) for column in zip(*map(str.split, lines), strict=True))
            return kilobytes * 1024, nanoseconds, len(_REQUEST.findall(log.read_text()))

        time.sleep(5)
        before = sample()
        time.sleep(IDLE_SECONDS)
        after = sample()
    share, more = (after[1] - before[1]) / IDLE_SECONDS / 1e7, after[2] - before[2]
    row(f"API requests in {IDLE_SECONDS} idle seconds", "", "", str(more), "0", more == 0)
    memory_row("An idle shell and its keeper, in the pod", after[0], 5)
    row("Their share of a core", "", "", f"{share:.3f}%", "< 0.5%", share < 0.5)


def large_list(rig: Rig) -> None:
    def create(number: int) -> None:
        # No scheduler has this name, so the pods cost the node nothing.
        env = [{"name": f"SETTING_{each}", "value": "x" * 40} for each in range(30)]
        pod = LivePod.create(
            rig.cluster, rig.namespace, f"p{number}", container={"env": env}, schedulerName="none", wait=False
        )
        if number % 100 == 99:
            pod.append(idler("theirs"))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(create, range(LISTED_PODS)))
    time.sleep(10)
    outputs = []
    seconds = timed(lambda: outputs.append(rig.kubectl("safedebug", "list")))
    found = outputs[0].count("(not ours)")
    row(
        f"`list` over {LISTED_PODS:,} pods",
        f"{seconds:.3g} s",
        "",
        f"{found} found",
        str(LISTED_PODS // 100),
        found == LISTED_PODS // 100,
    )
    memory_row("Its peak memory", rig.peak, 100)
    # One request for all of them would time out.
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda number: LivePod(rig.cluster, rig.namespace, f"p{number}").delete(), range(LISTED_PODS)))
