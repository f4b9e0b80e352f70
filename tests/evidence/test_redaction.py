"""What is kept of a command line, a message and a manifest: only what is known to be harmless."""

import copy
import os
import subprocess

import pytest
import yaml

from kubectl_safedebug.documents.presets import SHIPPED
from kubectl_safedebug.plan.harmless import harmless_command, harmless_message, redacted
from lab.settings import Lab

X = "<redacted>"
WHOLE = ["-jar", "/app/shop.jar", "-Xmx512m", "-XX:+UseG1GC", "-XX:MaxRAMPercentage=75.0", "--workers=4", "-v", "--"]
COMMANDS = [
    (["/bin/java", *WHOLE, "--config=/etc/shop.yaml"], None),
    (["db", "--password=hunter2", "--password", "hunter2", "4711"], f"db --password={X} --password {X} {X}"),
    (["db", "-phunter2", "-pc2VjcmV0==", "-Ddb.pass=a=b", "--dbPass=x"], f"db -p{X} -p{X} -Ddb.pass={X} --dbPass={X}"),
    (
        ["db", "PASS=x", "pg://me:x@db/a.json", "--port=x", "-XX:OnError=curl x"],
        f"db {X} {X} --port={X} -XX:OnError={X}",
    ),
    (["sh", "-c", "login x\n--y", "a --b", "--x9Tk", "-----BEGIN KEY", "-v\n"], f"sh -c {X} {X} {X} {X} -v{X}"),
    (["postgres: me db hunter2", "\x1b[2J.py"], f"postgres: {X} {X}"),
]


@pytest.mark.parametrize(
    ("words", "expected"),
    [*COMMANDS, (["PASS=x db"], X), (["db", "--password=$(PASS)", "$(PASS)x"], f"db --password=$(PASS) {X}")],
)
def test_a_command_keeps_its_program_and_the_names_of_its_options(words, expected):
    assert " ".join(harmless_command(words)) == (expected or " ".join(words))


@pytest.mark.equipped("/proc, and the awk of busybox")
@pytest.mark.parametrize("awk", ["awk", "busybox awk"])
def test_the_process_list_of_a_snapshot_follows_the_same_rules(awk, tmp_path):
    (tmp_path / "proc").mkdir()
    for pid, (words, _) in enumerate(COMMANDS, 1):
        (folder := tmp_path / f"proc/{pid}").mkdir()
        (folder / "status").write_text(f"Name:\tname\nPid:\t{pid}\nPPid:\t0\nUid:\t0\nState:\tS\nThreads:\t1\n")
        (folder / "cmdline").write_text("\0".join([*words, ""]))
    step = yaml.safe_load((SHIPPED / "snapshot.yaml").read_text())["steps"][0]["run"]
    line = f"target_pids() {{ pids=$(seq {len(COMMANDS)}); }}\n" + step.replace("/proc/", "proc/").replace("awk", awk)
    tools = {"PATH": f"{os.environ['PATH']}{os.pathsep}{Lab.from_environment().tools}"}
    _, *listed = subprocess.check_output(["sh", "-c", line], cwd=tmp_path, env=tools, text=True).splitlines()
    assert [row.split(None, 6)[6] for row in listed] == [" ".join(harmless_command(words)) for words, _ in COMMANDS]


@pytest.mark.parametrize(
    ("reason", "message", "expected"),
    [
        ("FailedScheduling", "0/3 nodes are available: 3 Insufficient memory.", None),
        ("Unhealthy", "Liveness probe failed: HTTP probe failed with statuscode: 503", None),
        ("Failed", 'Error: secret "db" not found', None),
        ("FailedMount", 'MountVolume.SetUp failed for volume "tls" : secret "tls" not found', None),
        ("Unhealthy", "Readiness probe failed: bad password hunter2\n", f"Readiness probe failed: {X}"),
        (
            "Unhealthy",
            'Startup probe failed: Get "http://10.0.0.1/?k=hunter2": dial tcp 10.0.0.1:80: connect: connection refused',
            f"Startup probe failed: {X}: dial tcp 10.0.0.1:80: {X}: connection refused",
        ),
        ("Unhealthy", 'Liveness probe failed: secret "hunter2" not found', f"Liveness probe failed: {X}: not found"),
        ("FailedMount", "mount failed: -o password=hunter2: Permission denied", f"{X}: Permission denied"),
        ("Error", "panic: hunter2", X),
        ("SomeOperatorsOwn", "hunter2", X),
    ],
)
def test_a_message_keeps_the_words_of_kubernetes_and_well_known_errors(reason, message, expected):
    assert harmless_message({"reason": reason, "message": message}) == (expected or message)


def manifest(secret):
    container = {
        "name": "app",
        "env": [
            {"name": "A", "value": secret},
            {"name": "B", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
        ],
        "args": [secret],
        "lifecycle": {"preStop": {"httpGet": {"path": f"/?{secret}", "httpHeaders": [{"name": "H", "value": secret}]}}},
        "resources": {"limits": {"memory": "64Mi"}},
        "ofALaterRelease": secret,
    }
    volumes = [
        {"name": "a", "csi": {"driver": "smb", "volumeAttributes": {"name": secret}}},
        {"name": "b", "flexVolume": {"driver": "smb", "options": {"user": secret}}},
        {"name": "c", "gitRepo": {"repository": secret}},
    ]
    annotations = {"name": secret, "labels": secret, "kubectl.kubernetes.io/default-container": "app"}
    return {
        "metadata": {"labels": {"app": "shop"}, "annotations": annotations},
        "spec": {"containers": [container], "volumes": volumes, "tolerations": [{"key": "k", "value": "v"}]},
        "status": {"ofALaterRelease": {"name": secret}, "laterSwitch": True, "message": secret},
    }


def test_a_manifest_keeps_its_shape_and_a_field_that_is_not_known_loses_its_value():
    given = manifest("hunter2")
    given["metadata"]["managedFields"] = [{"manager": "kubectl"}]
    before = copy.deepcopy(given)
    assert (redacted(given), given) == (manifest(X), before)
