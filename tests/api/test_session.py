"""The Python API."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import kubectl_safedebug as safedebug
from tests.support.cluster import images


def test_the_documented_example_prints_nothing_and_installs_no_handler(session_of, pod, tmp_path, capfd):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    sidecars = [safedebug.Sidecar("side", images.busybox, "date >/tmp/up; sleep 600", "test -e /tmp/up")]
    (tmp_path / "probe").write_text("pushed")
    with session_of(pod, sidecars=sidecars) as session:
        assert session.run("echo out; echo err >&2; exit 3") == safedebug.Result(3, b"out\n", b"err\n")
        assert session.run(["cat"], input=b"\0\xff").stdout == b"\0\xff"
        assert session.run(["test", "-e", "/tmp/up"], container="side").exit_code == 0
        child = session.spawn("sh")
        child.sendline("echo $((6 * 7)) >/tmp/dump; echo written=$?")
        child.expect("written=0")
        session.push(f"{tmp_path}/probe:/tmp/probe")
        assert session.run(["cat", "/tmp/probe"]).stdout == b"pushed"
        (file,) = session.collect("/tmp/dump", to=tmp_path / "out")
        assert (file.bytes, (tmp_path / "out/debug/tmp/dump").read_text()) == (3, "42\n")
        assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    assert capfd.readouterr() == ("", "")
    pod.wait_all_ended(15)
    with pytest.raises(safedebug.UsageError, match="not open"):
        session.run(["true"])


def test_one_session_serves_several_threads(session_of, shared_pod):
    with session_of(shared_pod) as session, ThreadPoolExecutor(8) as threads:
        results = list(threads.map(lambda n: session.run(f"echo {n}; exit {n}"), range(24)))
    assert [(each.exit_code, each.stdout) for each in results] == [(n, b"%d\n" % n) for n in range(24)]


def test_debug_sessions_that_start_together_on_one_pod_each_get_their_container(session_of, pod):
    def visit(_):
        with session_of(pod) as session:
            assert session.run("echo $SAFEDEBUG_SESSION").stdout.decode().strip() == session.id
            return f"debug-{session.id}"

    with ThreadPoolExecutor(3) as threads:
        assert sorted(threads.map(visit, range(3))) == sorted(pod.ephemeral_names())


def test_a_timeout_ends_the_command_and_the_session_goes_on(session_of, shared_pod):
    with session_of(shared_pod) as session:
        with pytest.raises(safedebug.DeadlineExceeded) as raised:
            session.run("sleep 4321; true", timeout=2)
        assert raised.value.code == "command-timeout"
        assert b"sleep 4321" not in session.run(["ps"]).stdout


def test_an_exception_or_a_cancellation_still_stops_the_containers(session_of, pod):
    with pytest.raises(KeyError), session_of(pod):
        raise KeyError
    switch = safedebug.Cancellation()
    with pytest.raises(safedebug.Cancelled), session_of(pod, cancellation=switch) as session:
        threading.Timer(0.5, switch.cancel).start()
        session.run(["sleep", "600"])
    pod.wait_all_ended(15)


def test_a_kept_session_can_be_resumed(session_of, cluster, pod):
    with session_of(pod, keep=True) as first:
        first.run("echo kept >/tmp/note")
    pod.wait_state(f"debug-{first.id}", "running")
    with safedebug.resume(pod.name, first.id, kubeconfig=str(cluster.kubeconfig), namespace=pod.namespace) as again:
        assert again.run(["cat", "/tmp/note"]).stdout == b"kept\n"
    pod.wait_all_ended(15)


@pytest.mark.parametrize(
    "settings", [{"imgae": "x"}, {"collect": "/tmp/x"}, {"lease": 0}, {"profile": "root"}, {"command": ["ls"]}]
)
def test_a_bad_setting_is_a_usage_error(settings):
    with pytest.raises(safedebug.UsageError), safedebug.debug("web", kubeconfig="/nonexistent", **settings):
        pytest.fail("entered")
