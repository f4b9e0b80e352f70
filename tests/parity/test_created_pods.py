"""--copy-to and node/NAME: the pods that we create, and their end."""

import json
import signal

import pytest

from tests.support.cli import exit_code
from tests.support.cluster import images, rule, unique
from tests.support.pods import RESTRICTED, LivePod, pod_spec
from tests.support.waiting import wait_until

DATA = {"volumes": [{"name": "data", "emptyDir": {}}]}
MOUNT = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}


@pytest.fixture(scope="module")
def original(cluster, module_namespace):
    return LivePod.create(cluster, module_namespace, metadata={"labels": {"app": "shop"}})


@pytest.fixture
def copy(cluster, module_namespace):
    """The pod that `--copy-to` is to make."""
    pod = LivePod(cluster, module_namespace, unique("copy"))
    yield pod
    pod.delete()


def exists(pod):
    return pod.cluster.request("GET", pod.path, tolerate=(404,)).status != 404


def is_deleted(pod):
    response = pod.cluster.request("GET", pod.path, tolerate=(404,))
    return response.status == 404 or "deletionTimestamp" in response.json()["metadata"]


def test_a_crash_looping_container_can_be_entered_in_its_own_image_with_its_variables_and_volumes(
    cluster, cli, module_namespace, copy
):
    crashing = LivePod.create(
        cluster,
        module_namespace,
        wait=False,
        container={"command": ["false"], "env": [{"name": "MODE", "value": "production"}], **MOUNT},
        initContainers=[{"name": "fill", "image": images.busybox, "command": ["touch", "/data/seed"], **MOUNT}],
        **DATA,
    )
    line = "cat /www/index.html; echo $MODE; ls /data; exit 3"
    done = cli.run(*crashing.arguments, "--copy-to", copy.name, "-c", "app", "--", "sh", "-c", line)
    assert (done.code, done.out) == (3, "app\nproduction\nseed\n"), done
    assert (done.pod["pod"], done.pod["containers"]) == (copy.name, [{"name": "app", "role": "debug"}])
    assert is_deleted(copy)
    crashing.assert_untouched()
    crashing.delete()


@pytest.mark.parametrize("beside", [{}, {"restartPolicy": "Always", "startupProbe": {"exec": {"command": ["false"]}}}])
def test_a_failing_init_container_can_be_entered_and_is_never_restarted(cluster, cli, module_namespace, copy, beside):
    init = {"name": "migrate", "image": images.named_user, "command": ["false"], **beside}
    stuck = LivePod.create(cluster, module_namespace, wait=False, initContainers=[init])
    done = cli.run(*stuck.arguments, "--copy-to", copy.name, "-c", "migrate", "--keep", "--", "cat", "/www/index.html")
    assert (done.code, done.out) == (0, "named-user\n"), done
    spec = copy.read()["spec"]
    assert (spec["restartPolicy"], spec["initContainers"][0].get("restartPolicy")) == ("Never", None)
    stuck.delete()


def test_a_copy_whose_application_does_not_run_says_so_and_goes_on(cluster, cli, module_namespace, copy):
    broken = {"image": "lab.test/missing:1", "imagePullPolicy": "Never"}
    pod = LivePod.create(cluster, module_namespace, wait=False, container=broken)
    done = cli.run(*pod.arguments, "--copy-to", copy.name, "--", "sh", "-c", "echo [$TARGET_PID]")
    assert (done.code, done.out) == (0, "[]\n"), done
    assert "Container app is not running (ErrImageNeverPull)" in done.err


def test_a_copy_whose_init_container_fails_says_how_to_get_past_it(cluster, cli, module_namespace, copy):
    init = {"name": "migrate", "image": images.busybox, "command": ["false"]}
    stuck = LivePod.create(cluster, module_namespace, wait=False, initContainers=[init])
    done = cli.run(*stuck.arguments, "--copy-to", copy.name, "--", "true")
    assert (done.code, done.error_code) == (125, "init-failed"), done
    assert "--keep-init-containers=false" in done.err
    assert is_deleted(copy)
    stuck.delete()


def test_a_copy_of_a_workloads_pod_has_no_label_or_owner_of_its_own_and_sees_the_application(
    cluster, cli, module_namespace, copy
):
    labels = {"app": "owned"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec()}
    body = {"metadata": {"name": "owner"}, "spec": {"selector": {"matchLabels": labels}, "template": template}}
    cluster.create(f"/apis/apps/v1/namespaces/{module_namespace}/replicasets", body)
    wait_until(lambda: cluster.get(f"/api/v1/namespaces/{module_namespace}/pods?labelSelector=app=owned")["items"])
    line = "cat $TARGET_ROOT/www/index.html; read line"
    running = cli.start("rs/owner", "-n", module_namespace, "--copy-to", copy.name, "-i", "--", "sh", "-c", line)
    wait_until(lambda: running.so_far().out == "app\n", lambda: f"the target's file in {running.so_far()}")
    metadata = copy.read()["metadata"]
    assert (list(metadata["labels"]), metadata.get("ownerReferences")) == (["kubectl-safedebug/session"], None)
    assert running.finish(b"\n").code == 0
    assert is_deleted(copy)


@pytest.mark.parametrize("kind", ["copy", "node"])
def test_sidecars_scripts_files_and_the_report_work_in_a_created_pod(cluster, cli, original, copy, node, kind):
    (cli.folder / "probe.sh").write_text("echo probed > /tmp/result")
    script = {
        "options": {
            "sidecar": [f"first={images.busybox}", f"second={images.gnu}"],
            "sidecar-command": ["first=echo started > /tmp/log; sleep 600"],
            "sidecar-ready": ["first=test -s /tmp/log"],
            "collect": ["first:/tmp/log"],
        },
        "steps": [
            {"push": "probe.sh:/tmp/probe.sh"},
            {"run": "sh /tmp/probe.sh"},
            {"run": "cat /www/index.html", "in": "second", "match": "^gnu$"},
            {"spawn": "sh", "dialog": [{"expect": "# $"}, {"send": "exit 4"}], "exit": 4},
            {"collect": "/tmp/result"},
        ],
    }
    (cli.folder / "script.json").write_text(json.dumps(script))
    target = [original.name, "--copy-to", copy.name] if kind == "copy" else [f"node/{node}"]
    done = cli.run(*target, "-n", original.namespace, "--script", "script.json", "--collect-to", "out")
    assert done.code == 0, done
    assert [step["ok"] for step in done.pod["steps"]] == [True] * 5
    assert [each["role"] for each in done.pod["containers"]] == ["sidecar", "sidecar", "debug"]
    files = {each["local"]: (cli.folder / each["local"]).read_text() for each in done.pod["files"]}
    assert files == {"out/debug/tmp/result": "probed\n", "out/first/tmp/log": "started\n"}
    assert is_deleted(LivePod(cluster, original.namespace, done.pod["pod"]))
    original.assert_untouched()


def test_a_nodes_files_are_at_host_and_its_processes_are_visible_and_unharmed(cli, original, node):
    line = "test -d /host/var/lib/kubelet -o -d /host/proc/1 && pidof kubelet >/dev/null && echo seen; exit 5"
    done = cli.run(f"node/{node}", "-n", original.namespace, "--", "sh", "-c", line)
    assert (done.code, done.out) == (5, "seen\n"), done
    original.assert_unharmed()


@pytest.mark.parametrize("kind", ["copy", "node"])
def test_after_kill_9_our_container_ends_for_good_list_shows_the_pod_and_stop_deletes_it(
    cluster, cli, namespace, make_pod, node, kind
):
    target = [make_pod(wait=False).name, "--copy-to", "copy"] if kind == "copy" else [f"node/{node}"]
    running = cli.start(
        *target, "-n", namespace, "-c", "ours", "--lease", "8s", "--", "sh", "-c", "echo up-$?; sleep 600"
    )
    running.wait_for("up-0")
    running.process.send_signal(signal.SIGKILL)
    (made,) = cluster.get(f"/api/v1/namespaces/{namespace}/pods?labelSelector=kubectl-safedebug/session")["items"]
    pod = LivePod(cluster, namespace, made["metadata"]["name"])
    pod.wait_state("ours", "terminated", 30)
    assert pod.statuses()["ours"]["state"]["terminated"]["message"] == "safedebug: lease\n"

    listed = cli.run("list", "-n", namespace)
    assert pod.name in listed.out, listed
    assert (pod.state("ours"), pod.statuses()["ours"]["restartCount"]) == ("terminated", 0)
    assert cli.run("stop", *pod.arguments).code == 0
    assert is_deleted(pod)


def test_a_copy_with_only_new_images_is_left_and_ends_at_its_ttl(cli, original, copy):
    done = cli.run(*original.arguments, "--copy-to", copy.name, f"--set-image=*={images.named_user}", "--ttl", "3s")
    assert (done.code, done.pod["containers"]) == (0, []), done
    assert f"stop {copy.name}" in done.err or f"stop pod/{copy.name}" in done.err
    assert [each["image"] for each in copy.read()["spec"]["containers"]] == [images.named_user]
    copy.wait(lambda pod: pod["status"].get("reason") == "DeadlineExceeded", "the deadline", 120)


def test_a_kept_copy_can_be_resumed_and_is_deleted_when_that_ends(cli, original, copy):
    assert cli.run(*original.arguments, "--copy-to", copy.name, "--keep", "--", "touch", "/tmp/mine").code == 0
    assert not is_deleted(copy)
    done = cli.run("resume", *copy.arguments, "--", "ls", "/tmp")
    assert (done.code, done.out) == (0, "mine\n"), done
    assert is_deleted(copy)


def test_ctrl_c_while_the_copy_cannot_start_deletes_it(cluster, cli, module_namespace, copy):
    unscheduled = LivePod.create(cluster, module_namespace, wait=False, nodeSelector={"no": "where"})
    running = cli.start(*unscheduled.arguments, "--copy-to", copy.name, "--", "true")
    wait_until(lambda: exists(copy), "the copy")
    running.process.send_signal(signal.SIGINT)
    assert running.finish().code == 130
    assert is_deleted(copy)


def test_a_copy_whose_debug_image_cannot_be_pulled_is_deleted(cli, original, copy):
    missing = ("--image", "lab.test/missing:1", "--image-pull-policy", "Never")
    done = cli.run(*original.arguments, "--copy-to", copy.name, *missing, "--", "true")
    assert (done.code, done.error_code) == (125, "image-pull"), done
    assert is_deleted(copy)


def test_another_pod_that_took_the_copys_name_is_not_deleted(cluster, cli, original, copy):
    running = cli.start(*original.arguments, "--copy-to", copy.name, "--", "sh", "-c", "echo up-$?; sleep 600")
    running.wait_for("up-0")
    running.process.send_signal(signal.SIGSTOP)
    cluster.delete(f"{copy.path}?gracePeriodSeconds=0")
    wait_until(lambda: not exists(copy), "the copy to go")
    LivePod.create(cluster, copy.namespace, copy.name)
    running.process.send_signal(signal.SIGCONT)
    done = running.finish()
    assert (done.code, done.error_code) == (125, "pod-gone"), done
    assert not is_deleted(copy)


def test_a_copy_runs_under_restricted_with_no_extra_flag_and_a_node_is_refused_there(
    cli, make_namespace, make_pod, node
):
    pod = make_pod(namespace=make_namespace("restricted"), container={"securityContext": RESTRICTED}, wait=False)
    done = cli.run(*pod.arguments, "--copy-to", "copy", "--", "id", "-u")
    assert (done.code, done.out) == (0, "10001\n"), done
    done = cli.run(f"node/{node}", "-n", pod.namespace, "--", "true")
    assert (done.code, done.error_code) == (125, "refused"), done
    assert "PodSecurity" in done.err


def test_replace_needs_force_then_leaves_the_copy_as_the_application(cluster, cli, module_namespace, copy):
    old = LivePod.create(cluster, module_namespace)
    words = (*old.arguments, "--copy-to", copy.name, "--replace")
    refused = cli.run(*words, "--yes", "--", "true")
    assert (refused.code, "--force" in refused.err) == (125, True), refused
    child = cli.terminal(*words)
    child.expect(f"deletes pod {old.name}")
    child.expect(r"\[y/N\]|\[y/n\]")
    child.sendline("n")
    assert exit_code(child) == 125
    assert not exists(copy) and not is_deleted(old)

    done = cli.run(*words, "--force", "--", "sh", "-c", "cat $TARGET_ROOT/www/index.html")
    assert (done.code, done.out) == (0, "app\n"), done
    assert is_deleted(old)
    copy.wait_all_ended()
    assert cli.run("stop", *copy.arguments, "--all-sessions").code == 0
    spec = copy.read()["spec"]
    assert (spec["restartPolicy"], spec.get("activeDeadlineSeconds"), is_deleted(copy)) == ("Always", None, False)
    copy.assert_unharmed()


def test_replace_keeps_the_original_when_the_copy_cannot_be_made(cluster, cli, original, copy):
    LivePod.create(cluster, copy.namespace, copy.name, wait=False)
    done = cli.run(*original.arguments, "--copy-to", copy.name, "--replace", "--force", "--", "true")
    assert (done.code, done.error_code) == (125, "pod-exists"), done
    assert not is_deleted(original) and not is_deleted(copy)


def test_a_user_who_could_not_delete_the_copy_does_not_get_one(cli, original, copy, make_user):
    rights = rule("pods pods/exec pods/attach pods/log", "get list watch create")
    kubeconfig = make_user(rights, namespace=original.namespace)
    done = cli.run(original.name, "--copy-to", copy.name, "--", "true", kubeconfig=kubeconfig)
    assert (done.code, "delete" in done.err, exists(copy)) == (125, True, False), done


def test_a_dry_run_shows_the_copy_warns_of_shared_data_and_creates_nothing(cluster, cli, module_namespace, copy):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "orders"}}]
    stateful = LivePod.create(cluster, module_namespace, wait=False, container=MOUNT, volumes=volumes)
    done = cli.run(*stateful.arguments, "--copy-to", copy.name, "--dry-run", "-o", "json", "--", "true")
    assert done.code == 0, done
    assert "activeDeadlineSeconds" in done.out and "can write to orders" in done.err
    assert not exists(copy)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["POD", "--copy-to=x", "--set-image=ap=busybox"], "Use * or one of: app"),
        (["POD", "--copy-to=x", "--share-processes=false", "--target=app"], "Add --share-processes"),
        (["POD", "--copy-to=x", "-c", "app", "--collect=target:/www"], "you are in that container itself"),
        (["POD", "--same-node"], "only works with --copy-to"),
        (["POD", "--copy-to=Not_A_Name"], "not a pod name"),
        (["node/nowhere"], "There is no node nowhere"),
        (["node/nowhere", "--copy-to=x"], "A node cannot be copied"),
    ],
)
def test_a_request_that_cannot_work_is_refused_with_the_reason(cli, original, words, said):
    words = [original.name if word == "POD" else word for word in words]
    done = cli.run(*words, "-n", original.namespace, "--", "true")
    assert (done.code, said in done.err) == (125, True), done


def test_stop_finds_the_pod_that_was_kept_on_a_node(cluster, cli, namespace, node):
    where = f"node/{node}", "-n", namespace
    assert cli.run(*where, "--keep", "--", "true").code == 0
    assert len(cluster.get(f"/api/v1/namespaces/{namespace}/pods")["items"]) == 1
    assert cli.run("stop", *where).code == 0
    wait_until(lambda: not cluster.get(f"/api/v1/namespaces/{namespace}/pods")["items"], "the pod to go")


def test_a_dry_run_says_what_follows_if_the_entered_image_has_no_shell(cli, original, copy):
    done = cli.run(*original.arguments, "--copy-to", copy.name, "-c", "app", "--dry-run", "--", "true")
    assert done.code == 0 and "has no shell, the copy is made again" in done.out + done.err, done
    assert not exists(copy)
