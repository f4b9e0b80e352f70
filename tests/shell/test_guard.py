"""The guard on cgroup v2, whose files are written here, and with no cgroup to read."""

import itertools
import os
import time
from dataclasses import replace

import pytest

from kubectl_safedebug.keeper.program import GuardSettings
from tests.support.waiting import wait_until

MIB = 2**20
FOLLOWS = GuardSettings(pod_uid="pod", container="side", memory_room=500 * MIB, probe_most=160 * MIB)
IDLES = "exec tail -f /dev/null"
_MEMORY_STAT = """anon file kernel kernel_stack pagetables sec_pagetables percpu sock vmalloc shmem zswap zswapped
file_mapped file_dirty file_writeback swapcached anon_thp file_thp shmem_thp inactive_anon active_anon
slab_reclaimable slab_unreclaimable"""


def rewrite(path, text):
    """In one step, as a reader of the kernel's file would see it."""
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def use(group, cpu_seconds=0, **mebibytes):
    rewrite(group / "memory.stat", "".join(f"{key} {mebibytes.get(key, 0) * MIB}\n" for key in _MEMORY_STAT.split()))
    total = sum(mebibytes.get(key, 0) for key in ("anon", "file", "kernel", "sock"))
    rewrite(group / "memory.current", f"{total * MIB}\n")
    rewrite(group / "cpu.stat", f"usage_usec {round(cpu_seconds * 10**6)}\nuser_usec 0\nsystem_usec 0\n")


@pytest.fixture
def theirs(stand_in):
    group = stand_in.root / "sys/fs/cgroup"
    (group / "cgroup.procs").write_text("".join(f"{pid}\n" for pid in stand_in.own))
    use(group, anon=280, shmem=15, kernel=24, slab_reclaimable=20, sock=1, file=190, active_anon=280)
    return group


@pytest.fixture
def ours(tmp_path):
    (tmp_path / "ours").mkdir()
    use(tmp_path / "ours", anon=1)
    return tmp_path / "ours"


def share_of(free_mebibytes, stand_in):
    """In KiB. What is in /dev/shm is not free, and each file there takes a KiB more."""
    shm = os.statvfs(stand_in.root / "dev/shm")
    used = (shm.f_blocks - shm.f_bfree) * shm.f_frsize // 1024 + shm.f_files - shm.f_ffree
    return str((free_mebibytes * 1024 - used) * 2 // 5)


def guarded(stand_in, cgroup, guard=FOLLOWS, command=IDLES):
    """The keeper, and the budget that it announces."""
    keeper = stand_in.keeper(cgroup, guard=guard, command=command)
    keeper.send("hello", 1)
    budget = keeper.hear_of("budget")
    keeper.send("start")
    return keeper, budget


def test_on_v2_only_what_cannot_be_reclaimed_counts_and_only_our_work_is_stopped(stand_in, theirs, ours):
    keeper, budget = guarded(stand_in, ours)
    assert (budget[0], budget[5]) == (share_of(200, stand_in), str(300 * 1024))
    stand_in.await_processes("tail")
    use(ours, anon=60, file=400)
    assert keeper.hear_of("holding") == [str(60 * 1024)] and "tail" in stand_in.processes().values()
    use(ours, anon=60, shmem=30, file=400)
    assert keeper.hear_of("over") == ["memory", str(90 * 1024), budget[0]]
    stand_in.await_processes("tail", 0)
    keeper.send("stop")
    keeper.process.wait(30)
    assert stand_in.processes() == stand_in.own and not list(stand_in.root.glob("dev/shm/*"))
    stand_in.assert_unsignalled()


def test_on_v2_the_budget_follows_the_application(stand_in, theirs, ours):
    keeper, _ = guarded(stand_in, ours)
    stand_in.await_processes("tail")
    use(ours, anon=60)
    keeper.hear_of("holding")
    use(theirs, anon=400)
    assert keeper.hear_of("over") == ["memory", str(60 * 1024), share_of(100, stand_in)]


def test_on_v2_work_is_paused_for_its_cpu_time_and_goes_on(stand_in, theirs, ours):
    keeper, budget = guarded(stand_in, ours, replace(FOLLOWS, cpu_max=100, cpu_quota=400), "while :; do :; done")
    assert budget[2] == "100"
    seconds = iter(range(1, 1000))

    def paused():
        stand_in.list_members(ours)
        return "sh (stopped)" in stand_in.processes().values()

    wait_until(lambda: use(ours, next(seconds), anon=1) or paused(), "a pause")
    wait_until(lambda: not paused(), "its end")
    keeper.send("stop")
    assert keeper.hear_of("stopped") == ["stop"]
    stand_in.assert_unsignalled()


@pytest.mark.parametrize("environment", ["dash", "bash"], indirect=True)
def test_files_are_walked_after_the_work_has_run_and_not_after_our_own_cpu_time(stand_in, theirs, ours, tmp_path):
    """busybox would take its own find."""
    (walks := tmp_path / "walks").touch()
    (tmp_path / "bin/find").write_text(f"#!/bin/sh\nprintf . >>{walks}\n")
    (tmp_path / "bin/find").chmod(0o755)
    os.mkfifo(tmp_path / "input")
    work = "exec /bin/cat input >/dev/null"
    guarded(stand_in, ours, replace(FOLLOWS, storage=True, disk_max=20 * MIB), work)
    steps = itertools.count()

    def walks_while_the_counter_creeps():
        stand_in.list_members(ours)
        before = walks.stat().st_size
        for _ in range(4):
            use(ours, next(steps) * 0.0042, anon=1)
            time.sleep(1)
        return walks.stat().st_size - before

    with open(tmp_path / "input", "wb", buffering=0) as pipe:
        wait_until(lambda: walks_while_the_counter_creeps() == 0, "the walks to cease")
        pipe.write(b"work")
        wait_until(walks_while_the_counter_creeps, "another walk")


def test_with_no_cgroup_to_read_processes_are_summed_and_the_cpu_is_called_unheld(stand_in):
    line = "for i in 1 2 3 4; do dd if=/dev/zero bs=8M count=1 iflag=fullblock | sleep 600 & done; wait"
    keeper, budget = guarded(stand_in, None, replace(FOLLOWS, memory_max=20 * MIB, cpu_max=100), line)
    assert (budget[0], budget[2], budget[8]) == (str(20 * 1024), "-", "cpu")
    assert keeper.hear_of("over")[::2] == ["memory", str(20 * 1024)]
    stand_in.await_processes("dd", 0)
    stand_in.assert_unsignalled()


def test_a_ledger_that_is_stale_or_senseless_takes_nothing_from_the_allowance(stand_in, theirs, ours):
    with open("/proc/uptime") as uptime:
        now = int(float(uptime.read().split()[0]) * 1000)
    lines = {
        "live": f"{now + 600_000} 7000 0 0 1",
        "stale": f"{now - 20_000} 50000 0 0 1",
        "odd": "$(touch ran) 1 1 1 1",
    }
    for name, line in lines.items():
        (stand_in.root / f"dev/shm/.safedebug-pod-{name}.budget").write_text(line + "\n")
    assert guarded(stand_in, ours)[1][4] == "7000"
    assert not (stand_in.folder / "ran").exists()


def test_work_ends_with_a_keeper_that_was_killed(stand_in, theirs, ours):
    guarded(stand_in, ours)
    stand_in.await_processes("tail")
    stand_in.run(f"kill -9 {stand_in.keeper_pid}")
    stand_in.await_processes("tail", 0)
    assert wait_until(lambda: not list(stand_in.root.glob("dev/shm/.*.budget")), "the ledger to go")
    stand_in.assert_unsignalled()


def test_a_guard_too_slow_for_its_last_look_still_ends_before_its_container(stand_in, theirs, ours):
    keeper, _ = guarded(stand_in, ours)
    stand_in.await_processes("tail")
    stand_in.list_members(ours)
    os.mkfifo(theirs / "slow")
    (theirs / "slow").replace(theirs / "memory.stat")
    keeper.send("check")
    # This opens once the guard reads the application's figures, which then never come.
    with open(theirs / "memory.stat", "wb"):
        keeper.send("stop")
        assert keeper.hear_of("stopped") == ["stop"]
        keeper.process.wait(30)
        assert stand_in.processes() == stand_in.own and not list(stand_in.root.glob("dev/shm/*"))
    stand_in.assert_unsignalled()


def test_a_backlog_of_log_sizes_is_judged_by_the_latest(stand_in, theirs, ours):
    """With a look for each, a flooded log would be far past the budget before the guard got there."""
    keeper, _ = guarded(stand_in, ours, replace(FOLLOWS, storage=True, disk_max=5 * MIB))
    stand_in.await_processes("tail")
    stand_in.list_members(ours)
    folders = (stand_in.root / f"proc/{pid}" for pid in sorted(stand_in.processes()))
    guard = next(each for each in folders if b"safedebug-guard" in (each / "cmdline").read_bytes())
    with open(guard / "fd/6", "wb", buffering=0) as pipe:
        pipe.write(b"".join(b"\nlogged %d\n" % size for size in range(64, 8193, 64)))
    resource, used, _ = keeper.hear_of("over")
    assert resource == "disk" and int(used) >= 8192
