"""What is made of a list of processes and of a saved file, with no cluster."""

import random
import struct
import subprocess
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from kubectl_safedebug.recipes.formats import Damaged, flamegraph
from kubectl_safedebug.recipes.questions import odd_workers
from kubectl_safedebug.recipes.runtimes.processes import choose, parse_processes
from kubectl_safedebug.recipes.runtimes.table import RUNTIMES
from kubectl_safedebug.recipes.saving import FORMATS, summarize
from kubectl_safedebug.recipes.target.tools import runs_anywhere
from tests.support.errors import failure

BOTH, ANY, PORT = {"jvm", "python"}, {"any"}, "00000000:1F90,"


def processes(*rows):
    """Each is `PID PARENT RESIDENT RUNTIME NAME`, and then perhaps its ticks and its sockets."""
    lines = []
    for pid, parent, resident, runtime, name, ticks, sockets, *_ in ([*row.split(), "0", "-"] for row in rows):
        lines.append(f"{pid} {parent} 70 71 {resident} {ticks} {sockets if ':' in sockets else '-'} {runtime} {name}")
    return parse_processes("\n".join(lines))


GUNICORN = processes("1 0 9 other tini", "7 1 90 python gunicorn", "8 7 500 python gunicorn", "9 7 500 python gunicorn")
SUPERVISED = processes("1 0 90 python supervisord", "5 1 9 other sh", "6 5 9000 jvm java")
NPM = processes("1 0 900 node npm 50", "5 1 9 other sh", f"6 5 500 node node 9 {PORT}")
HELPED = processes(f"1 0 500 node node 9 {PORT}", "5 1 900 node node 50")
CLUSTER = processes(f"1 0 500 node node 90 {PORT}", "5 1 500 node node 20", "6 1 500 node node 70")
ROOT_MASTER = processes("1 0 90 python gunicorn", "8 1 500 sealed gunicorn", "9 1 500 sealed gunicorn")
NGINX = processes("1 0 9 other sh", "2 1 90 other nginx", "3 2 90 other nginx")


@pytest.mark.parametrize(
    ("found", "runtimes", "pid", "family", "others"),
    [
        (GUNICORN, BOTH, "", [7, 8, 9], []),
        (GUNICORN, BOTH, "9", [9], []),
        (SUPERVISED, BOTH, "", [6], [1]),
        (SUPERVISED, {"jvm"}, "", [6], []),
        (SUPERVISED, BOTH, "1", [1], []),
        (NPM, ANY, "", [6], [1]),
        (HELPED, ANY, "", [1], [5]),
        (CLUSTER, ANY, "", [6], [5, 1]),
        (ROOT_MASTER, ANY, "", [1, 8, 9], []),
        (NGINX, ANY, "", [2, 3], []),
    ],
)
def test_the_process_that_does_the_work_is_chosen(found, runtimes, pid, family, others):
    choice = choose(found, runtimes, pid, "app")
    assert [[each.pid for each in part] for part in (choice.family, choice.others)] == [family, others]
    assert choice.process == choice.family[0]


@pytest.mark.parametrize(
    ("found", "pid", "code", "words"),
    [
        (parse_processes("1 0 0 0 9 0 - other my server"), "", "unsupported-runtime", "runs my server (PID 1)"),
        (processes("1 0 9 other sh", "2 1 99 unreadable java"), "", "unsupported-runtime", "--run-as 70:71"),
        (processes("2 0 99 sealed java"), "", "unsupported-runtime", "--run-as 0 --profile general"),
        (GUNICORN, "4", "no-such-process", "gunicorn (PID 7, CPython)"),
    ],
)
def test_with_no_such_process_what_was_found_is_named(found, pid, code, words):
    error = failure(choose, found, BOTH, pid, "app")
    assert error.code == code and words in error.message + error.fix


def test_a_socket_is_reached_at_the_address_that_it_listens_on():
    sockets = f"00000000:1F90,0100007F:17AC,{'0' * 24}01000000:0050,{'0' * 32}:0051,"
    (process,) = parse_processes(f"1 0 0 0 9 0 {sockets} go shop")
    assert process.listens == (("127.0.0.1", 8080), ("127.0.0.1", 6060), ("::1", 80), ("127.0.0.1", 81))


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
    return f'"{name}" #9 tid=0x1 nid=0x1 waiting\n   java.lang.Thread.State: BLOCKED\n' + "".join(
        f"\tat {f}\n" for f in frames
    )


DUMP = (
    "Full thread dump OpenJDK:\n"
    + jvm_thread("Finalizer", "java.lang.Object.wait(java.base@17/Native Method)")
    + jvm_thread("one", "Shop.pay(Shop.java:1)")
    + "".join(
        jvm_thread(f"pool-{number}", *["java.net.Socket.read()"] * 9, "Shop.query(Shop.java:2)") for number in range(5)
    )
    + "JNI global refs: 1\n\nFound one Java-level deadlock:\n"
    + '"one":\n  waiting to lock monitor 0x1 (object 0x2, a shop.Stock),\n  which is held by "pool-0"\n'
)


def test_workers_that_wait_in_different_places_of_their_server_are_alike():
    places = {
        7: ["Unreader.read (gunicorn/http/unreader.py:62)"],
        8: ["wait (threading.py:320)", "charge_card (shop/cards.py:11)"],
        9: ["select (selectors.py:415)"],
    }
    below = ["run (gunicorn/workers/sync.py:9)", "_run_module_as_main (<frozen runpy>:198)"]
    lines = [
        line
        for pid, frames in places.items()
        for line in (f"Process {pid}", f"Thread {pid} (idle)", *(f"    {each}" for each in frames + below))
    ]
    dump = RUNTIMES["python"].read_threads(lines)
    assert [pid for pid, _ in odd_workers(dump, 1)] == [8]
    assert dump.lines(RUNTIMES["python"].is_own)[-1] == "And 2 idle, or the runtime's own."
    only_idle = RUNTIMES["python"].read_threads(["Thread 1 (idle)", f"    {below[0]}"])
    assert only_idle.lines(RUNTIMES["python"].is_own)[1:] == ["All are idle, or the runtime's own."]


def packet(source_port, port, flags):
    ip = struct.pack(">B8xB2x4B4B", 0x45, 6, 10, 0, 0, source_port % 2, 10, 0, 0, port % 2)
    data = bytes(20) + ip + struct.pack(">HH9xB6x", source_port, port, flags)
    return struct.pack("<8xII", len(data), len(data)) + data


PCAP = struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65535, 276) + packet(40001, 5432, 2) + packet(5432, 40001, 0x14)
FRAMES = [("all", 0, 0, 100), ("main", 1, 0, 100), ("a&lt;b", 2, 0, 70), ("c", 2, 70, 10)]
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
SAMPLES["jfr-profile"] = SAMPLES["jfr"]


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        (
            "threads",
            "one waits for a Stock that pool-0 holds.\n7 threads, in 3 distinct stacks:\n5 x pool-0, pool-1",
        ),
        ("threads", "    ... 8 more\n    Shop.query(Shop.java:2)\n1 x Finalizer (BLOCKED)"),
        ("pcap", "2  TCP 10.0.0.1 > 10.0.0.0 port 5432, 120 B, 1 reset"),
        ("flamegraph", "100 samples:\n 70%  a<b\n      main\n 20%  main\n 10%  c"),
        ("csv", "from 1 KiB to 4 KiB, in 2 samples\n     4 KiB |" + " " * 30 + "#" * 30),
        ("hprof", "1 x byte[]"),
        ("text", "a \\x1b[2J"),
    ],
)
def test_a_summary_shows_what_matters(tmp_path, format, expected):
    (tmp_path / "file").write_bytes(SAMPLES[format])
    assert expected in summarize(format, tmp_path / "file")


@pytest.mark.parametrize("format", ["threads", "pcap", "flamegraph", "hprof", "jfr", "jfr-profile"])
def test_a_file_that_is_empty_or_cut_is_damaged(tmp_path, format):
    for data in (b"", SAMPLES[format][: len(SAMPLES[format]) * 2 // 3], b"Permission denied\n"):
        (tmp_path / "file").write_bytes(data)
        with pytest.raises(Damaged):
            summarize(format, tmp_path / "file")


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"rss_bytes\n1024\n2048\n", "rss_bytes: from 1 KiB to 2 KiB, in 2 samples"),
        (b"\xef\xbb\xbfopen\r\n3\r\n\r\n5\r\n", "open: from 3 to 5, in 2 samples"),
        (b"time,state,open\n1,up,3\n2,up,5\n", "open: from 3 to 5, in 2 samples"),
        (b"name\nweb\ndb\n", "2 rows, with no column of numbers to plot."),
    ],
)
def test_a_whole_csv_of_any_shape_is_not_called_cut(tmp_path, data, expected):
    (tmp_path / "file").write_bytes(data)
    assert summarize("csv", tmp_path / "file").splitlines()[0] == expected


@pytest.mark.parametrize(("version", "length"), [(2, 20 << 20), (1, 100)], ids=["large", "old"])
def test_a_recording_that_cannot_be_summed_up_is_still_checked_to_its_end(tmp_path, version, length):
    with (path := tmp_path / "file").open("wb") as file:
        for start in range(0, 3 * length, length):
            file.seek(start)
            file.write(struct.pack(">4sH2xQ", b"FLR\0", version, length))
        file.truncate(3 * length)
        assert "too large or too old" in summarize("jfr", path)
        file.truncate(3 * length - 1)
    with pytest.raises(Damaged, match="cut short"):
        summarize("jfr", path)


@pytest.mark.equipped("the address space limit of Linux")
def test_a_heap_dump_larger_than_the_memory_that_we_may_use_is_summed_up(tmp_path):
    with (tmp_path / "file").open("wb") as file:
        file.write(b"JAVA PROFILE 1.0.2\0" + struct.pack(">I8x B4xI B12xIB", 8, 0x1C, 18 + (1 << 30), 0x23, 1 << 30, 8))
        file.seek(1 << 30, 1)
        file.write(struct.pack(">B8x", 0x2C))
    program = f"import pathlib, {summarize.__module__} as it; print(it.summarize('hprof', pathlib.Path('file')))"
    limited = ["sh", "-c", 'ulimit -v 400000 && exec "$@"', "sh", sys.executable, "-c", program]
    assert subprocess.check_output(limited, cwd=tmp_path, text=True).split()[-5:] == ["1", "GiB", "1", "x", "byte[]"]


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


def test_a_graph_is_drawn_with_names_as_text_and_no_command_line(tmp_path):
    parent = b'process 1:"sh -c echo "hunter2"; port = 8080\nhunter2 (a:1);"'
    raw = [
        parent + b';process 7:"python -p hunter2";main (a.py:1);<b>&\x1b[2J;\n\xff\xef\xbf\xbf]]> (a.py:2) 60',
        parent + b';process 7:"python -p hunter2";main (a.py:1) 30',
        parent + b';process 8:"idle hunter2" 10',
    ]
    (path := tmp_path / "file").write_bytes(b"\n".join(raw) + b"\n")
    name = r"<b>&\x1b[2J;\n\xff\uffff]]> (a.py:2)"
    assert f"100 samples:\n 60%  {name}\n      main (a.py:1)\n      process 7\n 30%  main" in summarize(
        "flamegraph", path
    )
    texts = [each.text for each in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]
    assert texts[1:] == ["all", "process 7", "main (a.py:1)", name, "process 8"]
    assert "hunter2" not in path.read_text()
    path.write_bytes(b"\n".join(raw)[:-5])
    with pytest.raises(Damaged):
        summarize("flamegraph", path)


def test_a_box_is_labelled_without_its_package_which_the_tooltip_keeps():
    names = ("org.shop.web.Cart.add", "example.com/shop/cart.(*Cart).Add", "main.add", "add (shop/cart.py:1)")
    graph = ElementTree.fromstring(flamegraph.svg(Counter([names])))
    labels = ["all", "add (shop/cart.py:1)", "main.add", "cart.(*Cart).Add", "Cart.add"]
    assert [each.text for each in graph.findall("{*}svg/{*}text")] == labels
    assert graph.findall("{*}svg/{*}title")[-1].text.startswith(names[0])
