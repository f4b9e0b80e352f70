import os
import time

import pytest

from tests.support.waiting import wait_until

FLUSHES = "trap 'sleep 0.3; echo whole >flushed; exit' TERM; touch up; while :; do sleep 0.1; done"


@pytest.mark.parametrize("word", ["stop", "signal", "lease", "ttl"])
def test_every_end_is_named_lets_the_command_flush_and_leaves_nothing(make_keeper, tmp_path, word):
    keeper = make_keeper(command=FLUSHES, **({word: 3} if word in ("lease", "ttl") else {}))
    assert keeper.ask("start") == ["start", "token"]
    wait_until((tmp_path / "up").exists)
    if word == "stop":
        keeper.send("stop")
    if word == "signal":
        keeper.process.terminate()
    assert [keeper.hear()[0], keeper.hear()] == ["exited", ["stopped", "-", word]]
    assert (keeper.left_behind(), keeper.process.returncode) == ([], 0)
    assert (tmp_path / "flushed").read_text() == "whole\n"


def test_heartbeats_and_a_hold_outlast_the_lease_but_not_the_ttl(make_keeper):
    fed, held = make_keeper(lease=3, ttl=6), make_keeper(lease=3, ttl=6)
    assert held.ask("hold") == ["hold", "token"]
    for _ in range(16):
        fed.send("beat")
        time.sleep(0.25)
    assert [fed.hear(), held.hear()] == [["stopped", "-", "ttl"]] * 2


def test_the_command_runs_only_when_told_and_only_once(make_keeper, tmp_path):
    keeper = make_keeper(command="echo ran >>count; exit 7")
    keeper.process.stdin.write(b"start half a line\nunknown verb - .\n")
    assert keeper.ask("ping") == ["ping", "token"] and not (tmp_path / "count").exists()
    assert sorted([keeper.ask("start"), keeper.hear()]) == [["exited", "-", "7"], ["start", "token"]]
    assert keeper.ask("start") == ["start", "token"]
    assert (tmp_path / "count").read_text() == "ran\n"


def test_a_command_that_ignores_sigterm_is_killed(make_keeper, tmp_path):
    keeper = make_keeper(command="trap '' TERM; touch up; sleep 600; true")
    keeper.ask("start")
    wait_until((tmp_path / "up").exists)
    keeper.send("stop")
    # Killed together with its parent, a child is an orphan until PID 1 reaps it.
    assert [stat for stat in keeper.left_behind() if ") Z " not in stat] == []


def test_a_word_right_behind_a_heartbeat_is_not_lost(make_keeper):
    for _ in range(10):
        keeper = make_keeper()
        keeper.ask("ping")
        time.sleep(0.02)
        assert keeper.ask("stop") == ["stopped", "-", "stop"]


def test_it_stops_under_a_runtime_that_hands_down_ignored_signals(make_keeper):
    keeper = make_keeper(launcher=["sh", "-c", 'trap "" HUP INT QUIT PIPE; exec "$@"', "sh"])
    assert keeper.ask("stop") == ["stopped", "-", "stop"]
    assert keeper.left_behind() == []


def test_a_detached_command_gives_the_container_its_exit_code(make_keeper):
    keeper = make_keeper(command="exit 9")
    keeper.send("finish")
    assert (keeper.left_behind(), keeper.process.returncode) == ([], 9)


def test_as_pid_1_it_never_takes_itself_for_the_target(make_keeper):
    unprivileged = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    keeper = make_keeper(launcher=["unshare", *unprivileged, "--pid", "--fork", "--mount-proc", "--kill-child"])
    tools = "has=cat,dd,find,mkdir,mv,readlink,rm,stat,tar,xargs,"
    assert keeper.ask("hello", "1") == ["hello", "token", "1", "-", "-", "-", "-", "2", tools]
    assert keeper.ask("stop") == ["stopped", "-", "stop"]
