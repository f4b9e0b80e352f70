"""A seeded property test of our readers, on the files that a real runtime has just given."""

import gzip
import json
import random
from contextlib import suppress

import pytest

from kubectl_safedebug.recipes.formats import Damaged, flamegraph, reading
from kubectl_safedebug.recipes.formats.stacks import busiest, lines_of
from kubectl_safedebug.recipes.runtimes.go import pprof
from kubectl_safedebug.recipes.runtimes.jvm import jfr
from kubectl_safedebug.recipes.runtimes.node import v8

_ROUNDS = 40


def _profile(stacks):
    return flamegraph.svg(stacks) + busiest(stacks) if stacks else ""


def _threads(path, runtime):
    return "\n".join(runtime.read_threads(lines_of(path)).lines(runtime.is_own))


READERS = {
    "threads.txt": _threads,
    "profile.pb.gz": lambda path, _: _profile(pprof.stacks(path, "samples")),
    "heap.pb.gz": lambda path, _: pprof.heap_summary(path),
    "profile.cpuprofile": lambda path, _: _profile(v8.cpu_stacks(json.loads(path.read_bytes()))),
    "profile.jfr": lambda path, _: _profile(jfr.samples(path)),
}


def assert_damage_is_survived(path, runtime):
    """Garbled, it gives harmless text or is called damaged. Cut, any but a text is always called so."""
    whole, scratch, dice = path.read_bytes(), path.with_name("garbled"), random.Random(path.name)
    # gzip's checksum would keep every change from the reader behind it.
    pack, unpack = (gzip.compress, gzip.decompress) if path.suffix == ".gz" else (bytes, bytes)

    def read(data):
        scratch.write_bytes(data)
        with reading("It"):
            return READERS[path.name](scratch, runtime)

    read(whole)
    for _ in range(_ROUNDS):
        data = bytearray(unpack(whole))
        for _ in range(dice.randint(1, 8)):
            data[dice.randrange(len(data))] = dice.choice([0, 27, 255, dice.randrange(256)])
        with suppress(Damaged):
            assert "\x1b" not in read(pack(data))
    if path.suffix != ".txt":
        with pytest.raises(Damaged):
            read(whole[: dice.randrange(1, len(whole))])
