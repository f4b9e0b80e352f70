"""With access to the host: a dry run before the write, and a comparison after it."""

import json
import math
import socket
import sys

import pytest

from tests.support import faults
from tests.support.cluster import images, rule, rules_of
from tests.support.pods import idler
from tests.virtual.vclusters import TENANT

SIDECAR = ("--sidecar", f"capture={images.busybox}")


def test_a_sidecar_and_the_debug_container_both_arrive_in_order_and_the_host_is_never_written(
    cli, vcluster, make_front
):
    pod, front = vcluster.make_pod(), make_front()
    kubeconfig = vcluster.kubeconfig(vcluster.host_kubeconfig(**front.fields))

    run = cli.run(*pod.arguments, *SIDECAR, "--no-target", "--", "echo", "here", kubeconfig=kubeconfig)

    host_pod, names = vcluster.host_pod(pod), [f"{role}-{run.pod['session']}" for role in ("capture", "debug")]
    assert (run.code, run.out) == (0, "here\n"), run
    assert pod.ephemeral_names() == host_pod.ephemeral_names() == names
    assert run.pod["host"] == {"state": "verified", "pod": host_pod.name, "differences": []}
    changes = [each.target for each in front.seen if each.method != "GET"]
    assert changes and all(path.endswith("?dryRun=All") for path in changes)
    pod.wait_all_ended()


def test_what_the_host_would_refuse_is_refused_first_in_its_words_even_with_force(cli, either, shared_pod):
    before = shared_pod.ephemeral_names()

    run = cli.run(
        *shared_pod.arguments, "--profile", "netadmin", "--force", "--", "true", kubeconfig=either.kubeconfig("dry-run")
    )

    assert (run.code, run.error_code) == (125, "host-refused"), run
    assert 'violates PodSecurity "baseline' in run.err and "NET_ADMIN" in run.err
    assert shared_pod.ephemeral_names() == before


def test_auto_takes_the_most_that_the_host_admits(cli, either, shared_pod):
    def plan():
        arguments = (*shared_pod.arguments, "--dry-run", "-o", "json", "--", "true")
        run = cli.run(*arguments, kubeconfig=either.kubeconfig("dry-run"))
        assert run.code == 0, run
        return run.out

    assert '"SYS_PTRACE"' not in plan()
    with either.enforcing("privileged"):
        assert '"SYS_PTRACE"' in plan()


def test_a_reader_of_the_host_gets_the_comparison_and_the_caution(cli, either, shared_pod):
    kubeconfig = either.kubeconfig("read")

    greedy = cli.run(*shared_pod.arguments, "--profile", "general", "--", "true", kubeconfig=kubeconfig)
    run = cli.run(*shared_pod.arguments, "--no-target", "--verify-host", "require", "--", "true", kubeconfig=kubeconfig)

    assert (greedy.code, greedy.error_code, greedy.pod["containers"]) == (125, "host-risk", []), greedy
    assert (run.code, run.pod["host"]["state"]) == (0, "verified"), run


def test_the_two_roles_that_we_ship_are_enough_to_verify(cli, either, shared_pod):
    token = either.admin.create_user(either.namespace, rules_of("user.yaml"))
    job = (*SIDECAR, "--no-target", "--verify-host", "require", "--", "echo", "here")

    run = cli.run(*shared_pod.arguments, *job, kubeconfig=either.kubeconfig("shipped", token=token))

    assert (run.code, run.out, run.pod["host"]["state"]) == (0, "here\n", "verified"), run


@pytest.mark.parametrize("host", ["dry-run", None])
def test_a_dropped_target_is_told_and_the_keeper_is_not_taken_for_it(cli, old, host):
    pod = old.make_pod()

    run = cli.run(
        *pod.arguments, "-q", "--", "sh", "-c", 'echo "[$TARGET_PID$TARGET_ROOT]"', kubeconfig=old.kubeconfig(host)
    )

    assert (run.code, run.out, run.pod["host"]["state"]) == (0, "[]\n", "changed"), run
    assert run.pod["host"]["differences"] == [f"debug-{run.pod['session']}: targetContainerName (app) was dropped"]
    assert "are not visible" in run.err and "v0.21" in run.err


def test_require_fails_on_a_difference_and_leaves_nothing_running(cli, old):
    pod = old.make_pod()

    run = cli.run(*pod.arguments, "--verify-host", "require", "--", "echo", "ran", kubeconfig=old.kubeconfig("dry-run"))

    assert (run.code, run.error_code, run.out, run.pod["host"]["state"]) == (125, "host-changed", "", "changed"), run
    pod.wait_all_ended()


def test_a_new_vcluster_keeps_the_target(cli, new):
    pod = new.make_pod()
    look = ("sh", "-c", "cat /proc/$TARGET_PID/cmdline")

    run = cli.run(*pod.arguments, "--verify-host", "require", "--", *look, kubeconfig=new.kubeconfig("dry-run"))

    assert (run.code, "httpd" in run.out, run.pod["host"]["state"]) == (0, True, "verified"), run


def test_a_container_that_arrives_changed_is_a_warning(cli, make_stand_in):
    stand_in = make_stand_in()
    stand_in.syncer.alter = lambda container: container | {"image": images.gnu}

    run = cli.run(*stand_in.make_pod().arguments, "-q", "--", "true", kubeconfig=stand_in.kubeconfig("dry-run"))

    difference = f"debug-{run.pod['session']}: image is {images.gnu}, not {images.busybox}"
    assert (run.code, run.pod["host"]["state"], run.pod["host"]["differences"]) == (0, "changed", [difference]), run
    assert difference in run.err


def test_require_refuses_before_the_write_what_the_host_would_change(cli, either, shared_pod, make_front):
    async def use_a_mirror(exchange):
        exchange.body = exchange.body.replace(images.busybox.encode(), b"mirror.test/busybox:1")
        return await exchange.forward()

    front = make_front()
    front.inject(use_a_mirror, "dry-run", times=math.inf)
    kubeconfig = either.kubeconfig(either.host_kubeconfig(**front.fields))

    run = cli.run(*shared_pod.arguments, "--verify-host", "require", "--", "true", kubeconfig=kubeconfig)

    assert (run.error_code, "mirror.test" in run.err, run.pod["containers"]) == ("host-changed", True, []), run


def test_require_refuses_to_start_without_the_host(cli, either, shared_pod):
    for host in (None, "nothing"):
        run = cli.run(
            *shared_pod.arguments, "--verify-host", "require", "--", "true", kubeconfig=either.kubeconfig(host)
        )

        assert (run.code, run.error_code, run.pod["containers"]) == (125, "no-host-access", []), run


def test_a_name_that_only_the_host_pod_has_is_taken(cli, either):
    pod = either.make_pod()
    either.host_pod(pod).append(idler("mine"))

    run = cli.run(*pod.arguments, "-c", "mine", "--", "true", kubeconfig=either.kubeconfig("read"))

    assert (run.code, run.error_code) == (125, "name-taken"), run
    pod.assert_untouched()


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        yield silent


@pytest.mark.parametrize("trouble", ["down", "silent", "forbidden", "login"])
def test_a_guessed_parent_that_does_not_answer_neither_stalls_nor_fails_the_run(
    cli, either, shared_pod, listener, trouble
):
    address = f"https://127.0.0.1:{listener.getsockname()[1]}"
    if trouble == "down":
        listener.close()
    if trouble == "login":
        waits_for_a_person = "import sys, time; print('Open your browser', file=sys.stderr); time.sleep(600)"
        plugin = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": sys.executable}
        user = {"exec": plugin | {"args": ["-c", waits_for_a_person]}}
        parent = either.host.write_kubeconfig(user=user, context="parent")
    else:
        parent = either.host_kubeconfig("nothing", **({} if trouble == "forbidden" else {"server": address}))

    run = cli.run(
        *shared_pod.arguments,
        "-q",
        "--no-target",
        "--timeout",
        "60",
        "--",
        "true",
        kubeconfig=either.kubeconfig(parent),
    )

    assert (run.code, run.pod["host"]["state"]) == (0, "delivered"), run
    assert "guessed host parent" in run.err and "Open your browser" not in run.err


def test_a_guessed_parent_that_fails_after_its_first_answers_leaves_auto_cautious(cli, either, shared_pod, make_front):
    front, refusal = make_front(), faults.answer(401, "Unauthorized", reason="Unauthorized")
    front.inject(refusal, lambda exchange: b'"image"' in exchange.body, times=math.inf)
    parent = either.host_kubeconfig(**front.fields)

    run = cli.run(*shared_pod.arguments, "--", "true", kubeconfig=either.kubeconfig(parent))

    assert (run.code, "The dry run on the host failed" in run.err) == (0, True), run
    assert "capabilities" not in shared_pod.ephemeral()[-1].get("securityContext", {})


def test_the_virtual_clusters_credentials_never_go_to_the_host(cli, either, shared_pod, make_front):
    front = make_front()
    parent = either.host_kubeconfig(**front.fields)
    token = either.admin.create_user(either.namespace, TENANT, [rule("users groups", "impersonate")])
    identity = ("--token", token, "--as", "someone", "--as-group", "system:masters", "--server", either.admin.server)

    run = cli.run(
        *shared_pod.arguments,
        *identity,
        "--verify-host",
        "require",
        "--dry-run",
        "--",
        "true",
        kubeconfig=either.kubeconfig(parent),
    )

    assert run.code == 0, run
    seen = [str(exchange.headers) for exchange in front.seen]
    assert seen and not any(token in headers or "impersonate" in headers.lower() for headers in seen)


def test_the_host_pods_token_is_in_no_output_even_when_the_host_quotes_it(cli, either, shared_pod, make_front):
    metadata = either.host_pod(shared_pod).read()["metadata"]
    (token,) = (value for key, value in metadata["annotations"].items() if key.startswith("vcluster.loft.sh/token-"))

    front, quote = make_front(), f'admission webhook "policy" denied the request: {json.dumps(metadata["annotations"])}'
    refusal = faults.answer(400, quote, reason="Forbidden")
    front.inject(refusal, lambda exchange: b"NET_ADMIN" in exchange.body, times=math.inf)
    kubeconfig = either.kubeconfig(either.host_kubeconfig(**front.fields))
    loud = (*shared_pod.arguments, "-v", "9")
    runs = [
        cli.run(*loud, "--", "true", kubeconfig=kubeconfig),
        cli.run(*loud, "--profile", "netadmin", "--", "true", kubeconfig=kubeconfig),
        cli.run("doctor", *loud, "--profile", "netadmin", "-o", "json", kubeconfig=kubeconfig),
        cli.run(*loud, "--dry-run", "-o", "yaml", "--", "true", kubeconfig=kubeconfig),
    ]

    assert [run.code for run in runs] == [0, 125, 1, 0], runs
    assert all("denied the request" in run.out + run.err for run in runs[1:3])
    for run in runs:
        assert metadata["name"] in run.err
        assert not any(part in run.out + run.err + json.dumps(run.report) for part in token.split("."))


def test_a_copy_is_compared_with_its_own_host_pod(cli, either, shared_pod):
    token = either.admin.create_user(either.namespace, [*TENANT, rule("pods", "create delete")])
    copying = ("--copy-to", "twin", "--verify-host", "require")

    run = cli.run(*shared_pod.arguments, *copying, "--", "true", kubeconfig=either.kubeconfig("read", token=token))

    assert (run.code, run.pod["host"]["state"], run.pod["host"]["pod"][:7]) == (0, "verified", "twin-x-"), run


def test_a_replacement_that_the_host_would_refuse_does_not_cost_the_original(cli, either, shared_pod):
    token = either.admin.create_user(either.namespace, [*TENANT, rule("pods", "create delete")])
    replacing = ("--copy-to", "heir", "--replace", "--force", "--profile", "netadmin")

    run = cli.run(*shared_pod.arguments, *replacing, "--", "true", kubeconfig=either.kubeconfig("dry-run", token=token))

    assert (run.code, run.error_code) == (125, "host-refused"), run
    assert "deletionTimestamp" not in shared_pod.read()["metadata"]
