"""Exec on a real container, through the proxy, over each transport."""

import hashlib
import random
import threading
import time
from functools import partial

import pytest

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import Cancelled, ConnectionLost, DeadlineExceeded, SafedebugError
from kubectl_safedebug.keeper.program import GuardSettings, Volume, keeper_line
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.kube.streams.handshake import StreamRequest
from kubectl_safedebug.kube.streams.opening import open_stream
from kubectl_safedebug.kube.streams.stream import PIPE_ROOM
from tests.connections.together import side_by_side
from tests.support import faults
from tests.support.cluster import rule

pytestmark = pytest.mark.streams

LONGER_THAN_A_DEAD_PEER_GETS = 27
VOLUMES = (Volume(2**30, False, True, "/var/lib/scratch", "/var/lib/scratch"),) * 10
LARGEST_KEEPER = keeper_line(GuardSettings(pod_uid="uid", container="debug", volumes=VOLUMES), in_target=True)


@pytest.fixture(params=["websocket", "kubectl"])
def transport(request):
    return request.param


@pytest.fixture
def make_client(make_client, transport):
    return partial(make_client, transport=transport)


@pytest.fixture
def start(client, shared_pod, deadline):
    def opened(line, *, client=client, container="app", stdin=False, tty=False):
        where = shared_pod.namespace, shared_pod.name, container
        return open_stream(client, StreamRequest(*where, ["sh", "-c", line], stdin, tty), deadline)

    return opened


def drained(stream):
    output = {1: b"", 2: b""}
    deadline = Deadline.after(90)
    while item := stream.read(deadline):
        output[item[0]] += item[1]
    return stream.exit_code, output[1], output[2]


def test_streams_stay_apart_and_the_exit_code_arrives(start):
    assert drained(start("printf 'a+b &ü\\0'; echo err >&2; exit 3")) == (3, "a+b &ü\0".encode(), b"err\n")


def test_input_can_be_ended_exactly_where_the_protocol_allows(start, cluster, transport, deadline):
    stream = start("cat", stdin=True)
    assert stream.can_close_stdin == (transport == "kubectl" or cluster.minor >= 30)
    stream.write(b"hello", deadline)
    assert stream.read(deadline) == (1, b"hello")
    stream.close_stdin(deadline)
    if stream.can_close_stdin:
        assert drained(stream) == (0, b"", b"")
    stream.close()
    with pytest.raises(BrokenPipeError):
        stream.write(b"late", deadline)


@pytest.mark.parametrize("by_tls_proxy", [False, True])
def test_one_thread_reads_while_another_writes(start, make_client, proxy, world, deadline, by_tls_proxy):
    authority = {"server": proxy.url, "certificate_authority_data": world.key_data("ca.crt")}
    through = f"https://{world.proxy('https').address}" if by_tls_proxy else None
    client = make_client(proxy.cluster.write_kubeconfig(user={}, proxy_url=through, **authority))
    data, echoed = random.randbytes(2 << 20 if by_tls_proxy else 16 << 20), bytearray()
    stream = start("cat", client=client, stdin=True)
    threading.Thread(target=stream.write, args=(data, deadline)).start()
    while len(echoed) < len(data):
        echoed += stream.read(deadline)[1]
    stream.close()
    assert hashlib.md5(echoed).digest() == hashlib.md5(data).digest()


def test_a_terminal_follows_a_resize(start):
    stream = start('until [ "$(stty size)" = "50 132" ]; do sleep 0.1; done; exit 7', stdin=True, tty=True)
    stream.resize(132, 50)
    assert drained(stream)[0] == 7


def test_reading_goes_on_after_a_timeout_and_after_cancellation(start, deadline):
    stream, interrupted = start("head -n 1", stdin=True), Deadline()
    with pytest.raises(DeadlineExceeded):
        stream.read(Deadline.after(0.1))
    threading.Timer(0.1, interrupted.cancellation.cancel).start()
    with pytest.raises(Cancelled):
        stream.read(interrupted)
    stream.write(b"still here\n", deadline)
    assert drained(stream) == (0, b"still here\n", b"")


def test_closing_wakes_the_reader(start):
    stream = start("cat", stdin=True)
    threading.Timer(0.1, stream.close).start()
    with pytest.raises(ConnectionLost):
        stream.read(Deadline())


@pytest.mark.parametrize("fault", [faults.cut_after_bytes(50_000), faults.close_politely_after(b"\n5\n")])
def test_a_stream_that_is_cut_is_not_a_success(start, proxy, fault):
    proxy.inject(fault, "exec")
    with pytest.raises(ConnectionLost):
        drained(start("seq 100000"))


@pytest.mark.parametrize(
    "fault", [faults.answer(429), faults.page(502, "Bad Gateway"), faults.lose_reply, faults.half_head]
)
def test_an_upgrade_that_may_work_next_time_is_still_tried_only_once(start, proxy, fault):
    proxy.inject(fault, "exec")
    with pytest.raises(ConnectionLost):
        start("true")
    assert len(proxy.seen) == 1


@pytest.mark.parametrize("fault", [faults.strip_upgrade, faults.page(403, "No websockets"), faults.page(200, "Hi")])
def test_a_refused_upgrade_names_the_proxy(start, proxy, fault):
    proxy.inject(fault, "exec")
    with pytest.raises(SafedebugError) as caught:
        start("true")
    assert caught.value.code == "upgrade-refused" and f"proxy on the way to {proxy.url}" in caught.value.message


def test_a_user_with_only_the_other_transports_verb_is_told_of_the_missing_one(
    start, make_client, make_user, shared_pod, transport
):
    needed, other = ("get", "create") if transport == "websocket" else ("create", "get")
    user = make_user(rule("pods/exec", other), namespace=shared_pod.namespace)
    with pytest.raises(ApiError, match=f"You lack `{needed}` on pods/exec"):
        start("true", client=make_client(user))


def test_a_container_that_does_not_exist_is_the_servers_no_and_not_the_proxys(start):
    with pytest.raises(ApiError, match="container absent is not valid"):
        start("true", container="absent")


def test_the_largest_keeper_leaves_room_in_the_nodes_pipe_for_what_follows_it():
    assert len(LARGEST_KEEPER) + 1024 < PIPE_ROOM


@pytest.mark.wide
def test_silence_is_taken_for_death_only_when_it_is(start, make_client, make_proxy, deadline):
    def through(fault):
        proxy = make_proxy()
        proxy.inject(fault, "exec")
        return proxy, make_client(proxy.kubeconfig)

    def pings_keep_an_idle_stream_open_through_a_balancer():
        client = through(faults.cut_when_idle(12))[1]
        assert drained(start(f"sleep {LONGER_THAN_A_DEAD_PEER_GETS}; echo ok", client=client)) == (0, b"ok\n", b"")

    def time_in_which_we_did_not_read_does_not_count():
        stream = start("head -c 20000000 /dev/zero; cat", stdin=True)
        time.sleep(LONGER_THAN_A_DEAD_PEER_GETS)
        left = 20_000_000
        while left:
            left -= len(stream.read(deadline)[1])
        stream.close()

    def a_command_that_leaves_its_input_unread_is_not_dead():
        stream = start(f"sleep {LONGER_THAN_A_DEAD_PEER_GETS}; head -c 4000000 | wc -c", stdin=True)
        threading.Thread(target=stream.write, args=(bytes(4_000_000), deadline)).start()
        assert drained(stream) == (0, b"4000000\n", b"")

    def a_dead_peer_is_noticed(typed):
        proxy, client = through(faults.freeze_when(frozen := threading.Event()))
        stream = start("echo ready; cat", client=client, stdin=True)
        stream.read(deadline)
        frozen.set()
        if len(typed) > 64 << 10:
            proxy.inject(faults.never_answer, "other")
        stream.write(typed, deadline)
        with pytest.raises(ConnectionLost, match=r"no ping for 2[0-9] s|no longer answers"):
            stream.read(deadline)

    scenarios = (
        pings_keep_an_idle_stream_open_through_a_balancer,
        time_in_which_we_did_not_read_does_not_count,
        a_command_that_leaves_its_input_unread_is_not_dead,
    )
    side_by_side(
        {scenario.__name__: scenario for scenario in scenarios}
        | {"a dead peer": lambda: a_dead_peer_is_noticed(b"ls\n")}
        | {"a dead peer, just after a keeper was sent": lambda: a_dead_peer_is_noticed(LARGEST_KEEPER)}
        | {"a dead server during an upload": lambda: a_dead_peer_is_noticed(bytes(100_000))}
    )
