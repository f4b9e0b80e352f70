"""Exactly one container, on the very pod that was read, whatever happens to the request."""

import threading

import pytest

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.keeper.marks import SESSION_LABEL, Marks
from kubectl_safedebug.kube import pods
from kubectl_safedebug.model.pod import Pod
from tests.connections.together import side_by_side
from tests.support import faults
from tests.support.cluster import rule, unique
from tests.support.errors import failure
from tests.support.pods import RESTRICTED, LivePod, idler, pod_spec
from tests.support.waiting import wait_until

WRITE_FAULTS = {
    "409": faults.answer(409),
    "429": faults.answer(429),
    "500": faults.answer(500),
    "504 after the write": faults.answer(504, after_effect=True),
    "cut before the write": faults.drop,
    "reply lost": faults.lose_reply,
    "half a head": faults.half_head,
    "half a reply": faults.half_reply,
}
each_fault = pytest.mark.parametrize("fault", WRITE_FAULTS.values(), ids=list(WRITE_FAULTS))


def ours(name, session="x7k2p"):
    return idler(name, env=Marks(session, "debug", "debug").env())


def names(pod):
    return [container["name"] for container in pod.ephemeral_containers]


def replace(pod):
    pod.delete()
    return LivePod.create(pod.cluster, pod.namespace, pod.name, wait=False, schedulerName="nobody")


@each_fault
def test_each_container_is_added_once_and_no_retry_goes_without_a_fresh_read(client, proxy, idle_pod, deadline, fault):
    pod = Pod(idle_pod.read())
    for name in ("z", "a"):
        proxy.seen.clear()
        proxy.inject(fault, "write")
        pod = pods.append_container(client, pod, ours(name), deadline)
        assert [exchange.kind for exchange in proxy.seen] in (["write", "read"], ["write", "read", "write"])
    assert names(pod) == idle_pod.ephemeral_names() == ["z", "a"]


def test_a_write_that_lands_only_after_the_fresh_read_is_not_doubled(client, proxy, idle_pod, deadline):
    pod = Pod(idle_pod.read())
    for name in ("z", "a"):
        proxy.inject(faults.overtaken(), "write", times=2)
        pod = pods.append_container(client, pod, ours(name), deadline)
    assert [exchange.status for exchange in proxy.requests("write")] == [200, 409, 200, 422]
    assert idle_pod.ephemeral_names() == ["z", "a"]


def test_clients_that_add_at_once_lose_none_of_each_others(client, idle_pod, deadline):
    pod, wanted = Pod(idle_pod.read()), [f"c{number}" for number in range(8)]
    side_by_side({name: lambda name=name: pods.append_container(client, pod, ours(name), deadline) for name in wanted})
    assert sorted(idle_pod.ephemeral_names()) == wanted


def test_another_sessions_container_of_that_name_is_not_taken_for_ours(client, proxy, idle_pod, deadline):
    stale = Pod(idle_pod.read())
    idle_pod.append(ours("debug", session="other"))
    proxy.inject(faults.drop, "write")
    error = failure(pods.append_container, client, stale, ours("debug"), deadline)
    assert (error.code, error.added) == ("name-taken", ())


@pytest.mark.parametrize("with_list", [False, True])
def test_a_new_pod_of_the_same_name_is_left_alone(client, idle_pod, deadline, with_list):
    if with_list:
        idle_pod.append(idler("first"))
    old = Pod(idle_pod.read())
    new = replace(idle_pod)
    new.append(idler("theirs"))
    assert failure(pods.append_container, client, old, ours("a"), deadline).code == "pod-gone"
    pods.delete_pod(client, old, deadline)
    assert new.ephemeral_names() == ["theirs"]


def test_a_deleted_pod_is_not_taken_for_a_missing_api(client, idle_pod, deadline):
    pod = Pod(idle_pod.read())
    idle_pod.delete()
    assert failure(pods.dry_run_containers, client, pod, [ours("a")], deadline).code == "pod-gone"


def test_the_pod_that_comes_back_is_believed(client, proxy, idle_pod, deadline):
    def mirrored(patch):
        patch[-1]["value"][0]["image"] = "mirror.test/busybox"
        return patch

    proxy.inject(faults.rewrite(mirrored), "write")
    pod = pods.append_container(client, Pod(idle_pod.read()), ours("a"), deadline)
    assert pod.container("a")["image"] == "mirror.test/busybox"
    proxy.inject(faults.rewrite(lambda patch: patch[:-1]), "write")
    assert failure(pods.append_container, client, pod, ours("b"), deadline).code == "not-added"


@pytest.mark.parametrize(("fault", "added"), [(faults.lose_reply, ("a",)), (faults.answer(429), ())])
def test_a_timeout_says_whether_the_container_may_be_there(client, proxy, idle_pod, fault, added):
    proxy.inject(fault, "write")
    proxy.inject(faults.drop, "read", times=99)
    error = failure(pods.append_container, client, Pod(idle_pod.read()), ours("a"), Deadline.after(1.5))
    assert (error.exit_code, error.added) == (124, added)
    assert tuple(idle_pod.ephemeral_names()) == added


def test_an_interrupted_write_may_be_there_and_one_that_never_left_is_not(client, proxy, idle_pod):
    proxy.inject(faults.never_answer, "write")
    pod, deadline = Pod(idle_pod.read()), Deadline()
    threading.Thread(target=lambda: wait_until(lambda: proxy.seen) and deadline.cancellation.cancel()).start()
    errors = [failure(pods.append_container, client, pod, ours("a"), deadline) for _ in range(2)]
    assert [(error.code, error.added) for error in errors] == [("interrupted", ("a",)), ("interrupted", ())]


def test_policy_validation_and_a_missing_right_are_told_apart(
    client, make_client, make_namespace, make_pod, make_user, deadline
):
    namespace = make_namespace("restricted")
    live = make_pod(namespace=namespace, container={"securityContext": RESTRICTED}, wait=False, schedulerName="nobody")
    pod, reader = Pod(live.read()), make_client(make_user(rule("pods", "get"), namespace=namespace))
    fine = idler("a", securityContext=RESTRICTED)
    for asker, spec, code, words in (
        (client, idler("a"), "refused", "violates PodSecurity"),
        (client, fine | {"ports": [{"containerPort": 80}]}, "refused", "ports"),
        (reader, fine, "forbidden", "cannot patch"),
    ):
        error = failure(pods.dry_run_containers, asker, pod, [spec], deadline)
        assert (error.code, words in error.message) == (code, True), error.message
    assert names(pods.dry_run_containers(client, pod, [fine], deadline)) == ["a"]
    live.assert_untouched()


def test_a_webhooks_denial_is_final_even_as_a_500(client, proxy, idle_pod, deadline):
    proxy.inject(faults.answer(500, 'admission webhook "policy" denied the request: no'), "write")
    error = failure(pods.append_container, client, Pod(idle_pod.read()), ours("a"), deadline)
    assert (error.code, error.added, len(proxy.seen)) == ("refused", (), 1)


@each_fault
def test_a_container_is_moved_last_once(client, proxy, idle_pod, deadline, fault):
    idle_pod.append(idler("a"), idler("b"), idler("c"))
    proxy.inject(fault, "write")
    pods.move_container_last(client, Pod(idle_pod.read()), "a", deadline)
    assert idle_pod.ephemeral_names() == ["b", "c", "a"]


def manifest(namespace, name, session):
    metadata = {"name": name, "namespace": namespace, "labels": {SESSION_LABEL: session}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(schedulerName="nobody")}


@each_fault
def test_a_pod_is_created_once_and_deleted(client, proxy, module_namespace, deadline, fault):
    proxy.inject(fault, "write")
    pod = pods.create_pod(client, manifest(module_namespace, unique("copy"), "x7k2p"), deadline)
    assert pods.reread(client, pod, deadline)
    proxy.inject(fault, "write")
    pods.delete_pod(client, pod, deadline)
    assert pods.reread(client, pod, deadline) is None


def test_somebody_elses_pod_of_that_name_is_not_adopted(client, proxy, idle_pod, deadline):
    proxy.inject(faults.lose_reply, "write")
    wanted = manifest(idle_pod.namespace, idle_pod.name, "x7k2p")
    assert failure(pods.create_pod, client, wanted, deadline).code == "pod-exists"
