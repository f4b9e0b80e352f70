"""Whole commands, from the first check to the confirmed stop."""

from concurrent.futures import ThreadPoolExecutor

import pexpect

from bench.rig import Rig, debug_words, in_turns, memory_row, ratio_row
from tests.support.cluster import images, unique

COMMAND = ("--", "echo", "hi")


def usage(rig: Rig) -> None:
    rig.kubectl("safedebug", "--help")
    *ours, theirs = in_turns(
        31,
        lambda: rig.kubectl("safedebug", "--help"),
        lambda: rig.kubectl("safedebug", "--version"),
        lambda: rig.kubectl("safedebug", "web", "--imgae=x", code=125),
        lambda: rig.kubectl("safedebug", "web", "--no-target", "--target=app", *COMMAND, code=125),
        lambda: rig.kubectl("debug", "--help"),
        rest=0,
    )
    works = ("`--help`", "`--version`", "A usage error: an unknown option", "A usage error: options that clash")
    for work, seconds in zip(works, ours, strict=True):
        ratio_row(work, seconds, "`kubectl debug --help`", theirs, 3.0)


def one_pod(rig: Rig) -> None:
    first, second, third = rig.pods(3)
    ours, recipe, plain = in_turns(
        rig.runs or 15,
        lambda: rig.kubectl("safedebug", first, *COMMAND),
        lambda: rig.recipe(second),
        lambda: rig.kubectl(*debug_words(third, unique("plain")), "--attach", *COMMAND),
    )
    ratio_row(rig.named("One command on one pod"), ours, "the recipe", recipe, 0.7)
    ratio_row("The same", ours, "`kubectl debug --attach`", plain, None)


def first_prompt(rig: Rig) -> None:
    first, second = rig.pods(2)
    shells = []

    def prompt(*words: str) -> None:
        shells.append(shell := pexpect.spawn("kubectl", list(words), env=rig.environment, timeout=60))
        shell.delaybeforesend = shell.delayafterread = None
        # kubectl attaches after the shell's first prompt, and says so.
        while shell.expect_exact(["# ", "pressing enter"]):
            shell.sendline()

    def leave() -> None:
        while shells:
            shells[-1].sendline("exit")
            shells[-1].expect(pexpect.EOF)
            shells.pop().close()

    ours, theirs = in_turns(
        rig.runs or 15,
        lambda: prompt("safedebug", first),
        lambda: prompt(*debug_words(second, unique("plain")), "-it"),
        before=leave,
    )
    leave()
    ratio_row(rig.named("The first prompt of a shell"), ours, "`kubectl debug -it`", theirs, 0.7 if rig.far else 0.9)


def small_collect(rig: Rig) -> None:
    first, second = rig.pods(2)

    def theirs() -> None:
        rig.kubectl("cp", "-c", rig.recipe(second), f"{second}:/etc/passwd", rig.folder / unique("copy"))

    def ours() -> None:
        rig.kubectl("safedebug", first, "--collect=/etc/passwd", "--collect-to", rig.folder / unique("out"), *COMMAND)

    times = in_turns(rig.runs or 15, ours, theirs)
    work = rig.named("A command and a small `--collect`")
    ratio_row(work, times[0], "the recipe and `kubectl cp`", times[1], 0.7 if rig.far else 0.8)


def sidecars(rig: Rig) -> None:
    first, second = rig.pods(2)
    lines = (("sidecar", images.busybox), ("sidecar-command", "sleep 60"), ("sidecar-ready", "echo hi"))
    words = [f"--{option}={name}={line}" for name in ("a", "b") for option, line in lines]
    ours, theirs = in_turns(
        rig.runs or (5 if rig.far else 9),
        lambda: rig.kubectl("safedebug", first, *words, *COMMAND),
        lambda: [rig.recipe(second) for _ in range(3)],
    )
    ratio_row(rig.named("Two sidecars and a command"), ours, "the recipe three times", theirs, 0.65 if rig.far else 0.7)


def many_pods(rig: Rig) -> None:
    def ours(selector: str) -> None:
        rig.kubectl("safedebug", "-l", selector, "--yes", "--parallel=10", *COMMAND)

    def theirs() -> None:
        with ThreadPoolExecutor(10) as threads:
            list(threads.map(rig.recipe, others))

    rig.pods(10, group="a")
    rig.pods(20, group="b")
    others = rig.pods(30, group="c")
    thirty, recipes = in_turns(rig.runs or 5, lambda: ours("group in (a,b)"), theirs, rest=5)
    ratio_row(rig.named("30 pods, 10 at a time"), thirty, "the recipe, 10 at a time", recipes, 0.5 if rig.far else 0.6)
    if rig.far:
        return
    rig.pods(40, group="d")
    hundred, ten = in_turns(3, lambda: ours("group"), lambda: ours("group=a"), rest=8)
    ratio_row("100 pods", hundred, "ours on 10 pods", ten, 11)
    memory_row("Peak memory, 100 pods", rig.peak, 150)
