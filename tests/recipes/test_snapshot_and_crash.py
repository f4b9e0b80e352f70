"""`snapshot` and `until-crash`, with busybox alone."""

import csv
import json
import shlex

import pytest

from lab import guest
from tests.recipes.pods import limits, python_app, server
from tests.support import faults
from tests.support.cluster import images
from tests.support.waiting import PATIENCE, wait_until


def checks(done):
    return {finding["check"]: finding["message"] for finding in done.pod["findings"]}


@pytest.mark.long
def test_each_planted_fault_is_found_with_its_evidence(recipe, cluster, namespace):
    app = {
        "resources": {"limits": {"memory": "384Mi", "cpu": "200m"}},
        "ports": [{"containerPort": 9090}, {"containerPort": 9091}],
        "volumeMounts": [{"name": "small", "mountPath": "/small disk"}],
    }
    volumes = [{"name": "small", "emptyDir": {"medium": "Memory", "sizeLimit": "2Mi"}}]
    # An init container's limit raises the pod's. What the application leaves is too little for the guest.
    resources = {"limits": {"memory": "384Mi", "cpu": "1"}, "requests": {"cpu": "200m"}}
    slack = [
        {"name": "init", "image": images.busybox, "command": ["true"], "resources": resources}
    ] * guest.hosts_tests()
    pod = python_app(cluster, namespace, "faulty.py", b"planted", app, volumes=volumes, initContainers=slack)
    done = recipe(pod, "snapshot", image=images.busybox, seconds=200)
    expected = {
        "memory": "of its limit of 384 MiB",
        "cpu": "of its limit of 200m",
        "descriptors": "its limit is 100",
        "disk": "/small disk",
        "port": "9090/tcp",
        "loopback": "9091/tcp",
        "close-wait": "30 are in CLOSE_WAIT",
        "zombies": "it has 1,",
    }
    found = checks(done)
    assert done.code == 0 and found.keys() == expected.keys(), done
    summary = (done.folder / "summary.md").read_text()
    for check, evidence in expected.items():
        assert evidence in found[check] and found[check] in summary and found[check] in done.out
    pod.assert_unharmed()


@pytest.mark.wide
def test_a_healthy_pod_gets_no_finding_and_the_evidence_lists_every_file(recipe, cli, cluster, namespace):
    pod = server(cluster, namespace, images.nginx, {"ports": [{"containerPort": 8080}]}, shareProcessNamespace=True)
    done = recipe(pod, "snapshot", image=images.busybox)
    assert (done.code, checks(done)) == (0, {}) and "## Findings\n\nNone.\n" in done.out, done
    _, _, *following = shlex.split(done.out.splitlines()[-1])
    advised = cli.run(*following, "--image", images.tools)
    assert advised.code == 0 and "kernel's view" in advised.out and "nginx" in advised.out, advised
    _, *processes = (done.folder / "processes.txt").read_text().splitlines()
    assert len(processes) == 2 and all("nginx" in line for line in processes)
    assert ":8080" in (done.folder / "sockets.txt").read_text()
    listed = {file["path"] for file in json.loads((done.folder / "manifest.json").read_text())["files"]}
    assert {"processes.txt", "limits.txt", "sockets.txt", "mounts.txt", "summary.md", "evidence/pod.yaml"} <= listed


def test_a_snapshot_of_a_pod_whose_target_has_ended_says_what_it_could_not_check(recipe, make_pod):
    containers = [
        {"name": "app", "image": images.busybox, "command": ["false"]},
        {"name": "other", "image": images.app},
    ]
    pod = make_pod(containers=containers, restartPolicy="Never", wait=False)
    pod.wait_state("app", "terminated")
    pod.wait_state("other", "running")
    done = recipe(pod, "snapshot", image=images.busybox)
    assert done.code == 0 and "crashing" in checks(done) and "no running target" in done.out, done
    assert done.out.splitlines()[-1].startswith(f"kubectl safedebug doctor pod/{pod.name} ")
    assert (done.folder / "evidence/pod.yaml").exists()


@pytest.mark.parametrize("spec", [{}, {"shareProcessNamespace": True}], ids=["own processes", "shared"])
def test_a_leak_is_followed_until_the_kill_which_is_then_explained(recipe, cluster, namespace, proxy, spec):
    app = {"resources": limits("128Mi"), "args": [str(0.25 * PATIENCE)]}
    pod = python_app(cluster, namespace, "leaky.py", b"listening", app, **spec)
    not_yet = proxy.inject(faults.answer(400), lambda each: each.kind == "log" and each.query["container"] == "app")
    running = recipe(pod, "until-crash", image=images.busybox, start=True, kubeconfig=proxy.kubeconfig)
    samples = running.folder / "samples.csv"
    wait_until(lambda: samples.exists() and samples.read_text().count("\n") > 1, running.so_far, 120)
    pod.exec("python3", "-c", "import socket; socket.create_connection(('127.0.0.1', 8080))")
    done = running.finish()
    assert done.code == 0 and "OOMKilled, exit code 137" in checks(done)["ended"], done
    memory = [int(row["memory_bytes"]) for row in csv.DictReader(samples.open())]
    assert memory[0] < 32 << 20 < max(memory) < 128 << 20
    assert "memory_bytes: from" in done.out and "####" in done.out and "leaked 10" in done.out, done.err
    assert not_yet.hits
    assert (running.folder / "last.log").read_text().startswith("listening\nleaked 1\n")


def test_a_target_that_outlasts_the_wait_is_a_success(recipe, shared_pod):
    done = recipe(shared_pod, "until-crash", "--param", "seconds=1", image=images.busybox)
    assert (done.code, checks(done)) == (0, {}) and "still runs" in done.out, done


def test_an_unready_pod_is_named_first_and_so_is_a_port_on_ipv6_alone(recipe, make_pod):
    program = "import socket, time; s = socket.create_server(('::', 8080), family=socket.AF_INET6); time.sleep(999)"
    probe = {"tcpSocket": {"port": 8080}, "periodSeconds": 1}
    app = {"image": images.python, "command": ["python3", "-c", program], "ports": [{"containerPort": 8080}]}
    pod = make_pod(container=app | {"readinessProbe": probe})
    wait_until(lambda: "Unhealthy" in pod.cluster.kubectl("get", "events", "-n", pod.namespace).stdout, "the probe")
    done = recipe(pod, "snapshot", image=images.busybox)
    assert list(checks(done)) == ["not-ready", "probe-failing", "ipv6"], done
    assert "connection refused" in checks(done)["probe-failing"] and done.out.endswith(" --recipe threads\n")


@pytest.mark.wide
def test_what_we_run_in_the_target_is_not_listed_as_the_applications(recipe, cli, pod):
    running = cli.start(*pod.arguments, "--in-target", "--", "sh", "-c", "echo begun; sleep 999")
    running.wait_for("begun")
    done = recipe(pod, "snapshot", image=images.busybox)
    _, *processes = (done.folder / "processes.txt").read_text().splitlines()
    assert len(processes) == 1 and "httpd" in processes[0], processes
