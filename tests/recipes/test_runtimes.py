"""`threads`, `heap` and `profile` on real runtimes, below a shell and under Pod Security `restricted`."""

import base64
import hashlib
import shutil
import signal
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import kubectl_safedebug
from kubectl_safedebug.documents.presets import find_recipe
from kubectl_safedebug.recipes.formats import Damaged
from kubectl_safedebug.recipes.saving import summarize
from tests.recipes import shop
from tests.recipes.pods import JAVA, hprof_records, server
from tests.support.cluster import images
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("without_yama")


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != "summary.md")


def in_tmp(pod):
    return pod.exec("/shared/busybox", "ls", "-A", "/tmp").stdout.split()


def test_a_jvms_threads_are_dumped_with_no_privilege_and_the_printed_text_does_the_same(recipe, java, cli):
    done = recipe(java, "threads")
    assert done.code == 0 and "Process: java (PID " in done.err and "(PID 1," not in done.err, done
    dump = done.folder / "threads.txt"
    assert '"order-worker"' in dump.read_text() and "Shop.awaitOrders" in dump.read_text()
    assert "order-worker" in done.out.splitlines()[2] and "Shop.awaitOrders" in done.out and str(dump) in done.err
    assert done.pod["files"][0]["sha256"] == hashlib.sha256(dump.read_bytes()).hexdigest()
    assert dump.stat().st_mode & 0o777 == 0o600
    context = java.ephemeral()[-1]["securityContext"]
    assert (context["runAsUser"], context["capabilities"]) == (10001, {"drop": ["ALL"]})
    assert not [name for name in in_tmp(java) if name.startswith(".attach")]

    (cli.folder / "mine.yaml").write_bytes(cli.run("--list-recipes", "--recipe", "threads", report=False).stdout)
    again = cli.run(*java.arguments, "--script", "mine.yaml", "--image", images.tools, "--collect-to", done.folder)
    assert (again.code, again.pod["steps"]) == (0, done.pod["steps"]), again
    assert names(done.folder) == ["threads.txt", "threads~2.txt"]
    java.assert_unharmed()


def test_a_heap_dump_is_whole_although_it_is_larger_than_the_disk_budget(recipe, java, tmp_path):
    done = recipe(java, "heap", "--max-disk", "1Mi")
    assert (done.code, names(done.folder)) == (0, ["heap.hprof"]), done
    data = (done.folder / "heap.hprof").read_bytes()
    records = hprof_records(data)
    assert len(data) > 1 << 20 and records[-1][0] == 0x2C and b"awaitOrders" in data
    assert "java.lang.String" in done.out and "Eclipse MAT" in done.err
    java.assert_unharmed()

    # As it comes from Java 22 and later.
    segments, rest = (b"".join(whole for tag, whole in records if (tag == 0x1C) is each) for each in (True, False))
    (path := tmp_path / "other.hprof").write_bytes(segments + data[:31] + rest)
    assert summarize("hprof", path) == done.out.rstrip() and path.read_bytes() == data
    for length in (20, 31, len(data) // 2, len(data) - 9, len(data) - 1):
        path.write_bytes(data[:length])
        with pytest.raises(Damaged):
            summarize("hprof", path)


def test_ctrl_c_ends_a_recording_early_and_the_jdk_reads_it(recipe, java, session_of, tmp_path):
    running = recipe(java, "profile", "--param", "seconds=600", start=True)
    processes = lambda: java.exec("/shared/busybox", "ps", "-o", "args").stdout.splitlines()  # noqa: E731
    wait_until(lambda: "sleep 600" in processes(), lambda: f"the recording in {running.so_far()}", 120)
    running.process.send_signal(signal.SIGINT)
    done = running.finish()
    assert (done.code, names(running.folder)) == (130, ["profile.jfr", "profile.svg"]), done
    data = (running.folder / "profile.jfr").read_bytes()
    with session_of(java, mounts=["shared:/shared:rw"]) as session:
        session.push(f"{running.folder / 'profile.jfr'}:/shared/")
    assert (
        "order-worker"
        in java.exec("/jre/bin/jfr", "print", "--events", "ThreadAllocationStatistics", "/shared/profile.jfr").stdout
    )
    assert not [name for name in in_tmp(java) if name.startswith("safedebug")]
    (tmp_path / "cut.jfr").write_bytes(data[:-1])
    with pytest.raises(Damaged):
        summarize("jfr", tmp_path / "cut.jfr")


def test_the_stacks_that_we_read_from_a_recording_are_those_that_the_jdk_reads(java, tmp_path):
    """Deriving a key keeps a second JVM busy in Java code."""
    busy = ["-J-XX:StartFlightRecording=settings=profile,filename=/shared/busy.jfr", "-J-Xmx32m"]
    busy += ["-J-Dkeystore.pkcs12.keyPbeIterationCount=2000000", "-genseckey", "-keyalg", "AES", "-keysize", "128"]
    java.exec("/jre/bin/keytool", *busy, "-keystore", "/shared/keys", "-storepass", "changeit")
    printed = java.exec(
        "/jre/bin/jfr", "print", "--events", "ExecutionSample", "--stack-depth", "64", "/shared/busy.jfr"
    )
    theirs = [each for each in printed.stdout.split("jdk.ExecutionSample")[1:] if "jdk.jfr." not in each]
    (tmp_path / "busy.jfr").write_bytes(
        base64.b64decode(java.exec("/shared/busybox", "base64", "/shared/busy.jfr").stdout)
    )
    title, commonest, *_ = summarize("jfr", tmp_path / "busy.jfr").splitlines()
    assert title.endswith(f" in {len(theirs)} samples:")
    assert f"stackTrace = [\n    {commonest.split()[-1]}(" in printed.stdout


@pytest.fixture(scope="module")
def burning(cluster, restricted_namespace):
    """Always busy, so that each sample finds it however late it is taken."""
    pod = shop.start(
        cluster, restricted_namespace, "gunicorn", resources={"limits": {"cpu": "300m"}, "requests": {"cpu": "5m"}}
    )
    shop.plant(pod, "/burn?3600")
    yield pod
    pod.delete()


@pytest.mark.wide
def test_cpython_gets_the_users_own_py_spy_or_the_way_to_install_it(recipe, burning, cli):
    own = Path(shutil.which("py-spy", path=Path(sys.executable).parent))
    done = recipe(burning, "profile", "--param", "seconds=2", image=images.busybox)
    assert done.code == 0 and f"{own} is pushed" in done.err and "price_basket" in done.out, done
    titles = ElementTree.parse(done.folder / "profile.svg").iter("{http://www.w3.org/2000/svg}title")
    assert any("price_basket" in title.text for title in titles)

    (cli.folder / "mine.yaml").write_text(
        """steps: [{run: my-spy, push-tools: {my-spy: "pip install --target '$FOLDER'"}}]"""
    )
    done = cli.run(*burning.arguments, "--script", "mine.yaml", "--image", images.busybox)
    assert done.error_code == "missing-tool" and f"pip install --target '{cli.config_home}/" in done.err, done
    assert "$" not in done.err


@pytest.mark.wide
def test_ctrl_c_leaves_a_whole_flame_graph(recipe, python):
    running = recipe(python, "profile", "--param", "seconds=600", start=True)

    def has_sampled():
        line = "for pid in $(/shared/busybox pidof py-spy); do /shared/busybox cat /proc/$pid/stat; done"
        return any(int(stat.split()[13]) + int(stat.split()[14]) > 10 for stat in in_shell(line).splitlines())

    def in_shell(line):
        return python.exec("/shared/busybox", "sh", "-c", line, check=False).stdout

    wait_until(has_sampled, lambda: f"py-spy in {running.so_far()}", 120)
    running.process.send_signal(signal.SIGINT)
    done = running.finish()
    assert done.code == 130 and done.out.startswith("It used"), done
    assert ElementTree.parse(running.folder / "profile.svg").getroot().tag.endswith("svg")


def test_the_api_returns_a_recipes_files(cluster, python, tmp_path):
    where = {"kubeconfig": cluster.kubeconfig, "namespace": python.namespace, "collect_to": tmp_path}
    result = kubectl_safedebug.recipe("threads", python.name, image=images.tools, **where)
    assert result.ok and [file.local for file in result.files] == [
        str(tmp_path / each) for each in ("threads.txt", "summary.md")
    ]
    assert "price_basket" in result.output and "price_basket (shop.py" in (tmp_path / "threads.txt").read_text()


@pytest.mark.parametrize("shell", ["dash", "bash"])
@pytest.mark.wide
def test_every_recipe_works_under_other_shells(session_of, java, python, shell, tmp_path):
    def run(pod, *recipes):
        env = {"PATH": f"/shells/{shell}:/bin", "LD_LIBRARY_PATH": "/shells"}
        settings = {"image": images.tools, "run_as": "target", "mounts": ["shared:/shells"], "env": env}
        with session_of(pod, collect_to=tmp_path / pod.name, **settings) as session:
            assert session.run("readlink /proc/$$/exe; :").stdout == f"/shells/{shell}/sh\n".encode()
            for name, params in recipes:
                said = bytearray()
                steps = session.script(find_recipe(name), params, output=lambda _, data, said=said: said.extend(data))
                assert steps and all(step.ok for step in steps), (steps, said)
                assert b"sh: " not in said, said
        return names(tmp_path / pod.name)

    briefly = {"seconds": 1}
    assert run(java, ("threads", {}), ("heap", {}), ("profile", briefly), ("memory", briefly)) == [
        "heap.hprof",
        "memory.txt",
        "profile.jfr",
        "profile.svg",
        "threads.txt",
    ]
    others = ("snapshot", {}), ("until-crash", briefly), ("reach", {"to": "http://127.0.0.1:8080"})
    assert {"profile.svg", "samples.csv", "sockets.txt", "threads.txt"} < set(
        run(python, ("threads", {}), ("profile", briefly), *others)
    )


def test_a_process_that_sigquit_would_end_gets_no_signal(recipe, cluster, namespace, shared_pod, python):
    done = recipe(shared_pod, "threads")
    assert done.code == 0 and "kernel's view. httpd (PID 1) is not" in done.out, done
    shared_pod.assert_unharmed()

    # With -Xrs the socket is there from the start, unless /tmp takes none.
    fragile = {"command": [JAVA[0], "-Xrs", *JAVA[1:]], "securityContext": {"readOnlyRootFilesystem": True}}
    pod = server(cluster, namespace, images.java, fragile)
    done = recipe(pod, "threads")
    assert done.code == 0 and "kernel's view" in done.out and "got no signal" in done.out, done
    pod.assert_unharmed()

    done = recipe(python, "threads", "--param", "pid=1")
    assert done.code == 0 and "kernel's view. busybox (PID 1) is not" in done.out, done


@pytest.mark.wide
def test_with_a_read_only_tmp_the_threads_come_from_the_log_and_a_heap_dump_says_why_not(recipe, cluster, namespace):
    pod = server(cluster, namespace, images.java, {"securityContext": {"readOnlyRootFilesystem": True}})
    for _ in range(2):
        done = recipe(pod, "threads", image=images.busybox)
        assert done.code == 0 and (done.folder / "threads.txt").read_text().count("Shop.awaitOrders") == 1, done
    done = recipe(pod, "heap")
    assert (done.error_code, names(done.folder)) == ("pause-unknown", []) and "/tmp is missing or read-only" in done.err
    done = recipe(pod, "heap", image=images.busybox)
    assert done.error_code == "missing-tool" and "lacks socat" in done.err, done
    pod.assert_unharmed()


@pytest.mark.wide
def test_a_profile_that_ctrl_c_cut_short_is_not_said_to_have_missed_the_cpu(recipe, burning):
    running = recipe(burning, "profile", "--param", "seconds=600", start=True)
    line = "cat /proc/[0-9]*/stat"

    def has_sampled():
        stats = burning.exec("sh", "-c", line, container=burning.ephemeral_names()[-1], check=False).stdout
        return any(sum(map(int, each.split()[13:15])) > 20 for each in stats.splitlines() if "(py-spy)" in each)

    running.wait_for("Budget")
    wait_until(has_sampled, lambda: f"py-spy in {running.so_far()}", 120)
    running.process.send_signal(signal.SIGINT)
    done = running.finish()
    assert done.code == 130 and "price_basket" in done.out and "The samples account for" not in done.out, done
