"""Collecting while the connection breaks, the files change or the disk fills."""

import os
import resource
import shutil
import threading
from types import SimpleNamespace

import pytest

from kubectl_safedebug.base.concurrency import Cancellation
from kubectl_safedebug.base.errors import Cancelled, SafedebugError, UsageError
from kubectl_safedebug.transfer import remote as streams
from kubectl_safedebug.transfer.download.destination import KEPT_FREE, check_destination
from tests.files.trees import files_in, many, noise, plant, tree

MIB = 1 << 20
DUMP = noise(6 * MIB)


def once_at(place, received, action):
    """Call `action` in the midst of the first stream that carries so much."""
    pending = [action]
    place.on_output = lambda process, data: pending and process.received >= received and pending.pop()()


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


def test_a_large_file_goes_on_from_where_each_cut_left_it(place, remote, out, fetch):
    plant(remote, {"dump": DUMP})
    place.cut_output(MIB, times=100)
    fetch(place, "dump")
    assert tree(out) == {"dump": DUMP}
    assert len(place.started) > 6 and place.received < len(DUMP) * 1.1


def test_a_growing_log_goes_on_after_a_cut_too(place, remote, out, fetch):
    plant(remote, {"log": DUMP})
    place.cut_output(2 * MIB, times=100, then=lambda: append(remote / "log", b"more\n"))
    fetch(place, "log")
    assert tree(out) == {"log": DUMP}
    assert place.received < len(DUMP) * 1.1


@pytest.mark.parametrize("size", [MIB, 6 * MIB, 7 * MIB], ids=["shorter", "as long", "longer"])
def test_a_file_written_anew_during_a_cut_is_never_spliced(place, remote, out, fetch, size):
    plant(remote, {"dump": DUMP})
    place.cut_output(2 * MIB, then=lambda: (remote / "dump").write_bytes(noise(size, 1)))
    fetch(place, "dump")
    assert tree(out) == {"dump": noise(size, 1)}


def test_small_files_that_arrived_before_a_cut_are_not_fetched_again(place, remote, out, fetch):
    plant(remote, files := {f"d/{number}": noise(20_000, number) for number in range(60)})
    place.cut_output(400_000, times=100)
    assert len(fetch(place, "d")) == len(files)
    assert tree(out) == files
    assert len(place.started) > 3 and place.received < 60 * 20_000 * 1.3


def test_a_connection_that_always_breaks_fails_and_leaves_no_part(gnu_place, remote, out, fetch):
    plant(remote, {"dump": DUMP})
    gnu_place.cut_output(2 * MIB, then=lambda: gnu_place.cut_output(0, times=100))
    with pytest.raises(SafedebugError, match="got no further") as raised:
        fetch(gnu_place, "dump")
    assert (raised.value.code, tree(out)) == ("copy-failed", {})


def test_a_stream_that_falls_silent_counts_as_cut(gnu_place, remote, out, fetch, monkeypatch):
    monkeypatch.setattr(streams, "STALL_SECONDS", 3.0)
    plant(remote, {"dump": DUMP})
    gnu_place.replace_tool("cat", "if mkdir stalled; then head -c 100000; exec sleep 600; fi; exec /bin/cat")
    fetch(gnu_place, "dump")
    assert (remote / "stalled").exists() and tree(out) == {"dump": DUMP}


def test_a_file_that_comes_short_never_gets_its_name(gnu_place, remote, out, fetch):
    plant(remote, {"dump": DUMP})
    gnu_place.replace_tool("cat", "head -c 1000")
    with pytest.raises(SafedebugError, match="dump"):
        fetch(gnu_place, "dump")
    assert tree(out) == {}


def test_a_file_has_no_name_until_it_is_whole_and_cancelling_leaves_nothing(gnu_place, remote, out, fetch):
    plant(remote, {"dump": DUMP})
    cancellation, seen = Cancellation(), []
    once_at(gnu_place, MIB, lambda: (seen.extend(os.listdir(out)), cancellation.cancel()))
    with pytest.raises(Cancelled):
        fetch(gnu_place, "dump", cancellation=cancellation)
    assert [name.endswith(".part") for name in seen] == [True]
    assert tree(out) == {}


def test_a_log_that_grows_faster_than_it_is_read_is_collected_as_it_was(place, remote, out, fetch):
    plant(remote, {"d/log": DUMP, "d/other": DUMP})
    place.on_output = lambda process, data: process.received > MIB and append(remote / "d/log", data * 2)
    fetch(place, "d")
    assert tree(out).keys() == {"d/log", "d/other"}
    assert (remote / "d/log").read_bytes().startswith(log := tree(out)["d/log"]) and len(log) >= len(DUMP)


def test_many_small_logs_that_all_grow_are_each_collected_as_they_were(place, remote, out, fetch):
    plant(remote, files := {f"d/{number}": b"first\n" * 3000 for number in range(30)})
    done = threading.Event()

    def write():
        while not done.wait(0.001):
            for name in files:
                append(remote / name, b"line\n")

    (writer := threading.Thread(target=write)).start()
    try:
        fetch(place, "d")
    finally:
        done.set()
        writer.join()
    assert tree(out).keys() == files.keys()
    for name, data in tree(out).items():
        assert data.startswith(files[name]) and (remote / name).read_bytes().startswith(data)


@pytest.mark.parametrize("size", [3 * MIB, 6 * MIB], ids=["through tar", "by itself"])
def test_a_log_that_is_emptied_while_it_is_read_is_read_again(place, remote, out, fetch, size):
    plant(remote, many(20) | {"logs/rotated": DUMP[:size]})
    once_at(place, MIB, lambda: (remote / "logs/rotated").write_bytes(b"fresh"))
    fetch(place, "logs")
    assert tree(out) == many(20) | {"logs/rotated": b"fresh"}


def test_a_file_that_is_changed_in_place_while_it_is_read_gets_a_warning(place, remote, fetch, events):
    plant(remote, {"db": DUMP})
    with open(remote / "db", "r+b", buffering=0) as file:
        once_at(place, MIB, lambda: file.write(b"changed"))
        fetch(place, "db")
    assert "may mix two versions: db" in events.cautions


def test_a_file_that_vanishes_after_the_listing_is_named_and_stops_nothing(place, remote, out, fetch, events):
    plant(remote, many(20) | {"logs/brief": b"x"})
    place.on_input = lambda process, data: (remote / "logs/brief").unlink(missing_ok=True)
    fetch(place, "logs")
    assert tree(out) == many(20)
    assert "Gone before they could be read: logs/brief" in events.cautions


def test_a_copy_that_cannot_fit_is_refused_before_a_byte_is_fetched(gnu_place, remote, out, fetch, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=1 << 40, free=KEPT_FREE + MIB))
    plant(remote, {"dump": DUMP})
    with pytest.raises(SafedebugError, match="too little to take 6 MiB") as raised:
        fetch(gnu_place, "dump")
    assert (raised.value.code, out.exists(), gnu_place.received < 1000) == ("disk-full", False, True)


def test_an_endless_file_is_stopped_before_the_disk_is_full(gnu_place, remote, out, fetch, monkeypatch):
    disk = 16 * MIB
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=disk, free=disk - gnu_place.received))
    plant(remote, {"looks-empty": b""})
    gnu_place.replace_tool("cat", "exec /bin/cat /dev/zero")
    with pytest.raises(SafedebugError) as raised:
        fetch(gnu_place, "looks-empty")
    assert (raised.value.code, tree(out), disk / 2 < gnu_place.received < disk) == ("disk-full", {}, True)


def test_a_write_that_fails_is_explained_and_leaves_no_part(gnu_place, remote, out, fetch):
    plant(remote, {"dump": DUMP})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    once_at(gnu_place, MIB, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5 * MIB, limits[1])))
    try:
        with pytest.raises(SafedebugError, match="File too large") as raised:
            fetch(gnu_place, "dump")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (raised.value.code, files_in(out)) == ("local-write", {})


def test_checking_the_destination_leaves_nothing_behind(tmp_path):
    check_destination(tmp_path / "new" / "folder")
    assert tree(tmp_path) == {}


@pytest.mark.parametrize("folder", ["file", "file/below", "/proc/self/below", "nul\0"])
def test_a_destination_that_cannot_be_written_is_refused(tmp_path, folder):
    plant(tmp_path, {"file": b""})
    with pytest.raises(UsageError) as raised:
        check_destination(tmp_path / folder)
    assert raised.value.code == "local-write"
