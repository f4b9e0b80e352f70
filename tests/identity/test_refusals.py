"""A refusal in, advice out; a container in, what it refers to out."""

import pytest

from kubectl_safedebug.launch.references import required_objects, unusable
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.policy import demands_in, explain, meeting, rules_out
from tests.identity.test_candidates import plans, pod_of

WEBHOOK = 'admission webhook "registry-police.example.com" denied the request: '
POD_SECURITY = 'pods "web" is forbidden: violates PodSecurity "{}:latest": {}'


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (WEBHOOK + "container <debug-x7k2p> has an invalid image repo <busybox>", "--image one that"),
        (WEBHOOK + "images must come from our registry", "--image-mirror"),
        (WEBHOOK + "images need a checksum", "with a digest"),
        (WEBHOOK + "CPU and memory resource requests are required", "--copy-to"),
        (WEBHOOK + "ephemeral containers are not allowed here", "needs no ephemeral container"),
        (WEBHOOK + "no Secrets in variables", "--target-env"),
        (WEBHOOK + "container <older> has a disallowed capability", "objects to older"),
        (WEBHOOK + "not on a Friday", None),
        (
            POD_SECURITY.format("baseline", 'privileged (containers "older", "debug-x7k2p" must not)'),
            "objects to older",
        ),
        (POD_SECURITY.format("baseline", 'privileged (container "app" must not)'), "objects to app"),
        (POD_SECURITY.format("baseline", "host namespaces (hostNetwork=true)"), "objects to the pod itself"),
        (POD_SECURITY.format("baseline", 'privileged (container "debug-x7k2p" must not)'), None),
    ],
)
def test_the_fix_goes_by_what_the_policy_objects_to(words, expected):
    pod = pod_of(ephemeralContainers=[{"name": "older"}, {"name": "web"}])
    pod.metadata["uid"] = "1"
    said = explain(words, pod, plans(pod)[-1])
    assert expected in " ".join(said) if expected else said is None


@pytest.mark.parametrize(
    ("level", "next_up"),
    [("baseline", "auto: root, nothing added"), ("restricted", "auto: uid 65532, no capabilities")],
)
def test_pod_security_is_settled_by_the_second_dry_run(level, next_up):
    words, pod = POD_SECURITY.format(level, "capabilities"), pod_of()
    assert next(each.profile for each in plans(pod) if not rules_out(words, pod, each)) == next_up


@pytest.mark.parametrize(
    ("words", "app", "request_", "expected"),
    [
        ("no", {}, Request(), (None, None)),
        ("only a read-only root", {"imagePullPolicy": "Always"}, Request(), (True, None)),
        ("imagePullPolicy must be Always", {}, Request(), (None, "Always")),
        ("rule 17", {"securityContext": {"readOnlyRootFilesystem": True}}, Request(), (True, None)),
        ("not from that registry", {"imagePullPolicy": "Always"}, Request(), (None, None)),
        ("imagePullPolicy must be Always", {}, Request(image_pull_policy="Never"), (None, "Never")),
        ("only a read-only root", {}, Request(profile="general"), (None, None)),
    ],
)
def test_a_costly_demand_is_met_when_there_is_a_sign_of_it_and_the_user_has_not_chosen(words, app, request_, expected):
    pod = pod_of(app=app)
    plan = plans(pod, request_)[0]
    (spec,) = meeting(plan, demands_in([words], pod, plan, request_, ())).specs
    assert (spec["securityContext"].get("readOnlyRootFilesystem"), spec.get("imagePullPolicy")) == expected


def test_only_what_is_required_and_not_yet_mounted_is_looked_for():
    sources = [{"secret": {"name": "tls", "items": [{"key": "crt"}]}}, {"configMap": {"name": "x", "optional": True}}]
    volumes = [
        {"name": "in-use", "secret": {"secretName": "a"}},
        {"name": "unused", "secret": {"secretName": "b"}},
        {"name": "both", "projected": {"sources": sources}},
        {"name": "not-ours", "configMap": {"name": "c"}},
    ]
    pod = pod_of(app={"volumeMounts": [{"name": "in-use"}]}, volumes=volumes)
    spec = {
        "env": [
            {"name": "A", "valueFrom": {"configMapKeyRef": {"name": "flags", "key": "a"}}},
            {"name": "B", "valueFrom": {"secretKeyRef": {"name": "db", "key": "b", "optional": True}}},
        ],
        "envFrom": [{"secretRef": {"name": "all"}}],
        "volumeMounts": [{"name": name} for name in ("in-use", "unused", "both")],
    }
    assert [each[:3] for each in required_objects(pod, [spec, spec])] == [
        ("ConfigMap", "flags", "a"),
        ("Secret", "all", None),
        ("Secret", "b", None),
        ("Secret", "tls", "crt"),
    ]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"volumeMounts": [{"name": "disk"}]}, "block device"),
        ({"env": [{"name": "A", "valueFrom": {"resourceFieldRef": {"containerName": "ap"}}}]}, "needs container ap"),
        ({"env": [{"name": "A", "valueFrom": {"resourceFieldRef": {"containerName": "app"}}}]}, None),
    ],
)
def test_a_reference_to_the_pod_itself_is_checked_without_a_request(fields, expected):
    said = unusable(pod_of(app={"volumeDevices": [{"name": "disk"}]}), {"name": "debug", **fields})
    assert expected in said if expected else said is None
