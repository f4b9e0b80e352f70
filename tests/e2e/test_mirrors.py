"""--image-mirror, for a cluster that pulls only from a registry of its own."""

import json

import pytest

import kubectl_safedebug as safedebug
from kubectl_safedebug.plan.images import mirrored
from tests.support.cluster import images

NO_IMAGE = {"KUBECTL_SAFEDEBUG_IMAGE": None}


@pytest.mark.parametrize(
    ("image", "mirrors", "result"),
    [
        ("busybox:1.37.0", "m.test/hub", "m.test/hub/library/busybox:1.37.0"),
        ("nicolaka/netshoot:v0.14", "old.test m.test:5000/", "m.test:5000/nicolaka/netshoot:v0.14"),
        ("alpine", "m.test/hub", "alpine"),
        ("alpine", "alpine=m.test/base", "m.test/base"),
        ("alpine:3", "docker.io=m.test/hub", "m.test/hub/library/alpine:3"),
        ("alpine:3", "alpine=m.test/base docker.io=m.test/hub", "m.test/base:3"),
        ("quay.io/a/b:1", "quay.io/a=long.test quay.io=short.test docker.io=hub.test", "long.test/b:1"),
        ("quay.io/ab:1", "quay.io/a=m.test quay=m.test", "quay.io/ab:1"),
        ("busybox:1.37.0", "busybox:1.37.0=m.test/box:2 m.test/hub", "m.test/box:2"),
    ],
)
def test_which_mirror_an_image_comes_from(image, mirrors, result):
    assert mirrored(image, mirrors.split()) == result


@pytest.mark.parametrize("mirror", ["", "https://me:hunter2@m.test", "=m.test", "a=", "a=b=c", "m.test/Hub"])
def test_a_mirror_that_is_no_start_of_a_name_is_refused(offline_cli, mirror):
    done = offline_cli.run("web", f"--image-mirror={mirror}", "--", "true")
    assert done.error_code == "usage" and "[FROM=]TO" in done.err and "hunter2" not in done.err


def test_one_setting_reaches_recipes_sidecars_doctor_and_the_api(cli, cluster, shared_pod, monkeypatch):
    config = cli.config_home / "kubectl-safedebug/config.yaml"
    config.parent.mkdir(parents=True)
    config.write_text("defaults: {image-mirror: [m.test/hub, quay.io=m.test/quay]}")
    words = ("--recipe=capture", "--sidecar=s=quay.io/s", "--dry-run", "-ojson")
    (plan,) = json.loads(cli.run(*shared_pod.arguments, *words, env=NO_IMAGE).out)["pods"]
    assert [each["image"] for each in plan["containers"]] == ["m.test/quay/s", "m.test/hub/nicolaka/netshoot:v0.14"]
    table = cli.run("doctor", *shared_pod.arguments, env=NO_IMAGE).out
    assert "would use m.test/hub/library/busybox:1.37.0" in table and "m.test/hub/nicolaka/netshoot:v0.14" in table
    monkeypatch.setenv("KUBECTL_SAFEDEBUG_IMAGE_MIRROR", "quay.io=m.test/quay, m.test/hub")
    plan = safedebug.dry_run(shared_pod.name, namespace=shared_pod.namespace, kubeconfig=cluster.kubeconfig)
    assert plan.containers[0].spec["image"] == "m.test/hub/library/busybox:1.37.0"


def test_a_later_recipes_own_container_is_checked_with_the_mirrors_image(cli, shared_pod):
    (recipes := cli.config_home / "kubectl-safedebug/recipes").mkdir(parents=True)
    for name, user in (("first", 1000), ("second", 2000)):
        (recipes / f"{name}.yaml").write_text(f"options: {{run-as: {user}}}\nsteps: [{{run: id}}]")
    words = ("--recipe=first", "--recipe=second", "--image-mirror=m.test/hub", "--dry-run", "-ojson")
    (plan,) = json.loads(cli.run(*shared_pod.arguments, *words, env=NO_IMAGE).out)["pods"]
    assert [each["image"] for each in plan["containers"]] == ["m.test/hub/library/busybox:1.37.0"] * 2


def test_a_mirror_is_what_the_node_pulls(cli, pod):
    mirror = {"KUBECTL_SAFEDEBUG_IMAGE_MIRROR": f"busybox:1.37.0={images.busybox}"}
    done = cli.run(*pod.arguments, "--recipe=snapshot", env=NO_IMAGE | mirror)
    assert done.code == 0 and {each["image"] for each in pod.ephemeral()} == {images.busybox}, done
