"""A real terminal."""

import os
import signal
import termios

import pexpect
import pytest

from tests.support.cli import PROGRAM, exit_code
from tests.support.cluster import images, unique

PROMPT = "# "


@pytest.mark.streams
def test_a_shell_follows_resizes_passes_ctrl_c_and_logs_no_secret(cli, shared_pod):
    name = unique("shell")
    child = cli.terminal(*shared_pod.arguments, "-c", name, rows=30, columns=101)
    child.expect_exact("PID 1 ($TARGET_PID)")
    child.expect_exact("/proc/1/root ($TARGET_ROOT)")
    child.expect_exact(PROMPT)
    child.sendline("stty size")
    child.expect_exact("30 101")
    child.setwinsize(40, 120)
    child.sendline('until [ "$(stty size)" = "40 120" ]; do sleep 0.1; done; echo size=$(stty size)')
    child.expect_exact("size=40 120")
    # A subshell has the terminal before it prints, so Ctrl-C cannot fall between two jobs.
    child.sendline("(echo job=$((6 * 7)); sleep 600)")
    child.expect_exact("job=42")
    child.sendintr()
    child.expect_exact(PROMPT)
    child.sendline("TOKEN=hunter2; exit 7")
    assert exit_code(child) == 7
    shared_pod.wait_state(name, "terminated", 15)
    assert b"hunter2" not in shared_pod.log(name) + shared_pod.log()


@pytest.mark.parametrize("way_out", ["exit", "SIGTERM", "timeout"])
def test_the_terminal_is_restored_on_every_way_out(cli, shared_pod, way_out):
    words = [*shared_pod.arguments, *(["--command-timeout=2"] if way_out == "timeout" else [])]
    script = '"$@"; echo "code $?"; read -r _'
    child = pexpect.spawn("sh", ["-c", script, "sh", PROGRAM, *words], env=cli.environment, timeout=60)
    before = termios.tcgetattr(child.child_fd)
    child.expect_exact(PROMPT)
    assert not termios.tcgetattr(child.child_fd)[3] & termios.ICANON
    if way_out == "exit":
        child.sendline("exit")
    if way_out == "SIGTERM":
        with open(f"/proc/{child.pid}/task/{child.pid}/children") as children:
            os.kill(int(children.read()), signal.SIGTERM)
    child.expect_exact(f"code { {'exit': 0, 'SIGTERM': 143, 'timeout': 124}[way_out] }")
    assert termios.tcgetattr(child.child_fd) == before
    child.close()


def test_closing_the_terminal_stops_the_container_at_once(cli, shared_pod):
    name = unique("shell")
    child = cli.terminal(*shared_pod.arguments, "-c", name)
    child.expect_exact(PROMPT)
    child.ptyproc.fileobj.close()
    shared_pod.wait_state(name, "terminated", 30)
    assert shared_pod.statuses()[name]["state"]["terminated"]["message"] == "safedebug: stop\n"


@pytest.mark.parametrize(("no_color", "coloured"), [(None, True), ("1", False)])
def test_progress_is_live_and_honours_no_color(cli, shared_pod, no_color, coloured):
    sidecar = ["--sidecar", f"slow={images.busybox}", "--sidecar-ready", "slow=sleep 1"]
    child = cli.terminal(*shared_pod.arguments, *sidecar, "--", "true", env={"NO_COLOR": no_color})
    assert exit_code(child) == 0
    assert child.before.count("running its ready command") > 1
    assert ("\x1b[32m" in child.before, "\x1b[36m" in child.before) == (coloured, coloured)


def test_with_no_target_a_terminal_gets_a_choice_of_pods(cli, make_pod):
    first, second = make_pod("alpha", nodeSelector={"no": "where"}, wait=False), make_pod("beta")
    child = cli.terminal("-n", first.namespace, "--", "hostname")
    child.expect(r"1 +alpha +0/1 ready, 0 restarts; not scheduled\s+2 +beta +1/1 ready, 0 restarts")
    child.sendline("bet")
    child.expect(r"1 +beta")
    child.sendline("1")
    assert exit_code(child) == 0
    first.assert_untouched()
    assert len(second.ephemeral()) == 1
