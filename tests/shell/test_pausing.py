"""Pausing real processes, with a stand-in for their cgroup's memory figures."""

import subprocess

import pytest

from kubectl_safedebug.base.programs import load_program

PROGRAM = """
_keeper=$$ _keeper_born=0 _container=$PWD _allowed=1000 _memory_spared=0 _ms=1
check_memory() { echo "checked $_memory"; }
for _ in 1 2 3 4 5 6; do sleep 600 >/dev/null & echo $! >>cgroup.procs; done
pause_work all
set -- $_stopped
echo "paused $#"
members
kill -KILL $_pids
wait
"""


@pytest.mark.parametrize(("kibibytes", "said"), [(1000, "paused 6\n"), (1001, "checked 1001\npaused 0\n")])
def test_memory_past_the_budget_is_dealt_with_before_the_work_is_sorted(environment, tmp_path, kibibytes, said):
    (tmp_path / "memory.stat").write_text(f"rss {kibibytes * 1024}\nshmem 0\ndirty 0\n")
    parts = [
        load_program("kubectl_safedebug.keeper", name) for name in ("processes.sh", "guard/usage.sh", "guard/pause.sh")
    ]
    words = ["sh", "-c", "\n".join([*parts, PROGRAM])]
    done = subprocess.run(words, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=60, check=False)
    assert done.stdout == said, done
