"""What people type out of habit, and what they see on a terminal."""

import re

import pytest

from tests.support.cli import exit_code
from tests.support.cluster import images
from tests.support.pods import LivePod, idler


@pytest.fixture(scope="module")
def web(cluster, module_namespace):
    return LivePod.create(cluster, module_namespace, "web")


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("wbe -- id", "Did you mean web?"),
        ("web -i sh", "`kubectl safedebug web -- sh`"),
        ("web -c app -- id", "Did you mean --target app?"),
        ("version", "`kubectl safedebug --version`"),
    ],
)
def test_a_slip_says_what_was_meant_and_changes_nothing(cli, web, typed, said):
    done = cli.run("-n", web.namespace, *typed.split())
    assert done.code == 125 and said in done.err and said in done.report["error"]["fix"]
    web.assert_untouched()


@pytest.mark.parametrize("image", ["busybox", "gnu", "debian"])
def test_a_pod_called_help_wins_and_the_prompt_of_each_shell_names_it(cli, cluster, make_pod, image):
    pod = make_pod("help")
    kubeconfig, env = (
        cluster.write_kubeconfig(namespace=pod.namespace),
        {"KUBECTL_SAFEDEBUG_IMAGE": vars(images)[image]},
    )
    child = cli.terminal("help", kubeconfig=kubeconfig, env=env)
    child.expect_exact("help / # ")
    child.sendline("cd /tmp")
    child.expect_exact("help /tmp # ")
    child.sendline("exit 4")
    assert exit_code(child) == 4


def test_list_fits_the_terminal_with_the_live_ones_first(cli, make_pod):
    pod = make_pod("a-pod-with-a-name-as-long-as-usual-5d9c7")
    pod.append(*(idler(f"ended-container-{number}", command=["true"]) for number in range(6)), idler("live"))
    pod.wait_state("live", "running")
    for number in range(6):
        pod.wait_state(f"ended-container-{number}", "terminated")
    child = cli.terminal("list", "-n", pod.namespace, rows=7, columns=80)
    assert exit_code(child) == 0
    _, *rows, rest = lines = re.sub(r"\x1b\[\d+m", "", child.before).splitlines()
    assert max(map(len, lines)) <= 80 and all(row.startswith(pod.name) for row in rows)
    assert ["running" in row for row in rows] == [True, False, False, False] and "3 more" in rest
    piped = cli.run("list", "-n", pod.namespace).out.splitlines()
    assert len(piped) == 8 and "live" in piped[1] and all(images.busybox in row for row in piped[1:])


def test_a_warning_that_becomes_the_error_is_said_once(cli, make_pod):
    pod = make_pod(container={"resources": {"limits": {"memory": "128Mi"}}})
    child = cli.terminal(*pod.arguments, "--max-memory=none", "--", "true")
    child.expect(r"Warning: \S*(.{30})")
    harm = child.match[1]
    child.expect_exact("[y/N]")
    child.sendline("n")
    assert exit_code(child) == 125 and harm not in child.before and "--force" in child.before
    pod.assert_untouched()
