"""Moving bytes. Both sides use one container that already runs, so its start is left out."""

import os
import shutil
import statistics
import subprocess
import time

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


def files(rig: Rig) -> None:
    pod, out = held_pod(rig, FILL, SCATTER), rig.folder / "out"
    resume = ("safedebug", "resume", pod, "--keep")

    def clear() -> None:
        shutil.rmtree(out, ignore_errors=True)
        os.sync()

    for work, path in (("Collect 1 GiB", "/tmp/large"), ("Collect 10,000 files of 1 kB", "/tmp/small")):
        ours, theirs = in_turns(
            5,
            lambda path=path: rig.kubectl(*resume, "--collect", path, "--collect-to", out),
            lambda path=path: rig.kubectl("cp", "-c", "held", f"{pod}:{path}", out),
            rest=0.5,
            before=clear,
        )
        ratio_row(work, ours, "`kubectl cp`", theirs, 1.0)
    clear()
    with open(upload := rig.folder / "upload", "wb") as file:
        for _ in range(256):
            file.write(os.urandom(MIB))
    ours, theirs = in_turns(
        7,
        lambda: rig.kubectl(*resume, "--push", f"{upload}:/tmp/pushed"),
        lambda: rig.kubectl("cp", "-c", "held", upload, f"{pod}:/tmp/pushed"),
        rest=0.5,
        before=lambda: (rig.kubectl("exec", pod, "-c", "held", "--", "rm", "-f", "/tmp/pushed"), os.sync()),
    )
    ratio_row("Push 256 MiB", ours, "`kubectl cp`", theirs, 1.0)
    memory_row("Peak memory, any of these transfers", rig.peak, 100)


def stdout_and_echo(rig: Rig) -> None:
    pod = held_pod(rig, FILL)
    ours, theirs = ("safedebug", "resume", pod, "--keep", "-q"), ("exec", pod, "-c", "held")
    sides = [
        lambda words=words: rig.kubectl(*words, "--", "cat", "/tmp/medium", stdout=subprocess.DEVNULL)
        for words in (ours, theirs)
    ]
    our_time, their_time = in_turns(7, *sides, rest=0.5)
    ratio_row("256 MiB through stdout", our_time, "`kubectl exec`", their_time, 1.1)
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
