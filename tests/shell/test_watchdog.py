"""The watchdog of a pause, and the reading of a cgroup of version 2, which the lab's node does not have."""

import os
import subprocess

import pytest

from kubectl_safedebug.base.process import load_program

PACKAGE = "kubectl_safedebug.recipes.target"
LONG, ABORTED = 600_000, 99
BLOCKED = "yes | cat"


@pytest.fixture
def watch(environment, tmp_path):
    started = []

    def start(line, limit=LONG, silence=LONG):
        words = ["sh", "-c", load_program(PACKAGE, "watchdog.sh"), "sh", str(limit), str(silence), "sh", "-c", line]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(
            subprocess.Popen(words, env=environment, cwd=tmp_path, start_new_session=True, bufsize=0, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        process.stdin.close()
        process.wait(30)
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, 0)


@pytest.mark.parametrize(("code", "expected"), [(0, 0), (7, 7), (ABORTED, 1)])
def test_work_that_ends_in_time_keeps_its_output_and_exit_code(watch, tmp_path, code, expected):
    process = watch(f"until [ -e written ]; do sleep 0.01; done; echo dump; exit {code}")
    process.stdin.write(b"\n")
    (tmp_path / "written").touch()
    assert (process.wait(30), process.stdout.read(), process.stderr.read()) == (expected, b"dump\n", b"")


@pytest.mark.parametrize("times", [{"limit": 300}, {"silence": 300}])
def test_output_that_nobody_reads_is_aborted(watch, times):
    assert watch(BLOCKED, **times).wait(30) == ABORTED


def test_the_end_of_the_clients_input_aborts_at_once(watch):
    process = watch("echo; sleep 600")
    process.stdout.readline()
    process.stdin.close()
    assert process.wait(30) == ABORTED


def test_a_cgroup_of_version_2_is_read_without_its_cache(environment, tmp_path):
    files = {
        "cgroup.procs": f"{os.getpid()}\n",
        "memory.stat": "anon 1000\nfile 900000\nkernel_stack 20\npagetables 3\nsock 0\nshmem 400\n",
        "memory.max": "4096\n",
        "cpu.stat": "usage_usec 5000\nuser_usec 1\nnr_periods 40\nnr_throttled 11\nthrottled_usec 9\n",
        "cpu.max": "25000 100000\n",
    }
    (group := tmp_path / "sys/fs/cgroup").mkdir(parents=True)

    figures = "target_memory; target_cpu; echo $memory $memory_limit $cpu_used $cpu_limit $cpu_throttled $cpu_periods"

    def read(changes, line=figures, **more):
        for name, text in (files | changes).items():
            (group / name).write_text(text)
        variables = environment | {"TARGET_PID": str(os.getpid()), "TARGET_ROOT": str(tmp_path)} | more
        program = f"{load_program(PACKAGE, 'target.sh')}\n{line}"
        return subprocess.run(["sh", "-c", program], env=variables, capture_output=True, text=True).stdout

    assert read({}) == "1423 4096 5000 250 11 40\n"
    assert read({"memory.max": "max\n", "cpu.max": "max 100000\n"}) == "1423 0 5000 0 11 40\n"

    def free(limit, held_then):
        line = "target_free_memory; echo $free"
        return int(read({"memory.max": f"{limit}\n"}, line, POD_MEMORY_FREE="900", TARGET_MEMORY_THEN=held_then))

    # What the target has taken since the pod was measured is no longer free, even with no limit of its own.
    assert [free("max", then) for then in ("", "2000", "1023", "23")] == [900, 900, 500, 0]
    assert [free(limit, "1023") for limit in (4096, 1523, 1000)] == [500, 100, 0]
