"""What a recipe makes a runtime do never kills it, and what a recipe writes holds no secret and no markup."""

import re
import signal
from sysconfig import get_config_var
from xml.etree import ElementTree

import pytest

from lab.images import JAVAS
from tests.recipes import shop
from tests.recipes.pods import JAVA, below_a_shell, hprof_records, limits, python_app, server
from tests.support.cluster import images
from tests.support.pods import RESTRICTED
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("without_yama")

USER = {"runAsUser": 10001, "runAsGroup": 10001}


@pytest.mark.long
def test_a_jvm_that_a_collection_would_kill_gets_none(recipe, cluster, namespace):
    """Many Integers live in the young generation, and a collection would copy them to untouched memory."""
    heap = ["-Xms400m", "-Xmx400m", "-Xmn200m", "-XX:+UseSerialGC", "-XX:AutoBoxCacheMax=1500000", "-Xlog:gc"]
    app = {"command": [JAVA[0], *heap, *JAVA[2:]], "resources": limits("80Mi")}
    pod = server(cluster, namespace, images.java, app, securityContext=USER)
    done = recipe(pod, "heap")
    assert done.code == 0 and "include garbage" in done.err and "java.lang.Integer" in done.out, done
    assert hprof_records((done.folder / "heap.hprof").read_bytes())[-1][0] == 0x2C
    done = recipe(pod, "profile")
    assert done.code == 0 and int(re.search(r"Recorder may take (\d+) MiB", done.out)[1]) > 64 + 24, done
    assert not (done.folder / "profile.jfr").exists()
    assert b"Pause" not in pod.log()
    pod.assert_unharmed()


@pytest.mark.wide
def test_a_jvm_that_can_start_no_thread_is_not_attached_to(recipe, cluster, namespace):
    """The limit counts all of a user's processes on the node, so this one has a user to itself."""
    command = ["/shared/busybox", "sh", "-c", 'ulimit -u 60; exec "$@"', "sh", *JAVA]
    pod = below_a_shell(
        cluster, namespace, images.java, command, securityContext=RESTRICTED | {"runAsUser": 23456, "runAsGroup": 23456}
    )
    crowd = "for _ in $(/shared/busybox seq 60); do /shared/busybox sleep 999 >/dev/null 2>&1 & done"
    pod.exec("/shared/busybox", "sh", "-c", crowd)
    done = recipe(pod, "threads")
    assert done.code == 0 and "Shop.awaitOrders" in done.out and "ulimit -u" in done.err, done
    done = recipe(pod, "heap", "--force")
    assert done.code != 0 and "ulimit -u" in done.err and not any(done.folder.iterdir()), done
    done = recipe(pod, "profile", "--force", "--param=seconds=1")
    assert done.code == 0 and "kernel's view" in done.out and "ulimit -u" in done.out, done
    pod.assert_unharmed()


def test_a_recording_holds_no_secret_even_beside_the_applications_own(recipe, cluster, namespace, session_of):
    command = [JAVA[0], "-XX:StartFlightRecording=settings=profile", "-Dkey=hunter2", *JAVA[1:], "hunter2"]
    variables = [{"name": "PASSWORD", "value": "hunter2"}]
    pod = below_a_shell(cluster, namespace, images.java, command, env=variables, resources=limits("384Mi"))
    done = recipe(pod, "profile", "--param", "seconds=2")
    assert done.code == 0 and b"hunter2" not in (done.folder / "profile.jfr").read_bytes(), done
    with session_of(pod, run_as="target", mounts=["shared:/shared:rw"]) as session:
        session.push(f"{done.folder / 'profile.jfr'}:/shared/")
    events = set(re.findall(r"^jdk\.(\w+)", pod.exec("/jre/bin/jfr", "print", "/shared/profile.jfr").stdout, re.M))
    assert "CPULoad" in events and not any(re.search("Initial|Flag|Process|Information", each) for each in events)


@pytest.mark.parametrize(("name", "file"), [("threads", "threads.txt"), ("profile", "profile.svg")])
def test_pythons_names_stay_text_and_its_arguments_are_left_out(recipe, odd_names, name, file):
    done = recipe(odd_names, name, *(["--param", "seconds=2"] if name == "profile" else []))
    assert done.code == 0 and r"<b>&\x1b[2J\x07 (<string>" in done.out and "\x1b" not in done.out + done.err, done
    assert "hunter2" not in done.out + done.err + (done.folder / file).read_text()
    if name == "profile":
        assert any((each.text or "").startswith("<b>&") for each in ElementTree.parse(done.folder / file).iter())


@pytest.fixture(scope="module")
def odd_names(cluster, module_namespace):
    return python_app(
        cluster, module_namespace, "odd_names.py", b"ready", {"args": ["--password=hunter2"]}, securityContext=USER
    )


@pytest.mark.wide
@pytest.mark.skipif(11 not in JAVAS, reason="LAB_ALL_JAVAS is not set")
def test_java_11_with_no_librt_gets_no_recording_whose_sampler_would_spin_for_ever(recipe, cluster, namespace):
    hidden = {"name": "nothing", "mountPath": f"/lib/{get_config_var('MULTIARCH')}/librt.so.1"}
    app = shop.SERVICES["Java 11"].container | {"volumeMounts": [hidden]}
    pod = server(cluster, namespace, None, app, volumes=[{"name": "nothing", "hostPath": {"path": "/dev/null"}}])
    shop.plant(pod, "/burn?600")
    done = recipe(pod, "profile", "--param=seconds=2")
    assert done.code == 0 and "lacks librt" in done.out and "Shop.repriceAll" in done.out, done
    assert "JFR" not in (recipe(pod, "threads").folder / "threads.txt").read_text()


@pytest.mark.parametrize(
    ("words", "slow_tool", "cut"),
    [
        (["snapshot"], "tr", signal.SIGINT),
        (["snapshot"], "tr", signal.SIGTERM),
        (["snapshot"], "sed", signal.SIGTERM),
        (["reach", "--param=to=http://127.0.0.1:1/"], "sed", signal.SIGTERM),
    ],
    ids=["awk on Ctrl-C", "awk", "a subshell", "a pipeline"],
)
def test_a_recipe_that_is_cut_leaves_the_application_no_zombie(recipe, cli, make_pod, words, slow_tool, cut):
    reaping_nothing = make_pod(container={"image": images.busybox, "command": ["tail", "-f", "/dev/null"]})
    (slow := cli.folder / slow_tool).write_text("#!/bin/sh\nexec usleep 600000000\n")
    slow.chmod(0o755)
    running = recipe(reaping_nothing, *words, f"--push={slow}:/tmp/slow/", "--env=PATH=/tmp/slow:/bin", start=True)
    wait_until(lambda: "usleep" in reaping_nothing.ps().split(), running.so_far)
    running.process.send_signal(cut)
    done = running.finish()
    reaping_nothing.wait_all_ended()
    assert done.code == 128 + cut and "zombie" not in done.err and "Z" not in reaping_nothing.ps().split(), done
