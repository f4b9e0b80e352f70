"""More files than are held in memory at a time. The bound is made tiny, so that a few will do."""

import io
import json
import tempfile
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_safedebug import CollectedFile
from kubectl_safedebug.base import spool
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.spool import json_pieces
from kubectl_safedebug.transfer.download import listing, local_tree
from kubectl_safedebug.transfer.upload.sources import walk
from tests.files.trees import many, plant, tree


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(spool, "BATCH_BYTES", 5000)
    monkeypatch.setattr(local_tree, "_FOLDERS_REMEMBERED", 2)


def test_a_spool_reads_as_the_list_that_it_stands_for(small_batches):
    files = [CollectedFile(f"/\udcff{number}", "x", number, "") for number in range(100)]
    kept = spool.Spool(lambda file: len(file.remote), CollectedFile)
    kept.extend(files[:3])
    assert kept.so_far() == tuple(files[:3])
    kept.extend(files[3:60])
    earlier = kept.so_far()
    kept.extend(files[60:])
    assert (list(kept), list(earlier), len(earlier)) == (files, files[:60], 60)
    assert [kept[index] for index in range(-100, 100)] == files * 2
    assert (kept[10:50:7], kept[::-1]) == (tuple(files[10:50:7]), tuple(reversed(files)))


def test_a_spool_holds_only_a_batch(small_batches):
    kept = spool.Spool()
    kept.append("x" * 5000)
    tracemalloc.start()
    try:
        kept.extend(f"{number:01000}" for number in range(2000))
        assert sum(map(len, kept)) == 2_005_000
        assert tracemalloc.get_traced_memory()[1] < 200_000
    finally:
        tracemalloc.stop()


def test_a_temporary_folder_that_cannot_be_written_is_named_as_the_cause(small_batches, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(SafedebugError) as raised:
        spool.Spool().append("x" * 5000)
    assert (raised.value.code, "TMPDIR" in raised.value.fix) == ("local-write", True)


@pytest.mark.parametrize("path", ["d", "d/*/*"])
def test_many_batches_arrive_as_one_would(small_batches, place, remote, out, fetch, events, path):
    files = {f"d/{number % 7}/{number}": b"x" * (number % 3) for number in range(80)}
    plant(remote, files | {f"d/{number}/{number}.sub/out": Path("/etc") for number in range(7)})
    reported = fetch(place, path)
    assert {name: data for name, data in tree(out).items() if data is not None} == files
    assert sorted(file.remote for file in reported) == sorted(files)
    assert events.cautions.count("Skipped") == 1 and events.cautions.endswith("and 2 more")


@pytest.mark.parametrize("path", ["logs", "logs/*"])
def test_the_limit_counts_each_file_once(gnu_place, remote, fetch, monkeypatch, path):
    monkeypatch.setattr(listing, "MOST_ENTRIES", 20)
    plant(remote, dict.fromkeys(many(20), b""))
    assert len(fetch(gnu_place, path)) == 20
    plant(remote, many(23))
    with pytest.raises(SafedebugError) as raised:
        fetch(gnu_place, path)
    assert raised.value.code == "too-many-files"


def test_the_limit_holds_in_the_piece_that_ends_a_listing(monkeypatch):
    monkeypatch.setattr(listing, "MOST_ENTRIES", 20)
    whole = listing._END.join([*(b"M /logs/%d///logs/%d" % (number, number) for number in range(30)), b"E", b""])
    with pytest.raises(SafedebugError) as raised:
        listing._Listing(["logs", "*"]).read(SimpleNamespace(some=io.BytesIO(whole).read))
    assert raised.value.code == "too-many-files"


def test_a_crowded_local_folder_is_walked_in_full_and_alike_each_time(small_batches, tmp_path):
    plant(tmp_path, files := many(60) | many(60, "logs/old"))
    first, second = ([source.inside[1:] for source in walk(tmp_path)] for _ in range(2))
    assert first == second and sorted(first) == sorted([*files, "", "logs", "logs/old"])


PLAIN = st.none() | st.booleans() | st.integers() | st.text(max_size=3)


@settings(deadline=None, database=None)
@given(st.recursive(PLAIN, lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3), inner), max_leaves=8))
def test_json_in_pieces_is_what_the_library_writes(value):
    assert "".join(json_pieces(iter([value]))) == json.dumps([value], indent=2)
