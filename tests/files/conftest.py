import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from kubectl_safedebug.base.concurrency import Cancellation
from kubectl_safedebug.model.events import Caution
from kubectl_safedebug.transfer.download.collect import collect
from lab.settings import Lab
from tests.files.local_place import NOBODY, LocalPlace

SYSTEM_TOOLS = ("/usr/bin", "/bin")


def _open_folder():
    """Not under pytest's own, which only its owner may enter."""
    folder = Path(tempfile.mkdtemp(prefix="safedebug-test-"))
    folder.chmod(0o755)
    return folder


@pytest.fixture(scope="session")
def toolsets():
    busybox = shutil.which("busybox", path=f"{Lab.from_environment().tools}{os.pathsep}{os.environ['PATH']}")
    if not busybox:
        pytest.fail("These tests need busybox: install it, or start the lab cluster once.", pytrace=False)
    top = _open_folder()
    for name in ("busybox", "dash", "bash"):
        (top / name).mkdir()
    shutil.copy(busybox, top / "busybox" / "busybox")
    for applet in subprocess.check_output([busybox, "--list"], text=True).split():
        if applet != "busybox":
            (top / "busybox" / applet).symlink_to("busybox")
    for shell in ("dash", "bash"):
        (top / shell / "sh").symlink_to(shutil.which(shell))
    yield {"busybox": [top / "busybox"], "dash": [top / "dash", *SYSTEM_TOOLS], "bash": [top / "bash", *SYSTEM_TOOLS]}
    shutil.rmtree(top)


@pytest.fixture
def remote():
    """The folder that stands for the container's files, and is its working directory."""
    top = _open_folder()
    (top / "pod").mkdir()
    if os.geteuid() == 0:
        os.chown(top / "pod", NOBODY, NOBODY)
    yield top / "pod"
    subprocess.run(["chmod", "-R", "u+rwX", top], check=True)
    shutil.rmtree(top)


@pytest.fixture(params=["busybox", "dash", "bash"])
def place(request, toolsets, remote):
    return LocalPlace(remote, toolsets[request.param])


@pytest.fixture
def gnu_place(toolsets, remote):
    """For what does not depend on the tools, and for replacing one: busybox's shell may ignore PATH."""
    return LocalPlace(remote, toolsets["dash"])


class Events(list):
    def __call__(self, event):
        self.append(event)

    @property
    def cautions(self):
        return "\n".join(event.text for event in self if isinstance(event, Caution))


@pytest.fixture
def events():
    return Events()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def fetch(out, events):
    """fetch(place, path) collects into `out`, and returns the files that it reported."""

    def run(place, path, *, root=None, cancellation=None, **more):
        files = []
        collect(
            place, str(path), out, cancellation or Cancellation(), events, files.append, root=root and str(root), **more
        )
        return files

    return run
