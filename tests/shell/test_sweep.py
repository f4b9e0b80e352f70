"""The keeper ends every process of its container, since CRI-O does not, and never one of anybody else."""

import shlex
import subprocess

import pytest

from kubectl_safedebug.base.process import ENDING_FROM_BELOW, load_program

ESCAPES = """(setsid tail -f /dev/null &); (trap '' TERM HUP; tail -f /dev/null &)
(tail -f /dev/null & kill -STOP $!); touch up; exec tail -f /dev/null"""


@pytest.mark.parametrize("word", ["stop", "signal"])
def test_daemons_and_strangers_in_our_container_end_and_nothing_else_is_signalled(stand_in, word):
    keeper = stand_in.keeper(command=ESCAPES)
    keeper.ask("ping")
    # Younger than the keeper, like our own processes: one more of the application's, and a `kubectl exec` into ours.
    theirs = subprocess.Popen([*stand_in.enter, "cat"], stdin=subprocess.PIPE)
    stand_in.await_processes("cat")
    exec_into_ours = ["nsenter", f"--mount=/proc/{stand_in.keeper_pid}/ns/mnt", "head"]
    ours = subprocess.Popen([*stand_in.enter, *exec_into_ours], stdin=subprocess.PIPE)
    stand_in.await_processes("head")
    keeper.ask("start")
    stand_in.await_processes("tail", 3)
    if word == "stop":
        keeper.send("stop")
    if word == "signal":
        stand_in.run(f"kill {stand_in.keeper_pid}")
    assert keeper.hear_of("left") == ["0", "3"]
    assert keeper.hear_of("stopped") == [word]
    keeper.process.wait(30)
    assert ours.wait(30) != 0
    left = [name for pid, name in stand_in.processes().items() if pid not in stand_in.own]
    assert sorted(name.split()[-1] for name in left) == [*["(zombie)"] * 3, "cat"]
    stand_in.assert_unsignalled()
    theirs.communicate()
    assert theirs.returncode == 0


def test_a_word_that_names_the_applications_process_signals_nothing(stand_in):
    keeper = stand_in.keeper()
    for pid in (*stand_in.own, 0, -1):
        for verb, argument in (("run", pid), ("signal", f"INT:{pid}"), ("done", pid), ("end", pid)):
            keeper.send(verb, argument)
        assert keeper.hear_of("end") == ["0"]
        keeper.send("run", pid)
    keeper.send("stop")
    keeper.process.wait(30)
    assert stand_in.processes() == stand_in.own
    stand_in.assert_unsignalled()


def test_a_keeper_that_shares_the_applications_mounts_ends_only_its_own_children(stand_in, make_keeper):
    keeper = make_keeper(launcher=stand_in.enter, command="exec tail -f /dev/null")
    keeper.ask("start")
    theirs = subprocess.Popen([*stand_in.enter, "cat"], stdin=subprocess.PIPE)
    stand_in.await_processes("cat")
    stand_in.await_processes("tail")
    keeper.send("stop")
    keeper.process.wait(30)
    assert sorted(stand_in.processes().values()) == sorted([*stand_in.own.values(), "cat"])
    stand_in.assert_unsignalled()
    theirs.communicate()


@pytest.mark.parametrize(
    "line",
    [
        f"{ENDING_FROM_BELOW}; said=$(tail -f /dev/null | {{ read -r _ || sleep 0; }}; exit 1)",
        f"{ENDING_FROM_BELOW}; (trap 'exit 1' TERM; while :; do tail -f /dev/null; done); exit",
        "trap 'tail -f /dev/null; exit' TERM; tail -f /dev/null",
    ],
    ids=["marked subshells", "one with a trap", "a clean-up that hangs"],
)
def test_parents_reap_their_children_before_they_end(stand_in, line):
    reaper = load_program("kubectl_safedebug.keeper", "command/reaper.sh")
    keeper = stand_in.keeper(command=shlex.join(["exec", "sh", "-c", f"{reaper}\n{line}"]))
    keeper.ask("start")
    stand_in.await_processes("tail")
    keeper.send("stop")
    keeper.process.wait(30)
    assert stand_in.processes() == stand_in.own
