import time

import pytest

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import Cancelled, SafedebugError
from kubectl_safedebug.kube.pod_watch import PodWatch
from kubectl_safedebug.model.events import Notice
from kubectl_safedebug.model.pod import Pod
from tests.connections.together import side_by_side
from tests.support import faults
from tests.support.cluster import rule
from tests.support.pods import LivePod
from tests.support.waiting import wait_until


@pytest.fixture
def follow(said):
    return lambda client, pod: PodWatch(client, Pod(pod.read()), said.append)


def until(watch, condition):
    deadline = Deadline.after(60)
    while not condition():
        assert not deadline.expired, f"the watch stayed at {watch.latest.metadata}"
        watch.wait(60, deadline)


def change_is_seen(watch, pod, value="1"):
    pod.cluster.patch(pod.path, {"metadata": {"labels": {"step": value}}})
    until(watch, lambda: watch.latest.labels.get("step") == value)


def test_a_healthy_watch_is_one_request(follow, client, proxy, idle_pod):
    with follow(client, idle_pod) as watch:
        change_is_seen(watch, idle_pod, "1")
        change_is_seen(watch, idle_pod, "2")
        idle_pod.delete()
        until(watch, lambda: watch.gone)
    assert [exchange.kind for exchange in proxy.seen] == ["watch"]


@pytest.mark.wide
def test_changes_and_deletion_are_seen_with_no_hot_loop_when_every_watch_fails(
    follow, make_client, make_proxy, cluster, module_namespace
):
    def scenario(fault):
        proxy = make_proxy()
        pod = LivePod.create(cluster, module_namespace, wait=False, schedulerName="nobody")
        broken = proxy.inject(fault, "watch", times=float("inf"))
        began = time.monotonic()
        with follow(make_client(proxy.kubeconfig), pod) as watch:
            change_is_seen(watch, pod, "1")
            wait_until(lambda: broken.hits >= 2)
            change_is_seen(watch, pod, "2")
            pod.delete()
            until(watch, lambda: watch.gone)
        assert len(proxy.seen) <= 14 + 4 * (time.monotonic() - began)

    side_by_side({name: lambda fault=fault: scenario(fault) for name, fault in faults.WATCH_FAULTS.items()})


def test_a_cut_watch_resumes_from_the_last_version_without_a_read(follow, client, proxy, idle_pod):
    with follow(client, idle_pod) as watch:
        change_is_seen(watch, idle_pod)
        proxy.cut_everything()
        wait_until(lambda: len(proxy.seen) > 1)
        assert (proxy.seen[1].kind, proxy.seen[1].query["resourceVersion"]) == ("watch", watch.latest.version)


def test_a_bookmark_moves_the_version_but_not_the_pod(follow, client, proxy, idle_pod, cluster):
    later = cluster.get(f"/api/v1/namespaces/{idle_pod.namespace}/pods")["metadata"]["resourceVersion"]
    proxy.inject(faults.events({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": later}}}), "watch")
    with follow(client, idle_pod) as watch:
        wait_until(lambda: len(proxy.seen) > 1)
        assert (proxy.seen[1].query["resourceVersion"], proxy.seen[1].query["allowWatchBookmarks"]) == (later, "true")
        assert watch.latest.name == idle_pod.name


def test_a_version_that_the_server_has_forgotten_is_given_up(client, proxy, idle_pod, said):
    old = idle_pod.read()
    old["metadata"]["resourceVersion"] = "1"
    proxy.inject(faults.WATCH_FAULTS["410 as an event"], lambda e: e.query.get("resourceVersion") == "1", times=99)
    with PodWatch(client, Pod(old), said.append) as watch:
        wait_until(lambda: len(proxy.seen) == 3)
        change_is_seen(watch, idle_pod)
    assert [exchange.kind for exchange in proxy.seen] == ["watch", "read", "watch"]


def test_a_lagging_server_cannot_take_the_pod_back_in_time(follow, client, proxy, idle_pod):
    old = idle_pod.read()
    idle_pod.cluster.patch(idle_pod.path, {"metadata": {"labels": {"step": "1"}}})
    proxy.inject(faults.events({"type": "ADDED", "object": old}), "watch")
    proxy.inject(faults.never_answer, "watch")
    with follow(client, idle_pod) as watch:
        wait_until(lambda: len(proxy.seen) > 1)
        assert watch.latest.labels == {"step": "1"}


def test_a_pod_that_was_replaced_during_an_outage_is_gone(follow, client, proxy, idle_pod):
    with proxy.outage():
        watch = follow(client, idle_pod)
        uid = watch.latest.uid
        idle_pod.delete()
        LivePod.create(idle_pod.cluster, idle_pod.namespace, idle_pod.name, wait=False, schedulerName="nobody")
    with watch:
        until(watch, lambda: watch.gone)
        assert watch.latest.uid == uid


@pytest.mark.parametrize(("verbs", "polls"), [("get", True), ("get watch", False)])
def test_only_a_user_who_may_not_watch_gets_polling(follow, make_client, make_user, make_pod, said, verbs, polls):
    pod = make_pod(wait=False, schedulerName="nobody")
    with follow(make_client(make_user(rule("pods", verbs, resourceNames=[pod.name]))), pod) as watch:
        change_is_seen(watch, pod, "1")
        change_is_seen(watch, pod, "2")
    assert said == [Notice("The pod cannot be watched (403), so it is polled.")] * polls


def test_an_error_that_cannot_pass_is_raised_to_whoever_waits(follow, make_client, proxy, idle_pod):
    with (
        follow(make_client(proxy.kubeconfig, token="wrong"), idle_pod) as watch,
        pytest.raises(SafedebugError) as caught,
    ):
        until(watch, lambda: False)
    assert caught.value.code == "unauthorized"


def test_a_wait_ends_on_a_wake_and_on_cancellation(follow, client, idle_pod):
    deadline = Deadline()
    with follow(client, idle_pod) as watch:
        watch.wake()
        watch.wait(1000, deadline)
        deadline.cancellation.cancel()
        with pytest.raises(Cancelled):
            watch.wait(1000, deadline)


def test_closing_hangs_up(follow, client, proxy, idle_pod):
    with follow(client, idle_pod) as watch:
        change_is_seen(watch, idle_pod)
    wait_until(lambda: proxy.seen[0].writer.is_closing(), "the watch's connection to close", 10)
    assert len(proxy.seen) == 1
