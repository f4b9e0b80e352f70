"""The pure parts of planning a copy."""

import pytest

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.created.amendments import Amendments
from kubectl_safedebug.plan.created.copies import copy_plans, host_ports, may_run_on, with_free_ports
from kubectl_safedebug.plan.created.own_image import entrypoint_in, program_in

PORT = {"ports": [{"containerPort": 80, "hostPort": 80}]}


def original(container=None, *others, metadata=None, **spec):
    containers = [{"name": "app", "image": "shop:1", **(container or {})}, *others]
    return Pod(
        {
            "metadata": {"name": "web", "namespace": "shop", "uid": "1", **(metadata or {})},
            "spec": {"nodeName": "n1", "containers": containers, **spec},
            "status": {"phase": "Running"},
        }
    )


def planned(pod, **options):
    request = Request(copy_to="copy", **options)
    return copy_plans(pod, request, "x7k2p")[0], request


def test_what_turns_an_injector_off_is_kept_and_nothing_else():
    labels = {"app": "shop", "sidecar.istio.io/inject": "false"}
    annotations = {"linkerd.io/inject": "disabled", "vault.hashicorp.com/agent-inject": "true"}
    copy = Pod(planned(original(metadata={"labels": labels, "annotations": annotations}))[0].manifest)
    assert set(copy.labels) == {"sidecar.istio.io/inject", "kubectl-safedebug/session"}
    assert copy.annotations == {"linkerd.io/inject": "disabled"}


@pytest.mark.parametrize(
    ("host_network", "options", "other_node", "ports", "said"),
    [
        (False, {}, False, [], "does without the node's port 80"),
        (False, {"replace": True}, False, [80], ""),
        (False, {"replace": True, "same_node": True}, True, None, "Drop --same-node"),
        (True, {}, True, [80], "runs elsewhere"),
        (True, {}, False, None, "no other node"),
        (True, {"same_node": True}, True, None, "--same-node keeps it there"),
        (True, {"container": "app"}, True, [80], "runs elsewhere"),
        (True, {"container": "app", "same_node": True}, True, [], "would compete for port 80"),
    ],
)
def test_a_copy_never_meets_its_original_on_a_port_of_the_node(host_network, options, other_node, ports, said):
    pod = original(PORT, hostNetwork=host_network)
    plan, request = planned(pod, **options)
    try:
        plan = with_free_ports(plan, pod, request, other_node=other_node)
        found, words = host_ports(plan.manifest["spec"]["containers"]), " ".join(plan.warnings)
    except SafedebugError as error:
        found, words = None, f"{error.message} {error.fix}"
    assert (found, said in words) == (ports, True), words


def test_a_daemon_sets_pod_and_a_node_selector_rule_other_nodes_out():
    node = {"metadata": {"name": "n2", "labels": {"pool": "a"}}}
    tie = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}]}
    tied = original(affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": tie}})
    pods = (original(), original(nodeSelector={"pool": "a"}), original(nodeSelector={"pool": "b"}), tied)
    assert [may_run_on(each, node) for each in pods] == [True, True, False, False]


@pytest.mark.parametrize(
    ("refusals", "custom", "expected"),
    [
        (["failed quota: q: must specify cpu for: debug-x7k2p"], None, {"requests": {"cpu": "10m"}}),
        (
            ["failed quota: q: must specify limits.memory,requests.cpu"],
            None,
            {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "256Mi"}},
        ),
        (
            ["must specify limits.memory for: debug-x7k2p", "exceeded quota: q, requested: limits.memory=1Gi"],
            None,
            {"requests": {"memory": "32Mi"}, "limits": {"memory": "64Mi"}},
        ),
        (
            ["validation error: CPU and memory resource requests and limits are required."],
            {"resources": {"limits": {"memory": "1Gi"}}},
            {"requests": {"cpu": "10m"}, "limits": {"cpu": "500m", "memory": "1Gi"}},
        ),
        (["exceeded quota: q, requested: requests.cpu=2, used: requests.cpu=1"], None, {"requests": {"cpu": "10m"}}),
        (["exceeded quota: q, requested: pods=1, used: pods=9"], None, None),
        (['violates PodSecurity "restricted:latest": privileged'], None, None),
    ],
)
def test_our_container_gets_the_resources_that_are_demanded_and_the_application_none(refusals, custom, expected):
    amendments = Amendments(pod := original())
    for words in refusals:
        amendments.learn_from_refusal(words)
    app, ours = amendments.applied(planned(pod, custom=custom)[0]).manifest["spec"]["containers"]
    assert (app.get("resources"), ours.get("resources")) == (None, expected)


def test_a_sidecar_that_is_entered_stays_and_the_injector_is_told_by_the_annotations():
    pod = original(None, {"name": "proxy", "image": "proxy:1"}, metadata={"annotations": {"mesh/status": "injected"}})
    amendments = Amendments(pod)
    amendments.learn_from_refusal('Pod "copy" is invalid: spec.containers[2].name: Duplicate value: "proxy"')
    copy = Pod(amendments.applied(planned(pod, container="proxy")[0]).manifest)
    assert ([each["name"] for each in copy.containers], copy.annotations) == (["app", "proxy"], pod.annotations)


def test_a_sidecar_that_is_injected_again_under_a_new_name_is_left_out():
    pod = original(None, {"name": "proxy-1", "image": "proxy:1"})
    plan, amendments = planned(pod)[0], Amendments(pod)
    sent = Pod(plan.manifest)
    amendments.learn_from_stored(sent, Pod({"spec": {"containers": [{"name": "proxy-2", "image": "proxy:1"}]}}))
    assert [each["name"] for each in amendments.applied(plan).manifest["spec"]["containers"]] == ["app", "debug-x7k2p"]


@pytest.mark.parametrize(
    ("message", "program"),
    [
        ("exec /app/my server: argument list too long\n", "/app/my server"),
        ('unable to start container process: exec: "./server": stat ./server: no such file or directory', "./server"),
        ('exec: "node": executable file not found in $PATH: unknown', "node"),
        ("executable file `node` not found in $PATH: No such file or directory", "node"),
        ("executable file `/.safedebug-empty/a/b/c/./server` not found", "./server"),
        ('{"msg":"exec container process `/server`: Argument list too long"}', "/server"),
        ("exec user process caused: argument list too long", None),
    ],
)
def test_the_program_is_read_from_a_runtimes_error(message, program):
    assert program_in(message) == program


def test_a_report_that_was_cut_is_not_taken_for_the_entrypoint():
    assert entrypoint_in("sh", "-c\x1f\x1fa\nb\x1fsafedebug-end\x1f") == ["sh", "-c", "", "a\nb"]
    assert entrypoint_in("sh", "-c\x1fa") is None
    assert entrypoint_in("sh", ("x" * 5000 + "\x1fsafedebug-end\x1f")[-4096:]) is None
