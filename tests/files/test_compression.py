"""When a copy is compressed, and what becomes of compressed data that is cut, short or hostile. Time is simulated."""

import gzip
import tracemalloc

import pytest

from bench.log_text import log_text
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.transfer.download.fetcher import Compression
from kubectl_safedebug.transfer.remote import Restart
from tests.files.trees import many, noise, plant, tree

MB = 10**6
LOG = log_text(6 * MB)
NOISE = noise(6 * MB)
LOGS = {f"logs/{number}.log": LOG[number * 100_000 :][:100_000] for number in range(60)}


def changes(data, plain, *, packed=40, cpus=None, size=256, done=0):
    """Each turn of a copy of `size` MB. The speeds are in MB/s, and may depend on the seconds that have passed."""
    compression, piece, left, now, turns = Compression(cpus), data[:65536], size * MB, 0, []
    compression.left, compression.at_stake = lambda: left, lambda: done * MB
    while (left := left - len(piece)) > 0:
        rate = packed if compression.on else plain
        now += (waited := len(piece) / MB / (rate(now) if callable(rate) else rate))
        try:
            compression.observe(piece, waited)
        except Restart:
            compression.begin_stream()
            turns.append("gzip" if compression.on else "plain")
    return turns


@pytest.mark.parametrize(
    ("data", "plain", "more", "expected"),
    [
        pytest.param(LOG, 6, {}, ["gzip"], id="text on a slow line"),
        pytest.param(NOISE, 6, {}, [], id="noise"),
        pytest.param(LOG, 200, {"size": 1000}, [], id="nearby"),
        pytest.param(LOG, 6, {"size": 15}, [], id="too little to gain"),
        pytest.param(LOG, 6, {"done": 2000}, [], id="too much that might have to come again"),
        pytest.param(LOG, 6, {"cpus": 0.25}, [], id="a budget that slows gzip"),
        pytest.param(LOG, 0.5, {"cpus": 0.25}, ["gzip"], id="a line that is slower still"),
        pytest.param(LOG, lambda now: min(0.1 * 2 ** (now / 0.2), 100), {}, [], id="a fast line's slow start"),
        pytest.param(LOG, lambda now: 2 if 1 < now < 1.6 else 100, {"size": 1000}, [], id="a fast line's hiccup"),
        pytest.param(LOG, 6, {"packed": 3}, ["gzip", "plain"], id="a gzip that proves slow"),
    ],
)
def test_it_compresses_only_where_that_pays(data, plain, more, expected):
    assert changes(data, plain, **more) == expected


def slow_line(place):
    return Compression(clock=lambda: place.received / 200_000)


def already_on():
    compression = Compression(clock=lambda: 0)
    compression.on = True
    return compression


@pytest.mark.parametrize("files", [{"logs/app.log": LOG}, LOGS], ids=["one log", "a folder of logs"])
def test_text_on_a_slow_line_arrives_in_a_fraction_of_its_bytes_with_no_word_of_a_cut(
    place, remote, out, fetch, events, files
):
    plant(remote, files)
    fetch(place, "logs", compression=slow_line(place))
    assert tree(out) == files
    assert place.received < len(LOG) / 4 and "interrupted" not in str(events)


def test_noise_on_a_slow_line_takes_one_exec_and_no_byte_twice(gnu_place, remote, out, fetch):
    plant(remote, {"dump": NOISE})
    fetch(gnu_place, "dump", compression=slow_line(gnu_place))
    assert (tree(out), len(gnu_place.started)) == ({"dump": NOISE}, 1)
    assert gnu_place.received < len(NOISE) + 1000


def test_an_image_without_gzip_is_never_asked_for_it(gnu_place, remote, out, fetch):
    plant(remote, {"log": LOG})
    plant(tools := remote.parent / "tools", {"empty": None})
    for name in ("sh", "cat", "dd", "find", "stat", "xargs"):
        (tools / name).symlink_to(f"/usr/bin/{name}")
    gnu_place.path = [str(tools)]
    fetch(gnu_place, "log", compression=slow_line(gnu_place))
    assert (tree(out), len(gnu_place.started)) == ({"log": LOG}, 1)


@pytest.mark.parametrize("files", [{"logs/app.log": LOG}, LOGS], ids=["one log", "a folder of logs"])
def test_a_compressed_copy_goes_on_from_where_each_cut_left_it(place, remote, out, fetch, files):
    plant(remote, files)
    place.cut_output(150_000, times=100)
    fetch(place, "logs", compression=already_on())
    assert tree(out) == files
    assert len(place.started) > 3 and place.received < len(LOG) / 4


@pytest.mark.parametrize("program", ["exit 1", "/usr/bin/gzip | head -c 200000", "/usr/bin/gzip | head -c -4"])
@pytest.mark.parametrize("files", [{"logs/app.log": LOG}, LOGS], ids=["one log", "a folder of logs"])
def test_a_gzip_that_stops_short_is_done_without(gnu_place, remote, out, fetch, program, files):
    plant(remote, files)
    gnu_place.replace_tool("gzip", program)
    fetch(gnu_place, "logs", compression=(compression := already_on()))
    assert (tree(out), compression.on) == (files, False)


@pytest.mark.parametrize("files", [{"logs/app.log": LOG}, many(12)], ids=["by itself", "through tar"])
@pytest.mark.parametrize("kind", ["noise", "a bomb", "a wrong checksum", "something after the end"])
def test_hostile_compressed_data_is_refused_in_bounded_memory(gnu_place, remote, out, fetch, kind, files):
    plant(remote, files | {"noise": NOISE, "bomb": gzip.compress(bytes(64 * MB))})
    programs = {
        "noise": "cat noise",
        "a bomb": "cat bomb",
        "a wrong checksum": "/usr/bin/gzip | head -c -8; printf 12345678",
        "something after the end": "/usr/bin/gzip; cat bomb",
    }
    gnu_place.replace_tool("gzip", programs[kind])
    tracemalloc.start()
    try:
        with pytest.raises(SafedebugError) as raised:
            fetch(gnu_place, "logs", compression=already_on())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (raised.value.code, peak < 5 * MB) == ("bad-transfer", True)
    assert all(data is None or data == files[name] for name, data in tree(out).items())
