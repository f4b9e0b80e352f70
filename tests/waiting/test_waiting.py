"""--when on a real cluster."""

import re
import signal
import time
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

import pytest

import kubectl_safedebug
from tests.support import faults
from tests.support.cluster import images, rule
from tests.support.pods import LivePod, pod_spec
from tests.support.waiting import PATIENCE, wait_until
from tests.waiting.apps import CONTAINER, FILL, is_ready, order


@pytest.fixture
def app(make_pod):
    return is_ready(make_pod(container=CONTAINER))


@pytest.fixture
def wait(cli):
    def start(*words, until="Waiting for", **keywords):
        running = cli.start("--collect-to=out", *words, **keywords)
        running.wait_for(until)
        return running

    return start


def test_a_recipe_runs_when_memory_passes_the_mark_and_leaves_a_page(wait, cli, app):
    running = wait(
        *app.arguments,
        "--when=mem > 30 %",
        "--when=threads>500",
        "--recipe=memory",
        "--param=seconds=1",
        "--image",
        images.tools,
    )
    assert running.so_far().out == ""
    order(app, FILL)
    done = running.finish()
    (trigger,) = done.pod["triggers"]
    assert done.code == 0 and trigger["condition"] == "memory>30%" and trigger["value"] > 0.3 * (128 << 20), done
    assert "files in memory" in done.out and [each["role"] for each in done.pod["containers"]].count("debug") == 1
    page = (cli.folder / "out/summary.md").read_text()
    assert trigger["time"] in page and "![samples.svg](samples.svg)" in page and done.out in page
    assert "--when 'mem > 30 %' --when 'threads>500' --recipe memory" in page
    assert ElementTree.parse(cli.folder / "out/samples.svg").findall("{*}polyline")
    rows = (cli.folder / "out/samples.csv").read_text().splitlines()
    assert int(rows[1].split(",")[2]) < 20 << 20 < int(rows[-1].split(",")[2])
    app.wait_all_ended()


CAUSES = {
    "cpu>50% for 1s": ("timeout 60 yes >/dev/null & true", lambda value: value > 0.15),
    "threads>20": ("for _ in $(seq 25); do sleep 99 & done", lambda value: value > 20),
    "files>8": ("exec 3<. 4<. 5<. 6<. 7<. 8<. 9<.", lambda value: value > 8),
    "unready": ("rm /tmp/ready", lambda value: value is None),
}


@pytest.mark.parametrize("condition", CAUSES)
def test_a_command_runs_when_the_condition_holds_and_not_before(wait, app, condition):
    cause, fits = CAUSES[condition]
    running = wait(*app.arguments, "--when", condition, "--", "sh", "-c", "echo ran; exit 7")
    time.sleep(1)
    assert "held" not in running.so_far().err
    order(app, cause)
    done = running.finish()
    assert (done.code, done.out) == (7, "ran\n") and fits(done.pod["triggers"][0]["value"]), done


def test_the_kernels_stacks_of_a_crowd_of_threads_count_as_memory(cli, cluster, make_pod):
    crowd = (
        "import threading as t, time; [t.Thread(target=time.sleep, args=[999]).start() for _ in range(600)]; print(1)"
    )
    command = ["python3", "-uc", crowd]
    pod = make_pod(container={"image": images.python, "command": command, "resources": CONTAINER["resources"]})
    wait_until(lambda: cluster.kubectl("logs", *pod.arguments).stdout, "the threads")
    done = cli.run(*pod.arguments, "--when=memory>1Mi", "--collect-to=out", "--", "grep", "RssAnon", "/proc/1/status")
    in_the_kernel = done.pod["triggers"][0]["value"] - int(done.out.split()[1]) * 1024
    assert 600 * 16384 < in_the_kernel < 600 * 40960, done


def test_only_a_new_line_counts_each_time_has_a_folder_and_a_cut_loses_nothing(wait, cli, app, proxy):
    (cli.folder / "s.yaml").write_text("steps: [{run: date, save: date.txt}]")
    running = wait(
        *app.arguments, "--when=log~pool exhausted", "--times=2", "--script=s.yaml", kubeconfig=proxy.kubeconfig
    )
    wait_until(lambda: any("follow=true" in each.target for each in proxy.seen), "the log to be followed")
    assert "held" not in running.so_far().err
    order(app, "echo pool exhausted")
    wait_until((cli.folder / "out/1/date.txt").exists, running.so_far)
    wait_until((cli.folder / "out/1/date.txt").read_text, running.so_far)
    time.sleep(1)
    proxy.cut_everything()
    order(app, "echo pool exhausted")
    done = running.finish()
    assert done.code == 0 and len(done.pod["triggers"]) == 2 and (cli.folder / "out/2/date.txt").exists(), done


@pytest.mark.streams
@pytest.mark.parametrize("image", ["busybox", "debian"])
def test_a_peak_that_comes_and_goes_during_an_outage_counts_with_its_true_time(wait, cli, app, proxy, image):
    words = "--when=memory>30Mi for 1s", "--image", getattr(images, image), "--", "echo", "ran"
    running = wait(*app.arguments, *words, kubeconfig=proxy.kubeconfig)
    proxy.cut_everything()
    execs = len(proxy.requests("exec"))
    wait_until(lambda: any(each.status == 101 for each in proxy.requests("exec")[execs:]), running.so_far)
    with proxy.outage():
        order(app, f"{FILL}; sleep {3 * PATIENCE}; rm /dev/shm/x; sleep 7; echo over")
        wait_until(lambda: b"over" in app.log(), "the peak to be over")
    done = running.finish()
    (trigger,) = done.pod["triggers"]
    assert (done.code, done.out) == (0, "ran\n") and trigger["value"] > 30 << 20 and "zombie" not in done.err, done
    assert (datetime.fromisoformat(trigger["noticed"]) - datetime.fromisoformat(trigger["time"])).seconds >= 7
    assert f"only at {trigger['noticed']}" in (cli.folder / "out/summary.md").read_text()
    app.wait_all_ended()


def be_unready(pod, seconds=0):
    order(pod, "rm /tmp/ready")
    pod.wait(lambda _: not pod.statuses()["app"]["ready"], "it to be unready")
    order(pod, f"sleep {seconds}; touch /tmp/ready")
    is_ready(pod)


@pytest.fixture
def pair(make_pod):
    containers = pod_spec(CONTAINER)["containers"] + pod_spec({"name": "other"})["containers"]
    return is_ready(make_pod(containers=containers))


@pytest.mark.parametrize("condition", ["unready for 1s", "unready"])
def test_a_target_that_was_unready_only_during_an_outage_counts(wait, pair, proxy, condition):
    words = "--when", condition, "--target=app", "--when-timeout=60s", "--", "echo", "ran"
    running = wait(*pair.arguments, *words, kubeconfig=proxy.kubeconfig)
    with proxy.outage():
        be_unready(pair, 3)
        over = time.time()
        # So that a fresh read, which shows nothing of it, comes before the first watch that works.
        proxy.inject(faults.drop, "watch", times=2)
    done = running.finish()
    assert (done.code, done.out, len(done.pod["triggers"])) == (0, "ran\n", 1), done
    assert datetime.fromisoformat(done.pod["triggers"][0]["time"]).timestamp() < over - 1


@pytest.mark.wide
def test_so_does_a_lone_container_where_the_server_has_forgotten_the_states(wait, app, proxy):
    running = wait(
        *app.arguments, "--when=unready", "--when-timeout=60s", "--", "echo", "ran", kubeconfig=proxy.kubeconfig
    )
    with proxy.outage():
        be_unready(app)
        proxy.inject(faults.answer(410), lambda each: each.query.get("resourceVersion", "0") != "0", times=9)
    done = running.finish()
    assert (done.code, done.out, len(done.pod["triggers"])) == (0, "ran\n", 1), done


@pytest.mark.wide
def test_an_outage_does_not_make_a_short_unreadiness_a_long_one(wait, app, proxy):
    lasting = 8 * PATIENCE
    words = f"--when=unready for {lasting}s", "--when=log~now", "--", "true"
    running = wait(*app.arguments, *words, kubeconfig=proxy.kubeconfig)
    order(app, "rm /tmp/ready")
    app.wait(lambda _: not app.statuses()["app"]["ready"], "it to be unready")
    time.sleep(0.5)
    with proxy.outage():
        order(app, "touch /tmp/ready")
        time.sleep(lasting + 1)
    watches = len(proxy.requests("watch"))
    wait_until(lambda: len(proxy.requests("watch")) > watches, running.so_far)
    order(app, "sleep 1; echo now")
    assert [each["condition"] for each in running.finish().pod["triggers"]] == ["log~now"]


@pytest.mark.wide
def test_being_ready_again_is_not_a_second_time(wait, app):
    running = wait(*app.arguments, "--when=unready", "--times=2", "--when-timeout=15s", "--", "echo", "ran")
    order(app, "rm /tmp/ready")
    wait_until(lambda: "ran" in running.so_far().out, running.so_far)
    order(app, "touch /tmp/ready")
    is_ready(app)
    assert running.process.poll() is None
    done = running.finish()
    assert (done.error_code, done.out) == ("never-happened", "ran\n"), done


@pytest.mark.every_case
@pytest.mark.parametrize("image", ["busybox", "debian"])
def test_a_wait_leaves_no_zombie_to_an_application_that_reaps_nothing(wait, make_pod, proxy, image):
    pod = make_pod(container={"command": ["tail", "-f", "/dev/null"]})
    words = "--when=threads>9", "--image", getattr(images, image), "--", "true"
    running = wait(*pod.arguments, *words, kubeconfig=proxy.kubeconfig)
    proxy.cut_everything()
    execs = len(proxy.requests("exec"))
    wait_until(lambda: any(each.status == 101 for each in proxy.requests("exec")[execs:]), running.so_far)
    running.process.send_signal(signal.SIGINT)
    done = running.finish()
    assert done.code == 130 and "zombie" not in done.err, done
    pod.wait_all_ended()
    assert "(zombie)" not in pod.exec("sh", "-c", "cat /proc/[0-9]*/status; true").stdout


def test_the_applications_own_growth_does_not_end_the_wait(wait, make_pod):
    app = is_ready(make_pod(container=CONTAINER | {"resources": {"limits": {"memory": "256Mi"}}}))
    running = wait(*app.arguments, "--when=log~now", "--", "echo", "ran")
    order(app, "dd if=/dev/zero bs=230M count=1 | { head -c 1; echo filled; sleep 999; } &")
    wait_until(lambda: b"filled" in app.log(), "the application to grow")
    time.sleep(2)
    order(app, "echo now")
    done = running.finish()
    assert (done.code, done.out) == (0, "ran\n"), done
    app.assert_unharmed()


@pytest.mark.wide
def test_a_flood_that_rotates_the_log_neither_grows_us_nor_hides_the_line(wait, make_pod):
    app = is_ready(make_pod(container=CONTAINER | {"resources": {}}))
    running = wait(*app.arguments, "--when=log~^the needle", "--", "echo", "ran")

    def peak():
        return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{running.process.pid}/status").read_text())[1]) << 10

    before = peak()
    order(app, "yes $(seq 300) | head -c 60000000; head -c 40000000 /dev/zero | tr '\\0' x; echo; touch /tmp/over")
    wait_until(lambda: not app.exec("test", "-e", "/tmp/over", check=False).returncode, "the flood's end")
    wait_until(lambda: len(app.log()) < 11 << 20, "the kubelet to rotate the log")
    assert peak() < before + (40 << 20) and "held" not in running.so_far().err
    order(app, "echo the needle")
    done = running.finish()
    assert (done.code, done.out) == (0, "ran\n"), done


@pytest.mark.wide
def test_credentials_that_expire_are_renewed(wait, cli, cluster, app):
    first, second = (cluster.create_user(app.namespace, [rule("*", "*")]) for _ in range(2))
    (token := cli.folder / "token").write_text(first)
    answer = '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "%s"}}'
    plugin = {"command": "sh", "args": ["-c", f"printf '{answer}' $(cat {token})"], "interactiveMode": "Never"}
    kubeconfig = cluster.write_kubeconfig(user={"exec": plugin | {"apiVersion": "client.authentication.k8s.io/v1"}})
    running = wait(*app.arguments, "--when=memory>30Mi", "--", "echo", "ran", kubeconfig=kubeconfig)
    token.write_text(second)
    review = {"spec": {"token": first}}
    user = cluster.create("/apis/authentication.k8s.io/v1/tokenreviews", review)["status"]["user"]["username"]
    cluster.delete(f"/api/v1/namespaces/{app.namespace}/serviceaccounts/{user.rpartition(':')[2]}")
    asks = ("--kubeconfig", cluster.write_kubeconfig(user={"token": first}), "get", "--raw=/api")
    wait_until(lambda: cluster.kubectl(*asks, check=False).returncode, "the first token to be refused")
    order(app, FILL)
    done = running.finish()
    assert (done.code, done.out) == (0, "ran\n"), done


def test_a_condition_that_holds_already_counts_once_and_then_time_runs_out(cli, app):
    words = "--when=threads>0", "--times=2", f"--when-timeout={12 * PATIENCE}s", "--collect-to=out"
    done = cli.run(*app.arguments, *words, "--", "echo", "ran")
    assert (done.code, done.error_code, done.out) == (124, "never-happened", "ran\n") and "1 of 2" in done.err, done
    assert (cli.folder / "out/samples.svg").exists()
    assert {"name": "SAFEDEBUG_TTL", "value": "3612"} in app.ephemeral()[0]["env"]


def test_each_time_has_the_files_of_its_own_work(wait, cli, app):
    words = "--when=log~now", "--times=3", "--collect=/tmp/count"
    running = wait(*app.arguments, *words, "--", "sh", "-c", "echo >>/tmp/count; echo ran $(wc -l </tmp/count)")
    for number in (1, 2, 3):
        # A line that comes before the wait goes on does not count, so it is repeated.
        wait_until(lambda: order(app, "echo now") or f"ran {number}" in running.so_far().out, "the work")  # noqa: B023
    done = running.finish()
    assert done.code == 0 and done.pod["uncollected"] == [], done
    assert [(cli.folder / f"out/{n}/debug/tmp/count").read_text() for n in (1, 2, 3)] == ["\n", "\n\n", "\n\n\n"]
    assert [each["remote"] for each in done.pod["files"]].count("/tmp/count") == 3


def test_pods_where_nothing_happened_have_not_failed_though_they_lack_the_works_files(wait, cli, app, make_pod):
    words = "calm", *app.arguments, "--when=threads>20", "--collect=/tmp/made"
    make_pod("calm", container=CONTAINER)
    running = wait(*words, "--", "touch", "/tmp/made", until=f"[{app.name}] Waiting for")
    order(app, CAUSES["threads>20"][0])
    done = running.finish()
    assert done.code == 0 and "2 pods: 1 only watched, 1 succeeded" in done.err and "Warning" not in done.err, done
    assert [path.parts[-4] for path in cli.folder.glob("out/**/made")] == [app.name]

    done = cli.run(*words[:-2], "--when=threads>99", "--when-timeout=3s", words[-1], "--", "true")
    *_, tally, error, _ = done.err.splitlines()
    assert done.code == 124 and tally.startswith("2 pods: 2 only watched"), done
    assert error == "Error: threads>99 did not hold within 3s."


def test_a_recipe_that_takes_no_target_can_wait_too(cli, app):
    words = "--when=threads>0", "--recipe=capture", "--param=seconds=1", "--image", images.tools
    done = cli.run(*app.arguments, *words, "--collect-to=out")
    assert done.code == 0 and (cli.folder / "out/capture.pcap").exists(), done
    assert [each.get("targetContainerName") for each in app.ephemeral()] == ["app", None]


def test_a_restart_is_noted_the_wait_goes_on_and_ctrl_c_saves_what_there_is(wait, cli, app):
    running = wait(*app.arguments, "--when=memory>90%", "--", "true")
    order(app, "echo last words; exit 3")
    wait_until(lambda: running.so_far().err.count("Waiting for") == 2, running.so_far)
    running.process.send_signal(signal.SIGINT)
    done = running.finish()
    assert done.code == 130 and "exit code 3" in done.pod["findings"][0]["message"], done
    assert len(done.pod["containers"]) == 2 and done.pod["application"]["restarts"] == 1
    assert "last words" in (cli.folder / "out/last.log").read_text()
    assert "exit code 3" in (cli.folder / "out/summary.md").read_text()
    app.wait_all_ended()


@pytest.mark.parametrize(("end", "times"), [("restart", 1), ("restart", 2), ("deletion", 1)])
def test_work_that_the_targets_end_cuts_short_is_no_success(wait, cli, app, end, times):
    line = "[ -e /dev/shm/again ] || { : >/dev/shm/again; echo begun; sleep 600; }; echo whole"
    running = wait(*app.arguments, "--when=threads>0", f"--times={times}", "--", "sh", "-c", line, until="begun")
    order(app, "exit 3") if end == "restart" else app.delete()
    done = running.finish()
    assert (done.code, done.out) == (125, "begun\n" + "whole\n" * (times - 1)), done
    assert done.error_code == {"restart": "target-restarted", "deletion": "pod-gone"}[end], done
    assert "cut short" in (cli.folder / "out/summary.md").read_text()


@pytest.mark.wide
@pytest.mark.timeout(400)
def test_a_target_that_keeps_crashing_does_not_get_ever_more_containers(cli, make_pod):
    pod = make_pod(container={"command": ["sh", "-c", "sleep 6; exit 1"]})
    done = cli.run(*pod.arguments, "--when=threads>99", "--", "true", seconds=380)
    assert done.error_code == "keeps-restarting" and len(pod.ephemeral()) <= 5, done


def test_what_can_never_hold_and_a_missing_tool_show_at_once(cli, pod):
    for condition, why in {"memory>85%": "no memory limit", "unready": "no readiness probe"}.items():
        done = cli.run(*pod.arguments, "--when", condition, "--", "true")
        assert done.error_code == "usage" and why in done.err and "memory>900Mi" in done.err, done
    pod.assert_untouched()
    done = cli.run(*pod.arguments, "--when=threads>99", "--recipe=reach", "--param=to=db:1", "--image", images.busybox)
    assert done.error_code == "missing-tool" and "Waiting for" not in done.err, done


def test_a_pod_that_a_rollout_brings_is_watched_and_the_top_page_says_which_differs(wait, cli, cluster, namespace):
    path, labels = f"/apis/apps/v1/namespaces/{namespace}/deployments", {"app": "shop"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(CONTAINER)}
    cluster.create(
        path,
        {
            "metadata": {"name": "shop"},
            "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": template},
        },
    )

    def pods():
        found = cluster.get(f"/api/v1/namespaces/{namespace}/pods")["items"]
        return {each["metadata"]["name"] for each in found if not each["metadata"].get("deletionTimestamp")}

    first = wait_until(lambda: len(names := pods()) == 2 and names, "two pods")
    running = wait(
        "deploy/shop", "-n", namespace, "--all", "-y", "--parallel=1", "--when=memory>30Mi", "--", "echo", "ran"
    )
    wait_until(lambda: running.so_far().err.count("Waiting for") == 2, running.so_far)
    LivePod(cluster, namespace, gone := min(first)).delete()
    (new,) = wait_until(lambda: pods() - first, "its successor")
    running.wait_for(f"[{new}] Waiting for")
    order(LivePod(cluster, namespace, new), FILL)
    done = running.finish()
    assert (done.code, done.out) == (0, f"[{new}] ran\n") and f"[{gone}] No longer watched" in done.err, done
    assert f"## Which differ\n\n- {new}: memory" in (cli.folder / "out/summary.md").read_text()


def test_the_last_ready_replica_is_not_paused(wait, cli, make_pod, namespace):
    one, other = (is_ready(make_pod(container=CONTAINER, metadata={"labels": {"app": "shop"}})) for _ in range(2))
    order(other, "rm /tmp/ready")
    other.wait(lambda _: not other.statuses()["app"]["ready"])
    (cli.folder / "s.yaml").write_text("steps: [{run: echo paused, pauses: 1s}]")
    running = wait("-n", namespace, "-l", "app=shop", "-y", "--when=log~now", "--script=s.yaml")
    wait_until(lambda: running.so_far().err.count("Waiting for") == 2, running.so_far)
    order(one, "while sleep 0.5; do echo now; done &")
    done = running.finish()
    assert done.code == 125 and "last ready replica" in done.err and done.out == "", done


def test_the_api_tells_of_each_trigger_and_a_terminal_shows_the_distance(cluster, cli, app, tmp_path):
    child = cli.terminal(*app.arguments, "--when=memory>90%", "--", "true")
    child.expect(r"memory [\d.]+ .iB, \w+, [\d.]+ MiB to go")
    child.sendintr()
    events = []
    where = {"kubeconfig": cluster.kubeconfig, "namespace": app.namespace, "collect_to": tmp_path / "api"}
    result = kubectl_safedebug.recipe(
        "threads", app.name, when="threads>0", image=images.tools, notify=events.append, **where
    )
    assert result.ok and "kernel's view" in result.output
    assert (
        [each.trigger for each in events if isinstance(each, kubectl_safedebug.Triggered)]
        == list(result.triggers)
        != []
    )
