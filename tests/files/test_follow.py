"""`--watch`, with the system's real notifications."""

import os
import shutil
from pathlib import Path

import pytest

from kubectl_safedebug.base.concurrency import Cancellation
from kubectl_safedebug.transfer.specs import parse_push
from kubectl_safedebug.transfer.upload.follow import Follower
from kubectl_safedebug.transfer.upload.push import push
from tests.files.trees import plant
from tests.support.waiting import wait_until


@pytest.fixture
def follow(gnu_place, tmp_path, events):
    plant(tmp_path, {"src/app.py": b"first"})
    followers = []

    def start(text="src:app"):
        spec = parse_push(f"{tmp_path}/{text}")
        followers.append(Follower(gnu_place, [spec], events))
        followers[-1].start()
        push(gnu_place, spec, Cancellation(), events)
        return followers[-1]

    yield start
    for follower in followers:
        follower.stop()


def arrives(path, content):
    wait_until(lambda: path.is_file() and path.read_bytes() == content, f"{content!r} in {path}", 30)


def save_by_rename(path, content):
    path.with_name("scratch.tmp").write_bytes(content)
    path.with_name("scratch.tmp").rename(path)


def save_after_moving_aside(path, content):
    path.rename(f"{path}~")
    path.write_bytes(content)


@pytest.mark.parametrize("save", [Path.write_bytes, save_by_rename, save_after_moving_aside])
@pytest.mark.parametrize("spec", ["src:app", "src/app.py:app/"])
def test_every_way_of_saving_arrives_again_and_again(follow, remote, tmp_path, spec, save):
    follow(spec)
    for content in (b"second", b"third"):
        save(tmp_path / "src/app.py", content)
        arrives(remote / "app/app.py", content)
    assert not (remote / "app/app.py~").exists()


def test_new_folders_moved_in_folders_and_modes_arrive(follow, remote, tmp_path):
    follow()
    plant(tmp_path, {"src/new/deep/file": b"1", "elsewhere/sub/file": b"2"})
    (tmp_path / "elsewhere").rename(tmp_path / "src/moved")
    (tmp_path / "src/app.py").chmod(0o700)
    arrives(remote / "app/new/deep/file", b"1")
    arrives(remote / "app/moved/sub/file", b"2")
    wait_until(lambda: (remote / "app/app.py").stat().st_mode & 0o777 == 0o700, "the mode")
    (tmp_path / "src/moved/sub/file").write_bytes(b"3")
    arrives(remote / "app/moved/sub/file", b"3")


def test_a_folder_that_a_build_deletes_and_makes_anew_is_still_followed(follow, remote, tmp_path):
    follow()
    shutil.rmtree(tmp_path / "src")
    plant(tmp_path, {"src/built": b"1"})
    arrives(remote / "app/built", b"1")
    plant(tmp_path, {"src/built": b"2"})
    arrives(remote / "app/built", b"2")
    assert (remote / "app/app.py").exists(), "nothing is ever deleted in the container"


def test_the_neighbours_of_a_watched_file_stay_local(follow, remote, tmp_path):
    follow("src/app.py:app/")
    plant(tmp_path, {"src/secret": b"no", "src/app.py": b"second"})
    arrives(remote / "app/app.py", b"second")
    assert os.listdir(remote / "app").count("secret") == 0


def test_a_change_during_an_outage_arrives_afterwards(follow, gnu_place, remote, tmp_path, events):
    follow()
    gnu_place.cut_input(0, times=6)
    plant(tmp_path, {"src/app.py": b"second"})
    arrives(remote / "app/app.py", b"second")
    assert events.cautions.count("A change was not pushed") == 1


def test_a_change_that_is_refused_is_reported_and_later_ones_arrive(follow, remote, tmp_path, events):
    follow()
    plant(remote, {"app/clash/inside": b""})
    plant(tmp_path, {"src/clash": b"a file"})
    wait_until(lambda: "A change was not pushed" in events.cautions, "the warning")
    plant(tmp_path, {"src/app.py": b"second"})
    arrives(remote / "app/app.py", b"second")
