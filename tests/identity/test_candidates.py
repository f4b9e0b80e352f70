"""Pod in, identity out. The statuses are shaped as containerd 2 and CRI-O write them."""

import pytest

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.launch.admission import openshift_findings
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.identity.scout import read_report, scouted
from kubectl_safedebug.plan.identity.user import User, runs_as, started_as
from kubectl_safedebug.plan.plans import ephemeral_plans
from kubectl_safedebug.plan.status.target_view import TargetView, target_locator, unset_root_warning, why_unreadable
from kubectl_safedebug.plan.target import choose_target

PTRACE, SPARE = "auto: root with SYS_PTRACE", "auto: uid 65532, no capabilities"
NON_ROOT = {"runAsNonRoot": True}
READS = Request(collect=["target:/etc"])
DROP_ALL = {"capabilities": {"drop": ["ALL"]}}
KNOWN = {"runAsUser": 7, "runAsGroup": 8}
OPENSHIFT = {"openshift.io/scc": "restricted-v2"}


def pod_of(context=None, *, started=None, first=(), annotations=None, app=None, **spec):
    containers = [*first, {"name": "app", "image": "app", "securityContext": context or {}, **(app or {})}]
    statuses = [
        {"name": each["name"], "state": {"running": {}}, "imageID": "1", "containerID": "c://1"} for each in containers
    ]
    if started:
        statuses[-1]["user"] = {"linux": {"uid": started[0], "gid": started[1]}}
    return Pod(
        {
            "metadata": {"name": "web", "annotations": annotations},
            "spec": {"containers": containers, **spec},
            "status": {"phase": "Running", "containerStatuses": statuses},
        }
    )


def plans(pod, request=None, **more):
    return ephemeral_plans(pod, request or Request(), "x7k2p", **more)


def context_of(plan):
    return plan.containers[-1].spec["securityContext"]


@pytest.mark.parametrize(
    ("pod", "started", "now"),
    [
        (pod_of(), User(), User()),
        (pod_of(started=(999, 999)), User(999, 999), User(999, 999)),
        (pod_of(started=(0, 0)), User(0, 0), User()),
        (pod_of(DROP_ALL, started=(0, 0)), User(0, 0), User(0, 0)),
        (pod_of({"capabilities": {"drop": ["all"], "add": ["CAP_SETUID"]}}, started=(0, 0)), User(0, 0), User()),
        (pod_of({"runAsUser": 7}, securityContext={"runAsUser": 1, "runAsGroup": 2}), User(7, 2), User(7, 2)),
    ],
)
def test_root_at_the_start_says_nothing_of_now_unless_it_cannot_be_dropped(pod, started, now):
    assert (started_as(pod, "app"), runs_as(pod, "app")) == (started, now)


@pytest.mark.parametrize(
    ("pod", "request_", "first", "with_scout"),
    [
        (pod_of(started=(0, 0)), Request(), PTRACE, False),
        (pod_of(started=(7, 8)), Request(), "auto: uid 7, gid 8, no capabilities", False),
        (pod_of(started=(7, 8)), READS, PTRACE, False),
        (pod_of(DROP_ALL, started=(7, 8)), READS, "auto: uid 7, gid 8, no capabilities", False),
        (pod_of(KNOWN), READS, "auto: uid 7, gid 8, no capabilities", False),
        (pod_of(KNOWN, app={"ports": [{"containerPort": 53}]}), READS, PTRACE, False),
        (pod_of(KNOWN | {"capabilities": {"add": ["NET_BIND_SERVICE"]}}), Request(), PTRACE, False),
        (pod_of(hostPID=True), Request(), "auto: root, nothing added", False),
        (pod_of(hostPID=True), READS, "auto: root, nothing added", True),
        (pod_of(securityContext=NON_ROOT), Request(), SPARE, True),
        (pod_of(securityContext=NON_ROOT), Request(no_target=True), SPARE, False),
        (pod_of(securityContext=NON_ROOT), Request(direct=True), SPARE, False),
        (pod_of(started=(0, 0)), Request(run_as="target"), SPARE, True),
        (pod_of(KNOWN), Request(run_as="target", profile="general"), "general, as uid 7, gid 8", False),
        (pod_of(), Request(run_as="5"), "auto: uid 5, no capabilities", False),
    ],
)
def test_the_first_choice_and_whether_it_takes_a_scout(pod, request_, first, with_scout):
    plan = plans(pod, request_)[0]
    assert (plan.profile, plan.scout is not None) == (first, with_scout)


def test_a_scout_has_none_of_the_privilege_volumes_or_variables_of_the_run():
    pod = pod_of(volumes=[{"name": "data"}])
    request = Request(profile="sysadmin", run_as="target", mounts=["data:/mnt"], env={"TOKEN": "x"}, container="mine")
    scout = plans(pod, request)[0].scout
    assert {"securityContext", "volumeMounts"}.isdisjoint(scout.spec) and "TOKEN" not in str(scout.spec)
    assert (scout.name, scout.marks.role, scout.spec["targetContainerName"]) == ("scout-x7k2p", "scout", "app")


@pytest.mark.parametrize(
    ("found", "change", "expected"),
    [
        ("found 7:8:400", {}, User(7, 8, ("NET_BIND_SERVICE",))),
        ("found 7:8:0", {"containerID": "c://2"}, User(7, 8, ())),
        ("found 7:8:0", {"imageID": "2"}, None),
        ("found -", {}, User()),
        ("found -", {"containerID": "c://2"}, None),
    ],
)
def test_what_was_found_holds_while_the_image_is_the_same(found, change, expected):
    pod = pod_of()
    pod.spec["ephemeralContainers"] = plans(pod, found=found)[0].specs
    pod.status["containerStatuses"][0] |= change
    assert scouted(pod, "app") == expected


@pytest.mark.parametrize(
    "text", ["", "safedebug: lease", "found 1:2", "found -1:2:0", "found \u0661:2:0", "found 1:2:0; id"]
)
def test_other_words_are_no_report(text):
    assert read_report(text) is None


@pytest.mark.parametrize(
    ("found", "able"),
    [
        ("found 7:8:0", ["auto: uid 7, gid 8, no capabilities"]),
        ("found 7:8:400", []),
        ("found 0:0:a80425fb", ["auto: root, nothing added", "auto: root with 14 capabilities"]),
    ],
)
def test_those_that_could_not_read_what_the_scout_saw_are_marked(found, able):
    offered = [each.profile for each in plans(pod_of(), READS, found=found) if not each.obstacle]
    assert [each for each in dict.fromkeys(offered) if "SYS_PTRACE" not in each] == able


def test_a_uid_alone_gets_a_group_if_need_be():
    assert [context_of(each).get("runAsGroup") for each in plans(pod_of(), Request(run_as="5"))] == [None, None, 5]


def test_run_as_target_never_guesses():
    with pytest.raises(SafedebugError) as raised:
        plans(pod_of(), Request(run_as="target"), found="found -")
    assert raised.value.code == "no-identity"


def test_on_openshift_we_are_the_container_s_own_user_and_more_is_warned_of():
    pod = pod_of(DROP_ALL | {"runAsUser": 1000680000, "runAsNonRoot": True}, annotations=OPENSHIFT)
    for request in (Request(), READS, Request(no_target=True), Request(run_as="target")):
        offered = plans(pod, request)
        assert {(context_of(each)["runAsUser"], each.scout) for each in offered} == {(1000680000, None)}
        assert openshift_findings(pod, offered[0]) == []
    (finding,) = openshift_findings(pod, plans(pod, Request(profile="sysadmin"))[0])
    assert "unable to exec" in finding.message


@pytest.mark.parametrize(
    "custom",
    [
        {"runAsUser": 0},
        {"runAsUser": 5, "runAsGroup": 6},
        {"privileged": True},
        {"runAsNonRoot": True},
        {"runAsNonRoot": False, "runAsUser": None},
        {"capabilities": {"add": ["SYS_ADMIN"]}},
        {"capabilities": {"add": ["NET_RAW"]}},
    ],
)
@pytest.mark.parametrize("pod", [pod_of(), pod_of(KNOWN), pod_of(securityContext=KNOWN | {"runAsNonRoot": True})])
def test_no_candidate_clashes_with_custom(pod, custom):
    offered = [context_of(each) for each in plans(pod, Request(custom={"securityContext": custom}))]
    for context in offered:
        added, dropped = (context.get("capabilities", {}).get(key, []) for key in ("add", "drop"))
        assert not (context["runAsNonRoot"] and context["runAsUser"] == 0)
        assert not ((context.get("privileged") or "SYS_ADMIN" in added) and "allowPrivilegeEscalation" in context)
        assert set(added).isdisjoint(dropped)
    wants_root = not (custom.get("runAsUser") or custom.get("runAsNonRoot"))
    assert (offered[0]["runAsUser"] == 0) == wants_root


@pytest.mark.parametrize(
    ("first", "annotation", "expected"),
    [
        ({"name": "istio-proxy"}, None, "app"),
        ({"name": "linkerd-proxy"}, None, "app"),
        ({"name": "envoy", "securityContext": {"runAsUser": 1337}}, None, "app"),
        ({"name": "envoy"}, None, "envoy"),
        ({"name": "shop", "securityContext": {"runAsUser": 1337}}, None, "shop"),
        ({"name": "istio-proxy"}, "istio-proxy", "istio-proxy"),
    ],
)
def test_the_default_target_is_no_mesh_proxy(first, annotation, expected):
    pod = pod_of(first=[first], annotations={"kubectl.kubernetes.io/default-container": annotation})
    target = choose_target(pod, Request())
    assert (target.name, bool(target.passed_over)) == (expected, expected == "app")


def test_a_gateway_is_its_proxy_and_a_native_sidecar_counts_as_one():
    gateway = pod_of({"runAsUser": 1337, "runAsGroup": 1337}, app={"name": "istio-proxy"})
    assert (plans(gateway)[0].target, plans(gateway)[0].warnings) == ("istio-proxy", ())
    meshed = pod_of(initContainers=[{"name": "istio-proxy", "restartPolicy": "Always"}])
    assert "bypasses the mesh" in plans(meshed, Request(run_as="1337"))[0].warnings[0]


@pytest.mark.parametrize(
    ("hello", "reason", "fix"),
    [
        ("9 1 7 8 - 2 0 0 0 a80425fb", "it runs as uid 7, gid 8.", "--run-as 7:8"),
        ("9 1 7 8 - 2", "it runs as uid 7, gid 8.", "--run-as 7:8"),
        ("9 1 7 8 - 2 400 7 8 0", "holds NET_BIND_SERVICE", "SYS_PTRACE"),
        ("9 1 0 0 - 2 a80435fb 0 0 a80425fb", "it holds NET_ADMIN, which we lack", "SYS_PTRACE"),
        ("9 1 7 8 - 2 0 7 8 0", "though we are its user", "SYS_PTRACE"),
    ],
)
def test_an_unreadable_target_gets_its_true_reason(hello, reason, fix):
    said = why_unreadable(TargetView.parse(hello.split()), pod_of(), "debug", "app")
    assert reason in said[0] and fix in said[1]


@pytest.mark.parametrize(
    ("line", "warned"),
    [
        ("cat $TARGET_ROOT/etc/x", True),
        ('cd "${TARGET_ROOT}"', True),
        ("cat ${TARGET_ROOT:?}/etc/x", False),
        ('[ "$TARGET_ROOT" ] && ls $TARGET_ROOT', False),
        ("echo $TARGET_ROOTS", False),
    ],
)
def test_a_command_that_counts_on_an_unset_target_root_is_warned_of(line, warned):
    assert bool(unset_root_warning(TargetView(), "debug", ["sh", "-c", line])) == warned
    assert unset_root_warning(TargetView(readable_pid=1), "debug", [line]) is None


def test_a_target_that_really_is_the_pause_image_is_looked_for_as_such():
    assert target_locator(pod_of(app={"image": "lab.test/pause:3.1"}), "app") == "pause"
    assert target_locator(pod_of(), "app") == "1"
