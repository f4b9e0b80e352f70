import fcntl
import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.install.programs import ROOT, run


@contextmanager
def _alone(folder):
    """Of pytest's workers, one makes it and the others wait."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@pytest.fixture(scope="session")
def tool():
    """tool(name) is that program from PATH, or else from conda-forge's package of the same name."""

    def find(name):
        if found := shutil.which(name):
            return Path(found)
        prefix = Path.home() / ".cache" / "safedebug-test-tools" / name
        with _alone(prefix.parent):
            if not (prefix / "bin" / name).exists():
                if not shutil.which("micromamba"):
                    pytest.fail(f"This test needs {name} on PATH, or micromamba to fetch it.", pytrace=False)
                run("micromamba", "create", "-y", "--override-channels", "-c", "conda-forge", "-p", prefix, name)
        return prefix / "bin" / name

    return find


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """What `make krew` builds."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "krew"
    with _alone(folder):
        if not (folder / "dist" / "safedebug.yaml").exists():
            run(sys.executable, "-m", "krew", "--dist", folder / "dist", cwd=ROOT, env=os.environ | {"KREW_URL": ""})
    return folder / "dist"
