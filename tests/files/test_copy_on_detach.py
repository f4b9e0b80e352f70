"""`--collect` through the command, on a real cluster."""

import json
import re
import shlex
import signal
import stat
from pathlib import Path

import pytest

from tests.files.sessions import assert_ended, sha256
from tests.files.trees import plant, tree
from tests.support.cli import exit_code
from tests.support.cluster import images
from tests.support.faults import cut_after_bytes
from tests.support.waiting import wait_until

MIB = 1 << 20
DUMP = ("--collect", "/tmp/dump", "--collect-to", "out")
DUMPED = {"debug/tmp/dump": b"heap\n"}
DUMP_AND_WAIT = ("--", "sh", "-c", "echo heap >/tmp/dump; echo made-$?; sleep 600")
LARGE_DUMP = ("--", "sh", "-c", "head -c 24000000 /dev/urandom >/tmp/dump; sha256sum /tmp/dump")


def test_a_dump_made_in_a_shell_is_collected_into_a_new_private_folder(cli, shared_pod, tmp_path):
    shell = cli.terminal(*shared_pod.arguments, "--collect", "/tmp/dump", "--report", "report.json")
    shell.expect("[#$] ")
    shell.sendline("echo heap >/tmp/dump; exit")
    assert exit_code(shell) == 0
    report = json.loads((tmp_path / "report.json").read_text())
    (entry,) = report["pods"]
    (folder,) = tmp_path.glob(f"*{shared_pod.name}*{entry['session']}")
    assert (tree(folder), stat.S_IMODE(folder.stat().st_mode)) == (DUMPED, 0o700)
    local = Path(folder.name, "debug/tmp/dump")
    assert entry["files"] == [
        {"remote": "/tmp/dump", "local": str(local), "bytes": 5, "sha256": sha256(tmp_path / local)}
    ]
    assert folder.name in shell.before
    assert_ended(shared_pod, report)


def test_a_command_that_fails_keeps_its_code_and_its_files(cli, shared_pod, out):
    done = cli.run(*shared_pod.arguments, *DUMP, "--", "sh", "-c", "echo heap >/tmp/dump; exit 3")
    assert (done.code, tree(out)) == (3, DUMPED), done
    assert_ended(shared_pod, done.report)


def test_a_command_that_times_out_is_collected_from(cli, shared_pod, out):
    done = cli.run(*shared_pod.arguments, *DUMP, "--command-timeout=6s", *DUMP_AND_WAIT)
    assert (done.code, tree(out)) == (124, DUMPED), done
    assert_ended(shared_pod, done.report)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_signal_is_followed_by_the_copy(cli, shared_pod, out, number):
    running = cli.start(*shared_pod.arguments, *DUMP, *DUMP_AND_WAIT)
    running.wait_for("made-0")
    running.process.send_signal(number)
    done = running.finish()
    assert (done.code, tree(out), len(done.pod["files"])) == (128 + number, DUMPED, 1), done
    assert_ended(shared_pod, done.report)


def test_a_terminal_that_closes_is_followed_by_the_copy(cli, shared_pod, tmp_path, out):
    shell = cli.terminal(*shared_pod.arguments, *DUMP, "--report", "report.json")
    shell.expect("[#$] ")
    shell.sendline("echo heap >/tmp/dump; echo made-$?")
    shell.expect("made-0")
    shell.ptyproc.fileobj.close()
    wait_until(lambda: not shell.isalive(), "the client's end")
    assert (shell.exitstatus, tree(out)) == (128 + signal.SIGHUP, DUMPED)
    assert_ended(shared_pod, json.loads((tmp_path / "report.json").read_text()))


@pytest.mark.streams
def test_a_sidecar_flushes_before_its_capture_is_collected(cli, shared_pod, out):
    capture = (
        "sh -c 'trap \"sleep 1; echo last >>/tmp/net.pcap; exit\" TERM; echo first >/tmp/net.pcap; sleep 600 & wait'"
    )
    done = cli.run(
        *shared_pod.arguments,
        *("--sidecar", f"capture={images.gnu}", "--sidecar-command", f"capture={capture}"),
        *("--sidecar-ready", "capture=test -s /tmp/net.pcap"),
        *("--collect", "capture:/tmp/*.pcap", "--collect-to", "out", "--", "true"),
    )
    assert (done.code, tree(out)) == (0, {"capture/tmp/net.pcap": b"first\nlast\n"}), done
    assert_ended(shared_pod, done.report)


@pytest.mark.streams
def test_a_missing_path_is_reported_and_stops_neither_the_others_nor_the_clean_up(cli, shared_pod, out):
    make = "mkdir /tmp/logs; for n in $(seq 50); do echo $n >/tmp/logs/$n; done"
    paths = ("--collect", "/tmp/typo", "--collect", "/tmp/logs", "--collect", "target:/www/*.html")
    done = cli.run(*shared_pod.arguments, *paths, "--collect-to", "out", "--", "sh", "-c", make)
    assert (done.code, done.error_code, done.pod["exit_code"]) == (125, "no-such-path", 0), done
    assert "/tmp/typo" in done.err and "resume" not in done.err
    logs = {f"debug/tmp/logs/{number}": b"%d\n" % number for number in range(1, 51)}
    assert tree(out) == logs | {"target/www/index.html": b"app\n"}
    assert_ended(shared_pod, done.report)


def test_a_distroless_non_root_target_is_collected_from_with_links_in_its_own_root(cli, make_pod, out):
    pod = make_pod(container={"image": images.distroless})
    prepare = 'echo heap >"$TARGET_ROOT/tmp/dump"; ln -s /www "$TARGET_ROOT/tmp/site"'
    paths = ("--collect", "target:/tmp/dump", "--collect", "target:/tmp/site/index.html", "--collect-to", "out")
    done = cli.run(*pod.arguments, *paths, "--", "sh", "-c", prepare)
    assert done.code == 0, done
    assert tree(out) == {"target/tmp/dump": b"heap\n", "target/tmp/site/index.html": b"distroless\n"}


def test_a_target_that_cannot_be_read_is_found_out_first_with_the_run_as_that_works(cli, make_pod, make_namespace, out):
    pod = make_pod(namespace=make_namespace("baseline"), container={"image": images.distroless})
    wanted = (*pod.arguments, "--collect", "target:/www/index.html", "--collect-to", "out")
    refused = cli.run(*wanted, "--profile", "baseline", "--", "echo", "ran")
    assert (refused.code, refused.out) == (125, ""), refused
    assert_ended(pod, refused.report)
    done = cli.run(*wanted, "--run-as", re.findall(r"--run-as[ =](\d+:\d+)", refused.err)[0], "--", "true")
    assert (done.code, tree(out)) == (0, {"target/www/index.html": b"distroless\n"}), done


def test_a_folder_that_cannot_be_written_is_refused_before_the_pod_is_touched(cli, pod, tmp_path):
    plant(tmp_path, {"out": b"a file"})
    done = cli.run(*pod.arguments, *DUMP, "--", "true")
    assert (done.code, done.error_code) == (125, "local-write"), done
    pod.assert_untouched()


def test_an_image_without_the_tools_is_refused_before_the_command_runs(cli, shared_pod):
    held = cli.run(*shared_pod.arguments, "--image", images.gnu, "--keep", "--", "rm", "/bin/tar")
    session = ("--session", held.pod["session"])
    done = cli.run("resume", *shared_pod.arguments, *session, *DUMP, "--", "echo", "ran", report=True)
    cli.run("stop", *shared_pod.arguments, *session)
    assert (done.code, done.error_code, done.out, "tar" in done.err) == (125, "missing-tool", "", True), done


def test_a_small_copy_takes_one_exec_with_the_check_of_the_tools(cli, proxy, shared_pod, out):
    held = cli.run(*shared_pod.arguments, "--keep", "--", "sh", "-c", "echo heap >/tmp/dump")
    session = ("--session", held.pod["session"])
    done = cli.run("resume", *shared_pod.arguments, *session, *DUMP, "--stdin=false", kubeconfig=proxy.kubeconfig)
    assert (done.code, tree(out)) == (0, DUMPED), done
    assert len([each for each in proxy.seen if each.kind == "exec" and each.status == 101]) == 1


@pytest.mark.streams
def test_a_large_file_gets_through_a_connection_that_is_cut_again_and_again(cli, proxy, shared_pod, out):
    # No stream carries more than a quarter of it, so starting again would never finish.
    proxy.inject(cut_after_bytes(6 * MIB), "exec", times=1000)
    done = cli.run(*shared_pod.arguments, *DUMP, *LARGE_DUMP, kubeconfig=proxy.kubeconfig)
    assert done.code == 0, done
    assert sha256(out / "debug/tmp/dump") == done.pod["files"][0]["sha256"] == done.out.split()[0]
    assert "trying again" in done.err
    assert_ended(shared_pod, done.report)


def test_a_copy_that_fails_stays_held_and_the_printed_command_finishes_it(cli, shared_pod, tmp_path, out):
    # Found out only at the end: the folder is fine, but what should become its `debug` is a file.
    plant(out, {"debug": b"in the way"})
    failed = cli.run(*shared_pod.arguments, *DUMP, "--lease=8s", "--", "sh", "-c", "echo heap >/tmp/dump")
    assert (failed.code, failed.error_code, failed.pod["exit_code"]) == (125, "local-write", 0), failed
    (out / "debug").unlink()
    done = cli.run(*shlex.split(re.findall(r"kubectl safedebug (resume .*)", failed.err)[0]))
    assert (done.code, tree(out)) == (0, DUMPED), done
    assert_ended(shared_pod, failed.report)


def test_a_client_that_dies_in_the_final_copy_does_not_cost_the_files(cli, proxy, shared_pod, out):
    async def kill_the_client_in_mid_file(data):
        if any(path.stat().st_size > MIB for path in out.glob("debug/tmp/.*.part")):
            running.process.kill()
        return data

    proxy.inject(lambda exchange: exchange.forward(kill_the_client_in_mid_file), "exec", times=1000)
    running = cli.start(*shared_pod.arguments, *DUMP, "--lease=8s", *LARGE_DUMP, kubeconfig=proxy.kubeconfig)
    killed = running.finish()
    assert (killed.code, (out / "debug/tmp/dump").exists()) == (-signal.SIGKILL, False), killed
    container = shared_pod.ephemeral_names()[-1]
    # Twice the lease passes in the container itself, which would have ended had it not been held.
    shared_pod.exec("sleep", "16", container=container)
    done = cli.run("resume", *shared_pod.arguments, "--session", container.rpartition("-")[2], *DUMP, "--", "true")
    assert (done.code, sha256(out / "debug/tmp/dump")) == (0, killed.out.split()[0]), done
    shared_pod.wait_state(container, "terminated")
