"""Properties of the small codecs, and the marks that released containers carry."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_safedebug.base.process import STDERR, STDOUT
from kubectl_safedebug.base.text import format_duration, parse_duration, printable
from kubectl_safedebug.containers.main_process import unseen_start
from kubectl_safedebug.keeper.commands import Mark, MarkFinder
from kubectl_safedebug.keeper.marks import Marks, literal, read_marks
from kubectl_safedebug.local.outputs import LONGEST_PREFIXED_LINE, PrefixedLines

NEAR_MARKS = st.lists(st.sampled_from([b"\x1e", b"\x1enon", b"\x1enonce", b"x", b";", b"\n", b"\0"])).map(b"".join)


def cut(data, points):
    points = sorted(point % (len(data) + 1) for point in points)
    return [data[start:end] for start, end in zip([0, *points], [*points, len(data)], strict=True)]


@given(NEAR_MARKS, st.integers(0, 255), st.lists(st.integers(0, 999)))
def test_output_and_its_end_mark_survive_any_chunking(output, code, points):
    finder = MarkFinder("nonce")
    *before, last = [
        piece for chunk in cut(b"%b\x1enonceE%d;" % (output, code), points) for piece in finder.feed(chunk)
    ]
    assert (b"".join(before), last) == (output, Mark("E", code))


@given(st.text("$()AB \n"))
def test_the_kubelets_expansion_gives_back_what_was_quoted(text):
    assert re.sub(r"\$\$|\$\([AB]+\)", lambda found: "$" if found[0] == "$$" else "EXPANDED", literal(text)) == text


@given(st.integers(0, 10**7))
def test_durations_round_trip(seconds):
    assert parse_duration(format_duration(seconds)) == seconds


@pytest.mark.parametrize("text", ["", "-1", "5x", "1e3", "nan", "1 m", "m", "٣"])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration(text)


@given(st.text())
def test_printable_text_holds_nothing_that_a_terminal_obeys(text):
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", printable(text + "\x1b]0;title\x07\r"))


@given(st.lists(st.binary().map(lambda line: line.replace(b"\n", b""))), st.lists(st.integers(0, 999)))
def test_prefixed_lines_are_never_torn(lines, points):
    written = []
    sink = PrefixedLines({STDOUT: b"[a] ", STDERR: b""}, lambda _, data: written.append(data))
    for chunk in cut(b"".join(line + b"\n" for line in lines), points):
        sink(STDOUT, chunk)
    assert all(data.startswith(b"[a] ") and data.endswith(b"\n") for data in written)
    assert b"".join(written) == b"".join(b"[a] " + line + b"\n" for line in lines)


def test_an_endless_line_is_not_kept_in_memory():
    written = []
    PrefixedLines({STDOUT: b"", STDERR: b""}, lambda _, data: written.append(data))(
        STDOUT, b"x" * (LONGEST_PREFIXED_LINE + 1)
    )
    assert written == [b"x" * (LONGEST_PREFIXED_LINE + 1) + b"\n"]


@given(st.integers(0, 50), st.integers(0, 50), st.integers(0, 50))
def test_a_log_and_an_attach_that_overlap_join_without_gap_or_repeat(before, both, after):
    lines = [b"line %d\n" % number for number in range(before + both + after)]
    log, attached = b"".join(lines[: before + both]), b"".join(lines[before:])
    assert unseen_start(log, attached) + attached == b"".join(lines)


def test_marks_of_format_1_are_read_for_ever():
    stored = {"FORMAT": "1", "SESSION": "x7k2p", "ROLE": "sidecar", "NAME": "capture", "TARGET": "app"}
    stored |= {"LEASE": "120", "TTL": "14400", "COMMAND": "echo $$HOME", "KEEPER": "an earlier program"}
    spec = {"env": [{"name": f"SAFEDEBUG_{key}", "value": value} for key, value in stored.items()]}
    marks = Marks("x7k2p", "sidecar", "capture", "app", 120, 14400, "echo $HOME")
    assert read_marks(spec) == read_marks({"env": marks.env()}) == marks
    assert read_marks({"env": [{"name": "SAFEDEBUG_SESSION", "value": "theirs"}]}) is None
