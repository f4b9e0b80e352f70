"""A pause is weighed against the probes, taken by one pod at a time, and ended in the pod if the client cannot."""

import asyncio
import json
import threading
import time

import pytest

from kubectl_safedebug.documents.presets import SHIPPED
from kubectl_safedebug.model.needs import StepNeeds
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.plan.limits import least_pause, pause_limit, pause_risk, probes_of
from tests.recipes.pods import JAVA, hprof_records, limits, server
from tests.support import faults
from tests.support.cluster import images
from tests.support.waiting import wait_until


def pod_with(started=True, **probes):
    status = {"containerStatuses": [{"name": "app", "started": started}]}
    return Pod({"spec": {"containers": [{"name": "app", **probes}]}, "status": status})


TIGHT = {"periodSeconds": 2, "failureThreshold": 2, "timeoutSeconds": 1}
BOTH = pod_with(livenessProbe={"periodSeconds": 10}, readinessProbe=TIGHT)


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        (pod_with(), []),
        (BOTH, [("readiness", 3), ("liveness", 21)]),
        (pod_with(startupProbe=TIGHT), []),
        (pod_with(started=False, startupProbe=TIGHT), [("startup", 3)]),
    ],
)
def test_a_probe_can_fail_once_its_last_allowed_try_has_timed_out(pod, expected):
    assert probes_of(pod, "app") == expected


@pytest.mark.parametrize(
    ("seconds", "forced", "endangered", "limit"),
    [
        (1, False, [], 2),
        (1, True, [], 14),
        (5, False, ["readiness"], 14),
        (15, True, ["liveness", "readiness"], 120),
        (100, True, ["liveness", "readiness"], 400),
    ],
)
def test_only_a_probe_whose_risk_was_accepted_goes_unguarded(seconds, forced, endangered, limit):
    risk = pause_risk(BOTH, "app", seconds)
    assert [kind for kind in ("liveness", "readiness") if risk and kind in risk.message] == endangered
    assert pause_limit(BOTH, "app", seconds, forced=forced) == limit


@pytest.mark.parametrize(
    ("steps", "expected"),
    [([], 0), ([("", 2), ("", 1)], 2), ([("jvm", 2)], 2), ([("jvm", 2), ("python", 0)], 0), ([("", 1), ("jvm", 0)], 1)],
)
def test_before_the_write_only_a_pause_that_is_certain_counts(steps, expected):
    assert least_pause([StepNeeds(runtime=runtime, pause=pause) for runtime, pause in steps]) == expected


def test_a_pause_that_could_fail_a_probe_is_refused_before_the_write(cli, make_pod):
    pod = make_pod(container={"readinessProbe": {"tcpSocket": {"port": 8080}, **TIGHT}})
    (cli.folder / "s.yaml").write_text("steps: [{run: echo paused, pauses: 5s}]")
    done = cli.run(*pod.arguments, "--script", "s.yaml")
    assert done.error_code == "needs-consent" and "readiness probe can fail after 3s" in done.err, done
    pod.assert_untouched()
    done = cli.run(*pod.arguments, "--script", "s.yaml", "--force")
    assert (done.code, done.out, done.err.count("readiness probe")) == (0, "paused\n", 1), done


def test_replicas_are_paused_one_at_a_time(cli, make_pod, namespace):
    for pod in [make_pod(metadata={"labels": {"app": "shop"}}, wait=False) for _ in range(3)]:
        pod.wait_running()
    (cli.folder / "s.yaml").write_text("steps: [{run: echo stopped; sleep 1; echo running, pauses: 1s}]")
    done = cli.run("-n", namespace, "-l", "app=shop", "-y", "--script", "s.yaml")
    assert [line.split()[1] for line in done.out.splitlines()] == ["stopped", "running"] * 3, done


@pytest.fixture(scope="module")
def probed(cluster, module_namespace):
    """Its probe can fail after 19s, so a pause is aborted after 13. It is root, as many are."""
    probe = {"httpGet": {"port": 8080}, "periodSeconds": 2, "failureThreshold": 10, "timeoutSeconds": 1}
    # Two million Integers, which make a dump of 70 MB.
    command = [JAVA[0], "-Xms160m", "-Xmx160m", "-Xmn80m", "-XX:AutoBoxCacheMax=2000000", *JAVA[2:]]
    app = {"command": command, "readinessProbe": probe, "resources": limits("384Mi")}
    return server(cluster, module_namespace, images.java, app, securityContext={"runAsUser": 0, "runAsGroup": 0})


def is_the_dump(exchange):
    return exchange.kind == "exec" and "GC.heap_dump" in exchange.target


@pytest.mark.wide
def test_a_dump_that_is_far_larger_than_the_disk_budget_streams_out(recipe, probed):
    done = recipe(probed, "heap", "--max-disk", "2Mi", "--max-cpu", "20m", "--force")
    data = (done.folder / "heap.hprof").read_bytes()
    assert done.code == 0 and len(data) > 50 << 20 and hprof_records(data)[-1][0] == 0x2C, done
    assert "java.lang.Integer" in done.out.splitlines()[1]
    probed.assert_unharmed()


@pytest.mark.long
def test_a_dump_that_turns_out_slow_is_aborted_before_the_probe_fails(cli, probed, proxy):
    aborted = threading.Event()

    async def slowly(data):
        await asyncio.sleep(0 if aborted.is_set() else len(data) / 200_000)
        return data

    proxy.inject(lambda exchange: exchange.forward(slowly), is_the_dump)
    # With an estimate that is far too low, so that it starts however busy this machine is.
    dump = {"run": (SHIPPED / "runtimes/jvm/heap.sh").read_text(), "save": "heap.hprof", "format": "hprof"}
    steps = [dump | {"runtime": "jvm", "pause-bytes": "jvm_attach && echo 1"}]
    script = {"options": {"run-as": "target"}, "include": ["target", "jvm"], "steps": steps}
    (cli.folder / "s.json").write_text(json.dumps(script))
    words = ("--script", "s.json", "--image", images.tools, "--collect-to", "out")
    running = cli.start(*probed.arguments, *words, kubeconfig=proxy.kubeconfig)
    wait_until(lambda: any(path.stat().st_size for path in cli.folder.glob("out/*")), running.so_far, 120)
    # The first bytes may come before the pause, which is over 13s later. The JVM answers only once it runs again.
    time.sleep(14)
    assert probed.cluster.request("GET", f"{probed.path}:8080/proxy/").status == 204
    aborted.set()
    done = running.finish()
    assert done.error_code == "pause-aborted" and not any(cli.folder.glob("out/*")), done
    probed.assert_unharmed()


def test_over_a_slow_connection_a_heap_dump_needs_force(recipe, probed, proxy):
    proxy.inject(faults.throttle(2_000_000), "exec", times=100)
    done = recipe(probed, "heap", kubeconfig=proxy.kubeconfig)
    assert done.error_code == "needs-consent" and "readiness probe can fail after 19s" in done.err, done
    assert "zombie" not in done.err and "--recipe memory" in done.err and "--copy-to" in done.err
    assert not any(map(is_the_dump, proxy.seen)) and not any(done.folder.iterdir())


@pytest.mark.wide
def test_a_stream_that_stalls_is_aborted_in_the_pod_and_its_part_is_not_kept(cli, shared_pod, proxy):
    """Nothing of the client's gets through, as if it had died."""
    script = "steps: [{run: 'echo JAVA; touch /tmp/began; yes', save: a.hprof, format: hprof, pause-bytes: echo 1}]"
    (cli.folder / "s.yaml").write_text(script)
    frozen = threading.Event()
    proxy.inject(faults.freeze_when(frozen), lambda exchange: exchange.kind == "exec" and "began" in exchange.target)
    running = cli.start(*shared_pod.arguments, "--script", "s.yaml", "--collect-to", "out", kubeconfig=proxy.kubeconfig)
    writes = lambda: "yes" in shared_pod.exec("ps", "-o", "comm").stdout.split()  # noqa: E731
    wait_until(lambda: any(path.stat().st_size for path in cli.folder.glob("out/*.part")), running.so_far)
    frozen.set()
    assert writes()
    wait_until(lambda: not writes(), "the watchdog", 40)
    proxy.cut_everything()
    done = running.finish()
    assert done.code == 125 and "were not kept" in done.err and not any((cli.folder / "out").iterdir()), done
