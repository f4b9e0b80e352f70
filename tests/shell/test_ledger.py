"""A guard rewrites its ledger in place, and a shell reads a byte at a time."""

import os
import subprocess
import time

from kubectl_safedebug.base.process import load_program

CONFINES = """renice() { :; }; count=0
while [ $((count += 1)) -le 1500 ]; do (confine ledger 2>/dev/null; ulimit -d); done"""


def test_the_hard_limits_are_right_though_the_ledger_changes_while_it_is_read(environment, tmp_path):
    program = f"{load_program('kubectl_safedebug.keeper', 'guard/confine.sh')}\n{CONFINES}"
    with open(tmp_path / "ledger", "wb") as ledger, open(tmp_path / "limits", "wb") as limits:

        def write(turn):
            os.pwrite(ledger.fileno(), b"%d %d 0 0 7 900000 0 -\n" % (turn, 10 ** (turn % 7)), 0)

        write(turn := 0)
        with subprocess.Popen(["sh", "-c", program], env=environment, cwd=tmp_path, stdout=limits) as shell:
            while shell.poll() is None:
                write(turn := turn + 1)
                time.sleep(0.001)
    assert (tmp_path / "limits").read_text().split() == ["900000"] * 1500
