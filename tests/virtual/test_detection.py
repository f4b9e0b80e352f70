"""Telling the kind of cluster, and finding the host pod."""

import json

import pytest

from tests.support.cluster import rule, unique
from tests.support.pods import LivePod
from tests.virtual.vclusters import TENANT, merged


def diagnosis(cli, pod, kubeconfig, *more):
    """With no target, so that `require` turns on finding the host pod alone, even on an old vcluster."""
    return json.loads(
        cli.run("doctor", *pod.arguments, "--no-target", "-o", "json", *more, kubeconfig=kubeconfig).stdout
    )


def probes(front):
    return [each for each in front.seen if "/log?" in each.target or "/nodes/" in each.target]


@pytest.fixture(scope="module")
def pod(cluster, module_namespace):
    return LivePod.create(cluster, module_namespace)


def test_an_ordinary_cluster_hears_nothing_of_hosts_and_pays_two_requests(cli, cluster, pod, make_front):
    front = make_front()
    token = cluster.create_user(pod.namespace, TENANT, [rule("nodes", "get")])
    kubeconfig = cluster.write_kubeconfig(user={"token": token}, **front.fields)

    run = cli.run(*pod.arguments, "--verify-host", "require", "--", "true", kubeconfig=kubeconfig)

    assert (run.code, run.pod["host"]) == (0, {"state": "not-virtual", "pod": None, "differences": []}), run
    assert not any(word in run.err.lower() for word in ("host", "virtual", "vcluster"))
    assert len(probes(front)) == 2


def test_many_pods_of_an_ordinary_cluster_share_those_two_requests(cli, cluster, pod, make_front):
    other = LivePod.create(cluster, pod.namespace)
    front, token = make_front(), cluster.create_user(pod.namespace, TENANT)
    kubeconfig = cluster.write_kubeconfig(user={"token": token}, **front.fields)

    run = cli.run(other.name, *pod.arguments, "--parallel", "1", "--dry-run", "--", "true", kubeconfig=kubeconfig)

    assert (run.code, len(probes(front))) == (0, 2), run


def test_a_vcluster_with_private_nodes_is_an_ordinary_cluster(cli, cluster, pod, make_front):
    front = make_front(certificate_names=["*.nodes.vcluster.com", "dev", "dev.team"])
    tenant = {"token": cluster.create_user(pod.namespace, TENANT)}
    private_nodes = cluster.write_kubeconfig(user=tenant, context="vcluster_dev_team_parent", **front.fields)
    run = cli.run(*pod.arguments, "--profile", "general", "--", "true", kubeconfig=private_nodes)

    assert (run.code, run.pod["host"]["state"]) == (0, "not-virtual"), run


def test_a_vcluster_is_known_under_any_context_name_with_a_tenants_rights(cli, either, shared_pod):
    found = diagnosis(cli, shared_pod, either.kubeconfig(context="production"))

    assert (found["kind"], found["host_pod"]) == ("vcluster", either.host_pod(shared_pod).name)


def test_a_vcluster_is_known_without_the_right_to_read_logs(cli, either, shared_pod):
    token = either.admin.create_user(either.namespace, [each for each in TENANT if "pods/log" not in each["resources"]])

    assert diagnosis(cli, shared_pod, either.kubeconfig(context="production", token=token))["kind"] == "vcluster"


def test_the_log_request_alone_finds_a_vcluster_behind_an_ingress(cli, make_stand_in):
    hidden = make_stand_in(certificate=False, signs_as="anybody")
    pod = hidden.make_pod()
    kubeconfig = hidden.kubeconfig("dry-run", context="production")

    assert diagnosis(cli, pod, kubeconfig)["kind"] == "vcluster"
    named = ("--host-context", "parent", "--host-namespace", hidden.pods_namespace, "--verify-host", "require")
    assert diagnosis(cli, pod, kubeconfig, *named)["ok"]


def test_a_long_name_is_worked_out_with_no_right_to_list_or_to_read_logs(cli, either):
    pod = either.make_pod(unique("checkout-service-with-quite-a-long-name-7d9f8b6c5d"))
    token = either.admin.create_user(either.namespace, [each for each in TENANT if "pods/log" not in each["resources"]])

    found = diagnosis(cli, pod, either.kubeconfig("read", token=token), "--verify-host", "require")

    assert (found["ok"], found["host_pod"], len(found["host_pod"])) == (True, either.host_pod(pod).name, 63)


def test_the_certificate_names_the_host_namespace_for_a_separate_host_kubeconfig(cli, either, shared_pod):
    host = ("--host-kubeconfig", either.host_kubeconfig("read", context="elsewhere"), "--verify-host", "require")

    assert diagnosis(cli, shared_pod, either.kubeconfig(context="production"), *host)["ok"]


def test_multi_namespace_mode_is_found_by_its_derived_namespace(cli, make_stand_in):
    multi = make_stand_in("old", naming="multi")
    pod = multi.make_pod()

    found = diagnosis(cli, pod, multi.kubeconfig("read"), "--verify-host", "require")

    assert (found["ok"], found["kind"], found["host_pod"]) == (True, "vcluster", pod.name)


def test_namespace_sync_is_found_by_labels_or_by_the_named_namespace(cli, cluster, make_stand_in):
    synced = make_stand_in(naming="synced")
    pod = synced.make_pod()
    everywhere = cluster.create_user(synced.installed_in, (), [rule("pods", "get list")])
    lister = cluster.write_kubeconfig(user={"token": everywhere}, context="parent")
    required = ("--verify-host", "require")

    assert diagnosis(cli, pod, synced.kubeconfig(lister), *required)["ok"]
    assert not diagnosis(cli, pod, synced.kubeconfig("read"), *required)["ok"]
    assert diagnosis(cli, pod, synced.kubeconfig("read"), *required, "--host-namespace", synced.pods_namespace)["ok"]


def test_a_pod_of_the_right_name_and_another_uid_is_not_the_host_pod(cli, make_stand_in):
    stand_in = make_stand_in()
    pod = stand_in.make_pod()
    stale = {"metadata": {"annotations": {"vcluster.loft.sh/object-uid": "an-earlier-pod"}}}
    stand_in.host.patch(stand_in.host_pod(pod).path, stale)

    run = cli.run(*pod.arguments, "--host-context", "parent", "--", "true", kubeconfig=stand_in.kubeconfig("dry-run"))

    assert (run.code, run.error_code, "has no host pod" in run.err) == (125, "no-host-access", True), run
    pod.assert_untouched()


def test_a_host_that_is_virtual_itself_is_followed_and_its_own_dry_run_is_not_believed(cli, make_stand_in):
    outer = make_stand_in()
    inner = make_stand_in(inside=outer)
    pod = inner.make_pod()
    middle = inner.host_kubeconfig(context=outer.context())
    own = inner.kubeconfig(middle, context=inner.context(outer.context()))
    greedy = (*pod.arguments, "--profile", "general", "--", "true")

    assert cli.run(*greedy, kubeconfig=own).error_code == "host-risk"
    whole_chain = merged(cli.folder, own, outer.host_kubeconfig())
    assert cli.run(*greedy, kubeconfig=whole_chain).error_code == "host-refused"
    pod.assert_untouched()
    run = cli.run(*pod.arguments, "--", "true", kubeconfig=whole_chain)
    assert (run.code, run.pod["host"]["state"], run.pod["host"]["pod"]) == (0, "verified", outer.host_pod(pod).name), (
        run
    )


def test_a_host_context_that_does_not_exist_is_an_error(cli, either, shared_pod):
    options = ("--host-context", "misspelt", "--dry-run")

    run = cli.run(*shared_pod.arguments, *options, "--", "true", kubeconfig=either.kubeconfig())

    assert (run.code, run.error_code, "misspelt" in run.err) == (125, "no-host-access", True), run
