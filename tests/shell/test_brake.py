"""A walk over real processes, with a stand-in for their cgroup's memory figures, which grow meanwhile."""

import subprocess

import pytest

from kubectl_safedebug.base.process import load_program

PARTS = ("processes.sh", "guard/measure/memory.sh", "guard/measure/work.sh", "guard/decide.sh", "guard/act.sh")
MARK = 100_000
PROGRAM = """
hold() {
  printf 'anon %s\\nfile 0\\nshmem 0\\nfile_dirty 0\\n' $(($1 * 1024)) >memory.stat
  echo $(($1 * 1024)) >memory.current
}
say_stopped() {
  sleep 0.5
  count=0
  for one in $work; do read -r _ _ state _ <"/proc/$one/stat"; [ "$state" != T ] || count=$((count + 1)); done
  echo "$1 $count"
}

_container=$1 _keeper=$$ _keeper_born=0 _ms=1 self_core=$$ own_cgroup=$PWD theirs=0
if [ "$1" = target ]; then self_in_target=1 theirs=350000; find_owner; else _container=$PWD; fi
# Orphans, as the work is no child of a guard.
work=$(for _ in $(seq 20); do (ulimit -m "${_owner:-unlimited}"; exec sleep 600 >/dev/null 2>&1) & echo $!; done)
for one in $work; do until grep -qx sleep "/proc/$one/comm"; do sleep 0.01; done; echo "$one" >>cgroup.procs; done
hold "$theirs"
count_own_memory

plan_brake=$2 plan_calm_memory=$(($2 * 2 / 3)) _each_step=brake
hold $((theirs + $3))
[ -z "$4" ] || before_waiting
read_work
set -- $work_pids
say_stopped "listed $#, and stopped"
count_own_memory
echo "ours $((own_memory > plan_brake))"
thaw
say_stopped 'then stopped'
kill -KILL $work
"""


@pytest.mark.parametrize(
    ("place", "growth", "waiting", "stopped", "ours"),
    [
        ("container", MARK, "", 0, 0),
        ("container", MARK + 1, "", 20, 1),
        ("container", MARK // 2, "waiting", 0, 0),
        ("container", MARK, "waiting", 20, 0),
        ("target", MARK // 2, "", 0, 0),
        ("target", MARK * 3 // 4, "waiting", 20, 0),
        ("target", 2 * MARK, "", 20, 0),
    ],
)
def test_growth_that_could_be_ours_freezes_only_our_work_until_it_is_counted(
    environment, stand_in, place, growth, waiting, stopped, ours
):
    program = "\n".join([*(load_program("kubectl_safedebug.keeper", name) for name in PARTS), PROGRAM])
    # The outer shell stands for the watchdog, whose family is never frozen.
    words = [*stand_in.enter, "sh", "-c", 'sh -c "$@"; exit', "sh", program, "sh", place, str(MARK), str(growth)]
    words.append(waiting)
    done = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=60, check=False)
    assert done.stdout.splitlines() == [f"listed 20, and stopped {stopped}", f"ours {ours}", "then stopped 0"], done
    stand_in.assert_unsignalled()
