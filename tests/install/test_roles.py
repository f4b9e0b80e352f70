"""The Roles in rbac/, as the cluster's authorizer reads them."""

import os
import shutil

import pytest

from tests.install.programs import ROOT, bare_environment, do_the_main_job
from tests.support.cli import PROGRAM
from tests.support.cluster import rules_of


@pytest.mark.streams
def test_the_users_role_is_enough_for_the_main_job_and_for_files(pod, make_user, tmp_path):
    kubeconfig = make_user(*rules_of("user.yaml"))
    environment = bare_environment(tmp_path, kubeconfig, os.path.dirname(PROGRAM), kubectl=shutil.which("kubectl"))
    (tmp_path / "probe").write_text("there and back")
    done = do_the_main_job(pod, environment, "-q", "--push=probe:/tmp/", "--collect=/tmp/probe", "--collect-to=out")
    assert done.stderr == "complaint\n"
    assert (tmp_path / "out/debug/tmp/probe").read_text() == "there and back"


@pytest.mark.parametrize("name", ["user.yaml", "host-check.yaml"])
def test_a_role_applies_as_it_is_in_any_namespace(cluster, module_namespace, name):
    assert "created" in cluster.kubectl("apply", "-n", module_namespace, "-f", ROOT / "rbac" / name).stdout


def test_the_host_checks_role_only_reads_pods():
    for rule in rules_of("host-check.yaml"):
        assert rule["resources"] == ["pods"] and "get" in rule["verbs"] and set(rule["verbs"]) <= {"get", "list"}
