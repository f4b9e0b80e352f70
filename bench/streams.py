"""Moving bytes. Both sides use one container that already runs, so its start is left out."""

import os
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pexpect

from bench.log_text import log_text
from bench.rig import Rig, in_turns, memory_row, ratio_row, row, timed
from tests.support.pods import LivePod

MIB = 2**20
FILL = """head -c 16777216 /dev/urandom >/tmp/seed
for i in $(seq 64); do cat /tmp/seed; done >/tmp/large
head -c 268435456 /tmp/large >/tmp/medium"""
# Noise, so that compressing cannot help.
SCATTER = """mkdir /tmp/small && cd /tmp/small && mkdir $(seq 100)
head -c 7500000 /dev/urandom | base64 -w 999 | head -n 10000 |
  awk '{ name = int((NR + 99) / 100) "/" NR; print >name; close(name) }'
"""
CROWD = """mkdir /tmp/crowd && cd /tmp/crowd && mkdir $(seq 100)
seq 499900 | awk '{ name = NR % 100 + 1 "/a-name-as-long-as-that-of-a-rotated-log." NR; print >name; close(name) }'
"""
"""With their folders, exactly as many as one path may hold."""
LOGS = """cd /tmp && cat seed seed seed >app.log
for i in $(seq 16); do cat seed; done >large.log
mkdir rotated && for i in $(seq 256); do dd if=large.log of=rotated/app.log.$i bs=262144 skip=$i count=1; done
head -c 50331648 /dev/urandom >noise"""
COPY = ["cp", "-c", "held"]


def held_pod(rig: Rig, *scripts: str, **container: object) -> str:
    pod = LivePod.create(rig.cluster, rig.namespace, container=container).name
    rig.kubectl("safedebug", pod, "-c", "held", "--keep", "--", "sh", "-ec", "\n".join(scripts))
    return pod


def compare(
    rig: Rig, work: str, pod: str, ours: list[object], theirs: list[object], limit: float, rounds: int = 7, **turns: Any
) -> None:
    """Our time is what the transfer adds to a `resume` that only runs `true`. The whole command is shown too."""
    resume = ["safedebug", "resume", pod, "--keep", "-q"]
    cpu: dict[int, list[float]] = {0: [], 1: [], 2: []}

    def side(number: int, words: list[object]) -> Callable[[], None]:
        def run() -> None:
            rig.kubectl(*words, stdout=subprocess.DEVNULL)
            cpu[number].append(rig.last_cpu)

        return run

    sides = ([*resume, *ours], [*resume, "--", "true"], theirs)
    whole, bare, baseline = in_turns(rig.runs or rounds, *(side(*each) for each in enumerate(sides)), rest=0.1, **turns)
    name = f"`kubectl {theirs[0]}`"
    ratio_row(work, whole - bare, name, baseline, limit)
    ratio_row("... as a whole command", whole, name, baseline, None)
    ratio_row("... its client's CPU", statistics.median(cpu[0]), name, statistics.median(cpu[2]), None)


def compare_collecting(rig: Rig, work: str, pod: str, path: str, limit: float, rounds: int) -> None:
    out = rig.folder / "out"
    ours = ["--collect", path, "--collect-to", out, "--", "true"]
    # On a slow line `kubectl cp` can end with "unexpected EOF". Retries cost it nothing otherwise.
    theirs = [*COPY, "--retries=5", f"{pod}:{path}", out / "copy"]
    compare(rig, work, pod, ours, theirs, limit, rounds, before=lambda: empty(out))
    empty(out)


def empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    os.sync()


def large_file(rig: Rig) -> None:
    compare_collecting(rig, "Collect 1 GiB", held_pod(rig, FILL), "/tmp/large", 1.0, 5)
    memory_row("... its peak memory", rig.peak, 100)


def small_files(rig: Rig) -> None:
    work = rig.named("Collect 10,000 files of 1 kB")
    compare_collecting(rig, work, held_pod(rig, SCATTER), "/tmp/small", 0.9, 5 if rig.far else 11)


def push(rig: Rig) -> None:
    pod = held_pod(rig, "true")

    def clear() -> None:
        rig.kubectl("exec", pod, "-c", "held", "--", "rm", "-f", "/tmp/pushed")
        os.sync()

    with open(upload := rig.folder / "upload", "wb") as file:
        for _ in range(256):
            file.write(os.urandom(MIB))
    ours, theirs = ["--push", f"{upload}:/tmp/pushed", "--", "true"], [*COPY, upload, f"{pod}:/tmp/pushed"]
    compare(rig, rig.named("Push 256 MiB"), pod, ours, theirs, 0.9, 3 if rig.far else 5, before=clear)
    memory_row("... its peak memory", rig.peak, 100)


def logs(rig: Rig) -> None:
    """The line sets these times, so one round will do. Where nothing is compressed, less shows as much."""
    # gzip looks back 32 KiB, so it gains nothing from the repeats.
    (seed := rig.folder / "seed.log").write_bytes(log_text(16 * MIB))
    free, limited = held_pod(rig, "true"), held_pod(rig, "true", resources={"limits": {"cpu": "200m"}})
    for pod in (free, limited):
        rig.kubectl(*COPY, seed, f"{pod}:/tmp/seed")
        rig.kubectl("exec", pod, "-c", "held", "--", "sh", "-ec", LOGS if pod == free else LOGS.splitlines()[0])
    with rig.at_distance(bits_per_second=50e6):
        for work, pod, path, limit in (
            ("256 MiB of log text", free, "/tmp/large.log", 0.35),
            ("64 MiB of it in 256 files", free, "/tmp/rotated", 0.5),
            ("48 MiB of it under a CPU limit of 200m", limited, "/tmp/app.log", 1.0),
            ("48 MiB that does not compress", free, "/tmp/noise", 1.0),
        ):
            compare_collecting(rig, f"{rig.named(work)} and 50 Mbit/s", pod, path, limit, 1)
    memory_row("Peak memory, any of these", rig.peak, 100)


def most_files(rig: Rig) -> None:
    pod, out = held_pod(rig, CROWD), rig.folder / "out"
    words = ["--collect=/tmp/crowd", "--collect-to", out, "--evidence", "--report", rig.folder / "report.json"]
    said = rig.kubectl("safedebug", "resume", pod, *words, "--", "true")
    if not re.search("Collected 499,?900 files", said):
        raise SystemExit(f"Not all were collected:\n{said}")
    memory_row("Peak memory, collecting 500,000 files with `--report` and `--evidence`", rig.peak, 100)
    empty(out)


def stdout_and_echo(rig: Rig) -> None:
    pod = held_pod(rig, FILL)
    ours, theirs = ("safedebug", "resume", pod, "--keep", "-q"), ("exec", pod, "-c", "held")
    cat = ["--", "cat", "/tmp/medium"]
    compare(rig, "256 MiB through stdout", pod, cat, [*theirs, *cat], 1.1)
    memory_row("Peak memory, through stdout", rig.peak, 100)

    terminals = [terminal(rig, words) for words in (ours, theirs)]
    samples = [[keystroke(child) for child in terminals] for _ in range(300)]
    our_echo, their_echo = (1000 * statistics.median(side) for side in zip(*samples, strict=True))
    for child in terminals:
        child.close()
    lag = our_echo - their_echo
    row(
        "Echo of one keystroke",
        f"{our_echo:.2f} ms",
        f"`kubectl exec -it`: {their_echo:.2f} ms",
        f"{lag:+.2f} ms",
        "≤ +2 ms",
        lag <= 2,
    )


def terminal(rig: Rig, words: tuple[str, ...]) -> pexpect.spawn:
    child = pexpect.spawn("kubectl", [*words, "-it", "--", "sh", "-c", "echo begun; cat"], env=rig.environment)
    child.delaybeforesend = child.delayafterread = None
    child.expect_exact("begun")
    return child


def keystroke(child: pexpect.spawn) -> float:
    time.sleep(0.01)
    return timed(lambda: (child.send("x"), child.expect_exact("x")))
