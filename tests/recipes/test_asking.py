"""Each runtime has a way to be killed by the asking, and a way to be shut to it."""

import gzip
import json
import re
import signal
import time

import pytest

import kubectl_safedebug
from kubectl_safedebug.base.process import load_program
from tests.recipes import shop
from tests.recipes.pods import JAVA, below_a_shell, limits, logged, server
from tests.support.cluster import images
from tests.support.pods import RESTRICTED, LivePod
from tests.support.waiting import PATIENCE, wait_until

pytestmark = pytest.mark.usefixtures("without_yama")
NODE = "/usr/local/bin/node"
INSPECTOR = f":{9229:04X} 00000000:0000 0A"


@pytest.fixture(scope="module")
def node(cluster, restricted_namespace):
    """Below a launcher of its own kind, as with npm."""
    launcher = "require('child_process').spawn(process.execPath, ['/app/shop.js'], {stdio: 'inherit'})"
    return below_a_shell(cluster, restricted_namespace, images.node, [NODE, "-e", launcher], resources=limits("512Mi"))


def inspector_is_open(pod):
    return INSPECTOR in pod.exec("/shared/busybox", "cat", "/proc/net/tcp").stdout


def test_node_below_its_launcher_gives_a_whole_snapshot_and_its_inspector_is_closed(recipe, node):
    done = recipe(node, "heap")
    snapshot = json.loads((done.folder / "heap.heapsnapshot").read_text())
    assert done.code == 0 and "rememberSessions" in snapshot["strings"] and "which listens" in done.err, done
    assert f"{snapshot['snapshot']['node_count']:,} objects" in done.out
    assert not inspector_is_open(node) and "zombie" not in done.err
    node.assert_unharmed()


# Libraries for source maps hook into every stack, and load whole maps when they are called.
BLOCKS_IN_GENERATED_CODE = """
const hook = Error.prepareStackTrace = () => process._rawDebug('hooked');
const inVm = (filename, code) => require('vm').runInThisContext(code, {filename});
const isIntact = inVm(
  'webpack:///./app/(shop)/page.js',
  'hook => function isIntact() { return Error.prepareStackTrace === hook }')(hook);
const validate = new Function('isIntact', 'return function validate() { while (isIntact()); }')(isIntact);
const handle = inVm('/srv/my shop (1)/cart.js', 'then => function handle() { then() }')(validate);
require('http').createServer((_, response) => response.end(() => setImmediate(() => handle()))).listen(8080)
"""


def test_a_blocked_event_loop_is_named_wherever_its_code_is_from_and_gets_no_snapshot(
    recipe, cluster, restricted_namespace
):
    pod = below_a_shell(cluster, restricted_namespace, images.node, [NODE, "-e", BLOCKS_IN_GENERATED_CODE])
    shop.plant(pod, "/")
    done = recipe(pod, "threads")
    assert re.search(r"validate\n +handle \(my shop \(1\)/cart.js:1\)\n", done.out), done
    done = recipe(pod, "heap")
    assert done.error_code == "no-answer" and "event loop was busy" in done.err and "--force" in done.err, done
    assert b"hooked" not in pod.log() and not inspector_is_open(pod) and not any(done.folder.iterdir())
    pod.assert_unharmed()
    pod.delete()


@pytest.mark.parametrize("how", ["kill -9", "silence"])
def test_however_we_end_the_inspector_is_closed(recipe, node, how):
    running = recipe(node, "profile", "--param=seconds=600", "--lease=6s", start=True)
    wait_until(lambda: inspector_is_open(node), running.so_far)
    running.process.send_signal(signal.SIGKILL if how == "kill -9" else signal.SIGSTOP)
    wait_until(lambda: not inspector_is_open(node), "the inspector to close", 40)
    shop.plant(node, "/")
    node.assert_unharmed()


# Our timer and our look at the stack take a while here. Node logs a hang-up from another thread, at once.
ANSWERS_SLOWLY = """
require('http').createServer().listen(8080);
const slowly = real => (...given) => {
  process._rawDebug('answering');
  for (const end = Date.now() + 500; Date.now() < end; );
  process._rawDebug('answered');
  return real(...given)
};
globalThis.setTimeout = slowly(setTimeout);
globalThis.String = slowly(String)
"""
CUTS = {
    "Ctrl-C": lambda running, pod: running.process.send_signal(signal.SIGINT),
    "kill -9": lambda running, pod: running.process.kill(),
    "SIGTERM in the pod": lambda running, pod: pod.exec("/shared/busybox", "killall", "socat"),
    "SIGTERM": lambda running, pod: running.process.terminate(),
}


@pytest.mark.parametrize("how", CUTS)
def test_we_never_hang_up_on_a_reply_which_can_crash_node(recipe, cluster, restricted_namespace, how):
    pod = below_a_shell(cluster, restricted_namespace, images.node, [NODE, "-e", ANSWERS_SLOWLY])
    running = recipe(pod, "profile", "--param=seconds=5", "--lease=6s", start=True)
    wait_until(lambda: pod.log().count(b"answering") >= 2, running.so_far)
    CUTS[how](running, pod)
    wait_until(lambda: not inspector_is_open(pod), "the inspector to close", 40)
    log = pod.log().decode()
    assert "Debugger ending" in log and not re.search(r"answering\n(?!answered)", log), log
    pod.assert_unharmed()
    pod.delete()


def test_a_second_debug_session_stays_away_since_node_would_stand_still_for_it(recipe, node):
    attached = node.log().count(b"Debugger attached")
    first = recipe(node, "memory", "--param=seconds=600", start=True)
    wait_until(lambda: node.log().count(b"Debugger attached") == attached + 2, first.so_far)
    second = recipe(node, "threads")
    assert second.code == 0 and "kernel's view. Another debug session is asking it." in second.out, second
    assert node.log().count(b"Debugger attached") == attached + 2
    first.process.send_signal(signal.SIGINT)
    assert "kernel's view" not in first.finish().out and not inspector_is_open(node)


@pytest.mark.wide
def test_a_node_that_wakes_all_the_time_is_not_taken_for_blocked(session_of, cluster, restricted_namespace):
    waking = "require('http').createServer().listen(8080); setInterval(() => {}, 1)"
    pod = below_a_shell(cluster, restricted_namespace, images.node, [NODE, "-e", waking])
    checks = "RUNTIME_PID=$(pidof node) FORCE=1\n" + "\n".join(
        load_program("kubectl_safedebug.recipes", each) for each in ("target/target.sh", "runtimes/node/inspector.sh")
    )
    with session_of(pod, run_as="target") as session:
        done = session.run(f"{checks}\nfor _ in $(seq 300); do node_check_signal; done")
    pod.delete()
    assert (done.exit_code, done.stderr) == (0, b"")


# With process.kill on itself, Node would first close its inspector.
FREEZES_AS_IT_OPENS = """
require('http').createServer().listen(8080);
const {spawnSync} = require('child_process'), look = setInterval(() => {
  if (require('inspector').url()) { clearInterval(look); spawnSync('/shared/busybox', ['kill', '-STOP', process.pid]) }
}, 1)
"""


def test_an_inspector_that_is_slow_to_answer_is_closed_though_we_gave_up(recipe, cluster, restricted_namespace):
    pod = below_a_shell(cluster, restricted_namespace, images.node, [NODE, "-e", FREEZES_AS_IT_OPENS])
    running = recipe(pod, "threads", start=True)
    wait_until(lambda: re.search(r"^T +node$", pod.ps("/shared/busybox"), re.MULTILINE), running.so_far)
    running.process.send_signal(signal.SIGINT)
    # For longer than a command is given to end.
    time.sleep(6)
    assert inspector_is_open(pod)
    pod.exec("/shared/busybox", "killall", "-CONT", "node")
    done = running.finish()
    assert done.code == 130 and not inspector_is_open(pod) and "zombie" not in done.err, done
    pod.delete()


HAS_FAST_TIMERS = """
require('http').createServer().listen(8080);
const real = setTimeout, clear = clearTimeout;
globalThis.clearTimeout = timer => (timer && console.log('cleared'), clear(timer));
globalThis.setTimeout = (then, ms) => (console.log(`timer of ${ms} ms`), real(then, ms * process.argv[1]))
"""


@pytest.mark.wide
def test_a_timer_closes_the_inspector_if_our_command_in_the_pod_is_killed(recipe, cluster, restricted_namespace):
    command = [NODE, "-e", HAS_FAST_TIMERS, str(PATIENCE / 8)]
    node = below_a_shell(cluster, restricted_namespace, images.node, command)
    running = recipe(node, "profile", "--param=seconds=5", start=True)
    # The first client sets the timer.
    wait_until(lambda: node.log().count(b"Debugger attached") >= 2, running.so_far)
    node.exec("/shared/busybox", "killall", "-KILL", "sh", "socat")
    assert running.finish().code != 0 and inspector_is_open(node)
    assert int(re.search(rb"timer of (\d+) ms", node.log())[1]) <= 100_000
    # It must not go off under the next run, which sets it anew.
    done = recipe(node, "threads")
    assert "event loop" in done.out and node.log().count(b"timer of") == 2 and b"cleared" in node.log(), done
    wait_until(lambda: not inspector_is_open(node), "the timer")
    node.assert_unharmed()
    node.delete()


def test_a_node_that_waits_for_a_child_gets_no_signal(recipe, cluster, restricted_namespace):
    pod = below_a_shell(cluster, restricted_namespace, images.node, [NODE, "/app/shop.js"])
    shop.plant(pod, "/child?600")
    wait_until(lambda: len(pod.exec("/shared/busybox", "pidof", "node").stdout.split()) == 2, "its child")
    done = recipe(pod, "threads")
    assert done.code == 0 and "kernel's view" in done.out and "execSync" in done.out, done


SERVE = "require('http').createServer().listen(8080)"
FRAGILE = {
    "a listener in a file": (["sh", "-c", f'echo "$0" >/tmp/a.js; exec {NODE} /tmp/a.js'], "/tmp/a.js names SIGUSR1"),
    "a listener in its arguments": ([NODE, "-e"], "another meaning"),
    "a snapshot on that signal": ([NODE, "--heapsnapshot-signal=SIGUSR1", "-e", SERVE], "another meaning"),
    "a public inspector": ([NODE, "--inspect-port=0.0.0.0:9229", "-e", SERVE], "to the network"),
}


@pytest.mark.parametrize("case", FRAGILE)
def test_a_node_that_would_do_something_else_with_sigusr1_gets_none(recipe, cluster, namespace, case):
    words, why = FRAGILE[case]
    # The file's text comes in pieces, so that only the file names the signal.
    listener = "process.on('SIG$1USR1', () => process.exit(3));" + SERVE
    if words[0] == "sh":
        words = ["/shared/busybox", "sh", "-c", words[2].replace("$0", listener)]
    elif words[-1] == "-e":
        words = [*words, listener.replace("$1", "")]
    pod = below_a_shell(cluster, namespace, images.node, words, workingDir="/app")
    done = recipe(pod, "threads")
    assert done.code == 0 and "kernel's view" in done.out and why in done.out, done
    assert b"Debugger" not in pod.log()
    pod.assert_unharmed()


def test_a_snapshot_that_there_is_no_room_for_is_refused_and_an_inspector_of_its_own_stays(recipe, cluster, namespace):
    pod = below_a_shell(cluster, namespace, images.node, [NODE, "--inspect", "/app/shop.js"], resources=limits("200Mi"))
    shop.plant(pod, "/leak?30")
    done = recipe(pod, "heap")
    assert done.error_code == "no-answer" and "--recipe memory" in done.err and "--copy-to" in done.err, done
    assert inspector_is_open(pod) and not any(done.folder.iterdir())
    pod.assert_unharmed()


def test_go_gets_the_kernels_view_though_a_neighbour_serves_pprof(recipe, cluster, namespace):
    agent = {"name": "agent", "image": images.go, "env": [{"name": "PPROF", "value": "127.0.0.1:6060"}]}
    agent["env"].append({"name": "PORT", "value": "8081"})
    pod = server(cluster, namespace, images.go, initContainers=[agent | {"restartPolicy": "Always"}])
    done = recipe(pod, "threads")
    assert done.code == 0 and "kernel's view. It serves no /debug/pprof/ on its ports (8080)" in done.out, done
    done = recipe(pod, "heap", "--target=agent")
    assert done.code == 0 and b"inuse_space" in gzip.decompress((done.folder / "heap.pb.gz").read_bytes()), done
    pod.assert_unharmed()


@pytest.mark.wide
def test_a_jvm_with_no_free_descriptor_is_dumped_through_its_log(recipe, cluster, namespace):
    pod = below_a_shell(
        cluster, namespace, images.java, ["/shared/busybox", "sh", "-c", 'ulimit -n 40; exec "$@"', "sh", *JAVA]
    )
    cluster.request("GET", f"{pod.path}:8080/proxy/descriptors", tolerate=[503])
    done = recipe(pod, "threads")
    assert done.code == 0 and done.pod["findings"][0]["check"] == "descriptors" and "Shop.awaitOrders" in done.out, done
    pod.assert_unharmed()


def test_giving_up_on_a_jvm_that_does_not_answer_leaves_it_no_zombie(recipe, cluster, restricted_namespace):
    reaping_nothing = '"$@" & exec /shared/busybox tail -f /dev/null'
    app = below_a_shell(cluster, restricted_namespace, images.java, JAVA, line=reaping_nothing)
    assert recipe(app, "threads").code == 0
    app.exec("/shared/busybox", "killall", "-STOP", "java")
    running = recipe(app, "profile", start=True)
    wait_until(lambda: "socat" in app.ps("/shared/busybox").split(), running.so_far)
    running.process.send_signal(signal.SIGINT)
    done = running.finish()
    app.wait_all_ended()
    assert done.code == 130 and "zombie" not in done.err and "Z" not in app.ps("/shared/busybox").split(), done
    app.delete()


@pytest.mark.wide
def test_a_jvm_below_su_is_asked_as_its_own_user(recipe, cluster, make_namespace):
    line = f"exec /shared/busybox su -s /shared/dash/sh nobody -c '{' '.join(JAVA)}'"
    root = {"runAsUser": 0, "runAsGroup": 0}
    pod = below_a_shell(
        cluster, make_namespace("baseline"), images.java, ["/shared/busybox", "sh", "-c", line], securityContext=root
    )
    done = recipe(pod, "threads")
    assert done.code == 0 and "Shop.awaitOrders" in done.out and "runs as uid 65534" in done.err, done
    pod.wait_all_ended()


@pytest.mark.wide
def test_workers_of_another_user_below_a_root_master_are_read_and_so_is_cpython_by_another_name(
    recipe, cluster, namespace
):
    rename = "import os, shutil, sys; shutil.copy(sys.executable, '/bin/uwsgi'); os.execv('/bin/uwsgi', sys.argv[1:])"
    command = ["python3", "-c", rename, *shop.GUNICORN, "--user=10001", "--group=10001"]
    pod = server(
        cluster, namespace, images.python, {"command": command, "workingDir": "/srv"}, securityContext={"runAsUser": 0}
    )
    wait_until(lambda: pod.log().count(b"Booting worker") == 3, pod.log)
    shop.plant(pod, "/deadlock")
    done = recipe(pod, "threads")
    assert done.code == 0 and "charge_card" in done.out.splitlines()[0] and "uwsgi (PID 1, CPython)" in done.err, done


def test_memory_answers_on_a_pod_that_is_95_percent_full(recipe, cluster, restricted_namespace):
    program = "import time; kept = b'x' * (481 << 20); print('full', flush=True); time.sleep(999)"
    app = {"image": images.python, "command": ["python3", "-c", program], "resources": limits("512Mi")}
    pod = logged(
        LivePod.create(cluster, restricted_namespace, container=app | {"securityContext": RESTRICTED}), b"full"
    )
    done = recipe(pod, "memory", "--param=seconds=1", "--fail-on-findings")
    assert done.code == 1 and "(95%)" in done.out.splitlines()[0] and "python3 (PID 1) holds 48" in done.out, done
    assert all(step["ok"] for step in done.pod["steps"])
    pod.assert_unharmed()
    pod.delete()


DEADLOCK = """
import threading, time
def take(first, second):
    with first: time.sleep(0.2); second.acquire()
locks = threading.Lock(), threading.Lock()
threading.Thread(target=take, args=locks).start()
take(*reversed(locks))
"""


@pytest.mark.wide
def test_a_deadlock_is_not_denied_where_stacks_cannot_show_one(recipe, make_pod):
    done = recipe(make_pod(container={"image": images.python, "command": ["python3", "-c", DEADLOCK]}), "threads")
    assert "may be a deadlock" in done.out.splitlines()[0] and "take (<string>:4)" in done.out, done


THREAD_FOR_EACH_TASK = """
import threading
def task(): sum(each for each in range(300_000))
while True: thread = threading.Thread(target=task); thread.start(); thread.join()
"""


@pytest.mark.wide
def test_the_cpu_of_threads_that_come_and_go_is_counted(recipe, make_pod):
    command = ["python3", "-c", THREAD_FOR_EACH_TASK]
    pod = make_pod(container={"image": images.python, "command": command, "resources": {"limits": {"cpu": "500m"}}})
    done = recipe(pod, "profile", "--param=seconds=3")
    pod.delete()
    used = re.match(r"It used (\d+)m of CPU", done.out)
    assert used and int(used[1]) > 100 and "The container" not in done.out, done


def test_a_process_whose_short_lived_children_burn_the_cpu_is_not_called_idle(recipe, make_pod):
    command = ["sh", "-c", "while :; do timeout 0.3 yes >/dev/null; done"]
    pod = make_pod(container={"image": images.debian, "command": command, "resources": {"limits": {"cpu": "500m"}}})
    done = recipe(pod, "profile", "--param=seconds=3", "--param=pid=1")
    pod.delete()
    used = re.search(r"The container used (\d+)m", done.out)
    assert used and int(used[1]) > 100 and "idle" not in done.out, done


def test_several_recipes_run_in_order_and_share_a_container_where_they_can(recipe, cluster, namespace):
    pod = server(cluster, namespace, images.distroless, securityContext={"runAsUser": 10001, "runAsGroup": 10001})
    planned = json.loads(recipe(pod, "memory", "--recipe=capture", "--dry-run", "-ojson").out)["pods"][0]["containers"]
    assert ["NET_RAW" in str(each["securityContext"]) for each in planned] == [False, True]
    done = recipe(pod, "memory", "--recipe=capture", "--recipe=profile", "--param=seconds=1")
    assert [line for line in done.out.splitlines() if line.startswith("===")] == [
        "=== memory",
        "=== capture",
        "=== profile",
    ], done
    assert done.code == 0 and len(done.pod["containers"]) == 2 and "nearly idle" in done.out, done
    summary = (done.folder / "summary.md").read_text()
    assert done.out in summary and "![profile.svg](profile.svg)" in summary
    assert [line[3:15] for line in summary.splitlines() if "May hold secrets" in line] == ["capture.pcap"]


def test_the_summary_doubts_what_a_program_adds_under_the_name_of_a_file_of_ours(session_of, pod, tmp_path):
    (tmp_path / "mine.yaml").write_text("steps: [{run: env, save: sockets.txt}, {run: env >limits.txt}]")
    with session_of(pod, recipe="memory", params={"seconds": 1}, collect_to=tmp_path / "out") as session:
        session.script()
        session.script(tmp_path / "mine.yaml")
        session.collect("limits.*")
    lines = (tmp_path / "out/summary.md").read_text().splitlines()
    doubted = [line[3:].partition("]")[0] for line in lines if "May hold secrets" in line]
    assert doubted == ["sockets.txt", "debug/limits.txt"]


def test_a_later_recipe_that_would_be_refused_leaves_the_pod_untouched(recipe, cluster, make_pod, make_namespace):
    pod = make_pod(namespace=make_namespace("restricted"), container={"securityContext": RESTRICTED})
    assert recipe(pod, "threads", "--recipe=capture").error_code == "refused"
    where = {"kubeconfig": cluster.kubeconfig, "namespace": pod.namespace, "image": images.tools}
    assert kubectl_safedebug.doctor(pod.name, recipe="threads", **where).ok
    diagnosis = kubectl_safedebug.doctor(pod.name, recipe=["threads", "capture"], **where)
    assert [each.code for each in diagnosis.findings if each.level == "problem"] == ["refused"]
    pod.assert_untouched()


def test_a_go_that_is_slow_to_answer_is_not_said_to_serve_no_pprof(recipe, cluster, namespace):
    container = shop.SERVICES["Go"].container
    pod = server(cluster, namespace, None, container, shareProcessNamespace=True)
    hold = "pkill -STOP -x shop; until pidof socat; do sleep 0.1; done; sleep 6; pkill -CONT -x shop"
    pod.append({"name": "holder", "image": images.busybox, "command": ["sh", "-c", hold]})
    pod.wait_state("holder", "running")
    done = recipe(pod, "threads")
    assert done.code == 0 and "main.main" in done.out and "kernel's view" not in done.out, done


def test_ctrl_c_ends_a_go_profile_early_and_keeps_it(recipe, cluster, restricted_namespace):
    pod = shop.start(cluster, restricted_namespace, "Go", env=[{"name": "PPROF", "value": ":6060"}])
    shop.plant(pod, "/burn?600")
    running = recipe(pod, "profile", "--param=seconds=600", start=True)
    stacks = f"{pod.path}:6060/proxy/debug/pprof/goroutine?debug=1"
    wait_until(lambda: b"pprof.Profile" in cluster.request("GET", stacks).data, running.so_far)
    time.sleep(1)
    running.process.send_signal(signal.SIGINT)
    done = running.finish()
    assert done.code == 130 and "main.hashCart" in done.out and "account for" not in done.out, done
    assert gzip.decompress((running.folder / "profile.pb.gz").read_bytes())
    pod.delete()


@pytest.mark.wide
def test_a_node_whose_stack_cannot_be_read_is_not_called_idle(recipe, cluster, restricted_namespace):
    pod = below_a_shell(cluster, restricted_namespace, images.node, [NODE, "-e", f"{SERVE}; Error = class {{}}"])
    done = recipe(pod, "threads")
    assert done.code == 0 and "kernel's view. It has changed `Error`" in done.out and not inspector_is_open(pod), done
    pod.delete()
