"""Pushing, under each shell and both families of tools."""

import os
import stat
import threading
from pathlib import Path

import pytest

from kubectl_safedebug.base.concurrency import Cancellation, Deadline
from kubectl_safedebug.base.errors import Cancelled, SafedebugError, UsageError
from kubectl_safedebug.transfer.remote import check_tools
from kubectl_safedebug.transfer.specs import parse_push
from kubectl_safedebug.transfer.upload.push import check_readable, planned_files, push
from tests.files.local_place import LocalPlace
from tests.files.trees import AWKWARD_NAMES, many, noise, plant, tree

MIB = 1 << 20


@pytest.fixture
def send(tmp_path, events):
    """send(place, "LOCAL:REMOTE"), with LOCAL under `tmp_path`."""
    return lambda place, text, stop=None: push(place, parse_push(f"{tmp_path}/{text}"), stop or Cancellation(), events)


@pytest.mark.parametrize(
    ("destination", "lands"),
    [("name", "name"), ("new/deep/name", "new/deep/name"), ("new/", "new/probe.sh"), (".", "probe.sh"), ("-x", "-x")],
)
def test_a_file_lands_where_cp_would_put_it(place, remote, tmp_path, send, destination, lands):
    plant(tmp_path, {"probe.sh": b"echo"})
    send(place, f"probe.sh:{destination}")
    assert tree(remote) == {lands: b"echo"}


def test_a_folder_arrives_with_its_modes_links_and_awkward_names(place, remote, tmp_path, send):
    files = many(20) | {name: os.fsencode(name) for name in AWKWARD_NAMES}
    files |= {"big": noise(3 * MIB), "empty": None, "link": Path("/etc/passwd"), "tool": b"", "key": b""}
    plant(tmp_path / "src", files)
    modes = {"tool": 0o775, "key": 0o400, "logs": 0o750}
    for name, mode in modes.items():
        (tmp_path / "src" / name).chmod(mode)
    for _ in ("into nothing", "over itself"):
        send(place, f"src:{remote}/app")
        assert tree(remote / "app") == files
        assert {name: stat.S_IMODE((remote / "app" / name).stat().st_mode) for name in modes} == modes
    assert os.listdir(remote) == ["app"]


def test_a_folder_is_merged_into_one_that_exists(place, remote, tmp_path, send):
    plant(tmp_path, {"old/sub/kept": b"1", "old/sub/both": b"old", "new/sub/both": b"new", "new/sub/more/x": b"2"})
    send(place, "old:app")
    send(place, "new:app")
    assert tree(remote / "app") == {"sub/kept": b"1", "sub/both": b"new", "sub/more/x": b"2"}


@pytest.mark.parametrize("text", ["kit/probe:shm/sub/own", "kit/probe:shm/link", "kit:shm"])
def test_in_a_shared_folder_only_what_we_pushed_is_replaced(place, remote, tmp_path, events, text):
    def send_shared(text):
        spec = parse_push(f"{tmp_path}/{text}")._replace(notes=str(remote / "notes"))
        push(place, spec, Cancellation(), events)

    plant(remote / "shm", theirs := {"sub/own": b"theirs", "link": Path("nowhere")})
    for folder in ("shm", "shm/sub"):
        (remote / folder).chmod(0o777)
    plant(tmp_path, {"kit/probe": b"1", "kit/sub/own": b"ours", "first/sub/new": b"1", "second/sub/new": b"2"})
    with pytest.raises(SafedebugError, match="is there already") as raised:
        send_shared(text)
    assert (raised.value.code, tree(remote / "shm")) == ("read-only", theirs)
    send_shared("first:shm")
    send_shared("second:shm")
    assert tree(remote / "shm") == theirs | {"sub/new": b"2"}


def test_a_cut_upload_leaves_the_old_file_and_is_tried_again(place, remote, tmp_path, send):
    plant(tmp_path, {"old": b"old", "new": noise(2 * MIB)})
    send(place, "old:file")
    after_cut = []
    place.cut_input(MIB, then=lambda: after_cut.append(tree(remote)))
    send(place, "new:file")
    assert after_cut == [{"file": b"old"}]
    assert tree(remote) == {"file": noise(2 * MIB)}


def test_a_cut_between_two_files_does_not_pass_for_the_end(place, remote, tmp_path, send):
    plant(tmp_path, {"d/1": noise(65536 - 1024), "d/2": noise(65536)})
    after_cut = []
    place.cut_input(65536, then=lambda: after_cut.append(tree(remote)))
    send(place, "d:d")
    assert (after_cut, tree(remote / "d")) == ([{}], tree(tmp_path / "d"))


def test_a_cancelled_upload_leaves_nothing(place, remote, tmp_path, send):
    plant(tmp_path, {"big": noise(4 * MIB)})
    stop = Cancellation()
    place.on_input = lambda process, data: process.sent > MIB and stop.cancel()
    with pytest.raises(Cancelled):
        send(place, "big:big", stop)
    assert tree(remote) == {}


@pytest.mark.parametrize("size", [10, 2 * MIB], ids=["shorter", "as long"])
def test_a_file_rewritten_while_it_is_sent_arrives_as_one_version(gnu_place, remote, tmp_path, send, size):
    plant(tmp_path, {"file": noise(2 * MIB)})
    os.utime(tmp_path / "file", (1, 1))
    pending = [noise(size, 1)]
    gnu_place.on_input = lambda process, data: pending and (tmp_path / "file").write_bytes(pending.pop())
    send(gnu_place, "file:file")
    assert tree(remote) == {"file": noise(size, 1)}


def test_a_folder_that_may_not_be_written_says_where_else_to_push(place, remote, tmp_path, send):
    plant(tmp_path, {"big": noise(2 * MIB)})
    (remote / "closed").mkdir(0o555)
    with pytest.raises(SafedebugError, match="Permission denied") as raised:
        send(place, "big:closed/big")
    assert (raised.value.code, "--mount" in raised.value.fix) == ("read-only", True)


@pytest.mark.parametrize(
    ("first", "second"), [("file", "folder"), ("has-folder", "has-file"), ("has-file", "has-folder")]
)
def test_a_file_and_a_folder_never_replace_each_other(place, remote, tmp_path, send, first, second):
    plant(tmp_path, {"file": b"1", "folder/x": b"2", "has-file/x": b"3", "has-folder/x/y": b"4"})
    send(place, f"{first}:app")
    before = tree(remote)
    with pytest.raises(SafedebugError) as raised:
        send(place, f"{second}:app")
    assert ("cannot replace each other" in raised.value.fix, tree(remote)) == (True, before)


def test_a_pipe_is_read_once_and_can_be_pushed_twice(gnu_place, remote, tmp_path, send):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=(b"made",), daemon=True).start()
    send(gnu_place, "pipe:one")
    send(gnu_place, "pipe:two")
    assert tree(remote) == {"one": b"made", "two": b"made"}


def test_a_pipe_inside_a_folder_is_skipped_aloud(gnu_place, remote, tmp_path, send, events):
    plant(tmp_path, {"d/file": b"1"})
    os.mkfifo(tmp_path / "d/pipe")
    send(gnu_place, "d:d")
    assert (tree(remote), "d/pipe" in events.cautions) == ({"d/file": b"1"}, True)


def test_the_plan_lists_each_file_and_refuses_what_is_missing(tmp_path):
    plant(tmp_path, {"d/sub/file": b"", "d/empty": None})
    assert list(planned_files(parse_push(f"{tmp_path}/d:/app"))) == [(tmp_path / "d/sub/file", "/app/sub/file")]
    for local in (tmp_path / "missing", "/dev/null"):
        with pytest.raises(UsageError) as raised:
            check_readable(parse_push(f"{local}:/app"))
        assert raised.value.code == "local-read"


def test_an_image_without_the_tools_is_told_which_it_lacks(toolsets, remote):
    check_tools(LocalPlace(remote, toolsets["busybox"]), Deadline.after(60), collect=True, push=True)
    only_a_shell = LocalPlace(remote, toolsets["dash"][:1])
    with pytest.raises(SafedebugError, match=r"lacks .*tar") as raised:
        check_tools(only_a_shell, Deadline.after(60), collect=False, push=True)
    assert (raised.value.code, "find" in raised.value.message) == ("missing-tool", False)
