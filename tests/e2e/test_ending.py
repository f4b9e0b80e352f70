"""Nothing is left running, and an end that is not the command's says what it was."""

import fcntl
import json
import os
import signal
from contextlib import closing

import pytest

from lab.keys import write_keys
from tests.support import faults
from tests.support.cluster import images, rules_of
from tests.support.proxy import FaultProxy

BUSY = ("--", "sh", "-c", "echo begun; exec sleep 600")
SIDECAR = ("--sidecar", f"side={images.busybox}", "--sidecar-command", "side=sleep 600; true")


@pytest.fixture
def careless_pod(make_pod):
    """Its PID 1 reaps nothing, so an orphan of ours would show."""
    return make_pod(container={"command": ["tail", "-f", "/dev/null"]})


def last_word(pod, name):
    return pod.statuses()[name]["state"]["terminated"]["message"].split()[-1]


def processes_in_app(pod):
    return [line.split(None, 1) for line in pod.ps().splitlines()[1:]]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_everything_and_leaves_the_application_no_zombie(cli, careless_pod, number):
    pod = careless_pod
    run = cli.start(*pod.arguments, *SIDECAR, "--sidecar-target", "side", *BUSY)
    run.wait_for("begun")
    run.process.send_signal(number)
    done = run.finish()
    assert (done.code, done.report["exit_code"], done.error_code) == (128 + number, 128 + number, "interrupted")
    assert done.pod["exit_code"] is None
    pod.wait_all_ended(15)
    assert [last_word(pod, name) for name in pod.ephemeral_names()] == ["stop", "stop"]
    assert sorted(name for _, name in processes_in_app(pod)) == ["ps", "tail"]
    pod.assert_unharmed()


@pytest.mark.parametrize(
    "fault", [faults.throttle(2 << 20), faults.cut_after_bytes(12 << 20)], ids=["to compress", "by the network"]
)
def test_a_copy_that_is_cut_leaves_the_application_no_zombie(cli, proxy, careless_pod, fault):
    proxy.inject(fault, "exec", times=1000)
    dump = ("--collect", "/tmp/dump", "--", "sh", "-c", "head -c 48000000 /dev/zero >/tmp/dump")
    done = cli.run(*careless_pod.arguments, "-v1", *dump, kubeconfig=proxy.kubeconfig)
    assert (done.code, done.pod["files"][0]["bytes"]) == (0, 48000000), done
    assert done.err.count("/exec 101") > 2, "the copy was never cut"
    careless_pod.wait_all_ended(15)
    assert sorted(name for _, name in processes_in_app(careless_pod)) == ["ps", "tail"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_frozen_client_costs_only_the_lease(cli, careless_pod, number):
    pod = careless_pod
    run = cli.start(*pod.arguments, "--lease", "8", *SIDECAR, *BUSY)
    run.wait_for("begun")
    run.process.send_signal(number)
    pod.wait_all_ended(30)
    assert [last_word(pod, name) for name in pod.ephemeral_names()] == ["lease", "lease"]
    assert sorted(name for _, name in processes_in_app(pod)) == ["ps", "tail"]
    pod.assert_unharmed()
    if number == signal.SIGSTOP:
        run.process.send_signal(signal.SIGCONT)
        done = run.finish()
        assert (done.code, done.error_code) == (125, "lease-expired")


def test_a_live_client_outlasts_its_lease(cli, pod):
    assert cli.run(*pod.arguments, "--lease", "8", "--", "sleep", "17").code == 0


def test_the_ttl_is_warned_of_and_ends_the_run_with_124(cli, pod):
    done = cli.run(*pod.arguments, "-q", "--ttl", "5", *BUSY)
    assert (done.code, done.error_code) == (124, "ttl")
    assert done.err.index("reaches its TTL") < done.err.index("Error")
    pod.wait_all_ended(15)


def test_files_are_collected_before_the_ttl_takes_them(cli, pod):
    done = cli.run(*pod.arguments, "--ttl", "15", "--collect", "/tmp/x", "--", "sh", "-c", "echo x >/tmp/x; sleep 600")
    assert (done.code, done.error_code, len(done.pod["files"])) == (124, "ttl", 1)


def test_ctrl_c_during_the_wait_leaves_a_container_that_ends_by_itself(cli, cluster, pod, tmp_path):
    write_keys(tmp_path, ["IP:127.0.0.1"])
    with closing(FaultProxy(cluster, tmp_path)) as proxy:
        proxy.inject(faults.never_answer, "attach", times=1000)
        words = (*pod.arguments, "--lease", "6", "--", "touch", "/proc/1/root/tmp/ran")
        run = cli.start(*words, kubeconfig=proxy.kubeconfig)
        pod.wait(lambda now: now["spec"].get("ephemeralContainers"))
        run.process.send_signal(signal.SIGINT)
        done = run.finish()
    assert (done.code, len(done.pod["containers"])) == (130, 1)
    pod.wait_all_ended(30)
    assert (last_word(pod, pod.ephemeral_names()[0]), pod.exec("ls", "/tmp").stdout) == ("lease", "")


@pytest.mark.wide
def test_a_container_that_starts_after_we_gave_up_runs_nothing_and_ends_by_itself(cli, pod, make_user):
    (cli.folder / "late.yaml").write_text("envFrom: [{configMapRef: {name: late}}]")
    # A missing ConfigMap holds the container back. This user may not look for it first, and gives up on it.
    asked = (*pod.arguments, "--lease", "3", "--custom", "late.yaml", "--", "touch", "/proc/1/root/tmp/ran")
    done = cli.run(*asked, kubeconfig=make_user(*rules_of("user.yaml")))
    assert (done.code, done.error_code) == (125, "container-config")
    pod.cluster.create(f"/api/v1/namespaces/{pod.namespace}/configmaps", {"metadata": {"name": "late"}})
    pod.wait_all_ended(90)
    assert last_word(pod, pod.ephemeral_names()[0]) == "lease"
    assert pod.exec("ls", "/tmp").stdout == ""


def test_a_second_ctrl_c_leaves_at_once_with_a_report(cli, pod):
    stubborn = ("--sidecar", f"side={images.busybox}", "--sidecar-command", "side=trap '' TERM; sleep 600; true")
    run = cli.start(*pod.arguments, *stubborn, "--collect", "/etc/passwd", *BUSY)
    run.wait_for("begun")
    run.process.send_signal(signal.SIGINT)
    run.wait_for("Ctrl-C again")
    run.process.send_signal(signal.SIGINT)
    done = run.finish()
    assert (done.code, len(done.pod["containers"]), done.pod["files"]) == (130, 2, [])
    assert "Left without cleaning up" in done.err


def test_work_that_ends_after_a_second_ctrl_c_does_not_change_the_exit_code(cli, pod):
    # A full pipe holds the report back until the work has ended.
    os.mkfifo(path := cli.folder / "report")
    with open(path, "r+b", buffering=0) as pipe:
        filled = pipe.write(bytes(fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)))
        line = "trap '' INT; echo begun; until [ -e /tmp/go ]; do sleep 0.1; done"
        run = cli.start(*pod.arguments, "--report", path, "--", "sh", "-c", line)
        run.wait_for("begun")
        for answer in ("Ctrl-C again", "Left without cleaning up"):
            run.process.send_signal(signal.SIGINT)
            run.wait_for(answer)
        pod.exec("touch", "/tmp/go", container=pod.ephemeral_names()[0], check=False)
        pod.wait_all_ended()
        pipe.read(filled)
        assert (run.finish().code, json.loads(pipe.read(filled))["exit_code"]) == (130, 130)


@pytest.mark.streams
def test_a_pod_that_is_deleted_in_mid_command_is_125_and_says_so(cli, pod):
    run = cli.start(*pod.arguments, *BUSY)
    run.wait_for("begun")
    pod.delete()
    done = run.finish()
    assert (done.code, done.error_code, done.pod["exit_code"]) == (125, "pod-gone", None)


@pytest.mark.streams
def test_a_target_that_restarts_in_mid_command_is_125_and_a_sidecars_files_survive(cli, make_pod):
    pod = make_pod(container={"command": ["sh", "-c", "until test -e /tmp/die; do sleep 0.1; done"]})
    kill = "touch $TARGET_ROOT/tmp/die; sleep 600"
    done = cli.run(*pod.arguments, *SIDECAR, "--collect", "side:/etc/passwd", "--", "sh", "-c", kill)
    assert (done.code, done.error_code, done.pod["exit_code"]) == (125, "target-restarted", None)
    assert len(done.pod["files"]) == 1
    pod.wait_all_ended(15)
