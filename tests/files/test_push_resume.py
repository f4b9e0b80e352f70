"""A cut push goes on where it was, under each shell and both families of tools."""

import os
import stat
from pathlib import Path

import pytest

from kubectl_safedebug.base.concurrency import Cancellation
from kubectl_safedebug.base.errors import Cancelled, SafedebugError
from kubectl_safedebug.transfer.specs import parse_push
from kubectl_safedebug.transfer.upload.push import push
from tests.files.trees import many, noise, plant, tree

MIB = 1 << 20


@pytest.fixture
def send(tmp_path, remote, events):
    """The keeper's records lie in `remote` too, so that a test sees whether one is left."""

    def run(place, text, stop=None):
        spec = parse_push(f"{tmp_path}/{text}")._replace(records=f"{remote}/record")
        push(place, spec, stop or Cancellation(), events)
        return sum(process.sent for process in place.started)

    return run


def test_a_file_arrives_though_every_stream_is_cut_and_little_is_sent_twice(place, remote, tmp_path, send):
    plant(tmp_path, {"big": noise(8 * MIB + 5)})
    (tmp_path / "big").chmod(0o550)
    os.utime(tmp_path / "big", (10**9, 10**9))
    place.cut_input(MIB + 1000, times=100)
    assert send(place, "big:new/big") < 9 * MIB
    facts = (remote / "new/big").stat()
    assert tree(remote) == {"new/big": noise(8 * MIB + 5)}
    assert (stat.S_IMODE(facts.st_mode), facts.st_mtime) == (0o550, 10**9)


def test_a_folder_goes_on_after_the_files_that_arrived(place, remote, tmp_path, send):
    files = many(300) | {"a-link": Path("/etc/passwd"), "a-near-link": Path("logs"), "an-empty": b"", "z": None}
    files |= {name: noise(MIB // 2, seed) for seed, name in enumerate(["b $(x)", os.fsdecode(b"c\xff"), "m", "n"])}
    plant(tmp_path / "src", files)
    uncut = send(place, "src:first")
    place.cut_input(700_000, times=100)
    assert send(place, "src:second") - uncut < 1.5 * uncut and len(place.started) > 4
    assert (tree(remote / "second"), sorted(os.listdir(remote))) == (files, ["first", "second"])


@pytest.mark.parametrize("changed", ["a", "b"], ids=["a file that had arrived", "the cut file"])
def test_a_change_during_the_cut_starts_it_again(gnu_place, remote, tmp_path, send, changed):
    plant(tmp_path / "src", {"a": noise(MIB), "b": noise(2 * MIB)})
    path = tmp_path / "src" / changed
    os.utime(path, (1, 1))
    gnu_place.cut_input(2 * MIB, then=lambda: path.write_bytes(noise(path.stat().st_size, 1)))
    send(gnu_place, "src:app")
    assert (tree(remote / "app"), os.listdir(remote)) == (tree(tmp_path / "src"), ["app"])


@pytest.mark.parametrize(
    ("tool", "program"), [("dd", "exit 127"), ("tar", '[ "$1" = --version ] || exec /bin/tar "$@"')]
)
def test_with_other_tools_it_is_sent_again(gnu_place, remote, tmp_path, send, tool, program):
    plant(tmp_path, {"big": noise(2 * MIB)})
    gnu_place.replace_tool(tool, program)
    gnu_place.cut_input(MIB)
    assert send(gnu_place, "big:big") > 2.5 * MIB and tree(remote) == {"big": noise(2 * MIB)}


def test_a_push_that_is_cancelled_or_fails_leaves_nothing(place, remote, tmp_path, send):
    plant(tmp_path, {"big": noise(4 * MIB)})
    stop, kept = Cancellation(), []
    place.cut_input(MIB, then=lambda: (kept.extend(tree(remote)), stop.cancel()))
    with pytest.raises(Cancelled):
        send(place, "big:big", stop)
    assert len(kept) == 2 and tree(remote) == {}
    place.cut_input(MIB, then=(tmp_path / "big").unlink)
    with pytest.raises(SafedebugError, match="Cannot push"):
        send(place, "big:big")
    assert tree(remote) == {}
