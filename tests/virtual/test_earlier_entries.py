"""A pod that already lists a container which never reached the host: a debug run, `doctor` and `repair`."""

import json

import pytest

from tests.support.cli import exit_code
from tests.support.pods import idler
from tests.support.waiting import wait_until
from tests.virtual.vclusters import PTRACE


@pytest.fixture(scope="module")
def wedged(new):
    """A refused container, an innocent one behind it, and a restart that the status has missed."""
    pod = new.pod_with_refused("greedy", container={"command": ["sh", "-c", "trap exit TERM; sleep 3600 & wait"]})
    host_pod = new.host_pod(pod)
    pod.append(idler("modest"))
    new.settle()
    host_pod.exec("kill", "1", check=False)
    wait_until(lambda: host_pod.statuses()["app"]["restartCount"], "the application's restart")
    return pod


def test_on_a_new_vcluster_a_refused_entry_stops_us_before_we_write(cli, new, wedged):
    run = cli.run(*wedged.arguments, "--force", "--", "true", kubeconfig=new.kubeconfig("dry-run"))

    assert (run.code, run.error_code, wedged.ephemeral_names()) == (125, "earlier-undelivered", ["greedy", "modest"]), (
        run
    )
    assert all(words in run.err for words in ("greedy", "would block ours", "SYS_PTRACE"))


def test_a_reader_of_the_host_is_told_that_it_would_block_ours(cli, new, wedged):
    run = cli.run(*wedged.arguments, "--", "true", kubeconfig=new.kubeconfig("read"))

    assert (run.error_code, "would block ours" in run.err, run.pod["containers"]) == (
        "earlier-undelivered",
        True,
        [],
    ), run


def test_without_the_host_it_is_a_warning(cli, new, wedged):
    run = cli.run(*wedged.arguments, "-q", "--dry-run", "--", "true", kubeconfig=new.kubeconfig())

    assert (run.code, "greedy, never reached the host" in run.err) == (0, True), run


def test_doctor_shows_both_sides_and_the_frozen_status_and_changes_nothing(cli, new, wedged):
    before = wedged.read()

    run = cli.run("doctor", *wedged.arguments, "-o", "json", kubeconfig=new.kubeconfig("dry-run"))

    found = json.loads(run.stdout)
    assert (run.code, found["ok"], wedged.read()) == (1, False, before), run
    sides = [(each["name"], each["virtual"], each["host"]) for each in found["containers"]]
    assert sides == [("greedy", "no status", "refused"), ("modest", "no status", "missing")]
    trouble = [each for each in found["checks"] if each["level"] in ("warning", "risk", "problem")]
    assert {each["code"] for each in trouble} == {"earlier-undelivered", "status-frozen"}
    assert all(each["fix"] for each in trouble)


def test_repair_says_that_reordering_cannot_help_a_new_vcluster(cli, new, wedged):
    run = cli.run("repair", *wedged.arguments, "--yes", kubeconfig=new.kubeconfig("dry-run"))

    assert (run.code, wedged.ephemeral_names()) == (125, ["greedy", "modest"]), run
    assert "cannot help greedy: the host refuses it" in run.err and "the refused greedy blocks it" in run.err


def test_repair_without_the_host_finds_that_out_by_trying(cli, new):
    pod = new.pod_with_refused("greedy")
    pod.append(idler("modest"))

    run = cli.run("repair", *pod.arguments, "--yes", "--timeout", "5", kubeconfig=new.kubeconfig())

    assert (run.code, "reordering cannot help" in run.err, new.host_pod(pod).ephemeral_names()) == (124, True, []), run


def test_on_an_old_vcluster_a_refused_entry_is_no_obstacle(cli, old):
    pod = old.pod_with_refused("greedy")

    run = cli.run(*pod.arguments, "--no-target", "--", "true", kubeconfig=old.kubeconfig("dry-run"))

    assert (run.code, run.pod["host"]["state"], "does not block ours" in run.err) == (0, "verified", True), run


def test_repair_shows_what_would_start_asks_and_delivers_each_skipped_entry(cli, old):
    pod = old.pod_with_skipped("first", "second", "third")
    kubeconfig = old.kubeconfig()

    unasked = cli.run("repair", *pod.arguments, kubeconfig=kubeconfig)
    assert (unasked.code, "--yes" in unasked.err) == (125, True), unasked
    assert pod.ephemeral_names() == ["first", "second", "third"]

    terminal = cli.terminal("repair", *pod.arguments, kubeconfig=kubeconfig, columns=200)
    for words in ("first", "sleep 3600", "second", r"\[y/N\]"):
        terminal.expect(words)
    terminal.sendline("y")
    assert exit_code(terminal) == 0, terminal.before
    assert old.host_pod(pod).ephemeral_names() == ["third", "first", "second"]

    again = cli.run("repair", *pod.arguments, kubeconfig=kubeconfig)
    assert (again.code, "Nothing to repair" in again.out) == (0, True), again


def test_repair_delivers_what_it_can_and_names_what_the_host_refuses(cli, old):
    pod = old.make_pod()
    pod.append(idler("greedy", **PTRACE), idler("modest"), idler("last"))
    pod.wait_state("last", "running")

    run = cli.run("repair", *pod.arguments, "--yes", kubeconfig=old.kubeconfig("dry-run"))

    assert (run.code, old.host_pod(pod).ephemeral_names()) == (125, ["last", "modest"]), run
    assert "Delivered modest" in run.err and "cannot help greedy: the host refuses it" in run.err


def test_the_suggested_repair_names_the_same_cluster_and_user(cli, old):
    pod, kubeconfig = old.pod_with_skipped("first", "second"), old.kubeconfig("dry-run")
    own = json.loads(kubeconfig.read_text())["contexts"][0]["context"]
    chosen = ("--cluster", own["cluster"], "--user", own["user"])

    run = cli.run("doctor", *pod.arguments, *chosen, "-o", "json", kubeconfig=kubeconfig)

    (fix,) = (check["fix"] for check in json.loads(run.out)["checks"] if "safedebug repair" in check["fix"])
    assert " ".join(chosen) in fix
