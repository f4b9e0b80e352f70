"""Our pexpect object, where it does by itself what pexpect does in private."""

import io
import re
import tracemalloc

import pexpect
import pytest

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import DeadlineExceeded
from kubectl_safedebug.base.process import STDOUT
from kubectl_safedebug.scripting.dialog import Expect, converse
from kubectl_safedebug.scripting.spawn import Spawn
from tests.scripts.local_shell import LocalProcess


class Replay:
    """A command that prints `pieces`. At each None it is silent for as long as one read waits."""

    exit_code = 0

    def __init__(self, pieces):
        self._pieces = iter(pieces)

    def read(self, deadline):
        for piece in self._pieces:
            if piece is None:
                raise DeadlineExceeded("No output.", "Wait longer.")
            return STDOUT, piece
        return None


def expecting(pattern, pieces):
    turns = [Expect(re.compile(pattern))]
    return converse(turns, Replay(pieces), Deadline.after(200), lambda shown: None, timeout=None, hangs_up=True)


@pytest.mark.parametrize(("encoding", "log"), [("utf-8", io.StringIO), ("latin-1", io.StringIO), (None, io.BytesIO)])
def test_each_log_gets_its_direction_in_the_type_that_expect_gives(encoding, log):
    process = LocalProcess(["sh", "-c", "stty -echo; echo ready; read a; echo got $a"], (80, 24))
    with Spawn(process, encoding=encoding) as child:
        child.expect("ready\r\n")
        child.logfile, child.logfile_read, child.logfile_send = logs = log(), log(), log()
        child.sendline("é")
        child.expect(pexpect.EOF)
    expected = ["é\ngot é\r\n", "got é\r\n", "é\n"]
    assert [each.getvalue() for each in logs] == [text if encoding else text.encode() for text in expected]


def test_a_character_cut_between_reads_is_whole_and_a_bad_byte_is_replaced():
    assert Spawn(Replay([b"caf\xc3", b"\xa9 \xff"])).read() == "café \ufffd"


def test_a_dialog_matches_across_a_silence():
    assert expecting("Password:", [b"x" * 300_000 + b"\nPass", None, None, b"word:"]) == ""


def test_a_dialog_does_not_keep_all_the_output_before_a_match():
    lines = (b"x" * 8191 + b"\n") * 32
    tracemalloc.start()
    try:
        assert expecting("done", [*[lines, None] * 64, b"done"]) == ""
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 64 * len(lines) / 2


def test_it_has_the_file_like_methods_of_pexpect():
    line = (
        "stty -echo; trap 'echo interrupted; exit 3' INT; echo ready; read a; echo got $a; while :; do sleep .1; done"
    )
    with Spawn(LocalProcess(["sh", "-c", line], (80, 24)), encoding="utf-8") as child:
        child.expect("ready")
        child.write("a")
        child.writelines(["b", "c\n"])
        child.expect("got abc")
        assert child.isatty() and not child.eof()
        child.sendintr()
        child.expect("interrupted")
        child.expect(pexpect.EOF)
        assert child.eof() and child.wait() == 3


def test_terminate_ends_a_command_that_still_runs():
    with Spawn(LocalProcess(["sleep", "600"], (80, 24))) as child:
        assert child.isalive() and child.terminate() and not child.isalive()
