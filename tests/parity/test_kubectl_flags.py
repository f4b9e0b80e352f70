"""kubectl debug's other flags, end to end."""

import json
import re
import shlex

import pytest

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.plans import node_plan
from tests.support.cluster import images
from tests.support.pods import LivePod
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def web(cluster, module_namespace):
    return LivePod.create(cluster, module_namespace, volumes=[{"name": "data", "emptyDir": {}}])


def debug_name(done):
    return done.pod["containers"][-1]["name"]


def test_custom_changes_the_debug_container_and_keeps_values_as_typed(cli, web):
    custom = """
    workingDir: /scratch
    env: [{name: CODE, value: 010}]
    volumeMounts: [{name: data, mountPath: /scratch}]
    securityContext: {runAsUser: 1234}
    """
    (cli.folder / "custom.yaml").write_bytes(custom.replace("\n", "\r\n").encode("utf-16"))
    done = cli.run(*web.arguments, "--custom", "custom.yaml", "--", "sh", "-c", "echo $PWD $CODE $(id -u)")
    assert (done.code, done.out) == (0, "/scratch 010 1234\n"), done


@pytest.mark.parametrize(
    ("custom", "said"),
    [
        ("image: other", "standard input, line 1: --custom cannot set image"),
        ("args: [-x]", "add --direct"),
        ("resources: {limits: {cpu: 1}}", "resources"),
    ],
)
def test_a_custom_spec_that_cannot_work_adds_nothing(cli, web, custom, said):
    before = web.ephemeral_names()
    done = cli.run(*web.arguments, "--custom", "-", "--", "true", stdin=custom.encode())
    assert (done.code, said in done.err) == (125, True), done
    assert web.ephemeral_names() == before


def test_f_takes_the_pod_and_its_namespace_from_what_kubectl_get_prints(cluster, cli, web):
    manifest = cluster.kubectl("get", "pod", *web.arguments, "-o", "yaml", "--show-managed-fields").stdout
    done = cli.run("-f", "-", "--", "hostname", stdin=manifest.encode())
    assert (done.code, done.out) == (0, f"{web.name}\n"), done


def test_f_with_several_objects_is_a_request_for_many(cluster, cli, web):
    other = LivePod.create(cluster, web.namespace)
    items = [{"kind": "Pod", "metadata": {"name": pod.name}} for pod in (web, other)]
    (cli.folder / "pods.json").write_text(json.dumps({"kind": "List", "items": items}))
    done = cli.run("-f", "pods.json", "-n", web.namespace, "--", "hostname")
    assert done.code == 0, done
    assert set(done.out.splitlines()) == {f"[{pod.name}] {pod.name}" for pod in (web, other)}


def test_f_is_refused_when_its_namespace_is_not_the_one_that_was_given(cli, web):
    before = web.ephemeral_names()
    done = cli.run("-f", "-", "-n", "default", "--", "true", stdin=json.dumps(web.read()).encode())
    assert (done.code, web.namespace in done.err) == (125, True), done
    assert web.ephemeral_names() == before


def test_arguments_only_passes_the_words_unchanged_to_the_images_entrypoint(cli, web):
    done = cli.run(*web.arguments, "--image", images.distroless, "--arguments-only", "--", "-d", "a%20$(HOME)$$")
    assert (done.code, done.out.strip()) == (0, "a $(HOME)$$"), done
    assert "is direct" in done.err


def test_attach_false_returns_while_the_command_runs_and_says_how_to_see_its_output(cluster, cli, web):
    line = "echo early; until [ -e /tmp/go ]; do sleep 0.1; done; echo late; exit 6"
    done = cli.run(*web.arguments, "--attach=false", "--lease=8s", "--", "sh", "-c", line)
    assert (done.code, done.out, done.pod["exit_code"]) == (0, "", None), done
    name = debug_name(done)
    # Longer than the lease, which must not count here.
    web.exec("sh", "-c", "sleep 9; touch /tmp/go", container=name)
    web.wait_state(name, "terminated")
    assert web.statuses()[name]["state"]["terminated"]["exitCode"] == 6
    words = shlex.split(re.search(r"kubectl (.*logs.*)", done.err)[1])
    assert {"early", "late"} <= set(cluster.kubectl(*words).stdout.splitlines())


def test_a_detached_command_ends_at_the_ttl(cli, web):
    done = cli.run(*web.arguments, "--attach=false", "--ttl=7s", "--", "sleep", "600")
    assert done.code == 0, done
    name = debug_name(done)
    web.wait_state(name, "terminated")
    assert web.statuses()[name]["state"]["terminated"]["message"] == "safedebug: ttl\n"
    web.assert_unharmed()


def test_a_detached_command_on_a_node_keeps_its_pod_for_the_log_until_stop(cluster, cli, web, node):
    done = cli.run(f"node/{node}", "-n", web.namespace, "--attach=false", "--", "echo", "from the node")
    assert done.code == 0, done
    pod = LivePod(cluster, web.namespace, done.pod["pod"])
    pod.wait_state(debug_name(done), "terminated")
    assert b"from the node\n" in pod.log(debug_name(done))
    assert cli.run("stop", *pod.arguments).code == 0
    wait_until(lambda: cluster.request("GET", pod.path, tolerate=(404,)).status == 404, "the pod to go")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--stdin=true", "--tty=false", "--quiet=true", "--env=A=1,B=2", "--attach=true"], "1 2 piped\n"),
        (["-qi", "--env", "A=x=y", "--env", "B=", "--attach"], "x=y piped\n"),
        (["-i=false", "-q"], "\n"),
    ],
)
def test_kubectls_spellings_mean_the_same(cli, web, words, expected):
    done = cli.run(
        "pods", web.name, f"-n{web.namespace}", *words, "--", "sh", "-c", "echo $A $B $(cat)", stdin=b"piped"
    )
    assert (done.code, done.out, done.err) == (0, expected, ""), done


@pytest.fixture
def windows_pod(cluster, module_namespace):
    """No kubelet reports on it, so its status is written here."""
    pod = LivePod.create(cluster, module_namespace, wait=False, os={"name": "windows"}, schedulerName="nobody")
    target = {"kind": "Node", "name": "no-kubelet"}
    cluster.create(f"{pod.path}/binding", {"metadata": {"name": pod.name}, "target": target})
    app = {
        "name": "app",
        "image": images.app,
        "imageID": "",
        "ready": True,
        "restartCount": 0,
        "state": {"running": {}},
    }
    cluster.patch(f"{pod.path}/status", {"status": {"phase": "Running", "containerStatuses": [app]}})
    yield pod
    cluster.delete(f"{pod.path}?gracePeriodSeconds=0")


def test_a_windows_pod_is_refused_unless_direct(cli, windows_pod):
    for more in ([], ["--copy-to=copy"]):
        done = cli.run(*windows_pod.arguments, *more, "--", "cmd")
        assert (done.code, done.error_code, "--direct" in done.err) == (125, "windows", True), done
    done = cli.run(*windows_pod.arguments, "--direct", "--dry-run", "-o", "json", "--", "cmd")
    assert done.code == 0, done
    assert '"cmd"' in done.out and "securityContext" not in done.out
    windows_pod.assert_untouched()


def test_a_windows_node_is_refused_unless_direct():
    with pytest.raises(SafedebugError, match="Node w1 runs Windows"):
        node_plan("w1", "default", Request(command=["cmd"]), "x7k2p", windows=True)
    plan = node_plan("w1", "default", Request(command=["cmd"], direct=True), "x7k2p", windows=True)
    assert plan.specs[0]["command"] == ["cmd"]
