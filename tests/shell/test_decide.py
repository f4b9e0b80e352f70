"""The guard's decisions: figures in, a plan out. Sizes are KiB, as the guard has them."""
# ruff: noqa: E501

import shlex
import subprocess
from dataclasses import replace

from kubectl_safedebug.base.process import load_program
from kubectl_safedebug.keeper.program import GuardSettings, guard_settings

M, MIB = 1024, 2**20
POD = GuardSettings(
    pod_uid="pod", container="debug", memory_room=512 * MIB, target_limit=512 * MIB, probe_most=160 * MIB
)
BLIND = replace(POD, memory_hidden=True, target_limit=None, probe_most=80 * MIB)
STORES = replace(POD, storage=True, disk_max=25 * MIB, disk_limit=100 * MIB, file_limit=True)
SLOWED = replace(POD, cpu_max=100, cpu_quota=400)
PROBED = replace(POD, pause_limit=14000)

_ZEROES = """own_shared own_dirty own_processes app_doubt app_shared tmpfs_left peer_memory peer_free peer_disk
peer_disk_free peer_rate peer_working store_written store_written_then store_layer store_grown store_unseen store_others
store_next_walk msg_logged msg_woken work_last_ran cpu_used cpu_work tracer_held act_probed self_start_cost"""
# Work that sleeps beside an application of 352 MiB, and was last looked at 50 ms ago.
CALM = dict.fromkeys(_ZEROES.split(), 0) | {
    "own_memory": 2 * M,
    "own_usage": 2 * M,
    "app_memory": 352 * M,
    "app_limit": 512 * M,
    "peer_count": 1,
    "act_processors": 1,
    "cpu_counter": "cpu.stat",
    "work_pids": 7,
    "self_looked": 50,
}
UNSEEN = {"app_memory": "", "app_limit": ""}
PROBING = {"act_probing": 9}


def holds(mebibytes, **more):
    """As counted, which proves it."""
    return dict.fromkeys(("own_memory", "own_proven", "own_usage"), int(mebibytes * M)) | more


def free(mebibytes):
    return {"app_memory": (512 - mebibytes) * M}


def wrote(mebibytes, **more):
    """As the last walk found it."""
    return dict.fromkeys(("store_written", "store_written_then"), mebibytes * M) | more


def at(milliseconds, **figures):
    return {"now": milliseconds, **figures}


# What it is, the settings, the figures that change at each look, and the plan after the last.
MEMORY = [
    ("two fifths of what is free", POD, [{}], {"action": "run", "memory": 64 * M, "data_limit": 64 * M}),
    ("within it", POD, [holds(64)], {"action": "run"}),
    ("past it", POD, [holds(65)], {"action": "stop", "cause": f"memory {65 * M} {64 * M}"}),
    ("perhaps past it", POD, [holds(65, own_proven="")], {"action": "hold"}),
    ("not shown to be ours", POD, [holds(65, own_proven=9 * M)], {"action": "hold"}),
    ("in doubt for long", POD, [holds(65, own_proven=9 * M), at(10_000)], {"action": "stop"}),
    ("in doubt, and growing though frozen", BLIND, [UNSEEN | holds(5) | PROBING, holds(10, own_usage=5 * M)], {"action": "stop"}),
    ("in doubt, and standing still", BLIND, [UNSEEN | holds(5) | PROBING, holds(6, own_usage=5 * M)], {"action": "hold"}),
    ("what it held a second ago is calm", POD, [holds(9), at(1000, **holds(30))], {"calm_memory": 13 * M}),
    ("and in time what it has grown to", POD, [holds(9), at(1000, **holds(30)), at(2000)], {"calm_memory": 34 * M}),
    ("the application has grown", POD, [holds(50), free(100)], {"action": "stop"}),
    ("a lower --max-memory", replace(POD, memory_max=20 * MIB), [holds(21)], {"action": "stop"}),
    ("a forced one", replace(POD, memory_max=99 * MIB, memory_room=None), [holds(90)], {"action": "run"}),
    ("no limit", replace(POD, memory_room=None), [holds(9000)], {"action": "run", "data_limit": 0}),
    ("light work on a full pod", POD, [holds(4, **free(1))], {"action": "run", "memory_shown": 4 * M}),
    ("more than that", POD, [holds(5, **free(10))], {"action": "stop"}),
    ("a small budget may map more", POD, [free(15)], {"memory": 6 * M, "data_limit": 7680}),
    ("kernel memory in doubt", POD, [{"app_doubt": 60 * M}], {"memory": 40 * M, "free_most": 160 * M}),
    ("files left in memory", POD, [{"tmpfs_left": 60 * M}], {"memory": 40 * M, "free_most": 100 * M}),
    ("perhaps the application's", POD, [{"tmpfs_left": 60 * M, "app_shared": 60 * M}], {"free_most": 160 * M}),
    ("a volume out of sight", POD, [{"tmpfs_hidden": 1}], {"free": 2 * M}),
    ("resized down", POD, [{"app_limit": 402 * M}], {"memory": 20 * M}),
    ("resized up", POD, [{"app_limit": 852 * M}], {"memory": 200 * M}),
    ("but not past the pod's own", replace(POD, pod_limit=True), [{"app_limit": 852 * M}], {"memory": 64 * M}),
    ("blind", BLIND, [UNSEEN], {"memory_shown": 4 * M, "free_most": ""}),
    ("it probes when greeted", BLIND, [UNSEEN | {"msg_afresh": 1, "msg_owes_budget": 1}], {"probe": 1}),
    ("with no doubt it does not", POD, [{"msg_afresh": 1, "msg_owes_budget": 1}], {"probe": ""}),
    ("what a probe has proved", BLIND, [UNSEEN | {"own_usage": 30 * M}], {"memory": 12 * M}),
    ("at most", BLIND, [UNSEEN | {"own_usage": 300 * M}], {"memory": 32 * M}),
    ("what a peer has measured", BLIND, [UNSEEN | {"peer_free": 50 * M}], {"memory": 20 * M, "own_free": 2 * M}),
    ("it probes before it stops", BLIND, [holds(20, **UNSEEN)], {"action": "hold", "probe": 1}),
    ("and then stops", BLIND, [holds(20, **UNSEEN), at(100, act_probed=100_090)], {"action": "stop"}),
    ("a probe is no proof in the target", replace(POD, enters_target=True), [holds(2, own_usage=150 * M, app_doubt=110 * M)], {"memory": 20 * M}),
    ("peers share it", POD, [holds(30, peer_memory=40 * M)], {"action": "stop"}),
    ("who grows goes first", POD, [holds(30), {"peer_memory": 40 * M}], {"action": "run"}),
    ("but not for long", POD, [holds(30), {"peer_memory": 40 * M}, at(500)], {"action": "stop"}),
    ("files that stay may be removed", POD, [holds(70, own_shared=68 * M), holds(71)], {"action": "run"}),
    ("but not added to", POD, [holds(70, own_shared=68 * M), holds(71, own_shared=69 * M)], {"action": "stop"}),
    ("half of /dev/shm", POD, [holds(35, own_shared=33 * M, tmpfs_shm_max=32 * M, tmpfs_shm_grown=33 * M)], {"cause": f"shm {33 * M} {32 * M}"}),
    ("clear of the target's own limit", POD, [holds(1, self_in_target=1, own_processes=1, own_usage=0, **free(4))], {"action": "stop"}),
]  # fmt: skip
STORAGE = [
    ("a quarter of the limit", STORES, [wrote(25, store_layer=25 * M)], {"action": "run", "disk": 25 * M}),
    ("past it", STORES, [wrote(26, store_layer=26 * M)], {"action": "stop", "end_container": ""}),
    ("written, and not yet measured", STORES, [{"store_written": 26 * M}], {"action": "hold", "walk": 1}),
    ("what fits can wait to be measured", STORES, [{"store_written": 16 * M, "store_next_walk": 10**9}], {"action": "run", "walk": ""}),
    ("unless a peer may have written as much", STORES, [{"store_written": 16 * M, "store_next_walk": 10**9, "peer_count": 2}], {"action": "hold", "walk": 1}),
    ("written, and removed again", STORES, [wrote(90)], {"action": "run"}),
    ("the log counts", STORES, [{"msg_logged": 26 * M}], {"action": "stop"}),
    ("the application has stored much", STORES, [{"store_others": 70 * M}], {"disk": 12 * M}),
    ("its log may hold more", STORES, [{"store_others": 50 * M, "store_unseen": 30 * M}], {"disk": 8 * M}),
    ("all of it", STORES, [{"store_others": 100 * M}], {"action": "run", "disk": 0, "file_limit": 256}),
    ("written into its layer", STORES, [wrote(26, store_grown=26 * M, store_others=26 * M)], {"action": "stop"}),
    ("its own growth is not ours", STORES, [{"store_grown": 60 * M, "store_others": 60 * M}], {"action": "run"}),
    ("only our end frees our layer", STORES, [wrote(20, store_layer=20 * M, store_others=85 * M)], {"end_container": 1}),
    ("files that stay may be removed", STORES, [wrote(26, store_layer=26 * M), {}], {"action": "run"}),
    ("its files may be appended to", STORES, [{"store_others": 40 * M}], {"file_limit": 105 * M // 2}),
    ("room is kept for one burst", STORES, [{"store_others": 85 * M}], {"disk": 3 * M}),
    ("what a peer wrote counts once", STORES, [{"store_others": 70 * M}, {"store_others": 80 * M, "store_grown": 10 * M, "peer_disk": 10 * M}], {"disk": 12 * M}),
    ("no larger file when little is left", STORES, [{"store_others": 85 * M}], {"file_limit": 3 * M * 9 // 8 + 256}),
    ("a peer's figure comes late", STORES, [wrote(16, store_layer=16 * M), at(3000, peer_disk=16 * M)], {"action": "stop"}),
    ("or it has grown since", STORES, [wrote(16, store_layer=16 * M), at(20000), at(21000, peer_disk=16 * M)], {"action": "run"}),
    ("or it alone has work to stop", STORES, [wrote(16, store_layer=16 * M, work_pids="", peer_disk=16 * M)], {"action": "run"}),
    ("a larger one, where there is room", replace(STORES, disk_limit=1000 * MIB), [{"store_others": 400 * M}], {"file_limit": 428 * M + 384}),
    ("a quarter of the gap may be written unweighed", STORES, [{"store_others": 60 * M, "own_dirty": M}], {"dirty_brake": 11 * M}),
    ("blind", STORES, [{"store_others": ""}], {"disk": 2 * M}),
    ("what a peer has measured", STORES, [{"store_others": "", "peer_disk_free": 50 * M}], {"disk": 20 * M}),
    ("a sidecar waits for that", replace(STORES, sidecar=True), [wrote(3, store_layer=3 * M, store_others="")], {"action": "hold"}),
    ("a volume that we mount", STORES, [{"store_volumes": f"{50 * M}:{25 * M}:{25 * M}:1"}], {"disk": 10 * M}),
    ("a file that we wrote during the walk is ours", STORES, [wrote(10, store_written=11 * M, store_grown=11 * M, store_volumes=f"{50 * M}:{36 * M}:{25 * M}:1")], {"action": "stop", "disk": 10 * M}),
    ("one that we leave alone", STORES, [{"store_volumes": f"{2 * M}:{M}:{M}:"}], {"disk": 25 * M}),
    ("is measured before it could be full", STORES, [{"store_volumes": f"{2 * M}:0:0:", "store_written": M}], {"action": "hold"}),
    ("and binds once we write there", STORES, [wrote(21, store_grown=21 * M, store_volumes=f"{50 * M}:{21 * M}:0:")], {"action": "stop"}),
]  # fmt: skip
TIME = [
    ("a first burst of CPU", SLOWED, [{}, at(80, cpu_used=80_000)], {"action": "run"}),
    ("then debt", SLOWED, [{}, at(100, cpu_used=100_000)], {"action": "pause"}),
    ("until it is paid", SLOWED, [{}, at(100, cpu_used=100_000), at(240)], {"action": "run"}),
    ("however much our own looks cost meanwhile", SLOWED, [{}, at(100, cpu_used=100_000), at(240, cpu_used=110_000)], {"action": "run"}),
    ("which the next pause pays for", SLOWED, [{}, at(100, cpu_used=100_000), at(240, cpu_used=110_000), at(250, cpu_used=117_000)], {"action": "pause", "look": 165}),
    ("paused work is looked at when its time is up", SLOWED, [{}, at(100, cpu_used=130_000)], {"nap": 100, "look": 445}),
    ("sooner if it holds memory", SLOWED, [{}, at(100, cpu_used=130_000, **holds(9))], {"look": 100}),
    ("or is in the target", SLOWED, [{}, at(100, cpu_used=130_000, self_in_target=1)], {"look": 100}),
    ("or a tracer goes on", SLOWED, [{}, at(100, cpu_used=130_000, work_spared_groups=7)], {"look": 0}),
    ("after a pause the naps grow as far as memory allows", SLOWED, [{}, at(100, cpu_used=100_000), at(240)], {"nap": 7, "longest_nap": 38}),
    ("and work that also waits gets most of its turn", SLOWED, [{"cpu_app_rate": 300}, at(100, cpu_used=90_000), at(300)], {"nap": 5, "look_cpu": 3500}),
    ("unless it could fill what is left", SLOWED, [free(15) | {"cpu_app_rate": 300}, at(100, cpu_used=90_000), at(300)], {"nap": 2, "look_cpu": 500}),
    ("later beside a busy application", SLOWED, [{"cpu_app_rate": 400}, at(100, cpu_used=100_000), at(240)], {"action": "pause"}),
    ("a command's start is free", SLOWED, [{}, at(100, cpu_used=100_000, msg_started=1)], {"action": "run"}),
    ("a pause lasts a second at most", SLOWED, [{}, at(100, cpu_used=500_000), at(1100)], {"action": "run"}),
    ("but a swarm's until it is paid for", SLOWED, [{"work_swarms": 1}, at(100, cpu_used=500_000), at(3000)], {"action": "pause"}),
    ("memory comes before CPU", SLOWED, [{}, at(100, cpu_used=100_000, **holds(65))], {"action": "stop"}),
    ("a tracer may hold for a while", PROBED, [{"tracer_holders": 7, "tracer_held": 11_000}], {"release": ""}),
    ("is asked to let go", PROBED, [{"tracer_holders": 7, "tracer_held": 12_000}], {"release": "TERM"}),
    ("and killed at the last", PROBED, [{"tracer_holders": 7, "tracer_held": 16_000}], {"release": "KILL"}),
    ("unless there is no probe", POD, [{"tracer_holders": 7, "tracer_held": 99_000}], {"release": ""}),
    ("sleeping work may wake", POD, [{}], {"nap": 38}),
    ("sooner with less room", POD, [free(15)], {"nap": 2}),
    ("or on more processors", POD, [{"act_processors": 2}], {"nap": 18}),
    ("or with less disk", STORES, [{"store_others": 84 * M}], {"nap": 3}),
    ("busy work", POD, [{"cpu_work": 50_000}], {"nap": 10}),
    ("no work", POD, [free(15) | {"work_pids": ""}], {"nap": 1200}),
    ("an idle bash is looked at seldom", POD, [holds(5, work_awaits_input=1)], {"look": 4800}),
    ("a start that was a little slow changes nothing", POD, [free(15) | {"self_start_cost": 31}], {"nap": 2}),
    ("a slow node also fills slowly", POD, [free(15) | {"self_start_cost": 64}], {"nap": 12}),
    ("but that is trusted only so far", POD, [free(15) | {"self_start_cost": 9000}], {"nap": 25}),
    ("but more than that must be given up in time", POD, [holds(9, work_awaits_input=1)], {"look": 100}),
    ("a shell that waits", POD, [{"work_awaits_input": 1}], {"nap": 1200}),
    ("until a line is typed", POD, [{"work_awaits_input": 1, "msg_woken": 100_000}], {"nap": 10}),
    ("whose word could come too late", POD, [free(15) | {"work_awaits_input": 1}], {"nap": 2}),
]  # fmt: skip


def assignments(figures):
    return " ".join(f"{name}={shlex.quote(str(value))}" for name, value in figures.items())


def plan(environment, settings, looks, names):
    """With no PATH and nothing but `echo` to write with, since a decision must do no I/O."""
    lines = ["PATH=", guard_settings(settings, ""), load_program("kubectl_safedebug.keeper", "guard/decide.sh")]
    lines += [assignments(CALM), *(f"{assignments(each)}\ndecide $((100000 + ${{now:-0}}))" for each in looks)]
    lines += [f'echo "$plan_{name}"' for name in names]
    done = subprocess.run(["sh", "-c", "\n".join(lines)], env=environment, capture_output=True, text=True, timeout=60)
    return done.stderr or dict(zip(names, done.stdout.splitlines(), strict=True))


def check(environment, table):
    found = {what: plan(environment, settings, looks, wanted) for what, settings, looks, wanted in table}
    assert len(found) == len(table)
    assert found == {what: {name: str(value) for name, value in wanted.items()} for what, *_, wanted in table}


def test_memory(environment):
    check(environment, MEMORY)


def test_storage(environment):
    check(environment, STORAGE)


def test_cpu_tracers_and_pace(environment):
    check(environment, TIME)
