"""`doctor`, mostly on an ordinary cluster."""

import json
import socket

import pytest

from tests.support.cluster import rule
from tests.support.pods import RESTRICTED, LivePod, idler


@pytest.fixture(scope="module")
def pod(cluster):
    namespace = cluster.create_namespace("restricted")
    pod = LivePod.create(cluster, namespace, container={"securityContext": RESTRICTED})
    pod.append(idler("earlier", securityContext=RESTRICTED))
    pod.wait_state("earlier", "running")
    yield pod
    cluster.delete_namespace(namespace)


def problems(run):
    assert run.code == 1, run
    found = [each for each in json.loads(run.stdout)["checks"] if each["level"] in ("problem", "risk")]
    assert all(each["fix"] for each in found)
    return {(each["check"], each["code"]) for each in found}


def test_a_healthy_pod_gets_one_table_of_every_check_and_stays_as_it_was(cli, pod):
    run = cli.run("doctor", *pod.arguments)

    rows = [line.split()[0] for line in run.out.splitlines() if line[:1].strip()]
    expected = ["api", "permissions", "pod-security", "pod", "target", "cluster", "admission", "container"]
    assert (run.code, [row for row in rows if row in expected]) == (0, expected), run
    assert "restricted" in run.out and "an ordinary cluster" in run.out
    assert pod.ephemeral_names() == ["earlier"]


def test_it_judges_the_options_that_it_is_given(cli, pod):
    assert problems(cli.run("doctor", *pod.arguments, "--profile", "netadmin", "-o", "json")) == {
        ("admission", "refused")
    }


def test_every_missing_right_is_named_even_when_the_pod_cannot_be_read(cli, pod, make_user):
    kubeconfig = make_user(rule("pods/log", "get"), namespace=pod.namespace)

    run = cli.run("doctor", *pod.arguments, "-o", "json", kubeconfig=kubeconfig)

    assert ("permissions", "forbidden") in problems(run)
    assert "get pods," in run.out and "patch pods/ephemeralcontainers" in run.out


def test_a_missing_pod_is_a_finding(cli, pod):
    assert problems(cli.run("doctor", "nobody", "-n", pod.namespace, "-o", "json")) == {("pod", "no-such-pod")}


def test_an_api_that_is_down_is_a_finding(cli, cluster):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        kubeconfig = cluster.write_kubeconfig(server=f"https://127.0.0.1:{closed.getsockname()[1]}")

        assert problems(cli.run("doctor", "web", "-o", "json", kubeconfig=kubeconfig)) == {("api", "unreachable")}


def test_a_risk_counts_unless_it_is_accepted(cli, either, shared_pod):
    arguments = ("doctor", *shared_pod.arguments, "--profile", "general", "-o", "json")

    assert problems(cli.run(*arguments, kubeconfig=either.kubeconfig())) == {("host", "host-risk")}
    assert cli.run(*arguments, "--force", kubeconfig=either.kubeconfig()).code == 0


def test_the_table_shows_a_skipped_entry_and_a_dropped_target_with_their_fixes(cli, old):
    pod = old.make_pod()
    pod.append(idler("skipped"), idler("blind", targetContainerName="app"))
    pod.wait_state("blind", "running")

    run = cli.run("doctor", *pod.arguments, kubeconfig=old.kubeconfig("dry-run"))

    text = " ".join(run.out.split())
    assert run.code == 0, run
    assert "virtual: no status; host: missing" in text and f"kubectl safedebug repair pod/{pod.name}" in text
    assert "app would not be visible" in text
    assert "virtual: running; host: running" in text and "targetContainerName (app) was dropped" in text
    strict = cli.run(
        "doctor", *pod.arguments, "--verify-host", "require", "-o", "json", kubeconfig=old.kubeconfig("read")
    )
    assert problems(strict) == {("target", "host-changed")}


def test_repair_has_nothing_to_do_on_an_ordinary_cluster(cli, pod):
    run = cli.run("repair", *pod.arguments)

    assert (run.code, "Nothing to repair" in run.out) == (0, True), run
