"""The stream's framing, against a peer on a socket pair that cuts its bytes anywhere."""

import json
import random
import socket
import threading
import tracemalloc
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websocket import ABNF, frame_buffer

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import ConnectionLost, DeadlineExceeded
from kubectl_safedebug.kube.streams.framing import Spdy, WebSocket
from kubectl_safedebug.kube.streams.stream import Stream

SUCCESS = b'\x03{"status": "Success"}'


def frame(payload, opcode=ABNF.OPCODE_BINARY, last=True):
    return ABNF(int(last), opcode=opcode, mask_value=0, data=payload).format()


def pair(framing=None):
    ours, theirs = socket.socketpair()
    client = SimpleNamespace(server="the peer", transport=SimpleNamespace(pool=[]))
    return Stream(client, "exec", ours, framing or WebSocket(can_close_stdin=True)), theirs


@pytest.mark.parametrize("size", [1, 124, 125, 32768, 70001])
def test_another_library_reads_back_what_we_write(size):
    payload, received = random.randbytes(size), b""
    stream, peer = pair()
    with peer:
        stream.write(payload, Deadline.after(30))
        frames = frame_buffer(peer.recv, True)
        while len(received) < size:
            decoded = frames.recv_frame()
            assert (decoded.data[0], decoded.fin, decoded.mask_value) == (0, 1, 1)
            received += decoded.data[1:]
        stream.close()
    assert received == payload


@given(st.lists(st.tuples(st.sampled_from([1, 2]), st.binary(max_size=300), st.integers(0, 5))), st.integers(1, 200))
@settings(deadline=None, database=None, max_examples=40)
def test_output_is_the_same_however_it_is_fragmented_and_cut(messages, step):
    sent = b""
    for channel, data, split in [*messages, (3, SUCCESS[1:], 4)]:
        whole = bytes([channel]) + data
        sent += frame(whole[:split], last=False) + frame(b"", ABNF.OPCODE_PONG) + frame(whole[split:], ABNF.OPCODE_CONT)
    stream, peer = pair()
    received = {1: b"", 2: b""}
    with peer:
        for start in range(0, len(sent), step):
            peer.sendall(sent[start : start + step])
            try:
                while item := stream.read(Deadline.after(0)):
                    received[item[0]] += item[1]
            except DeadlineExceeded:
                pass
    assert received == {wanted: b"".join(d for c, d, _ in messages if c == wanted) for wanted in (1, 2)}
    assert stream.exit_code == 0


@pytest.mark.parametrize(
    "ending",
    [
        b"",
        frame(b"\x03\xe8", ABNF.OPCODE_CLOSE),
        frame(b"\x03"),
        frame(SUCCESS)[:-3],
        frame(b"\x03{}"),
        b"HTTP/1.1 502",
    ],
    ids=["cut", "polite close", "empty status", "half a status", "status without a verdict", "not a frame"],
)
def test_an_end_without_a_status_is_never_success(ending):
    stream, peer = pair()
    with peer:
        peer.sendall(frame(b"\x01out") + ending)
    assert stream.read(Deadline.after(30)) == (1, b"out")
    with pytest.raises(ConnectionLost):
        stream.read(Deadline.after(30))
    assert stream.exit_code is None


def test_frames_larger_than_the_buffer_arrive_whole_and_in_order():
    messages = [random.randbytes(size) for size in (10, 16_379, 70_000, 5, 1_500_000, 300_000)]
    stream, peer = pair()
    sent = b"".join(frame(b"\x01" + message) for message in messages) + frame(SUCCESS)
    with peer:
        threading.Thread(target=peer.sendall, args=(sent,)).start()
        pieces = list(iter(lambda: stream.read(Deadline.after(30)), None))
    assert b"".join(data for _, data in pieces) == b"".join(messages)


@pytest.mark.parametrize("channel", [b"\x00", b"\x01", b"\x03"])
def test_a_frame_without_end_cannot_fill_the_memory(channel):
    def flood():
        with peer, suppress(OSError):
            peer.sendall(b"\x82\x7f" + (1 << 40).to_bytes(8) + channel)
            for _ in range(320):
                peer.sendall(b"x" * (1 << 16))

    stream, peer = pair()
    threading.Thread(target=flood).start()
    tracemalloc.start()
    try:
        with pytest.raises(ConnectionLost, match="it was cut"):
            while stream.read(Deadline.after(30)):
                pass
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("ending", "why"),
    [(frame(b"\x03\xe8", ABNF.OPCODE_CLOSE), "closed from the other"), (b"HTTP/1.1", "not a websocket")],
)
def test_an_early_end_names_its_cause_and_takes_no_more_input(ending, why):
    stream, peer = pair()
    with peer:
        peer.sendall(ending)
        with pytest.raises(ConnectionLost, match=why):
            stream.read(Deadline.after(30))
        with pytest.raises(BrokenPipeError):
            stream.write(b"more", Deadline.after(30))


def test_a_failure_without_a_code_has_none():
    stream, peer = pair()
    with peer:
        peer.sendall(frame(b"\x03" + json.dumps({"status": "Failure", "message": "no\x1b[2J"}).encode()))
    assert (stream.read(Deadline.after(30)), stream.exit_code, stream.failure) == (None, None, "no\\x1b[2J")


def test_the_peers_ping_is_answered():
    stream, peer = pair()
    with peer:
        peer.sendall(frame(b"there?", ABNF.OPCODE_PING) + frame(SUCCESS))
        stream.read(Deadline.after(30))
        answer = frame_buffer(peer.recv, True).recv_frame()
    assert (answer.opcode, answer.data) == (ABNF.OPCODE_PONG, b"there?")


def test_a_write_that_timed_out_leaves_no_half_frame_before_the_next():
    stream, peer = pair()
    with peer:
        with pytest.raises(DeadlineExceeded):
            stream.write(bytes(8 << 20), Deadline.after(0.1))
        frames = frame_buffer(lambda count: stream.resize(80, 24) or peer.recv(count), True)
        while (data := frames.recv_frame().data)[0] == 0:
            assert not any(data)
        stream.close()
    assert json.loads(data[1:]) == {"Width": 80, "Height": 24}


def spdy_frame(kind, payload=b"", flags=0):
    return kind.to_bytes(4) + bytes([flags]) + len(payload).to_bytes(3) + payload


@given(st.lists(st.tuples(st.sampled_from([1, 2]), st.binary(max_size=300))), st.integers(1, 200))
@settings(deadline=None, database=None, max_examples=40)
def test_spdy_output_is_the_same_however_it_is_cut(messages, step):
    """With no stdin, the streams of the status, stdout and stderr are 1, 3 and 5."""
    sent = b"".join(spdy_frame(1 + 2 * channel, data) + spdy_frame(99, b"stray") for channel, data in messages)
    sent += spdy_frame(3, flags=1) + spdy_frame(1, SUCCESS[1:9]) + spdy_frame(1, SUCCESS[9:], flags=1)
    stream, peer = pair(Spdy(stdin=False, tty=False))
    received = {1: b"", 2: b""}
    with peer:
        for start in range(0, len(sent), step):
            peer.sendall(sent[start : start + step])
            with suppress(DeadlineExceeded):
                while item := stream.read(Deadline.after(0)):
                    received[item[0]] += item[1]
    assert received == {wanted: b"".join(d for c, d in messages if c == wanted) for wanted in (1, 2)}
    assert stream.exit_code == 0


@pytest.mark.parametrize(
    ("ending", "why"),
    [(b"", "cut"), (spdy_frame(1, SUCCESS[1:])[:-1], "cut"), (spdy_frame(0x80030003, (1).to_bytes(4) * 2), "closed")],
)
def test_spdy_without_a_whole_status_is_never_a_success(ending, why):
    stream, peer = pair(Spdy(stdin=False, tty=False))
    with peer:
        peer.sendall(spdy_frame(3, b"all of it", flags=1) + ending)
    assert stream.read(Deadline.after(30)) == (1, b"all of it")
    with pytest.raises(ConnectionLost, match=why):
        stream.read(Deadline.after(30))


def test_spdy_answers_the_servers_ping_and_not_the_echo_of_its_own():
    stream, peer = pair(Spdy(stdin=False, tty=False))
    ours, theirs = (spdy_frame(0x80030006, number.to_bytes(4)) for number in (1, 2))
    with peer:
        peer.sendall(ours + theirs + spdy_frame(1, SUCCESS[1:]))
        assert stream.read(Deadline.after(30)) is None
        assert peer.recv(100) == theirs


def test_spdy_channels_that_are_never_accepted_end_the_wait():
    stream, peer = pair(Spdy(stdin=True, tty=True))
    with peer, pytest.raises(ConnectionLost, match="did not open its channels"):
        peer.sendall(spdy_frame(0x80030002, bytes(4)) * 3)
        stream.open_channels(Deadline.after(0), Deadline.after(0.05))
