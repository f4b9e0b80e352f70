"""A pod that the metrics API shows to be full. The lab does not serve that API, so the proxy answers for it."""

import json
import time

import pytest

from kubectl_safedebug.base.text import timestamp
from tests.support import faults
from tests.support.pods import LivePod
from tests.support.proxy import response

LIMITED = {"resources": {"limits": {"memory": "64Mi"}}}


def asks_for_metrics(exchange):
    return exchange.path.startswith("/apis/metrics.k8s.io/")


def serve(sample):
    async def fault(exchange):
        await exchange.send(response(200, json.dumps(sample).encode(), "Content-Type: application/json"))
        return True

    return fault


def holding(memory):
    return serve({"timestamp": timestamp(time.time()), "containers": [{"name": "app", "usage": {"memory": memory}}]})


@pytest.fixture(scope="module")
def limited_pod(cluster, module_namespace):
    return LivePod.create(cluster, module_namespace, container=LIMITED)


def test_a_full_pod_is_refused_untouched_and_force_goes_on(cli, proxy, make_pod):
    pod, through = make_pod(container=LIMITED), {"kubeconfig": proxy.kubeconfig}
    path = f"/apis/metrics.k8s.io/v1beta1/namespaces/{pod.namespace}/pods/{pod.name}"
    proxy.inject(holding("62464Ki"), lambda exchange: exchange.path == path, times=100)
    said = "had 3 MiB free of its 64 MiB memory limit"

    refused = cli.run(*pod.arguments, "--", "true", **through)
    assert (refused.code, refused.error_code) == (125, "no-room") and said in refused.err, refused
    assert said in cli.run(*pod.arguments, "--dry-run", "--", "true", **through).err
    assert said in " ".join(cli.run("doctor", *pod.arguments, **through).out.split())
    pod.assert_untouched()

    forced = cli.run(*pod.arguments, "--force", "--", "echo", "ran", **through)
    assert (forced.code, forced.out) == (0, "ran\n") and said in forced.err, forced


@pytest.mark.parametrize(
    "fault",
    [faults.answer(403), faults.answer(503), faults.page(200, "Log in"), faults.drop, faults.never_answer],
    ids=["forbidden", "down", "malformed", "cut", "silent"],
)
def test_the_checks_go_on_without_an_answer(cli, proxy, limited_pod, fault):
    rule = proxy.inject(fault, asks_for_metrics, times=100)
    done = cli.run(*limited_pod.arguments, "--timeout=1h", "--dry-run", "--", "true", kubeconfig=proxy.kubeconfig)
    assert (done.code, rule.hits) == (0, 1) and "Trying again" not in done.err and "--force" not in done.err, done


def test_it_is_not_asked_without_a_limit_or_for_a_copy(cli, proxy, shared_pod, limited_pod):
    for arguments in (shared_pod.arguments, (*limited_pod.arguments, "--copy-to=twin")):
        assert cli.run(*arguments, "--dry-run", "--", "true", kubeconfig=proxy.kubeconfig).code == 0
    assert not any(map(asks_for_metrics, proxy.seen))
