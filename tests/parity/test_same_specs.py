"""Real kubectl and the plugin get the same command line, on twin pods. What the API server then holds is compared."""

import json
import re
import shlex
from pathlib import Path

import pytest

from kubectl_safedebug.model.request import OPTIONS, PROFILES
from tests.parity.differences import DEBUG, DIFFERENCES, Pair, containers, explain
from tests.support.cli import exit_code
from tests.support.cluster import images, unique
from tests.support.pods import LivePod

PAGE = Path(__file__).parents[2] / "docs" / "coming-from-kubectl-debug.md"
KEEPER, MARKS, TARGET, DEADLINE, PROFILE, UID, VARIABLES, PRIVATE, LABELS, REPLACEMENT, START_APP = DIFFERENCES
IN_POD, CREATED = {KEEPER, MARKS, TARGET}, {KEEPER, MARKS, DEADLINE}

EXAMPLES = {
    "mypod -it --image=busybox": IN_POD | {PROFILE},
    "-f pod.yaml -it --image=busybox": IN_POD | {PROFILE},
    "--image=myproj/debug-tools -c debugger mypod": IN_POD | {PROFILE},
    "mypod -it --image=busybox --copy-to=my-debugger": CREATED | {PROFILE},
    "mypod -it --copy-to=my-debugger --container=mycontainer -- sh": CREATED | {PROFILE, START_APP},
    "mypod --copy-to=my-debugger --set-image=*=busybox": {MARKS, DEADLINE, LABELS},
    "mypod -it --copy-to=my-debugger --image=debian --set-image=app=app:debug,sidecar=sidecar:debug": CREATED
    | {PROFILE},
    "node/mynode -it --image=busybox": CREATED,
}
STYLES = {"mypod": IN_POD, "mypod --copy-to=my-debugger": CREATED, "node/mynode": CREATED}
EACH_PROFILE = {
    f"{style} -it --image=busybox --profile={profile}": shown | ({UID} if profile == "restricted" else set())
    for profile in PROFILES[1:]
    for style, shown in STYLES.items()
}
COPY = "mypod --copy-to=my-debugger --image=busybox --profile=general"
FLAGS = {
    "mypod --stdin=true --tty=true --image=busybox --profile=general --target=sidecar --env=A=b --env=B=c "
    "--image-pull-policy=Never --custom=custom.yaml": {KEEPER, MARKS, PRIVATE},
    "mypod --image=busybox --profile=general --attach=false --arguments-only -- echo hello": {MARKS, TARGET},
    "mypod --image=busybox --profile=general --attach=false": {MARKS, TARGET},
    "mypod -it --image=busybox --profile=general --arguments-only -- sh": {MARKS, TARGET, DEADLINE},
    f"{COPY} -it --keep-labels --keep-annotations --keep-liveness --keep-readiness --keep-startup "
    "--keep-init-containers=false --share-processes=false --same-node": CREATED,
    "mypod -it --copy-to=my-debugger --container=mycontainer --profile=netadmin --env=A=b -- sh": CREATED
    | {VARIABLES, PRIVATE, START_APP},
    "mypod -it --copy-to=my-debugger --container=mycontainer --profile=baseline --custom=custom.yaml -- sh": CREATED
    | {START_APP},
    f"{COPY} -it --replace": {KEEPER, MARKS, REPLACEMENT},
}
CASES = EXAMPLES | EACH_PROFILE | FLAGS

CUSTOM = """
workingDir: /tmp
env: [{name: A, value: custom}]
volumeMounts: [{name: data, mountPath: /data, readOnly: true}]
securityContext: {runAsGroup: 5, capabilities: {add: [NET_RAW]}}
"""
LAB_IMAGES = {
    "busybox": images.busybox,
    "myproj/debug-tools": images.busybox,
    "debian": images.gnu,
    "app:debug": images.named_user,
    "sidecar:debug": images.gnu,
}


def make_twin(cluster, namespace):
    """It has everything that a flag or a profile may keep, drop or change."""
    probe = {"exec": {"command": ["true"]}, "periodSeconds": 600}
    idle = {"image": images.busybox, "command": ["sh", "-c", "trap exit TERM; sleep 3600 & wait"]}
    own = {
        "name": "mycontainer",
        "image": images.app,
        "command": ["httpd"],
        "args": ["-f", "-p", "8080"],
        "env": [{"name": "A", "value": "a"}, {"name": "MODE", "value": "production"}],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "securityContext": {"capabilities": {"drop": ["MKNOD"]}},
        **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), probe),
    }
    return LivePod.create(
        cluster,
        namespace,
        wait=False,
        metadata={"labels": {"app": "shop"}, "annotations": {"team": "payments"}},
        initContainers=[{"name": "setup", "image": images.busybox, "command": ["true"]}],
        containers=[own, {"name": "app", **idle}, {"name": "sidecar", **idle}],
        volumes=[{"name": "data", "emptyDir": {}}],
    )


def make_twins(cluster, namespace):
    return [twin.wait_running() for twin in [make_twin(cluster, namespace) for _ in range(2)]]


@pytest.fixture(scope="module")
def shared_twins(cluster, module_namespace):
    return make_twins(cluster, module_namespace)


class Side:
    """One of the two runs: its command line, and the pod in which the result is."""

    def __init__(self, line, pod, folder):
        self.pod, self.cluster = pod, pod.cluster
        self._pods = f"/api/v1/namespaces/{pod.namespace}/pods"
        manifest = folder / f"{pod.name}.json"
        manifest.write_text(json.dumps(before := pod.read()))
        self._old_containers = set() if "node/" in line else {container["name"] for container in containers(before)}
        self._old_pods = {each["metadata"]["name"] for each in self.cluster.get(self._pods)["items"]}
        names = {"mypod": pod.name, "mynode": before["spec"]["nodeName"], "my-debugger": unique("copy"), **LAB_IMAGES}
        names |= {"pod.yaml": str(manifest), "custom.yaml": str(folder / "custom.yaml")}
        pattern = rf"(?<![\w-])({'|'.join(map(re.escape, names))})(?![\w:-])"
        self.words = [re.sub(pattern, lambda found: names[found[0]], word) for word in shlex.split(line)]
        self.words.insert(0, f"--namespace={pod.namespace}")

    def result(self):
        created = [
            each for each in self.cluster.get(self._pods)["items"] if each["metadata"]["name"] not in self._old_pods
        ]
        (pod,) = created or [self.pod.read()]
        self.created = f"{self._pods}/{pod['metadata']['name']}" if created else None
        spec = pod["spec"]
        if "ephemeralContainers" in spec:
            new = [each for each in spec["ephemeralContainers"] if each["name"] not in self._old_containers]
            spec["ephemeralContainers"] = new
        for container in containers(pod):
            if container["name"] not in self._old_containers or f"--container={container['name']}" in self.words:
                assert "-c" not in self.words or container["name"] == self.words[self.words.index("-c") + 1]
                container["name"] = DEBUG
        if not any(word.startswith(("--same-node", "node/")) for word in self.words):
            spec.pop("nodeName", None)
        # The server names a token's volume at random.
        spec = json.loads(re.sub(r"kube-api-access-\w+", "kube-api-access", json.dumps(spec)))
        metadata = {key: pod["metadata"].get(key, {}) for key in ("labels", "annotations", "ownerReferences")}
        return {"spec": spec, **metadata}

    def clean_up(self):
        if self.created:
            self.cluster.delete(f"{self.created}?gracePeriodSeconds=1")


@pytest.mark.parametrize("line", CASES)
def test_the_specs_differ_only_as_listed(cluster, cli, shared_twins, module_namespace, tmp_path, line):
    (tmp_path / "custom.yaml").write_text(CUSTOM)
    twins = make_twins(cluster, module_namespace) if "--replace" in line else shared_twins
    kubectl = Side(line, twins[0], tmp_path)
    # Attaching changes no spec, and kubectl would wait for ever where its container cannot start.
    cluster.kubectl("debug", "--attach=false", *kubectl.words)
    theirs = kubectl.result()
    kubectl.clean_up()

    plugin = Side(line, twins[1], tmp_path)
    child = cli.terminal(*["--force"] * ("--replace" in line), *plugin.words)
    has_shell = KEEPER in CASES[line] or "-it" in plugin.words
    if has_shell:
        child.expect(r"[#$] ")
        assert not re.search(r"(?<!\r)\n", child.before), "a bare newline would show as a staircase"
        child.sendline("echo it-$((6 * 7)); read line; exit 7")
        child.expect("it-42")
    else:
        assert exit_code(child) == 0, child.before
    ours = plugin.result()
    if has_shell:
        child.sendline()
        assert exit_code(child) == 7, child.before
    plugin.clean_up()

    assert explain(Pair(theirs, ours, plugin.words)) == CASES[line]


def test_every_example_and_profile_in_kubectls_help_is_compared(cluster):
    text = cluster.kubectl("debug", "--help").stdout
    assert re.findall(r"^  kubectl debug (?!\()(.*)$", text, re.MULTILINE) == list(EXAMPLES)
    assert set(re.findall(r'"(\w+)"', re.search(r"--profile=.*\n(.*)", text)[1])) == set(PROFILES[1:])


def test_every_flag_in_kubectls_help_is_ours_too(cluster):
    flags = re.findall(r"^    (?:-(\w), )?--([\w-]+)=(.*):$", cluster.kubectl("debug", "--help").stdout, re.MULTILINE)
    assert len(flags) > 20
    kinds = {"true": "flag", "false": "flag", "[]": "list"}
    theirs = {name: (short, kinds.get(default, "text")) for short, name, default in flags}
    assert {name: (OPTIONS[name].short, OPTIONS[name].kind) for name in theirs} == theirs


def test_the_page_lists_exactly_the_differences_that_the_cases_show():
    listed = re.findall(r"^\| \*\*(.+?)\*\* \|", PAGE.read_text(), re.MULTILINE)
    assert listed == list(DIFFERENCES)
    assert set(listed) == set().union(*CASES.values())


def test_a_difference_that_is_not_listed_fails_the_comparison():
    def pod(**fields):
        spec = {"containers": [{"name": "app"}], "ephemeralContainers": [{"name": DEBUG, **fields}]}
        return {"spec": spec, "labels": {}, "annotations": {}}

    assert explain(Pair(pod(), pod(), ["--profile=general"])) == set()
    for fields in ({"workingDir": "/"}, {"securityContext": {"runAsUser": 1}}, {"command": ["sh"]}):
        with pytest.raises(AssertionError):
            explain(Pair(pod(), pod(**fields), ["--profile=general"]))
