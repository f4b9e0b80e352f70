"""Session.start and Session.script."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import kubectl_safedebug as safedebug
from tests.support.cluster import images


@pytest.fixture(scope="module")
def session(cluster, shared_pod):
    where = {"kubeconfig": cluster.kubeconfig, "namespace": shared_pod.namespace, "image": images.busybox}
    with safedebug.debug(shared_pod.name, **where) as opened:
        yield opened


def test_output_is_read_as_it_comes_and_input_is_written_as_it_is_needed(session):
    with session.start("echo first; read -r line; echo $line >&2; cat; exit 4", stdin=True) as running:
        assert (running.stdout.readline(), running.poll()) == (b"first\n", None)
        running.stdin.write(b"second\n")
        assert running.stderr.readline() == b"second\n"
        running.stdin.write(b"third")
        running.stdin.close()
        assert (running.stdout.read(), running.wait(), running.returncode) == (b"third", 4, 4)


def test_two_threads_may_each_read_a_stream_and_an_unread_one_blocks_nothing(session):
    line, expected = "seq 200000 >&2; seq 200000", b"".join(b"%d\n" % n for n in range(1, 200001))
    with session.start(line) as running, ThreadPoolExecutor(2) as threads:
        assert list(threads.map(lambda stream: stream.read(), (running.stdout, running.stderr))) == [expected] * 2
    with session.start(line) as running:
        assert (running.stdout.read(), running.wait()) == (expected, 0)


def test_a_wait_that_runs_out_leaves_the_command_to_its_signals(session):
    with session.start("trap 'echo caught' USR1; echo ready; while :; do sleep 0.1; done 2>/dev/null") as running:
        running.stdout.readline()
        with pytest.raises(safedebug.DeadlineExceeded):
            running.wait(0.3)
        running.send_signal(signal.SIGUSR1)
        assert running.stdout.readline() == b"caught\n"
        running.terminate()
        assert running.wait(30) == 143
        running.terminate()


def test_its_timeout_or_the_end_of_its_block_ends_it(session):
    with pytest.raises(safedebug.DeadlineExceeded) as raised:
        session.start("while :; do echo 98761; sleep 0.01; done", timeout=1).stdout.read()
    assert raised.value.code == "command-timeout"
    with session.start("echo up; sleep 98762") as running:
        running.stdout.readline()
    processes = session.run(["ps"]).stdout
    assert b"echo 98761" not in processes and b"sleep 98762" not in processes


def test_text_is_taken_as_input(session):
    assert session.run(["cat"], input="grüße").stdout == "grüße".encode()


@pytest.mark.parametrize(
    "call",
    [
        lambda session: session.run(["cat"], input=7),
        lambda session: session.run(7),
        lambda session: session.run(None),
        lambda session: session.run(["echo", 7]),
        lambda session: session.run(b"id"),
        lambda session: session.run("id", timeout="5"),
        lambda session: session.run("id", container=None),
        lambda session: session.spawn("sh", dimensions=80),
        lambda session: session.collect(["/tmp"]),
        lambda session: session.push(None),
        lambda session: session.script(7),
        lambda session: session.script(),
        lambda session: session.start("true").send_signal("INT"),
    ],
)
def test_a_wrong_type_is_a_usage_error_at_the_call(session, call):
    with pytest.raises(safedebug.UsageError):
        call(session)


def test_a_script_runs_until_a_step_fails_and_is_checked_first(session, tmp_path):
    script, shown = tmp_path / "job.yaml", []
    script.write_text("steps:\n- run: echo one\n- run: echo two; exit 3\n- run: touch /tmp/too-far")
    results = session.script(script, output=lambda channel, data: shown.append(data))
    assert [(each.ok, each.exit_code, each.last_output) for each in results] == [(True, 0, "one"), (False, 3, "two")]
    assert b"".join(shown) == b"one\ntwo\n" and session.outcome().steps[-2:] == tuple(results)
    script.write_text("steps:\n- run: touch /tmp/too-far\n- {run: id, in: nobody}")
    with pytest.raises(safedebug.UsageError, match="line 3: there is no sidecar"):
        session.script(script)
    assert session.run(["test", "-e", "/tmp/too-far"]).exit_code == 1
