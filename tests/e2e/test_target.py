"""Seeing the target as it is."""

import json
import re

import pytest

from tests.support.cluster import images
from tests.support.pods import idler, pod_spec

WHO = ("--", "sh", "-c", 'tr "\\0" " " </proc/$TARGET_PID/cmdline; cat $TARGET_ROOT/www/index.html')
DISTROLESS = {"image": images.distroless}


@pytest.mark.parametrize("sharing", [{}, {"shareProcessNamespace": True}, {"hostPID": True}])
def test_the_variables_point_at_the_chosen_one_of_several_containers(cli, make_pod, sharing):
    known = {"securityContext": {"runAsUser": 10001, "runAsGroup": 10001}}
    pod = make_pod(containers=[idler("other"), *pod_spec(DISTROLESS | known)["containers"]], **sharing)
    done = cli.run(*pod.arguments, "-q", "--target", "app", *WHO)
    assert (done.out, done.err) == ("/app/httpd -f -p 8080 -h /www distroless\n", "")
    assert "sleep 3600" in cli.run(*pod.arguments, *WHO).out


def test_a_distroless_non_root_target_is_readable_with_no_flag(cli, make_pod):
    assert cli.run(*make_pod(container=DISTROLESS).arguments, *WHO).out.endswith("distroless\n")


def test_an_unreadable_target_leaves_the_variables_unset_and_names_the_run_as_that_works(cli, make_namespace, make_pod):
    pod = make_pod(namespace=make_namespace("baseline"), container=DISTROLESS)
    blind = cli.run(*pod.arguments, "-q", "--", "sh", "-c", "echo ${TARGET_PID-no} ${TARGET_ROOT-no}")
    assert blind.out == "no no\n"
    (advice,) = re.findall(r"--run-as (\d+:\d+)", blind.err)
    assert cli.run(*pod.arguments, "--run-as", advice, *WHO).out.endswith("distroless\n")


def test_no_target_sees_only_itself(cli, pod):
    done = cli.run(*pod.arguments, "--no-target", "--", "sh", "-c", "echo ${TARGET_PID-unset}; ps")
    assert done.out.startswith("unset\n") and "httpd" not in done.out


def test_variables_are_copied_as_references_and_harmful_ones_are_skipped_aloud(cli, cluster, namespace, make_pod):
    home = f"/api/v1/namespaces/{namespace}"
    cluster.create(f"{home}/secrets", {"metadata": {"name": "db"}, "stringData": {"password": "hunter2"}})
    cluster.create(f"{home}/configmaps", {"metadata": {"name": "all"}, "data": {"MODE": "fast", "PATH": "/nowhere"}})
    env = [
        {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}},
        {"name": "LD_PRELOAD", "value": "/app/agent.so"},
    ]
    pod = make_pod(container=DISTROLESS | {"env": env, "envFrom": [{"configMapRef": {"name": "all"}}]})
    done = cli.run(*pod.arguments, "--target-env", "--", "sh", "-c", 'echo "$PASSWORD $MODE <$LD_PRELOAD>"; ls -d /')
    assert (done.code, done.out) == (0, "hunter2 fast <>\n/\n")
    assert "Not copying LD_PRELOAD, PATH" in done.err
    assert "hunter2" not in json.dumps(pod.read()) + done.err


def test_volumes_are_mounted_read_only_and_a_sub_path_is_skipped_aloud(cli, make_pod):
    mounts = [{"name": "data", "mountPath": "/data"}, {"name": "data", "mountPath": "/part", "subPath": "part"}]
    pod = make_pod(volumes=[{"name": "data", "emptyDir": {}}], container={"volumeMounts": mounts})
    script = "touch /data/no 2>/dev/null || echo read-only; touch /mnt/yes; ls /data"
    done = cli.run(*pod.arguments, "--target-mounts", "--mount", "data:/mnt:rw", "--", "sh", "-c", script)
    assert done.out.split() == ["read-only", "part", "yes"]
    assert "Not mounting data at /part" in done.err and "$TARGET_ROOT/part" in done.err
