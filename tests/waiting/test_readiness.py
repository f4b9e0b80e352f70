"""`unready`, from the states of a pod."""

import pytest

from kubectl_safedebug.base.text import timestamp
from kubectl_safedebug.model.conditions import parse_condition
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.waiting.readiness import Readiness

START = 1_700_000_000


def state(second, **ready):
    """The pod as it was written when its containers, taken together, last changed."""
    time = timestamp(START + second)
    condition = {"type": "ContainersReady", "status": str(all(ready.values())), "lastTransitionTime": time}
    statuses = [{"name": name, "ready": bool(each)} for name, each in ready.items()]
    return Pod(
        {
            "metadata": {"managedFields": [{"time": timestamp(START)}, {"time": time}]},
            "spec": {"containers": [{"name": name} for name in ready]},
            "status": {"conditions": [condition], "containerStatuses": statuses},
        }
    )


def judged(condition, first, *states):
    said = []
    readiness = Readiness(first, "app", [parse_condition(condition)], said.append)
    for each in states:
        readiness.see(each)
    readiness.judge_present(lambda: True)
    return [moment - START for moment in readiness.held.values()], " ".join(each.text for each in said)


def flaps(*seconds):
    return [state(second, app=index % 2 == 0, other=1) for index, second in enumerate([0, *seconds])]


@pytest.mark.parametrize(
    ("condition", "states", "moments"),
    [
        ("unready", flaps(10, 10), [10]),
        ("unready for 30s", flaps(10, 41), [40]),
        ("unready for 30s", flaps(10, 40), []),
        ("unready for 30s", flaps(10, 30, 31, 60), []),
        ("unready for 30s", flaps(10, 50, 60, 70), [40]),
        ("unready", [state(0, app=1, other=1), state(5, app=1, other=0), state(9, app=1, other=1)], []),
        ("unready", [state(0, app=1), state(9, app=1)], [9]),
    ],
)
def test_only_the_targets_own_unbroken_time_counts(condition, states, moments):
    assert judged(condition, *states) == (moments, "")


@pytest.mark.parametrize(
    ("condition", "others", "unknown"),
    [("unready", {"other": 1}, "which container"), ("unready for 1s", {}, "for how long")],
)
def test_what_the_server_has_forgotten_is_named_and_does_not_count(condition, others, unknown):
    moments, said = judged(condition, state(0, app=1, **others), state(9, app=1, **others))
    assert moments == [] and f"nothing records {unknown}" in said and timestamp(START + 9) in said


def test_a_time_that_counted_while_it_lasted_does_not_count_again_at_its_end():
    readiness = Readiness(state(0, app=0), "app", [parse_condition("unready")], print)
    readiness.judge_present(lambda: True)
    held = readiness.held.copy()
    readiness.see(state(9, app=1))
    assert readiness.held == held != {}
