"""Checks come before the first write."""

import json

import pytest
import yaml

from tests.support.cluster import images, rule, unique
from tests.support.pods import idler
from tests.support.waiting import wait_until

CRASH = {"command": ["sh", "-c", "exit 1"]}


def refused(done, pod, code, *words):
    assert (done.code, done.error_code) == (125, code), done
    assert all(word in done.err for word in (*words, "Nothing was changed")), done
    pod.assert_untouched()


def test_a_pods_name_as_target_lists_the_containers(cli, pod):
    refused(cli.run(*pod.arguments, "--target", pod.name, "--", "true"), pod, "no-such-container", "one of: app")


def test_a_used_name_says_why_it_cannot_be_reused(cli, pod):
    pod.append(idler("old"))
    done = cli.run(*pod.arguments, "-c", "old", "--", "true")
    assert (done.code, done.error_code, pod.ephemeral_names()) == (125, "name-taken", ["old"])
    assert "can never be removed" in done.err


def test_a_missing_pod_is_named(cli, namespace):
    done = cli.run("nobody", "-n", namespace, "--", "true")
    assert (done.code, done.error_code) == (125, "no-such-pod")


def test_when_policy_would_refuse_the_second_container_the_first_is_not_added(cli, make_namespace, make_pod, tmp_path):
    pod = make_pod(namespace=make_namespace("baseline"))
    (tmp_path / "custom.json").write_text(json.dumps({"securityContext": {"privileged": True}}))
    done = cli.run(*pod.arguments, "--sidecar", f"fine={images.busybox}", "--custom", "custom.json", "--", "true")
    refused(done, pod, "refused", "PodSecurity")


def test_a_crash_looping_target_is_refused_when_named_and_left_out_otherwise(cli, make_pod):
    pod = make_pod(container=CRASH, wait=False)
    pod.wait(lambda _: pod.statuses().get("app", {}).get("restartCount", 0) >= 1 and pod.state("app") != "running")
    refused(
        cli.run(*pod.arguments, "--target", "app", "--", "true"), pod, "target-not-running", "--no-target", "--copy-to"
    )
    done = cli.run(*pod.arguments, "--", "sh", "-c", "echo ${TARGET_PID-unset}")
    assert (done.code, done.out) == (0, "unset\n")
    assert "without a target" in done.err


def test_a_finished_pod_is_refused(cli, make_pod):
    pod = make_pod(container={"command": ["true"]}, restartPolicy="Never", wait=False)
    pod.wait(lambda now: now["status"]["phase"] == "Succeeded")
    refused(cli.run(*pod.arguments, "--", "true"), pod, "pod-finished", "--copy-to")


def test_a_pod_that_is_being_deleted_is_refused(cli, cluster, make_pod):
    pod = make_pod(metadata={"finalizers": ["example.com/hold"]}, nodeSelector={"no": "where"}, wait=False)
    pod.delete()
    try:
        refused(cli.run(*pod.arguments, "--", "true"), pod, "pod-deleting")
    finally:
        cluster.patch(pod.path, [{"op": "remove", "path": "/metadata/finalizers"}])


def test_a_static_pod_is_refused(cli, make_pod):
    pod = make_pod(metadata={"annotations": {"kubernetes.io/config.mirror": "x"}}, nodeName="absent", wait=False)
    refused(cli.run(*pod.arguments, "--", "true"), pod, "static-pod", "node/absent")


def test_an_unscheduled_pod_is_waited_for_until_the_timeout_which_shows_its_events(cli, cluster, make_pod):
    pod = make_pod(nodeSelector={"no": "where"}, wait=False)
    wait_until(lambda: cluster.get(f"/api/v1/namespaces/{pod.namespace}/events")["items"], "the scheduler's event")
    done = cli.run(*pod.arguments, "--timeout", "3", "--", "true")
    assert (done.code, done.error_code) == (124, "timeout")
    assert "not scheduled" in done.err and "FailedScheduling" in done.err
    pod.assert_untouched()


def test_a_pod_that_is_still_starting_gets_nothing_until_it_has(cli, cluster, make_pod):
    volume = {"name": "late", "configMap": {"name": "late"}}
    pod = make_pod(volumes=[volume], container={"volumeMounts": [{"name": "late", "mountPath": "/late"}]}, wait=False)
    run = cli.start(*pod.arguments, "--", "echo", "ran")
    run.wait_for("Waiting for pod")
    pod.assert_untouched()
    cluster.create(f"/api/v1/namespaces/{pod.namespace}/configmaps", {"metadata": {"name": "late"}})
    assert run.finish().out == "ran\n"


@pytest.mark.parametrize(
    ("granted", "missing"),
    [
        (
            [rule("pods", "get"), rule("pods/ephemeralcontainers", "patch"), rule("pods/attach", "get create")],
            ["create pods/exec"],
        ),
        (
            [rule("configmaps", "get")],
            ["get pods,", "patch pods/ephemeralcontainers", "create pods/attach", "create pods/exec"],
        ),
    ],
)
def test_missing_rights_are_all_named_with_a_role_that_grants_them(cli, pod, make_user, granted, missing):
    done = cli.run(*pod.arguments, "--", "true", kubeconfig=make_user(*granted))
    refused(done, pod, "forbidden", *missing)
    role = yaml.safe_load(done.report["error"]["fix"].split("\n", 1)[1])
    assert role["metadata"]["namespace"] == pod.namespace
    assert cli.run(*pod.arguments, "--", "true", kubeconfig=make_user(*granted, *role["rules"])).code == 0


def test_rights_on_one_pod_by_name_are_enough(cli, pod, make_user):
    rules = [("pods", "get watch"), ("pods/ephemeralcontainers", "patch"), ("pods/attach pods/exec", "get create")]
    user = make_user(*(rule(*each, resourceNames=[pod.name]) for each in rules))
    assert cli.run(*pod.arguments, "-q", "--", "echo", "ok", kubeconfig=user).stdout == b"ok\n"


def test_a_dry_run_prints_the_plan_and_changes_nothing(cli, pod, tmp_path):
    name = unique("probe")
    (tmp_path / name).write_text("x")
    words = [*pod.arguments, "--dry-run", "--sidecar", "first=example.com/first:1", "--push", f"{name}:/tmp/probe"]
    text = cli.run(*words, "--", "ls")
    assert text.code == 0 and text.out.index("1. first-") < text.out.index("2. debug-") < text.out.index(name)
    (plan,) = json.loads(cli.run(*words, "-o", "json").out)["pods"]
    assert [each["image"] for each in plan["containers"]] == ["example.com/first:1", images.busybox]
    assert yaml.safe_load(cli.run(*words, "-oyaml").out)["pods"][0]["push"] == [{"local": name, "remote": "/tmp/probe"}]
    pod.assert_untouched()
