"""What spares round trips: connections that are ready, and an exec that opens early. Neither may cost a promise."""

import asyncio
import threading

import pytest

from bench.distance import far_away
from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.kube import pods
from tests.budget.shops import Shop
from tests.support.pods import idler
from tests.support.waiting import wait_until

COUNT_RUNS = ("--", "sh", "-c", "echo ran >>/dev/shm/runs; cat /dev/shm/runs; exit 3")


def test_a_stream_takes_a_connection_that_a_request_has_left(proxy, session_of, pod):
    with session_of(pod, kubeconfig=proxy.kubeconfig) as session:
        assert [session.run(["true"]).exit_code for _ in range(8)] == [0] * 8
    used_before = {each.writer for each in proxy.requests("read", "review", "dry-run", "write", "log", "other")}
    assert used_before & {each.writer for each in proxy.requests("attach", "exec")}


@pytest.mark.parametrize(("parallel", "connections"), [(1, 6), (4, 15), (500, 33)])
def test_connections_for_the_first_pods_open_while_they_are_listed(cli, proxy, namespace, parallel, connections):
    listed = threading.Event()

    async def wait_for_the_test(exchange):
        await asyncio.to_thread(listed.wait, 30)
        return await exchange.forward()

    listing = proxy.inject(wait_for_the_test, lambda exchange: "labelSelector" in exchange.query)
    words = ("-n", namespace, "-l", "app=none", f"--parallel={parallel}", "--yes", "--", "true")
    running = cli.start(*words, kubeconfig=proxy.kubeconfig)
    try:
        wait_until(lambda: listing.hits and proxy.open_connections >= connections, "the connections")
        assert proxy.open_connections == connections
    finally:
        listed.set()
    assert running.finish().error_code == "no-pods"


def test_an_idle_connection_that_was_closed_costs_no_write(proxy, make_client, pod):
    client = make_client(proxy.kubeconfig)
    read = pods.read_pod(client, pod.namespace, pod.name, Deadline.after(30))
    proxy.cut_everything()
    patch = [{"op": "add", "path": "/spec/ephemeralContainers", "value": [idler("once")]}]
    path, kind = f"{pod.path}/ephemeralcontainers", "application/json-patch+json"
    client.send("PATCH", path, patch, Deadline.after(30), content_type=kind, retry=False)
    assert (read.ephemeral_containers, pod.ephemeral_names()) == ([], ["once"])


def test_no_exec_adds_to_the_memory_of_a_pod_that_turns_out_to_be_too_full(cli, cluster, namespace, proxy):
    full = Shop.open(cluster, namespace, free=9.9, memory="128Mi")
    done = cli.run(*full.arguments, "--", "true", kubeconfig=proxy.kubeconfig)
    (ours,) = full.ephemeral_names()
    assert done.error_code == "no-room", done
    streams = {each.path.rpartition("/")[2] for each in proxy.seen if each.query.get("container") == ours}
    assert streams - {"log"} == {"attach"}


@pytest.mark.wide
def test_an_exec_that_was_opened_early_runs_nothing_unless_the_keeper_answers(cli, proxy, pod):
    async def hear_nothing(exchange):
        async def swallow(data):
            return data if b"safedebug" not in data else b""

        await asyncio.sleep(0.1)
        return await exchange.forward(down=swallow)

    async def from_afar(exchange):
        await asyncio.sleep(0.1)
        return await exchange.forward()

    proxy.inject(hear_nothing, "attach", times=1000)
    proxy.inject(from_afar, lambda _: True, times=1000)
    running = cli.start(*pod.arguments, "--lease=4s", "--timeout=8s", *COUNT_RUNS, kubeconfig=proxy.kubeconfig)
    wait_until(lambda: any(each.status == 101 for each in proxy.requests("exec")), "the early exec")
    assert running.finish().code == 124
    pod.wait_all_ended()
    assert pod.exec("ls", "/dev/shm").stdout == ""


def test_far_from_the_server_the_command_runs_once(cli, cluster, pod):
    with far_away(cluster.server, 0.3) as server:
        done = cli.run(*pod.arguments, *COUNT_RUNS, kubeconfig=cluster.write_kubeconfig(server=server))
    assert (done.code, done.out) == (3, "ran\n"), done
    pod.wait_all_ended()
