"""A report from our first line on, and no run without room for it."""

import json
import os
import resource
import signal
import subprocess
import sys

import pytest

from tests.support.cli import PROGRAM

# The installed command's own two lines, with a signal at the first import that `main` makes.
SIGNALLED = """
import os, sys
from kubectl_safedebug.cli.main import main

def signal_once(event, arguments, pending=[int(os.environ["NUMBER"])]):
    if event == "import" and pending:
        os.kill(os.getpid(), pending.pop())

sys.addaudithook(signal_once)
main()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_before_anything_has_loaded_still_gives_a_report(offline_cli, tmp_path, number):
    done = subprocess.run(
        [sys.executable, "-c", SIGNALLED, "web", "--report", tmp_path / "r.json", "--", "true"],
        env=offline_cli.environment | {"NUMBER": str(int(number))},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (done.returncode, json.loads((tmp_path / "r.json").read_text())["exit_code"]) == (128 + number,) * 2
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("path", ["r.json", pytest.param("/dev/full", marks=pytest.mark.equipped("/dev/full"))])
def test_a_report_that_has_no_room_is_refused_before_the_cluster_is_asked(offline_cli, tmp_path, path):
    done = subprocess.run(
        [PROGRAM, "web", "--report", path, "--", "true"],
        env=offline_cli.environment | {"PYTHONDONTWRITEBYTECODE": "1"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=60,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert (done.returncode, done.stderr.count("Error: ")) == (125, 1) and "Cannot write the report" in done.stderr
    assert os.path.getsize(tmp_path / path) == 0
