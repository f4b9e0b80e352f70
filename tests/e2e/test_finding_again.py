"""--keep, list, resume and stop, with no local state."""

import json
import time

import pytest

from tests.support.cluster import images, rule
from tests.support.pods import idler


def sessions(cli, *words, **keywords):
    return json.loads(cli.run("list", *words, "-o", "json", **keywords).out)["sessions"]


def keep(cli, pod, *words):
    done = cli.run(*pod.arguments, "--keep", *words)
    assert done.code == 0 and "safedebug resume" in done.err, done
    session = done.pod["session"]
    assert pod.state(f"debug-{session}") == "running"
    return session


def test_a_kept_debug_session_outlives_its_lease_and_is_listed_resumed_and_stopped(cli, pod):
    pod.append(idler("theirs"))
    words = ("--lease", "8", "--ttl", "1h", "--sidecar", f"side={images.busybox}")
    session = keep(cli, pod, *words, "--", "sh", "-c", "echo kept >/tmp/note")
    time.sleep(10)

    ours, theirs = sessions(cli, "-n", pod.namespace)
    assert (ours["session"], ours["state"], theirs["ours"]) == (session, "running", False)
    assert [each["role"] for each in ours["containers"]] == ["sidecar", "debug"]
    header, row, foreign = (line.split() for line in cli.run("list", *pod.arguments).out.splitlines())
    assert header == ["POD", "SESSION", "CONTAINERS", "IMAGES", "STATE", "AGE", "LEFT"]
    assert row[:5] == [pod.name, session, f"side-{session},debug-{session}", images.busybox, "running"]
    assert row[6] in ("59m", "58m") and foreign[1:4] == ["(not", "ours)", "theirs"]
    assert f"--session {session}" in cli.run(*pod.arguments, "--dry-run").err

    again = cli.run("resume", *pod.arguments, "--keep", "--", "sh", "-c", "cat /tmp/note; echo $TARGET_PID")
    assert (again.code, again.out) == (0, "kept\n1\n")
    assert cli.run("resume", *pod.arguments, "--collect", "/tmp/note", "--collect-to", "out").code == 0
    assert (cli.folder / "out/debug/tmp/note").read_text() == "kept\n"
    for name in (f"side-{session}", f"debug-{session}"):
        pod.wait_state(name, "terminated", 15)
    assert (pod.state("theirs"), len(pod.ephemeral())) == ("running", 3)
    assert sessions(cli, *pod.arguments)[0]["state"] == "ended"
    assert cli.run("resume", *pod.arguments, "--", "true", report=True).error_code == "no-such-session"


@pytest.mark.wide
def test_stop_wants_a_choice_among_several_and_touches_only_ours(cli, pod):
    pod.append(idler("theirs"))
    first, second, third = (keep(cli, pod) for _ in range(3))
    undecided = cli.run("stop", *pod.arguments)
    assert undecided.code == 125 and all(word in undecided.err for word in (first, second, third, "--all-sessions"))
    assert cli.run("stop", *pod.arguments, "--session", "wrong").code == 125
    assert cli.run("stop", *pod.arguments, "--session", first).code == 0
    pod.wait_state(f"debug-{first}", "terminated", 15)
    assert pod.state(f"debug-{second}") == "running"
    assert cli.run("stop", *pod.arguments, "--all-sessions").code == 0
    for session in (second, third):
        pod.wait_state(f"debug-{session}", "terminated", 15)
    assert (pod.state("theirs"), cli.run("stop", *pod.arguments).code) == ("running", 0)


@pytest.mark.wide
def test_a_container_that_never_started_is_listed_as_failing_and_needs_no_choice(cli, pod):
    assert cli.run(*pod.arguments, "--image", images.distroless, "--", "true").code == 125
    keep(cli, pod)
    assert [each["state"] in ("failing", "ended") for each in sessions(cli, *pod.arguments)] == [True, False]
    assert cli.run("resume", *pod.arguments, "--", "true").code == 0


def test_one_who_joins_does_not_end_the_debug_session_for_its_owner(cli, pod):
    owner = cli.start(*pod.arguments, "-i", "--", "sh", "-c", "echo begun; cat")
    owner.wait_for("begun")
    pod.wait_state(pod.ephemeral_names()[0], "running")
    guest = cli.run("resume", *pod.arguments, "--", "true")
    assert guest.code == 0 and "Another client" in guest.err
    done = owner.finish(b"still here\n")
    assert (done.code, done.out) == (0, "begun\nstill here\n")


def test_stop_from_elsewhere_is_told_to_the_owner(cli, pod):
    owner = cli.start(*pod.arguments, "--", "sh", "-c", "echo begun; sleep 600")
    owner.wait_for("begun")
    assert cli.run("stop", *pod.arguments).code == 0
    done = owner.finish()
    assert (done.code, done.error_code) == (125, "stopped")


@pytest.mark.long
def test_list_names_the_namespaces_that_it_could_not_read(cli, pod, make_user):
    pod.append(idler("theirs"))
    user = make_user(rule("pods", "list"), cluster_rules=[rule("namespaces", "list")])
    done = cli.run("list", "-A", "-ojson", kubeconfig=user)
    listed = json.loads(done.out)
    assert [each["pod"] for each in listed["sessions"]] == [pod.name]
    assert "kube-system" in listed["unreadable_namespaces"] and "kube-system" in done.err
    alone = cli.run("list", "-A", kubeconfig=make_user(rule("pods", "list")))
    assert pod.name in alone.out and "only your own" in alone.err


def test_list_finds_what_lies_on_a_later_page(cli, make_pod):
    pods = [make_pod(f"p{number}", nodeSelector={"no": "where"}, wait=False) for number in range(7)]
    pods[-1].append(idler("theirs"))
    done = cli.run("list", "-n", pods[0].namespace, "--chunk-size", "2", "-v", "1")
    assert done.out.splitlines()[1].startswith("p6 ") and done.err.count("limit=2") == 4


def test_list_fits_a_very_narrow_terminal_by_wrapping(cli, make_pod):
    pod = make_pod("a" * 60)
    assert cli.run(*pod.arguments, "--", "true").code == 0
    lines = cli.terminal("list", "-n", pod.namespace, columns=50).read().splitlines()[1:]
    assert max(map(len, lines)) <= 50 and "".join(line.split(" ")[0] for line in lines) == pod.name, lines
