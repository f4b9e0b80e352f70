"""What is collected, under each shell and both families of tools."""

import hashlib
import os
import stat
from pathlib import Path

import pytest

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.model.events import TransferProgress
from kubectl_safedebug.transfer.download.collect import LARGE
from tests.files.trees import AWKWARD_NAMES, files_in, many, noise, plant, tree


@pytest.mark.parametrize("size", [0, 5, LARGE + 1])
def test_a_file_lands_under_its_path_with_its_hash(place, remote, out, fetch, size):
    plant(remote, {"dump": (data := noise(size))})
    (file,) = fetch(place, remote / "dump")
    assert tree(out) == {f"{remote}/dump"[1:]: data}
    assert (file.remote, file.local) == (f"{remote}/dump", f"{out}{remote}/dump")
    assert (file.bytes, file.sha256) == (size, hashlib.sha256(data).hexdigest())


def test_a_folder_arrives_with_small_large_empty_and_linked_files(place, remote, out, fetch, events):
    files = many(40, "d/logs") | {
        "d/big": noise(LARGE),
        "d/zeros": bytes(1024),
        "d/empty": None,
        "d/latest": Path("logs/3.txt"),
        "d/logs/up": Path("../big"),
    }
    plant(remote, files)
    os.link(remote / "d/logs/5.txt", remote / "d/hard")
    reported = fetch(place, "d")
    assert tree(out) == files | {"d/hard": files["d/logs/5.txt"]}
    assert sorted(file.remote for file in reported) == sorted(n for n, c in tree(out).items() if isinstance(c, bytes))
    assert events.cautions == ""
    total = sum(file.bytes for file in reported)
    assert events[-1] == TransferProgress("collect d", total, total, finished=True)


@pytest.mark.parametrize("path", ["d", "d/*", "./d//"])
def test_awkward_names_stay_text(place, remote, out, fetch, path):
    files = {f"d/{name}": os.fsencode(name) for name in AWKWARD_NAMES}
    plant(remote, files)
    fetch(place, path)
    assert tree(out) == {name: data for name, data in files.items() if not ("*" in path and "/." in name)}
    assert tree(remote) == files


@pytest.mark.parametrize("name", ["two words", "-rf", "star*", "[x]", "$(touch pwned)", "comma,s", "line\nbreak"])
def test_a_name_that_exists_is_never_read_as_a_glob_or_as_shell(place, remote, out, fetch, name):
    plant(remote, {name: b"this", "x": b"no", "starry": b"no"})
    fetch(place, name)
    assert tree(out) == {name: b"this"}


def test_a_glob_matches_at_every_level(place, remote, out, fetch):
    plant(remote, {"a b/1.log": b"1", "a b/1.txt": b"no", "c/2.log/deep": b"2", "c/e/3.log": b"no", "4.log": b"no"})
    fetch(place, "*/[0-9].lo?")
    assert tree(out) == {"a b/1.log": b"1", "c/2.log/deep": b"2"}


def test_more_names_than_one_command_line_holds(place, remote, out, fetch):
    plant(remote, files := many(900, "d/" + "long" * 50))
    fetch(place, "d/*/*.txt")
    assert tree(out) == files


@pytest.mark.parametrize("path", ["missing", "missing/below", "*.none", "dangling", "file/below"])
def test_a_path_that_matches_nothing_is_reported_and_makes_no_folder(place, remote, out, fetch, path):
    plant(remote, {"file": b"", "dangling": Path("nowhere")})
    with pytest.raises(SafedebugError) as raised:
        fetch(place, path)
    assert (raised.value.code, path in raised.value.message, out.exists()) == ("no-such-path", True, False)


@pytest.mark.parametrize("count", [2, 30])
def test_what_can_be_read_is_collected_and_the_rest_is_named(place, remote, out, fetch, count):
    plant(remote, many(count) | {"logs/secret": b"no", "logs/closed/inside": b"no"})
    (remote / "logs/secret").chmod(0)
    (remote / "logs/closed").chmod(0)
    with pytest.raises(SafedebugError) as raised:
        fetch(place, "logs")
    assert raised.value.code == "unreadable-path"
    assert "logs/secret" in raised.value.message and "logs/closed" in raised.value.message
    assert files_in(out) == many(count)


def test_a_file_in_a_closed_folder_is_unreadable_rather_than_missing(place, remote, fetch):
    plant(remote, {"closed/dump": b"no"})
    (remote / "closed").chmod(0)
    with pytest.raises(SafedebugError, match="closed: Permission denied") as raised:
        fetch(place, "closed/dump")
    assert raised.value.code == "unreadable-path"


def test_a_file_of_the_kernel_is_read_whatever_size_it_claims(place, out, fetch):
    fetch(place, "/proc/version")
    fetch(place, "/proc/sys/kernel/random")
    assert (out / "proc/version").read_bytes() == Path("/proc/version").read_bytes()
    assert (out / "proc/sys/kernel/random/boot_id").read_bytes() == Path("/proc/sys/kernel/random/boot_id").read_bytes()


def test_modes_and_times_are_kept_but_no_setuid_bit_pipe_or_device(place, remote, out, fetch, events):
    plant(remote, {"d/tool": b"#!/bin/sh\n"})
    (remote / "d/tool").chmod(0o6777)
    os.utime(remote / "d/tool", (1_600_000_000, 1_600_000_000))
    os.mkfifo(remote / "d/pipe")
    fetch(place, "d")
    fetch(place, "/dev/zero")
    facts = (out / "d/tool").stat()
    assert (facts.st_mode & 0o7122, facts.st_mtime) == (0o100, 1_600_000_000)
    assert list(tree(out)) == ["d/tool"]
    assert "d/pipe" in events.cautions and "/dev/zero" in events.cautions
    assert stat.S_IMODE(out.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/var/run/app.pid", {"var/run/app.pid": b"7"}),
        ("/var/run", {"var/run/app.pid": b"7"}),
        ("/v*/run/*.pid", {"var/run/app.pid": b"7"}),
        ("/links/absolute", {"links/absolute": b"the target's"}),
        ("/links/climbing", {"links/climbing": b"the target's"}),
        ("/links/chain/app.pid", {"links/chain/app.pid": b"7"}),
    ],
)
def test_links_in_a_path_resolve_in_the_targets_root(place, remote, out, fetch, path, expected):
    links = {"absolute": "/etc/passwd", "climbing": "../../../../../etc/passwd", "chain": "../var/run"}
    plant(remote, {"run/app.pid": b"7", "var/run": Path("/run"), "etc/passwd": b"the target's"})
    plant(remote / "links", {name: Path(target) for name, target in links.items()})
    fetch(place, path, root=remote)
    assert tree(out) == expected


@pytest.mark.parametrize("target", ["/etc/passwd", "/link"], ids=["only in our root", "a loop"])
def test_a_link_that_leads_nowhere_in_the_targets_root_matches_nothing(place, remote, fetch, target):
    plant(remote, {"link": Path(target)})
    with pytest.raises(SafedebugError) as raised:
        fetch(place, "/link", root=remote)
    assert raised.value.code == "no-such-path"


@pytest.mark.parametrize("in_target", [False, True])
def test_a_link_that_a_glob_matches_and_that_leads_nowhere_is_named(place, remote, out, fetch, events, in_target):
    plant(remote, {"logs/a": b"a", "logs/gone": Path("/nowhere"), "logs/loop": Path("loop")})
    fetch(place, "logs/*", root=remote if in_target else None)
    assert tree(out) == {"logs/a": b"a"}
    assert events.cautions.endswith("/logs/gone, /logs/loop")


def test_a_root_that_cannot_be_read_points_to_run_as(place, remote, fetch):
    plant(remote, {"root/dump": b"no"})
    (remote / "root").chmod(0)
    with pytest.raises(SafedebugError) as raised:
        fetch(place, "/dump", root=remote / "root")
    assert (raised.value.code, "--run-as" in raised.value.fix) == ("unreadable-path", True)


def test_a_local_file_is_kept_and_the_copy_gets_a_new_name_aloud(gnu_place, remote, out, fetch, events):
    plant(remote, {"net.pcap": b"new"})
    plant(out, {"net.pcap": b"old", "net~2.pcap": b"older"})
    (file,) = fetch(gnu_place, "net.pcap")
    assert tree(out) == {"net.pcap": b"old", "net~2.pcap": b"older", "net~3.pcap": b"new"}
    assert file.local == str(out / "net~3.pcap") and file.local in events.cautions


def test_collecting_the_same_files_again_makes_no_second_copies(gnu_place, remote, out, fetch, events):
    plant(remote, files := many(12) | {"logs/latest": Path("1.txt")})
    assert fetch(gnu_place, "logs") == fetch(gnu_place, "logs")
    assert (tree(out), events.cautions) == (files, "")


def test_a_disk_with_no_hard_links_gets_the_file_and_keeps_an_earlier_one(place, remote, out, fetch, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    for content in (b"first", b"second"):
        plant(remote, {"dump": content})
        fetch(place, remote / "dump")
    assert sorted(tree(out).values()) == [b"first", b"second"]
