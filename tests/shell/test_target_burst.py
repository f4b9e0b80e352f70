"""The guard in the target, in a walk over real processes, with a stand-in for their cgroup's memory figures."""

import subprocess

import pytest

from kubectl_safedebug.base.programs import load_program

PARTS = ("processes.sh", "guard/usage.sh", "guard/in_target.sh")
ALLOWED = 100_000
PROGRAM = """
count_stopped() {
  _count=0
  for _one in $work; do read -r _ _ _state _ <"/proc/$_one/stat"; [ "$_state" != T ] || _count=$((_count + 1)); done
}
check_memory() {
  for _ in $(seq 100); do count_stopped; [ "$_count" != "$processes" ] || break; sleep 0.1; done
  echo "counted $((_memory > 0 && _memory < _allowed)), with $_count stopped" >&4
}
hold() { printf 'rss %s\\nshmem 0\\ndirty 0\\n' $(($1 * 1024)) >memory.stat; }

exec 4>&1
processes=$1 _allowed=$2 _keeper=$$ _keeper_born=0 _core=$$ _container=target
_memory=0 _memory_spared=0 _overrun=-
guard_the_target
_target_cgroup=$PWD
for _ in $(seq "$processes"); do (ulimit -m "$_owner"; exec sleep 600 >/dev/null 2>&1 4>&-) & work="$work $!"; done
for _one in $work; do until grep -qx sleep "/proc/$_one/comm"; do sleep 0.01; done; done
hold 350000
members
read_target_memory

hold $((350000 + $3))
members
set -- $_pids
count_stopped
echo "listed $#, left $_count stopped"
"""


@pytest.mark.parametrize(
    ("processes", "growth", "counted"),
    [(20, 2 * ALLOWED, True), (20, ALLOWED // 2, False), (8, 2 * ALLOWED, False)],
    ids=["growth past the budget", "growth within it", "few processes"],
)
def test_growth_that_could_be_ours_freezes_only_our_work_and_only_once(
    environment, stand_in, processes, growth, counted
):
    program = "\n".join([*(load_program("kubectl_safedebug.keeper", name) for name in PARTS), PROGRAM])
    words = [*stand_in.enter, "sh", "-c", program, "sh", str(processes), str(ALLOWED), str(growth)]
    done = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=60, check=False)
    said = [f"counted 1, with {processes} stopped"] * counted + [f"listed {processes}, left 0 stopped"]
    assert done.stdout.splitlines() == said, done
    stand_in.assert_unsignalled()
