"""The pure parts: names, signs, comparison and privilege."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.plans import ephemeral_plans
from kubectl_safedebug.virtual.compare import differences, excess
from kubectl_safedebug.virtual.detect import (
    Instance,
    Signs,
    classify,
    host_pod_name,
    own_host_namespace,
    read_certificate,
    read_context,
)
from tests.support.pods import RESTRICTED

CERTIFICATE = ("kubernetes.default", "kubernetes", "localhost", "*.nodes.vcluster.com", "dev", "dev.team")
REAL_NODE = {"metadata": {"labels": {"kubernetes.io/os": "linux"}}}


@pytest.mark.parametrize(
    ("pod", "namespace", "vcluster", "expected"),
    [
        ("b", "default", "old", "b-x-default-x-old"),
        ("a" * 55, "n", "v", "a" * 55 + "-x-n-x-v"),
        (
            "checkout-service-7d9f8b6c5d-x2k4p",
            "payments-staging",
            "team-a-vcluster",
            "checkout-service-7d9f8b6c5d-x2k4p-x-payments-staging-c6e25a57a7",
        ),
    ],
)
def test_a_host_pods_name_is_hashed_only_past_63_characters(pod, namespace, vcluster, expected):
    assert host_pod_name(pod, namespace, vcluster) == expected


def test_a_dot_at_the_cut_of_a_long_name_is_left_out():
    name = host_pod_name("a" * 51 + ".example", "shop", "dev")

    assert (name[:52], len(name)) == ("a" * 51 + "-", 62)


def test_multi_namespace_mode_derives_the_namespace():
    assert own_host_namespace("shop", "dev", "vc-host") == "vcluster-8d9001d3-626c2e7a"


@pytest.mark.parametrize(
    ("context", "expected"),
    [
        ("vcluster_dev_team_gke_project_zone_prod", (Instance("dev", "team"), "gke_project_zone_prod")),
        ("vcluster_in_a_vcluster_out_b_kind", (Instance("in", "a"), "vcluster_out_b_kind")),
        ("vcluster-platform_dev_project_laptop", (Instance("dev"), "laptop")),
        ("vcluster-pro_dev_project_", (Instance("dev"), "")),
        ("vcluster_dev", None),
        ("gke_project_zone_prod", None),
    ],
)
def test_a_context_name_gives_the_vcluster_and_its_parent(context, expected):
    assert read_context(context) == expected


def test_only_a_vclusters_certificate_gives_an_instance():
    assert read_certificate(CERTIFICATE) == [Instance("dev", "team")]
    assert read_certificate(["kubernetes.default", "dev", "dev.team"]) is None


def written_by(manager, **labels):
    fields = [{"manager": manager, "fieldsV1": {"f:status": {"f:containerStatuses": {}}}}] if manager else []
    readiness_gate = {"manager": "balancer", "fieldsV1": {"f:status": {"f:conditions": {}}}}
    return Pod({"metadata": {"name": "web", "labels": labels, "managedFields": [*fields, readiness_gate]}})


def node(**labels):
    return {"metadata": {"labels": labels}}


@pytest.mark.parametrize(
    ("pod", "signs", "system"),
    [
        (written_by("kubelet"), Signs(), "ordinary"),
        (written_by("k3s"), Signs(answering_pod="web"), "ordinary"),
        (written_by("k3s"), Signs(), "unknown"),
        (written_by(None), Signs(answering_pod="web-x-shop-x-dev"), "vcluster"),
        (written_by(None), Signs(node=node(**{"vcluster.loft.sh/fake-node": "true"})), "vcluster"),
        (written_by(None), Signs(node={"status": {"addresses": [{"address": "a.nodes.vcluster.com"}]}}), "vcluster"),
        (written_by("vcluster"), Signs(answering_pod="web", node=REAL_NODE), "vcluster"),
        (written_by(None), Signs(certificate=CERTIFICATE, answering_pod="web"), "vcluster"),
        (written_by(None), Signs(context="vcluster_dev_team_kind"), "vcluster"),
        (written_by("kubelet"), Signs("vcluster_dev_team_kind", CERTIFICATE, "web"), "private-nodes"),
        (written_by(None), Signs(certificate=(*CERTIFICATE, "konnectivity")), "private-nodes"),
        (written_by(None), Signs(certificate=CERTIFICATE, answering_pod="web", node=REAL_NODE), "private-nodes"),
        (written_by("virtual-kubelet", **{"liqo.io/shadowPod": "true"}), Signs(), "liqo"),
        (written_by(None), Signs(node=node(**{"tenancy.x-k8s.io/virtualnode": "true"})), "virtualcluster"),
        (written_by(None), Signs(node=node(type="virtual-kubelet")), "virtual-kubelet"),
        (written_by("k3k-kubelet"), Signs(node=node(type="virtual-kubelet")), "k3k"),
    ],
)
def test_the_signs_tell_the_kind_of_cluster(pod, signs, system):
    assert classify(pod, signs).system == system


ASKED = {
    "name": "debug",
    "image": "busybox",
    "command": ["tool", "--password=hunter2"],
    "stdin": True,
    "targetContainerName": "app",
    "volumeMounts": [{"name": "data", "mountPath": "/data", "readOnly": False}],
    "securityContext": {"runAsUser": 0, "capabilities": {"add": ["NET_RAW", "NET_ADMIN"], "drop": []}},
}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"env": [{"name": "KUBERNETES_PORT"}], "envFrom": [{}], "imagePullPolicy": "Always"}, []),
        ({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}, []),
        ({"securityContext": {"runAsUser": 0, "capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}}}, []),
        ({"image": "mirror/busybox"}, ["image is mirror/busybox, not busybox"]),
        ({"command": ["other", "--password=hunter2"]}, ["command was changed"]),
        ({"args": ["-v"]}, ["args was changed"]),
        ({"stdin": False}, ["stdin (true) was dropped"]),
        ({"targetContainerName": None}, ["targetContainerName (app) was dropped"]),
        ({"volumeMounts": []}, ["the mount at /data (data) was dropped"]),
        (
            {"securityContext": {"runAsUser": 1000}},
            [
                'securityContext.capabilities.add (["NET_ADMIN", "NET_RAW"]) was dropped',
                "securityContext.runAsUser is 1000, not 0",
            ],
        ),
    ],
)
def test_the_comparison_names_what_matters_and_never_quotes_a_command(change, expected):
    assert differences(ASKED, ASKED | change) == [f"debug: {text}" for text in expected]


def running(own, shared=None):
    spec = {"containers": [{"name": "app", "securityContext": own}], "securityContext": shared or {}}
    status = {"phase": "Running", "containerStatuses": [{"name": "app", "state": {"running": {}}}]}
    return Pod({"metadata": {"name": "web"}, "spec": spec, "status": status})


@pytest.mark.parametrize(
    ("target", "ours", "expected"),
    [
        ({}, {}, []),
        ({}, RESTRICTED, []),
        ({}, {"runAsUser": 0, "runAsNonRoot": False}, []),
        ({}, {"capabilities": {"add": ["SYS_PTRACE"]}}, ["SYS_PTRACE"]),
        ({"capabilities": {"add": ["NET_ADMIN"]}}, {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}}, ["NET_RAW"]),
        ({}, {"privileged": True}, ["privileged mode"]),
        ({"privileged": True}, {"capabilities": {"add": ["SYS_PTRACE"]}}, []),
        ({"runAsUser": 1000}, {}, ["the right to run as root"]),
        ({}, {"seccompProfile": {"type": "Unconfined"}}, ["no seccomp profile"]),
        (
            {},
            {"procMount": "Unmasked", "seLinuxOptions": {"type": "spc_t"}},
            ["other SELinux options", "an unmasked /proc"],
        ),
        (
            RESTRICTED,
            {},
            [
                "capabilities that the target drops",
                "privilege escalation",
                "the right to run as root",
                "no seccomp profile",
            ],
        ),
    ],
)
def test_only_privilege_beyond_the_targets_counts(target, ours, expected):
    assert excess(running(target), {"securityContext": ours}, "app") == expected


_INHERITED = {
    "runAsUser": st.sampled_from([0, 1000]),
    "runAsGroup": st.sampled_from([0, 1000]),
    "runAsNonRoot": st.booleans(),
    "seccompProfile": st.sampled_from([{"type": "RuntimeDefault"}, {"type": "Unconfined"}]),
    "seLinuxOptions": st.just({"level": "s0:c1"}),
}
_OWN = {
    "privileged": st.booleans(),
    "allowPrivilegeEscalation": st.booleans(),
    "capabilities": st.sampled_from([{"drop": ["ALL"]}, {"drop": ["NET_RAW"]}, {"add": ["NET_ADMIN"]}]),
}


@settings(max_examples=300, deadline=None)
@given(
    own=st.fixed_dictionaries({}, optional=_INHERITED | _OWN),
    shared=st.fixed_dictionaries({}, optional=_INHERITED),
    no_target=st.booleans(),
)
def test_without_a_dry_run_on_the_host_auto_never_asks_for_more_than_the_target_has(own, shared, no_target):
    pod = running(own, shared)
    effective = shared | own
    could_run = not (effective.get("runAsNonRoot") and effective.get("runAsUser") == 0)

    for plan in ephemeral_plans(pod, Request(no_target=no_target), "abcde", cautious=True) if could_run else ():
        assert excess(pod, plan.specs[0], plan.target) == []
