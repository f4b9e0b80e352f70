"""What is made of a list of processes and of a saved file, with no cluster."""

import random
import struct
from pathlib import Path

import pytest

from kubectl_safedebug.scripting.formats import FORMATS, Damaged, summarize
from kubectl_safedebug.scripting.target.processes import choose, parse_processes
from kubectl_safedebug.scripting.target.tools import runs_anywhere
from tests.support.errors import failure

BOTH = {"jvm", "python"}
GUNICORN = "1 0 0 0 9 other tini\n7 1 0 0 90 python gunicorn\n8 7 0 0 500 python gunicorn\n9 7 0 0 500 python gunicorn"
SUPERVISED = "1 0 0 0 90 python supervisord\n5 1 0 0 9 other sh\n6 5 0 0 9000 jvm java"


@pytest.mark.parametrize(
    ("listing", "runtimes", "pid", "family", "others"),
    [
        (GUNICORN, BOTH, "", (7, 8, 9), []),
        (GUNICORN, BOTH, "9", (9,), []),
        (SUPERVISED, BOTH, "", (6,), [1]),
        (SUPERVISED, {"jvm"}, "", (6,), []),
        (SUPERVISED, BOTH, "1", (1,), []),
    ],
)
def test_the_real_process_is_found_below_an_init_and_above_its_workers(listing, runtimes, pid, family, others):
    choice = choose(parse_processes(listing), runtimes, pid, "app")
    assert (choice.process.pid, choice.family, [each.pid for each in choice.others]) == (family[0], family, others)


@pytest.mark.parametrize(
    ("listing", "pid", "code", "words"),
    [
        ("1 0 0 0 9 other my server", "", "unsupported-runtime", "runs my server (PID 1)"),
        ("1 0 0 0 9 openj9 java", "", "unsupported-runtime", "an OpenJ9 JVM"),
        ("1 0 0 0 9 other sh\n2 1 70 71 99 unreadable java", "", "unsupported-runtime", "--run-as 70:71"),
        (GUNICORN, "4", "no-such-process", "gunicorn (PID 7, CPython)"),
    ],
)
def test_with_no_such_process_what_was_found_is_named(listing, pid, code, words):
    error = failure(choose, parse_processes(listing), BOTH, pid, "app")
    assert error.code == code and words in error.message + error.fix


@pytest.mark.parametrize(
    ("machine", "segment", "expected"),
    [(62, 1, True), (183, 1, False), (62, 3, False)],
    ids=["static", "arm", "dynamic"],
)
def test_only_a_static_program_for_the_pods_processor_is_pushed(tmp_path, machine, segment, expected):
    header = struct.pack("<16sHHIQQQIHHH6x", b"\x7fELF\x02\x01", 2, machine, 1, 0, 64, 0, 0, 64, 56, 1)
    (tmp_path / "tool").write_bytes(header + struct.pack("<I52x", segment))
    assert runs_anywhere(tmp_path / "tool", "x86_64") is expected
    assert not any(runs_anywhere(path, "x86_64") for path in (Path(__file__), tmp_path, tmp_path / "none"))


def jvm_thread(name, *frames):
    return f'"{name}" #9 nid=0x1 waiting\n   java.lang.Thread.State: BLOCKED\n' + "".join(f"\tat {f}\n" for f in frames)


DUMP = (
    "Full thread dump OpenJDK:\n"
    + jvm_thread("Finalizer", "java.lang.Object.wait(java.base@17/Native Method)")
    + jvm_thread("one", "Shop.pay(Shop.java:1)")
    + "".join(
        jvm_thread(f"pool-{number}", *["java.net.Socket.read()"] * 9, "Shop.query(Shop.java:2)") for number in range(5)
    )
    + 'JNI global refs: 1\n\nFound one Java-level deadlock:\n"one":\n  waiting to lock\n"pool-0":\n  waiting\n"one":\n'
)


def packet(source_port, port, flags):
    ip = struct.pack(">B8xB2x4B4B", 0x45, 6, 10, 0, 0, source_port % 2, 10, 0, 0, port % 2)
    data = bytes(20) + ip + struct.pack(">HH9xB6x", source_port, port, flags)
    return struct.pack("<8xII", len(data), len(data)) + data


PCAP = struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65535, 276) + packet(40001, 5432, 2) + packet(5432, 40001, 0x14)
FRAMES = [("all", 0, 0, 10), ("main", 1, 0, 10), ("a&lt;b", 2, 0, 7), ("c", 2, 7, 1)]
SVG = "".join(
    f'<title>{name} ({width} samples, 1%)</title><rect x="0" y="{50 + 16 * depth}" fg:x="{start}" fg:w="{width}"/>'
    for name, depth, start, width in FRAMES
)
SAMPLES = {
    "threads": DUMP.encode(),
    "pcap": PCAP,
    "flamegraph": f"<svg>{SVG}</svg>".encode(),
    "csv": b"time,memory_bytes\nt0,1024\nt1,4096\nt2,2",
    "text": b"a \x1b[2J",
    "hprof": b"JAVA PROFILE 1.0.2\0" + struct.pack(">I8x B4xI B12xIBB B8x", 8, 0x1C, 19, 0x23, 1, 8, 0, 0x2C),
    "jfr": b"FLR\0\0\x02\0\0" + struct.pack(">Q8xQ", 168, 68) + bytes(136),
}


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        (
            "threads",
            "Deadlock between: one, pool-0\n7 threads, in 3 distinct stacks:\n5 x pool-0, pool-1, pool-2 and 2",
        ),
        ("threads", "    ... 7 more\n    Shop.query(Shop.java:2)\n1 x one (BLOCKED)"),
        ("pcap", "2  TCP 10.0.0.1 > 10.0.0.0 port 5432, 120 B, 1 reset"),
        ("flamegraph", "10 samples:\n 70%  a<b\n      main\n 20%  main\n 10%  c"),
        ("csv", "from 1 KiB to 4 KiB, in 2 samples\n     4 KiB |" + " " * 30 + "#" * 30),
        ("hprof", "1 x byte[]"),
        ("text", "a \\x1b[2J"),
    ],
)
def test_a_summary_shows_what_matters(tmp_path, format, expected):
    (tmp_path / "file").write_bytes(SAMPLES[format])
    assert expected in summarize(format, tmp_path / "file")


@pytest.mark.parametrize("format", ["threads", "pcap", "flamegraph", "hprof", "jfr"])
def test_a_file_that_is_empty_or_cut_is_damaged(tmp_path, format):
    for data in (b"", SAMPLES[format][: len(SAMPLES[format]) * 2 // 3], b"Permission denied\n"):
        (tmp_path / "file").write_bytes(data)
        with pytest.raises(Damaged):
            summarize(format, tmp_path / "file")


@pytest.mark.parametrize("format", FORMATS)
def test_garbled_bytes_give_printable_text_or_are_called_damaged(tmp_path, format):
    chance = random.Random(format)
    for _ in range(300):
        data = bytearray(SAMPLES[format])
        for _ in range(chance.randint(1, 4)):
            data[chance.randrange(len(data))] = chance.choice([0, 1, 27, 255, chance.randrange(256)])
        (tmp_path / "file").write_bytes(data)
        try:
            assert "\x1b" not in summarize(format, tmp_path / "file")
        except Damaged as damage:
            assert str(damage)
