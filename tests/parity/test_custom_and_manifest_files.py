import pytest

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.documents.manifests import load_custom, load_manifest_targets
from kubectl_safedebug.plan.custom import apply_custom, check_custom


@pytest.fixture
def write(tmp_path):
    def write_file(text, name="file.yaml"):
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return write_file


def targets(*paths):
    return [(str(each), each.namespace) for each in load_manifest_targets(paths)]


def test_each_value_in_a_custom_file_gets_the_type_of_its_field(write):
    text = """
    env: [{name: A, value: 010}, {name: B, value: no}, {name: C, value: 1.10}]
    securityContext: {runAsUser: 1000, runAsGroup: "5", privileged: no, seccompProfile: null}
    resources: {limits: {cpu: 0.5, memory: 1Gi}}
    readinessProbe: {tcpSocket: {port: 80}}
    """
    assert load_custom(write(text)) == {
        "env": [{"name": "A", "value": "010"}, {"name": "B", "value": "no"}, {"name": "C", "value": "1.10"}],
        "securityContext": {"runAsUser": 1000, "runAsGroup": 5, "privileged": False},
        "resources": {"limits": {"cpu": "0.5", "memory": "1Gi"}},
        "readinessProbe": {"tcpSocket": {"port": 80}},
    }


def test_fields_newer_than_kubernetes_1_34_are_known(write):
    text = "volumeMounts: [{name: a, mountPath: /a, bindMountOptions: [noexec]}]"
    assert load_custom(write(text)) == {
        "volumeMounts": [{"name": "a", "mountPath": "/a", "bindMountOptions": ["noexec"]}]
    }


def test_a_quantity_or_a_port_may_be_a_number_or_text(write):
    text = "resources: {limits: {cpu: 1}, requests: {cpu: 5m}}\nstartupProbe: {httpGet: {port: web}}"
    assert load_custom(write(text)) == {
        "resources": {"limits": {"cpu": 1}, "requests": {"cpu": "5m"}},
        "startupProbe": {"httpGet": {"port": "web"}},
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tty: true\nname: x", "line 2: --custom cannot set name. Use -c NAME."),
        ("image: x", "line 1: --custom cannot set image"),
        ("command: [sh]", "line 1: --custom cannot set command"),
        ("lifecycle: {preStop: {sleep: {seconds: 1}}}", "line 1: --custom cannot set lifecycle"),
        ("volumeDevices: [{name: a, devicePath: /a}]", "line 1: --custom cannot set volumeDevices"),
        (
            "securityContext:\n  runAsuser: 1",
            "line 2: 'runAsuser' is not a key of securityContext. Did you mean runAsUser?",
        ),
        ("securityContext:\n  runAsUser: 010", "line 2: runAsUser is not a whole number"),
        ("securityContext:\n  privileged: maybe", "line 2: privileged is neither true nor false"),
        ("env:\n  A: b", "line 2: env must be a list"),
        ("env: [{value: b}]", "An item of env in --custom has no name"),
        ("env: [{name: SAFEDEBUG_TTL, value: 9}]", "cannot set SAFEDEBUG_TTL"),
        ("kind: Pod\nspec: {}", "this describes a pod"),
    ],
)
def test_a_mistake_in_a_custom_file_is_named_with_its_line(write, text, expected):
    with pytest.raises(UsageError) as caught:
        load_custom(write(text))
    assert expected in f"{caught.value.message} {caught.value.fix}"


@pytest.mark.parametrize(
    "custom", [[], {"env": {"A": "b"}}, {"env": [None]}, {"securityContext": {"runAsUser": True}}, {"envs": []}]
)
def test_a_custom_spec_from_python_is_checked_too(custom):
    with pytest.raises(UsageError, match="--custom"):
        check_custom(custom)


def test_custom_merges_mappings_and_keyed_lists_and_replaces_other_lists():
    spec = {
        "name": "debug",
        "env": [{"name": "A", "value": "1"}, {"name": "B", "valueFrom": {"fieldRef": {}}}],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "securityContext": {"runAsUser": 1, "capabilities": {"add": ["SYS_PTRACE"], "drop": ["ALL"]}},
    }
    custom = {
        "name": "",
        "env": [{"name": "C", "value": "3"}, {"name": "B", "value": "2"}],
        "volumeMounts": [{"mountPath": "/data", "readOnly": True}],
        "securityContext": {"runAsUser": 0, "capabilities": {"add": ["NET_RAW"], "drop": []}},
    }
    assert apply_custom(spec, custom) == {
        "name": "debug",
        "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}, {"name": "C", "value": "3"}],
        "volumeMounts": [{"name": "data", "mountPath": "/data", "readOnly": True}],
        "securityContext": {"runAsUser": 0, "capabilities": {"add": ["NET_RAW"], "drop": ["ALL"]}},
    }
    assert spec["securityContext"]["runAsUser"] == 1


def test_manifests_may_hold_several_documents_and_lists(write):
    text = """---
kind: Pod
metadata: {name: 010, namespace: shop, labels: {a: 1, a: 2}}
---
# nothing
---
kind: List
items:
- {apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: null}}
- {apiVersion: v1, kind: Node, metadata: {name: n1}}
---
{apiVersion: v1, kind: PodList, items: [{metadata: {name: bare}}]}
"""
    assert targets(write(text)) == [
        ("pod/010", "shop"),
        ("deployment/web", None),
        ("node/n1", None),
        ("pod/bare", None),
    ]


def test_a_folder_stands_for_its_manifests_and_each_object_counts_once(write, tmp_path):
    first = write('{"kind": "Pod", "metadata": {"name": "a"}}', "a.json")
    write("kind: Pod\nmetadata: {name: b}", "b.yml")
    write("", "empty.yaml")
    write("not a manifest", "README.md")
    assert targets(str(tmp_path), first) == [("pod/a", None), ("pod/b", None)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("metadata: {name: a}\nkind: ConfigMap", "line 2: 'ConfigMap' is not a kind that can be debugged"),
        ("apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {name: a}", "'Ingress.networking.k8s.io'"),
        ("kind: Pod\nmetadata: {generateName: a-}", "has no metadata.name"),
        ("kind: Pod\nmetadata:\n  name: ../secrets", "line 3: '../secrets' is not a name"),
        ("kind: List\nitems: []", "There is no object"),
    ],
)
def test_a_manifest_that_names_nothing_to_debug_is_refused(write, text, expected):
    with pytest.raises(UsageError, match=expected):
        targets(write(text))


def test_what_has_pods_is_used_and_the_rest_is_skipped_aloud(write):
    documents = [
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}",
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: 'system:shop'}",
        "apiVersion: monitoring.coreos.com/v1\nkind: ServiceMonitor\nmetadata: {name: a}\nspec: {selector: {}}",
        "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization",
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}",
        "apiVersion: serving.knative.dev/v1\nkind: Service\nmetadata: {name: b}\nspec: {template: {}}",
    ]
    events = []
    found = load_manifest_targets([write("\n---\n".join(documents))], None, events.append)
    assert [(str(each), each.kind.group) for each in found] == [
        ("deployment/web", "apps"),
        ("service.serving.knative.dev/b", "serving.knative.dev"),
    ]
    assert [each.text.partition(": ")[2] for each in events] == [
        "ConfigMap/settings, ClusterRole/system:shop, ServiceMonitor/a, Kustomization."
    ]


def test_a_url_is_not_fetched():
    with pytest.raises(UsageError, match="does not download"):
        targets("https://manifests.invalid/pod.yaml")
