import time

import pytest


def wait_until(condition, what="the condition", seconds=60):
    """The first true value of `condition()`. `what` may be a function, to describe the last state seen."""
    deadline = time.monotonic() + seconds
    pause = 0.05
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {seconds} s in vain for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.3)
    return value
