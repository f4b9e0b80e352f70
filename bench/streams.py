"""Moving bytes. Both sides use one container that already runs, so its start is left out."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

import pexpect

from bench.rig import Rig, in_turns, memory_row, ratio_row, row, timed

MIB = 2**20
FILL = """head -c 16777216 /dev/urandom >/tmp/seed
for i in $(seq 64); do cat /tmp/seed; done >/tmp/large
head -c 268435456 /tmp/large >/tmp/medium"""
SCATTER = """for a in $(seq 100); do
  mkdir -p /tmp/small/$a
  for b in $(seq 100); do printf %01000d $b >/tmp/small/$a/$b; done
done"""


def held_pod(rig: Rig, *scripts: str) -> str:
    (pod,) = rig.pods(1)
    rig.kubectl("safedebug", pod, "-c", "held", "--keep", "--", "sh", "-c", "\n".join(scripts))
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
    whole, bare, baseline = in_turns(rounds, *(side(*each) for each in enumerate(sides)), rest=0.1, **turns)
    name = f"`kubectl {theirs[0]}`"
    ratio_row(work, whole - bare, name, baseline, limit)
    ratio_row("... as a whole command", whole, name, baseline, None)
    ratio_row("... its client's CPU", statistics.median(cpu[0]), name, statistics.median(cpu[2]), None)


def files(rig: Rig) -> None:
    pod, out = held_pod(rig, FILL, SCATTER), rig.folder / "out"
    copy = ["cp", "-c", "held"]

    def clear_here() -> None:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        os.sync()

    def clear_there() -> None:
        rig.kubectl("exec", pod, "-c", "held", "--", "rm", "-f", "/tmp/pushed")
        os.sync()

    for work, path, rounds in (("Collect 1 GiB", "/tmp/large", 7), ("Collect 10,000 files of 1 kB", "/tmp/small", 21)):
        ours = ["--collect", path, "--collect-to", out, "--", "true"]
        compare(rig, work, pod, ours, [*copy, f"{pod}:{path}", out / "copy"], 1.0, rounds, before=clear_here)
    clear_here()
    with open(upload := rig.folder / "upload", "wb") as file:
        for _ in range(256):
            file.write(os.urandom(MIB))
    ours = ["--push", f"{upload}:/tmp/pushed", "--", "true"]
    compare(rig, "Push 256 MiB", pod, ours, [*copy, upload, f"{pod}:/tmp/pushed"], 1.0, before=clear_there)
    memory_row("Peak memory, any of these transfers", rig.peak, 100)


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
