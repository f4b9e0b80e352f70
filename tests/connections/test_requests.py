"""Telling one kind of trouble from another, and waiting out the kinds that pass."""

import socket
import threading

import pytest

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import Cancelled, ConnectionLost, DeadlineExceeded
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.reviews import is_allowed
from kubectl_safedebug.model.events import Caution, Notice
from kubectl_safedebug.model.pod import Pod
from tests.support import faults
from tests.support.cluster import rule
from tests.support.errors import failure
from tests.support.pods import idler
from tests.support.waiting import wait_until

FOR_EVER = float("inf")


def read(client, pod, deadline):
    return pods.read_pod(client, pod.namespace, pod.name, deadline)


def test_a_server_that_refuses_connections_is_unreachable(cluster, make_client, said):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{unused.getsockname()[1]}"
        error = failure(make_client(cluster.kubeconfig, server=server).get, "/version", Deadline.after(1))
    assert (error.code, error.exit_code) == ("unreachable", 124)
    assert f"{server}: connection refused" in error.message
    assert said == [Notice(f"Cannot reach {server}: connection refused. Trying again.")]


def test_a_server_that_never_shakes_hands_is_unreachable(cluster, make_client):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        client = make_client(cluster.kubeconfig, server=f"https://127.0.0.1:{mute.getsockname()[1]}")
        assert failure(client.get, "/version", Deadline.after(0.5)).code == "unreachable"


def test_a_missing_pod_a_missing_right_and_a_bad_token_are_told_apart(
    make_client, make_user, proxy, idle_pod, deadline
):
    admin = make_client(proxy.kubeconfig)
    assert failure(pods.read_pod, admin, idle_pod.namespace, "absent", deadline).code == "no-such-pod"
    assert failure(read, make_client(make_user(rule("services", "get"))), idle_pod, deadline).code == "forbidden"
    assert failure(read, make_client(proxy.kubeconfig, token="wrong"), idle_pod, deadline).code == "unauthorized"
    assert len(proxy.seen) == 2


def test_a_missing_subresource_means_no_ephemeral_containers(client, proxy, idle_pod, deadline):
    async def to_a_subresource_that_does_not_exist(exchange):
        exchange.target = exchange.target.replace("/ephemeralcontainers", "/nothing")
        return await exchange.forward()

    proxy.inject(to_a_subresource_that_does_not_exist, "dry-run")
    error = failure(pods.dry_run_containers, client, Pod(idle_pod.read()), [idler("a")], deadline)
    assert error.code == "no-ephemeral-containers"


def test_a_proxys_404_is_not_taken_for_a_deleted_pod(make_client, proxy, idle_pod, deadline):
    client = make_client(proxy.kubeconfig, server=proxy.url + "x")
    error = failure(pods.reread, client, Pod(idle_pod.read()), deadline)
    assert error.code == "not-found" and "check the server's address" in error.fix


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (faults.page(200, "Sign in"), "not from a Kubernetes API"),
        (faults.page(302, "Moved", "Location: /login"), "login page"),
        (faults.page(403, "Blocked \x1b[2J by policy"), "403: Blocked \\x1b[2J by policy"),
    ],
)
def test_a_proxys_own_page_is_not_retried_or_followed(client, proxy, idle_pod, deadline, fault, words):
    proxy.inject(fault, "read")
    error = failure(read, client, idle_pod, deadline)
    assert words in error.message + error.fix
    assert len(proxy.seen) == 1


def test_a_read_outlasts_every_passing_fault_and_says_what_it_waits_for(make_client, proxy, idle_pod, deadline, said):
    for fault in (faults.never_answer, faults.answer(503, "etcd is electing"), faults.half_reply, faults.drop):
        proxy.inject(fault, "read")
    assert read(make_client(proxy.kubeconfig, request_timeout=1), idle_pod, deadline).name == idle_pod.name
    assert Notice("The server answered 503: etcd is electing. Trying again.") in said


def test_requests_that_meet_the_same_trouble_say_so_once(client, proxy, idle_pod, deadline, said):
    for _ in range(3):
        proxy.inject(faults.answer(503), "read")
        read(client, idle_pod, deadline)
    assert (len(proxy.seen), len(said)) == (6, 1)


def test_retry_after_is_obeyed(client, proxy, idle_pod, deadline):
    proxy.inject(faults.answer(429, retry_after=1), "read")
    read(client, idle_pod, deadline)
    first, second = proxy.seen
    assert second.at - first.at >= 1


def test_lasting_trouble_is_retried_ever_less_often_and_named_in_the_timeout(client, proxy, idle_pod):
    proxy.inject(faults.answer(500, "etcd is down"), "read", times=FOR_EVER)
    error = failure(read, client, idle_pod, Deadline.after(2))
    assert isinstance(error, DeadlineExceeded) and "etcd is down" in error.message
    assert 2 <= len(proxy.seen) <= 6


def test_an_answer_that_trickles_does_not_outlast_the_deadline(client, proxy, idle_pod):
    proxy.inject(faults.trickle, "read")
    assert isinstance(failure(read, client, idle_pod, Deadline.after(0.5)), DeadlineExceeded)


def test_cancelling_ends_a_request_that_has_no_limit(make_client, proxy, idle_pod):
    proxy.inject(faults.never_answer, "read")
    endless = Deadline()
    threading.Thread(target=lambda: wait_until(lambda: proxy.seen) and endless.cancellation.cancel()).start()
    assert isinstance(failure(read, make_client(proxy.kubeconfig, request_timeout=0), idle_pod, endless), Cancelled)


def test_a_connection_is_kept_and_one_that_was_closed_meanwhile_is_replaced(client, proxy, idle_pod, deadline):
    read(client, idle_pod, deadline)
    read(client, idle_pod, deadline)
    proxy.cut_everything()
    read(client, idle_pod, deadline)
    first, second, third = (exchange.writer for exchange in proxy.seen)
    assert first is second and second is not third


def test_a_write_that_may_have_happened_is_not_sent_again(client, proxy, idle_pod, deadline):
    proxy.inject(faults.answer(429), "write")
    proxy.inject(faults.lose_reply, "write")
    patch = {"metadata": {"labels": {"a": "b"}}}
    error = failure(client.send, "PATCH", idle_pod.path, patch, deadline, content_type="application/merge-patch+json")
    assert isinstance(error, ConnectionLost)
    assert [exchange.status for exchange in proxy.seen] == [None, 200]


def test_a_warning_from_the_server_is_shown_once(client, cluster, make_namespace, deadline, said):
    namespace = make_namespace()
    cluster.patch(
        f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}}
    )
    manifest = {"metadata": {"name": "a", "namespace": namespace}, "spec": {"containers": [idler("a")]}}
    wait_until(lambda: pods.create_pod(client, manifest, deadline, dry_run=True) and said)
    pods.create_pod(client, manifest, deadline, dry_run=True)
    (caution,) = said
    assert isinstance(caution, Caution) and 'would violate PodSecurity "restricted:latest"' in caution.text


def test_a_permission_is_yes_no_or_unknown(make_client, make_user, proxy, namespace, deadline):
    user = make_client(make_user(rule("pods/exec", "get", resourceNames=["web"])))
    assert is_allowed(user, "get", "pods/exec", namespace, "web", deadline) is True
    assert is_allowed(user, "get", "pods/exec", namespace, "other", deadline) is False
    proxy.inject(faults.answer(403), "review")
    assert is_allowed(make_client(proxy.kubeconfig), "get", "pods", namespace, None, deadline) is None


def test_events_and_logs_that_may_not_be_read_are_simply_empty(make_client, make_user, shared_pod, deadline):
    user, pod = make_client(make_user(rule("pods", "get"))), Pod(shared_pod.read())
    assert (pods.warning_events(user, pod, deadline), pods.log_tail(user, pod, "app", deadline)) == ([], b"")
