"""What a sample of the metrics API says about room for one more container."""

from datetime import datetime

import pytest

from kubectl_safedebug.base.text import MI
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.plan.budget import MEMORY_TO_START, room_risk

EARLIER, TAKEN, LATER = (f"2030-01-01T00:00:{second}Z" for second in (10, 20, 30))
NOW = datetime.fromisoformat(TAKEN).timestamp() + 42.4


def pod(app_started=EARLIER):
    limited = [{"name": name, "resources": {"limits": {"memory": "64Mi"}}} for name in ("app", "proxy")]
    states = {
        "app": {"running": {"startedAt": app_started}},
        "proxy": {"running": {"startedAt": EARLIER}},
        "live": {"running": {"startedAt": EARLIER}},
        "ended": {"terminated": {"startedAt": EARLIER}},
    }
    statuses = [{"name": name, "state": state} for name, state in states.items()]
    status = {"containerStatuses": statuses[:2], "ephemeralContainerStatuses": statuses[2:]}
    return Pod({"metadata": {"name": "web"}, "spec": {"containers": limited}, "status": status})


def sample(**used):
    return {"timestamp": TAKEN, "containers": [{"name": name, "usage": {"memory": used[name]}} for name in used]}


@pytest.mark.parametrize(
    ("used", "free"),
    [
        ({"app": "63Mi", "proxy": "63488Ki"}, "3 MiB"),
        ({"app": "63Mi", "proxy": "10Mi"}, None),
        ({"app": "63Mi", "proxy": "10Mi", "live": "54Mi"}, "1 MiB"),
        ({"app": "63Mi", "proxy": "10Mi", "ended": "54Mi"}, None),
        ({"app": "63Mi", "proxy": "10Mi", "POD": "73Mi"}, None),
        ({"app": "64Mi", "proxy": "65Mi"}, "0 B"),
        ({"app": "64Mi", "proxy": str(64 * MI - MEMORY_TO_START)}, None),
    ],
)
def test_the_containers_that_still_run_count_against_the_pods_limit(used, free):
    risk = room_risk(pod(), sample(**used), NOW)
    assert (risk and risk.code) == (free and "no-room")
    assert not free or f"had {free} free of its 128 MiB memory limit 42s ago" in risk.message


def test_a_sample_from_before_a_restart_is_ignored():
    assert room_risk(pod(app_started=LATER), sample(app="64Mi", proxy="64Mi"), NOW) is None


@pytest.mark.parametrize(
    "change",
    [
        {"timestamp": None},
        {"timestamp": "lately"},
        {"containers": None},
        {"containers": ["app"]},
        {"containers": [{"name": "app"}]},
        *(sample(app=memory) for memory in ("plenty", "-1", None, [])),
    ],
)
def test_a_malformed_sample_says_nothing(change):
    assert room_risk(pod(), sample(app="64Mi", proxy="64Mi") | change, NOW) is None
