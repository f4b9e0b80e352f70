import signal
import subprocess

import pytest

from kubectl_safedebug.keeper.commands import Mark, MarkFinder, framed, go_ahead, wrapped

GO = go_ahead("none")


@pytest.fixture
def start(environment, tmp_path):
    started = []

    def begin(command, input="none"):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(
            subprocess.Popen(wrapped(command, "nonce", input), env=environment, cwd=tmp_path, bufsize=0, **pipes)
        )
        return started[-1]

    yield begin
    for process in started:
        process.kill()
        process.wait()


def until_end_mark(stream):
    finder, pieces = MarkFinder("nonce"), []
    while not (pieces and isinstance(pieces[-1], Mark) and pieces[-1].kind == "E") and (chunk := stream.read(65536)):
        pieces += finder.feed(chunk)
    return b"".join(each for each in pieces if isinstance(each, bytes)), [
        each for each in pieces if isinstance(each, Mark)
    ]


def test_both_streams_end_with_the_exit_code_and_the_wrapper_stays_until_released(start):
    process = start(["sh", "-c", "printf out; printf err >&2; exit 3"])
    process.stdin.write(GO)
    assert until_end_mark(process.stdout) == (b"out", [Mark("P", process.pid), Mark("B", 0), Mark("E", 3)])
    assert until_end_mark(process.stderr) == (b"err", [Mark("E", 3)])
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.3)
    process.send_signal(signal.SIGUSR1)
    process.send_signal(signal.SIGCONT)
    process.wait(30)


def test_nothing_runs_without_the_go_ahead(start, tmp_path):
    process = start(["touch", "ran"])
    process.stdin.close()
    assert process.wait(30) == 1 and not (tmp_path / "ran").exists()


def test_counted_input_reaches_its_end_while_stdin_stays_open(start):
    process = start(["cat"], "framed")
    process.stdin.write(go_ahead("framed") + framed(b"one\n0\n") + framed(b"\0two") + framed(b""))
    output, marks = until_end_mark(process.stdout)
    assert (output, marks[-1]) == (b"one\n0\n\0two", Mark("E", 0))


def test_a_command_that_the_keeper_ends_gets_no_exit_code(start, make_keeper):
    keeper, process = make_keeper(), start(["sh", "-c", "echo begun >&2; exec sleep 600"])
    process.stdin.write(GO)
    assert process.stderr.readline() == b"begun\n"
    assert keeper.ask("end", process.pid) == ["end", "token", "0"]
    assert [mark.kind for mark in until_end_mark(process.stdout)[1]] == ["P", "B"]


def test_a_command_with_no_terminal_is_asked_to_end_by_sigterm(start, make_keeper):
    keeper, process = (
        make_keeper(),
        start(["sh", "-c", "trap 'echo TERM >&2; exit' TERM; echo begun >&2; sleep 600 & wait"]),
    )
    process.stdin.write(GO)
    assert process.stderr.readline() == b"begun\n"
    keeper.ask("end", process.pid)
    assert process.stderr.readline() == b"TERM\n"
