"""A pipe gives its content once, however often and under whichever name it is pushed."""

import os
import resource
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from kubectl_safedebug.base.concurrency import Cancellation, Deadline
from kubectl_safedebug.base.errors import Cancelled, UsageError
from kubectl_safedebug.transfer.specs import parse_push
from kubectl_safedebug.transfer.upload.push import push
from kubectl_safedebug.transfer.upload.sources import look_at, opened
from tests.files.trees import tree


@pytest.fixture
def send(gnu_place, events):
    return lambda text, stop=None: push(gnu_place, parse_push(text), stop or Cancellation(), events)


@pytest.fixture
def make_pipe():
    """make_pipe(write) is the descriptor of a pipe that `write` fills from a thread."""

    def fill(writing, write):
        with open(writing, "wb", buffering=0) as file:
            write(file)

    def make(write):
        reading, writing = os.pipe()
        stack.callback(os.close, reading)
        threading.Thread(target=fill, args=(writing, write), daemon=True).start()
        return reading

    with ExitStack() as stack:
        yield make


def test_one_pipe_under_two_names_is_read_once(send, make_pipe, remote, tmp_path):
    pipe = make_pipe(lambda file: file.write(b"made"))
    (tmp_path / "link").symlink_to(f"/dev/fd/{pipe}")
    send(f"/dev/fd/{pipe}:one")
    send(f"{tmp_path}/link:two")
    assert tree(remote) == {"one": b"made", "two": b"made"}


def test_a_new_pipe_under_an_old_name_is_read_anew(send, remote, tmp_path):
    for word in ("one", "two"):
        os.mkfifo(pipe := tmp_path / "pipe")
        threading.Thread(target=pipe.write_text, args=(word,), daemon=True).start()
        send(f"{pipe}:{word}")
        pipe.unlink()
    assert tree(remote) == {"one": b"one", "two": b"two"}


def test_a_push_after_a_cancelled_one_has_the_pipes_start_too(send, make_pipe, remote):
    start, stop, go_on = b"s" * (1 << 20), Cancellation(), threading.Event()

    def write(file):
        file.write(start)  # More than a pipe holds, so by its end we have read some.
        stop.cancel()
        go_on.wait()
        file.write(b"end")

    pipe = make_pipe(write)
    with pytest.raises(Cancelled):
        send(f"/dev/fd/{pipe}:file", stop)
    go_on.set()
    send(f"/dev/fd/{pipe}:file")
    assert tree(remote) == {"file": start + b"end"}


def test_the_rest_of_too_large_a_pipe_is_not_taken_for_all_of_it(send, make_pipe, remote):
    pipe = make_pipe(lambda file: file.write(bytes(17 << 20)))
    for _ in range(2):
        with pytest.raises(UsageError, match="16 MiB"):
            send(f"/dev/fd/{pipe}:file")
    assert tree(remote) == {}
    while os.read(pipe, 1 << 20):
        pass


def test_a_pipe_is_read_with_over_1024_open_files(make_pipe):
    pipe = make_pipe(lambda file: file.write(b"made"))
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        for _ in range(1030):
            stack.callback(os.close, os.dup(pipe))
        with opened(look_at(Path(f"/dev/fd/{pipe}"), ""), Deadline.after(30)) as (size, pieces):
            assert (size, b"".join(pieces)) == (4, b"made")
