import json
from types import SimpleNamespace

import pexpect
import pytest

from kubectl_safedebug.base.concurrency import Cancellation, Deadline
from kubectl_safedebug.base.errors import Cancelled, DeadlineExceeded
from kubectl_safedebug.base.process import STDERR, STDOUT
from kubectl_safedebug.local.recorder import Recorder
from kubectl_safedebug.scripting import step_output
from kubectl_safedebug.scripting.runner import run_steps
from kubectl_safedebug.scripting.script import load_script
from kubectl_safedebug.scripting.spawn import Spawn
from tests.scripts.local_shell import LocalProcess, LocalStage

SECRET = "c0rrect-h0rse"
SLOW = r"^(\d|\d\d)+\d[a-z]"


@pytest.fixture
def seen():
    return SimpleNamespace(results=[], events=[], output={STDOUT: b"", STDERR: b""})


@pytest.fixture
def run(write, seen):
    def run_script(*steps, deadline=None, recorder=None, on_output=lambda: None):
        def output(channel, data):
            seen.output[channel] += data
            if recorder:
                recorder.write_plain(data)
            on_output()

        earlier = len(seen.results)
        run_steps(
            LocalStage(),
            load_script(write(json.dumps({"steps": steps}, indent=1))).steps,
            deadline or Deadline.after(60),
            seen.events.append,
            output=output,
            on_result=seen.results.append,
        )
        return 0 if all(result.ok for result in seen.results[earlier:]) else 1

    return run_script


def dialog(command, *turns, **keys):
    return {"spawn": command, "dialog": [dict([turn.split(": ", 1)]) for turn in turns], **keys}


def test_steps_run_in_order_and_their_streams_stay_apart(run, seen):
    assert run({"run": "echo a; echo b >&2"}, {"run": "printf c; exit 7", "exit": [0, 7], "name": "seven"}) == 0
    assert seen.output == {STDOUT: b"a\nc\n", STDERR: b"b\n"}
    assert [(each.name, each.ok, each.exit_code) for each in seen.results][1] == ("seven", True, 7)
    assert [event.result for event in seen.events] == [None, seen.results[0], None, seen.results[1]]


def test_the_first_failed_step_ends_the_script_and_says_what_was_expected_and_seen(run, seen):
    assert run({"run": "seq 30; exit 3"}, {"run": "echo never"}) == 1
    (result,) = seen.results
    assert (result.ok, result.exit_code) == (False, 3)
    assert result.problem.endswith("script.yaml, line 3: expected exit code 0, but got 3.")
    assert result.last_output.split() == [str(number) for number in range(21, 31)]


@pytest.mark.parametrize(
    ("command", "pattern", "code"),
    [
        ("echo a; echo ok; echo b", "^ok$", 0),
        (r"printf 'HTTP/1.1 200 OK\r\n'", "OK$", 0),
        ("printf o; sleep 0.1; printf k", "ok", 0),
        ("echo ok >&2", "ok", 1),
        ("echo not ok", "^ok$", 1),
        ("echo ok; seq 700000", "^ok$", 0),
        ("seq 700000", r"^400000\n400001$", 0),
        ("yes 'not ok' | head -n 700000", "^(n?o?t?|ok| ok|not o)$\n.", 1),
    ],
)
def test_match_looks_at_all_of_stdout_and_nothing_else(run, command, pattern, code):
    assert run({"run": command, "match": pattern}) == code


@pytest.mark.parametrize("command", ["sleep 600", "while :; do echo busy; done"])
def test_a_step_that_outlasts_its_timeout_fails_even_with_exit_any(run, seen, command):
    assert run({"run": command, "timeout": "200ms", "exit": "any"}) == 1
    assert "expected it to end within 0.2s" in seen.results[0].problem


@pytest.mark.parametrize("step", [{"run": "sleep 600"}, dialog("sleep 600", "expect: never")])
def test_the_whole_scripts_deadline_is_a_failure_of_ours(run, seen, step):
    with pytest.raises(DeadlineExceeded, match="sleep 600"):
        run(step, deadline=Deadline.after(0.3))
    assert [result.ok for result in seen.results] == [False]


@pytest.mark.parametrize("step", [{"run": "echo; sleep 600"}, dialog("echo; sleep 600", "expect: never")])
def test_a_cancelled_step_is_reported_before_the_error_is_raised(run, seen, step):
    cancellation = Cancellation()
    with pytest.raises(Cancelled):
        run(step, deadline=Deadline.after(60, cancellation), on_output=cancellation.cancel)
    assert [result.ok for result in seen.results] == [False]


@pytest.mark.parametrize("step", [{"run": "seq -s '' 50", "match": SLOW}, dialog("seq -s '' 50", f"expect: {SLOW}")])
def test_a_pattern_that_would_search_for_ever_is_given_up_on(run, monkeypatch, step):
    monkeypatch.setattr(step_output, "LONGEST_SEARCH", 0.1)
    with pytest.raises(DeadlineExceeded, match="The search for"):
        run(step)


def test_a_prompt_wrapped_in_escapes_matches_and_no_escape_reaches_the_user(run, seen):
    program = r"printf '\033[1mdb> \033[0m\033[6n'; read line; echo got $line"
    assert run(dialog(program, "expect: ^db> $", "send: 010", "expect: ^got 010$", exit=0)) == 0
    assert seen.output[STDOUT] == b"db> 010\ngot 010\n"


def test_a_dialog_that_ends_on_an_expect_hangs_up(run, seen):
    assert run(dialog("echo ready; sleep 600", "expect: ready")) == 0
    assert seen.results[0].exit_code is None


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        (dialog("read line; exit 4", "send: bye"), "expected exit code 0, but got 4"),
        (
            dialog("echo denied; exit 2", "expect: welcome"),
            "expected /welcome/, but the program ended with exit code 2",
        ),
        (dialog("sleep 600", "expect: welcome", timeout="200ms"), "expected /welcome/ within 0.2s"),
        (dialog("yes", "expect: welcome", timeout="700ms"), "expected /welcome/ within 0.7s"),
        ({"spawn": "sleep 600", "dialog": [{"expect": "x", "timeout": "100ms"}]}, "expected /x/ within 0.1s"),
        (dialog("cat", "send: quit", timeout="200ms"), "expected the program to end within 0.2s"),
    ],
)
def test_a_dialog_that_goes_another_way_fails(run, seen, step, problem):
    assert run(step) == 1
    assert problem in seen.results[0].problem


def test_a_sent_variable_reaches_the_program_and_nothing_else(run, seen, monkeypatch, tmp_path):
    monkeypatch.setenv("PASSWORD", SECRET + "\n")
    recorder = Recorder(tmp_path / "cast", 80, 24)
    login = dialog(f"read word; echo $word > {tmp_path}/got; echo you said $word", "send-env: PASSWORD")
    assert run(login, {"run": f"cat {tmp_path}/got >&2; false"}, recorder=recorder) == 1
    recorder.close()
    assert (tmp_path / "got").read_text() == SECRET + "\n"
    assert seen.output == {STDOUT: b"********\nyou said ********\n", STDERR: b"********\n"}
    assert "you said ********" in (tmp_path / "cast").read_text()
    assert SECRET not in (tmp_path / "cast").read_text() + repr(seen.results)


def test_a_line_editor_that_redraws_at_each_key_does_not_leak_a_secret_bit_by_bit(run, seen, monkeypatch):
    monkeypatch.setenv("PASSWORD", SECRET)
    redraw = r"""stty -echo; echo ready; read word
    for n in $(seq ${#word}); do printf "\r> %.${n}s\033[0K\r\033[$((n + 2))C" $word; done; echo"""
    assert run(dialog(redraw, "expect: ready", "send-env: PASSWORD")) == 0
    assert seen.output[STDOUT] == b"ready\n> ********\n"


def test_spawn_works_as_pexpect_users_expect():
    with Spawn(LocalProcess(["sh", "-c", "echo é; read a; stty size; cat; exit 5"], (80, 24))) as child:
        assert child.readline() == "é\r\n"
        assert child.expect(["never", pexpect.TIMEOUT], timeout=0) == 1
        assert child.isalive()
        with pytest.raises(pexpect.TIMEOUT):
            child.wait(0.05)
        child.setwinsize(30, 100)
        child.sendline("go")
        child.expect(r"(\d+) (\d+)\r\n")
        assert child.match.groups() == ("30", "100")
        child.sendline("last")
        child.sendeof()
        assert (child.wait(), child.isalive()) == (5, False)
        assert child.read() == "last\r\nlast\r\n"
        with pytest.raises(pexpect.EOF):
            child.expect("more")


def test_spawn_speaks_bytes_without_an_encoding():
    with Spawn(LocalProcess(["sh", "-c", r"read a; printf '\377%s' $a"], (80, 24)), encoding=None) as child:
        child.sendline(b"x")
        child.expect(pexpect.EOF)
        assert (child.before, child.exitstatus) == (b"x\r\n\xffx", 0)
