"""Ctrl-C ends a measurement early. What fetches its result afterwards must not get the same signal."""

from types import SimpleNamespace

import pytest

from kubectl_safedebug.base.concurrency import Cancellation, Deadline
from kubectl_safedebug.base.errors import Cancelled
from kubectl_safedebug.recipes import application
from kubectl_safedebug.recipes.place import Shell

MEASURING = [(2, b"safedebug: meas"), (2, b"uring\n")]


def run(ctrl_c, seconds, seen, first=MEASURING):
    interruption = Cancellation()

    def output():
        yield from first
        if ctrl_c == "during":
            interruption.cancel()
        yield from [(1, b"answer"), None]

    def send_signal(name):
        seen.append(name)
        return True

    def start(*_, stdin):
        seen.append("start")
        return SimpleNamespace(read=lambda _: next(pieces), send_signal=send_signal, close=list, exit_code=0)

    pieces, containers = output(), SimpleNamespace(container=lambda _: SimpleNamespace(start=start))
    if ctrl_c == "before":
        interruption.cancel()
    app = application.Application(containers, None, (), Shell(), Deadline.after(60), interruption, 5, None)
    return app.run("true", seconds)


@pytest.mark.parametrize(
    ("ctrl_c", "seconds", "signals"),
    [("before", 0, []), ("during", 0, ["INT"]), ("during", 5, ["INT"]), ("never", 5, [])],
)
def test_which_commands_are_interrupted(ctrl_c, seconds, signals):
    assert run(ctrl_c, seconds, seen := []) == "answer" and seen == ["start", *signals]


@pytest.mark.parametrize(("ctrl_c", "expected"), [("before", []), ("during", ["start"])])
def test_a_measurement_that_would_miss_the_signal_is_given_up(ctrl_c, expected):
    with pytest.raises(Cancelled):
        run(ctrl_c, 5, seen := [], first=[(2, b"a slow start\n")])
    assert seen == expected
