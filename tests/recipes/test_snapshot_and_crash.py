"""`snapshot` and `until-crash`, with busybox alone."""

import csv
import json

import pytest

from tests.recipes.pods import limits, python_app, server
from tests.support.cluster import images
from tests.support.waiting import wait_until


def checks(done):
    return {finding["check"]: finding["message"] for finding in done.pod["findings"]}


def test_each_planted_fault_is_found_with_its_evidence(recipe, cluster, namespace):
    app = {
        "resources": {"limits": {"memory": "384Mi", "cpu": "200m"}},
        "ports": [{"containerPort": 9090}, {"containerPort": 9091}],
        "volumeMounts": [{"name": "small", "mountPath": "/small disk"}],
    }
    volumes = [{"name": "small", "emptyDir": {"medium": "Memory", "sizeLimit": "2Mi"}}]
    pod = python_app(cluster, namespace, "faulty.py", b"planted", app, volumes=volumes)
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


def test_a_healthy_pod_gets_no_finding_and_the_evidence_lists_every_file(recipe, cluster, namespace):
    pod = server(cluster, namespace, images.nginx, {"ports": [{"containerPort": 8080}]}, shareProcessNamespace=True)
    done = recipe(pod, "snapshot", image=images.busybox)
    assert (done.code, checks(done)) == (0, {}) and done.out.endswith("None.\n"), done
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
    assert done.code == 0 and "None in what was checked" in done.out and "no running target" in done.out, done
    assert "kubectl safedebug doctor POD" in done.out
    assert (done.folder / "evidence/pod.yaml").exists()


@pytest.mark.parametrize("spec", [{}, {"shareProcessNamespace": True}], ids=["own processes", "shared"])
def test_a_leak_is_followed_until_the_kill_which_is_then_explained(recipe, cluster, namespace, spec):
    pod = python_app(cluster, namespace, "leaky.py", b"listening", {"resources": limits("128Mi")}, **spec)
    running = recipe(pod, "until-crash", image=images.busybox, start=True)
    samples = running.folder / "samples.csv"
    wait_until(lambda: samples.exists() and samples.read_text().count("\n") > 1, running.so_far, 120)
    pod.exec("python3", "-c", "import socket; socket.create_connection(('127.0.0.1', 8080))")
    done = running.finish()
    assert done.code == 0 and "OOMKilled, exit code 137" in checks(done)["ended"], done
    memory = [int(row["memory_bytes"]) for row in csv.DictReader(samples.open())]
    assert memory[0] < 32 << 20 < max(memory) < 128 << 20
    assert "memory_bytes: from" in done.out and "####" in done.out and "leaked 10" in done.out
    assert (running.folder / "last.log").read_text().startswith("listening\nleaked 1\n")


def test_a_target_that_outlasts_the_wait_is_a_success(recipe, shared_pod):
    done = recipe(shared_pod, "until-crash", "--param", "seconds=1", image=images.busybox)
    assert (done.code, checks(done)) == (0, {}) and "still runs" in done.out, done
