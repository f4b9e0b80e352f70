"""Pod in, plan or verdict out. The statuses' words are those of a real kubelet."""

import pytest

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.keeper.marks import Marks
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.references import parse_references
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.plans import ephemeral_plans
from kubectl_safedebug.plan.policy import changes, loses_keeper
from kubectl_safedebug.plan.status.failures import start_failure

PTRACE, ROOT, SPARE = "root with SYS_PTRACE", "root, nothing added", "uid 65532, no capabilities"
TRACING = [PTRACE, "root with only SYS_PTRACE, DAC_OVERRIDE, KILL, SETUID, SETGID", "root with only SYS_PTRACE"]
BARE, GROUPED = "root, no capabilities", "uid 65532, gid 65532, no capabilities"


def running(context=None, **spec):
    containers = [{"name": "app", "image": "app", "securityContext": context or {}}]
    status = {"phase": "Running", "containerStatuses": [{"name": "app", "state": {"running": {}}}]}
    return Pod({"metadata": {"name": "web"}, "spec": {"containers": containers, **spec}, "status": status})


@pytest.mark.parametrize(
    ("pod", "cautious", "expected"),
    [
        (running(), False, [*TRACING, ROOT, "root with 14 capabilities", BARE, SPARE, GROUPED]),
        (running(hostPID=True), False, [ROOT, BARE, SPARE, GROUPED]),
        (running(), True, ["the image's user, nothing added", ROOT, BARE, SPARE, GROUPED]),
        (running({"runAsUser": 7, "runAsGroup": 8}), False, ["uid 7, gid 8, no capabilities"]),
        (running({"runAsUser": 7}), False, [*TRACING, ROOT, "uid 7, no capabilities", "uid 7, gid 7, no capabilities"]),
        (running({"runAsUser": 7}), True, ["uid 7, no capabilities", "uid 7, gid 7, no capabilities"]),
        (
            running({"runAsUser": 0, "runAsGroup": 0, "capabilities": {"drop": ["ALL"]}}),
            False,
            [BARE, SPARE, GROUPED],
        ),
        (running(securityContext={"runAsNonRoot": True}), False, [SPARE, GROUPED]),
    ],
)
def test_auto_offers_its_candidates_in_the_promised_order(pod, cautious, expected):
    plans = ephemeral_plans(pod, Request(), "x7k2p", cautious=cautious)
    assert list(dict.fromkeys(plan.profile.removeprefix("auto: ") for plan in plans)) == expected


@pytest.mark.parametrize(
    ("reason", "message", "code"),
    [
        ("ContainerCreating", "", None),
        ("ErrImagePull", 'failed to resolve reference "example.com/a:1": example.com/a:1: not found', "image-pull"),
        ("ErrImagePull", "pull access denied, repository does not exist or may require authorization", "image-pull"),
        ("ErrImagePull", 'Head "https://example.com:404/v2/a/manifests/403": dial tcp: i/o timeout', None),
        ("ImagePullBackOff", 'Back-off pulling image "a"', "image-pull"),
        ("InvalidImageName", "couldn't parse image name", "image-pull"),
        ("CreateContainerConfigError", "container has runAsNonRoot and image will run as root", "container-config"),
        ("CreateContainerConfigError", "failed to sync secret cache: timed out waiting for the condition", None),
        ("CreateContainerError", "context deadline exceeded", None),
        ("CreateContainerError", 'unable to find target container "app"', "target-not-running"),
        ("RunContainerError", 'exec: "sh": executable file not found in $PATH: unknown', "no-shell"),
    ],
)
def test_states_that_pass_are_told_from_those_that_cannot(reason, message, code):
    pod = running()
    pod.status["ephemeralContainerStatuses"] = [
        {"name": "d", "state": {"waiting": {"reason": reason, "message": message}}}
    ]
    failure = start_failure(pod, "d", Marks("x7k2p", "debug", "debug", "app", 120, 14400))
    assert (failure and failure.code) == code


@pytest.mark.parametrize(
    ("change", "lost", "said"),
    [
        ({"resources": {}, "imagePullPolicy": "Always"}, False, None),
        ({"image": "mirror.example.com/busybox"}, False, "now mirror.example.com/busybox"),
        ({"command": ["true"]}, True, "command"),
        ({"env": []}, True, None),
        ({"stdin": False}, True, None),
    ],
)
def test_what_admission_did_to_a_container_is_noticed(change, lost, said):
    (container,) = ephemeral_plans(running(), Request(), "x7k2p")[0].containers
    stored = running(ephemeralContainers=[container.spec | change])
    text = changes(container, stored)
    assert loses_keeper(container, stored) == lost
    assert said in text if said else text is None


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("web", "pod/web"),
        ("pod", "pod/pod"),
        ("pod list", "pod/list"),
        ("sts a b", "statefulset/a statefulset/b"),
        ("Deployments.v1.apps/a svc/b a", "deployment/a service/b pod/a"),
        ("web web", "pod/web"),
    ],
)
def test_targets_are_spelt_as_in_kubectl(words, expected):
    assert " ".join(map(str, parse_references(words.split()))) == expected


@pytest.mark.parametrize("word", ["cronjob/a", "pod/../a", "a?b", "pod/", "Web"])
def test_what_is_no_target_is_refused(word):
    with pytest.raises(UsageError):
        parse_references([word])
