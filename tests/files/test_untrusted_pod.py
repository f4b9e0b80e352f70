"""A container whose tools lie. Nothing that it says may make anything outside the chosen folder."""

import os
import stat
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path, PureWindowsPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.model.events import ignore
from kubectl_safedebug.transfer.download.listing import Entry
from kubectl_safedebug.transfer.download.local_tree import LocalTree, local_name
from kubectl_safedebug.transfer.remote import Progress
from tests.files.trees import files_in, many, noise, plant, tree

FILES = many(12)


def member(name, kind=tarfile.REGTYPE, data=b"", **fields):
    header = tarfile.TarInfo(str(name))
    header.type, header.size = kind, len(data)
    for field, value in fields.items():
        setattr(header, field, value)
    return header.tobuf(tarfile.GNU_FORMAT) + data + bytes(-len(data) % 512)


def answer_with(place, tool, data):
    (place.folder / "answer").write_bytes(data)
    place.replace_tool(tool, "exec /bin/cat answer")


@pytest.mark.parametrize("name", ["../escaped", "{outside}/escaped", "{remote}/logs/../../../escaped", "unasked"])
def test_an_archive_with_a_name_that_was_not_asked_for_is_refused(gnu_place, remote, tmp_path, fetch, name):
    plant(remote, FILES)
    answer_with(gnu_place, "tar", member(name.format(outside=tmp_path, remote=remote), data=b"evil"))
    with pytest.raises(SafedebugError) as raised:
        fetch(gnu_place, "logs")
    assert (raised.value.code, files_in(tmp_path)) == ("bad-transfer", {})


@pytest.mark.parametrize("kind", ["SYMTYPE", "LNKTYPE", "CHRTYPE", "BLKTYPE", "FIFOTYPE", "DIRTYPE", "GNUTYPE_SPARSE"])
def test_a_file_that_the_archive_turns_into_something_else_stays_a_file(gnu_place, remote, out, fetch, kind):
    plant(remote, FILES)
    answer_with(gnu_place, "tar", member(remote / "logs/1.txt", getattr(tarfile, kind), linkname="/etc/passwd"))
    fetch(gnu_place, "logs")
    assert tree(out) == FILES


def test_the_archives_modes_are_ignored(gnu_place, remote, out, fetch):
    plant(remote, FILES)
    answer_with(gnu_place, "tar", member(remote / "logs/1.txt", data=b"from tar", mode=0o6777))
    with suppress(SafedebugError):
        fetch(gnu_place, "logs")
    assert (out / "logs/1.txt").read_bytes() == b"from tar"
    assert (out / "logs/1.txt").stat().st_mode & 0o7133 == 0


@pytest.mark.parametrize("answer", [b"", noise(5000), bytes(5000)], ids=["nothing", "noise", "zeros"])
def test_a_tar_that_sends_rubbish_is_done_without(gnu_place, remote, out, fetch, answer):
    plant(remote, FILES)
    answer_with(gnu_place, "tar", answer)
    fetch(gnu_place, "logs")
    assert tree(out) == FILES


@pytest.mark.parametrize("form", ["gnu", "pax", "ustar"])
def test_each_format_of_tar_is_read_with_its_long_names(gnu_place, remote, out, fetch, events, form):
    link = Path("ü" * (9 if form == "ustar" else 90))
    plant(remote, files := many(12, "d/" + "long" * 25) | {"d/link": link})
    gnu_place.replace_tool("tar", f'exec /bin/tar "$@" --format={form}')
    gnu_place.replace_tool("cat", "exit 1")
    fetch(gnu_place, "d")
    assert (tree(out), events.cautions) == (files, "")


@pytest.mark.parametrize("kind", [tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE])
def test_a_header_that_asks_for_gigabytes_of_memory_is_refused(gnu_place, remote, fetch, kind):
    plant(remote, FILES)
    answer_with(gnu_place, "tar", member("x", kind, size=4 << 30) + bytes(2 << 20))
    with pytest.raises(SafedebugError) as raised:
        fetch(gnu_place, "logs")
    assert raised.value.code == "bad-transfer"


def test_an_archive_of_endless_zeros_is_refused(gnu_place, remote, fetch):
    plant(remote, FILES)
    gnu_place.replace_tool("tar", "exec /bin/cat /dev/zero")
    with pytest.raises(SafedebugError) as raised:
        fetch(gnu_place, "logs")
    assert raised.value.code == "bad-transfer"


@pytest.mark.parametrize(
    "listing",
    [
        "S 81a4 4 8 0 {remote}/logs/../../../escaped//\n",
        "S 81a4 4 8 0 /elsewhere//\n",
        "S 81a4 4 8 0 {remote}/logs/nul\0//\n",
        "M /../escaped///etc/passwd//\nTS 81a4 4 8 0 /etc/passwd//\n",
        "M escaped///etc/passwd//\nTS 81a4 4 8 0 /etc/passwd//\n",
        "M /unasked///etc/passwd//\nTS 81a4 4 8 0 /etc/passwd//\n",
        "nonsense//\n",
        "x" * 200_000,
    ],
    ids=["climbing", "elsewhere", "nul", "climbing match", "relative match", "other match", "nonsense", "endless"],
)
def test_a_listing_with_an_unsafe_name_is_refused(gnu_place, remote, tmp_path, fetch, listing):
    plant(remote, FILES)
    answer_with(gnu_place, "find", listing.format(remote=remote).encode())
    with pytest.raises(SafedebugError) as raised:
        fetch(gnu_place, "logs")
    assert (raised.value.code, tree(tmp_path)) == ("bad-transfer", {})


def test_links_that_lead_out_are_skipped_aloud(place, remote, out, fetch, events):
    inside = {"d/dot": Path("."), "d/top": Path("..")}
    plant(remote, inside | {"d/abs": Path("/etc"), "d/up": Path("../../x"), "d/sly": Path("top/..")})
    fetch(place, "d")
    assert tree(out) == inside
    assert all(name in events.cautions for name in ("d/abs", "d/up", "d/sly"))


def test_nothing_is_written_through_a_link_that_is_already_there(gnu_place, remote, tmp_path, out, fetch):
    plant(remote, {"d/sub/file": b"new", "d/file": b"new"})
    plant(tmp_path, {"outside/kept": b"old", "out/d/sub": tmp_path / "outside", "out/d/file": tmp_path / "outside/new"})
    fetch(gnu_place, "d")
    assert tree(tmp_path / "outside") == {"kept": b"old"}
    assert (out / "d/sub~2/file").read_bytes() == (out / "d/file~2").read_bytes() == b"new"


def _paths(*levels):
    return st.lists(st.sampled_from(levels), min_size=1, max_size=4).map(b"/".join)


@settings(deadline=None, max_examples=150, database=None)
@given(st.lists(st.tuples(_paths(b"a", b"b"), st.none() | _paths(b"a", b"b", b"..", b".", b"")), max_size=8))
def test_no_order_of_files_and_links_reaches_outside(items):
    with tempfile.TemporaryDirectory() as name:
        top = Path(name).resolve()
        with LocalTree(top / "out", Progress("", 0, ignore), lambda file: None, absolute=True) as landing:
            for path, target in items:
                entry = Entry(b"/" + path, b"/" + path, stat.S_IFREG | 0o644, 0, 0, False)
                landing.keep(landing.begin(entry)) if target is None else landing.link(entry, target)
        assert os.listdir(top) == ["out"]
        for made in tree(top):
            assert Path(os.path.realpath(top / made)).is_relative_to(top / "out")


@given(st.binary(min_size=1, max_size=12) | st.sampled_from([b"..\\x", b"C:x", b"NUL", b"con.txt", b".. ", b"x."]))
def test_a_name_stays_one_ordinary_level_on_windows(name):
    path = PureWindowsPath(local := local_name(name.replace(b"/", b"_"), "win32"))
    assert path.parts == (local,) and not path.drive and local[-1] not in ". "
    assert local.partition(".")[0].upper() not in ("NUL", "CON")
