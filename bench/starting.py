"""Whole commands, from the first check to the confirmed stop."""

from concurrent.futures import ThreadPoolExecutor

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
        ratio_row(work, seconds, "`kubectl debug --help`", theirs, 2.0)


def one_pod(rig: Rig) -> None:
    first, second, third = rig.pods(3)
    ours, recipe, plain = in_turns(
        21,
        lambda: rig.kubectl("safedebug", first, *COMMAND),
        lambda: rig.recipe(second),
        lambda: rig.kubectl(*debug_words(third, unique("plain")), "--attach", *COMMAND),
    )
    ratio_row("One command on one pod", ours, "the recipe", recipe, 1.0)
    ratio_row("The same", ours, "`kubectl debug --attach`", plain, None)


def sidecars(rig: Rig) -> None:
    first, second = rig.pods(2)
    lines = (("sidecar", images.busybox), ("sidecar-command", "sleep 60"), ("sidecar-ready", "echo hi"))
    words = [f"--{option}={name}={line}" for name in ("a", "b") for option, line in lines]
    ours, theirs = in_turns(
        9, lambda: rig.kubectl("safedebug", first, *words, *COMMAND), lambda: [rig.recipe(second) for _ in range(3)]
    )
    ratio_row("Two sidecars and a command", ours, "the recipe three times", theirs, 0.8)


def many_pods(rig: Rig) -> None:
    def ours(selector: str) -> None:
        rig.kubectl("safedebug", "-l", selector, "--yes", "--parallel=10", *COMMAND)

    def theirs() -> None:
        with ThreadPoolExecutor(10) as threads:
            list(threads.map(rig.recipe, others))

    rig.pods(10, group="a")
    rig.pods(20, group="b")
    others = rig.pods(30, group="c")
    thirty, recipes = in_turns(3, lambda: ours("group in (a,b)"), theirs, rest=5)
    ratio_row("30 pods, 10 at a time", thirty, "the recipe, 10 at a time", recipes, 0.8)
    rig.pods(40, group="d")
    hundred, ten = in_turns(3, lambda: ours("group"), lambda: ours("group=a"), rest=8)
    ratio_row("100 pods", hundred, "ours on 10 pods", ten, 11)
    memory_row("Peak memory, 100 pods", rig.peak, 150)
