"""Whole runs where websockets are refused, so that the streams go over SPDY."""

import asyncio
import os
import re
import signal
import threading

import pytest

from tests.connections.together import side_by_side
from tests.support import faults
from tests.support.cli import exit_code
from tests.support.cluster import images, rule

FOR_EVER = float("inf")
CREATE_ONLY = (
    rule("pods pods/log", "get"),
    rule("pods/ephemeralcontainers", "patch"),
    rule("pods/exec pods/attach", "create"),
)


@pytest.fixture(scope="module")
def token(cluster, module_namespace):
    return cluster.create_user(module_namespace, CREATE_ONLY)


@pytest.fixture(scope="module")
def create_only(cluster, token):
    return cluster.write_kubeconfig(user={"token": token})


def is_websocket(exchange):
    return exchange.header("upgrade") == "websocket"


@pytest.mark.streams
def test_input_ends_where_attach_goes_over_spdy_and_exec_does_not(cli, cluster, module_namespace, shared_pod):
    mixed = cluster.create_user(module_namespace, (*CREATE_ONLY, rule("pods/exec", "get")))
    kubeconfig = cluster.write_kubeconfig(user={"token": mixed})
    done = cli.run(*shared_pod.arguments, "-i", "--", "cat", stdin=b"typed", kubeconfig=kubeconfig)
    assert (done.code, done.stdout, "over SPDY" in done.err) == (0, b"typed", True), done


@pytest.mark.streams
def test_a_role_with_only_create_serves_sidecars_input_files_and_the_exit_code(cli, shared_pod, create_only):
    (cli.folder / "up").write_bytes(blob := os.urandom(3 << 20))
    sidecar = f"--sidecar=helper={images.busybox}", "--sidecar-ready=helper=true"
    files = "--push=up:/tmp/", "--collect=/tmp/up", "--collect-to=out"
    job = "-i", "--", "sh", "-c", "cat; echo 'command terminated with exit code 9' >&2; exit 7"
    done = cli.run(*shared_pod.arguments, *sidecar, *files, *job, stdin=b"\0typed\r\n", kubeconfig=create_only)
    assert (done.code, done.stdout) == (7, b"\0typed\r\n"), done
    assert (done.err.count("the streams go over SPDY"), done.err.count("command terminated")) == (1, 1), done
    assert (cli.folder / "out/debug/tmp/up").read_bytes() == blob
    for container in done.pod["containers"]:
        shared_pod.wait_state(container["name"], "terminated")


@pytest.mark.streams
def test_a_terminal_has_its_size_its_resizes_and_every_key(cli, shared_pod, create_only):
    child = cli.terminal(*shared_pod.arguments, kubeconfig=create_only, rows=31, columns=111)
    child.expect(r"[#$] ")
    child.sendline("stty size")
    child.expect("31 111")
    child.setwinsize(40, 90)
    child.sendline('until [ "$(stty size)" = "40 90" ]; do sleep 0.1; done; (echo job=$((6 * 7)); sleep 600)')
    child.expect("job=42")
    child.sendintr()
    child.expect(r"[#$] ")
    # These two would detach `kubectl attach`.
    child.sendline("stty raw; echo $((6 * 8))x; head -c 2 | od -An -tx1; stty -raw; exit 5")
    child.expect("48x")
    child.send("\x10\x11")
    child.expect("10 11")
    assert exit_code(child) == 5


@pytest.mark.streams
def test_a_direct_container_gets_its_input_and_gives_its_exit_code(cli, shared_pod, create_only):
    job = "--direct", "-i", "--", "sh", "-c", "echo early; cat; exit 4"
    done = cli.run(*shared_pod.arguments, *job, stdin=b"typed\n", kubeconfig=create_only)
    assert (done.code, done.out) == (4, "early\ntyped\n"), done


def test_the_containers_end_when_we_are_killed(cli, shared_pod, create_only):
    def scenario(line):
        running = cli.start(*shared_pod.arguments, "--lease=8", "--", "sh", "-c", line, kubeconfig=create_only)
        running.wait_for("begun")
        running.process.kill()

    before = shared_pod.ephemeral_names()
    idle, busy = "echo begun; sleep 600", "while echo begun; do sleep 0.01; done"
    side_by_side({line: lambda line=line: scenario(line) for line in (idle, busy)})
    added = shared_pod.ephemeral_names()[len(before) :]
    assert len(added) == 2
    for name in added:
        shared_pod.wait_state(name, "terminated")


@pytest.mark.wide
def test_ctrl_c_does_not_hang_up_while_the_runtime_opens_a_channel(cli, shared_pod, proxy):
    """containerd can then block the container's output for ever, and so never notice its end."""
    asked, answered = threading.Event(), threading.Event()

    async def up(data):
        if re.search(rb"\x80\x03\x00\x01....\x00\x00\x00\x07", data, re.DOTALL):  # SYN_STREAM for stderr, the last.
            asked.set()
        return data

    async def down(data):
        if asked.is_set() and not answered.is_set():
            await asyncio.sleep(1)
            answered.set()
        return data

    proxy.inject(lambda exchange: exchange.forward(down, up), "attach", times=FOR_EVER)
    words = *shared_pod.arguments, "--transport=kubectl", "--lease=8", "--", "sleep", "600"
    running = cli.start(*words, kubeconfig=proxy.kubeconfig)
    assert asked.wait(60)
    running.process.send_signal(signal.SIGINT)
    assert running.finish().code == 130 and answered.is_set()
    shared_pod.wait_state(shared_pod.ephemeral_names()[-1], "terminated")


def test_a_proxy_that_passes_only_spdy_serves_however_it_refuses_a_websocket(cli, shared_pod, make_proxy):
    def scenario(fault):
        proxy = make_proxy()
        proxy.inject(fault, is_websocket, times=FOR_EVER)
        done = cli.run(*shared_pod.arguments, "--", "sh", "-c", "echo hi; exit 3", kubeconfig=proxy.kubeconfig)
        assert (done.code, done.out) == (3, "hi\n"), done
        shared_pod.wait_state(done.pod["containers"][0]["name"], "terminated")

    refusals = {"no header": faults.strip_upgrade, "403": faults.page(403, "No"), "502": faults.page(502, "No")}
    side_by_side({name: lambda fault=fault: scenario(fault) for name, fault in refusals.items()})


def test_a_kept_session_is_resumed_and_stopped(cli, shared_pod, create_only):
    kept = cli.run(*shared_pod.arguments, "--keep", "--", "touch", "/tmp/kept", kubeconfig=create_only)
    which = *shared_pod.arguments, f"--session={kept.pod['session']}"
    assert cli.run("resume", *which, "--keep", "--", "ls", "/tmp/kept", kubeconfig=create_only).out == "/tmp/kept\n"
    assert cli.run("stop", *which, kubeconfig=create_only).code == 0
    shared_pod.wait_state(kept.pod["containers"][0]["name"], "terminated")


def test_spdy_needs_no_program_on_the_path(cli, shared_pod, create_only, tmp_path):
    job = "-q", "--", "sh", "-c", "echo out; echo err >&2"
    done = cli.run(*shared_pod.arguments, *job, kubeconfig=create_only, env={"PATH": str(tmp_path)})
    assert (done.code, done.out, done.err) == (0, "out\n", "err\n"), done


def test_websockets_that_are_demanded_and_forbidden_are_refused_before_the_write(cli, pod, make_user):
    done = cli.run(*pod.arguments, "--transport=websocket", "--", "true", kubeconfig=make_user(*CREATE_ONLY))
    assert (done.code, done.error_code, "get pods/exec" in done.err) == (125, "forbidden", True), done
    pod.assert_untouched()
