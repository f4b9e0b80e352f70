"""The shell programs under real busybox, dash and bash, as plain local processes."""

import os
import select
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from kubectl_safedebug.keeper.marks import KEEPER_COMMAND, Marks
from kubectl_safedebug.keeper.program import keeper_line
from lab.settings import Lab
from tests.shell.stand_in import PodStandIn


@pytest.fixture(params=["busybox", "dash", "bash"])
def environment(request, tmp_path):
    """With that shell as `sh`."""
    shell = shutil.which(request.param, path=f"{Lab.from_environment().tools}{os.pathsep}{os.environ['PATH']}")
    assert shell, f"{request.param} is not installed"
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/sh").symlink_to(shell)
    return {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}


class Keeper:
    def __init__(self, environment, folder, *, lease=60, ttl=600, command=None, launcher=(), guard=None, load=True):
        marks = Marks("abcde", "sidecar", "side", None, lease, ttl, command)
        variables = {entry["name"]: entry["value"].replace("$$", "$") for entry in marks.env()}
        self.process = subprocess.Popen(
            [*launcher, *KEEPER_COMMAND],
            env=environment | variables,
            cwd=folder,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        if load:
            self.process.stdin.write(keeper_line(guard))

    def send(self, verb, argument="-"):
        self.process.stdin.write(f"{verb} token {argument} .\n".encode())

    def hear(self):
        assert select.select([self.process.stderr], [], [], 30)[0], "the keeper said nothing"
        return self.process.stderr.readline().decode().split()[1:]

    def ask(self, verb, argument="-"):
        self.send(verb, argument)
        return self.hear()

    def hear_of(self, verb):
        """The rest of the next line with this verb."""
        while (words := self.hear())[:1] != [verb]:
            assert words, f"the keeper ended with no word of {verb}"
        return words[2:]

    def left_behind(self):
        """The processes of its session, once it has ended."""
        self.process.wait(30)
        found = []
        for path in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                if (stat := path.read_text()).rpartition(")")[2].split()[3] == str(self.process.pid):
                    found.append(stat)
        return found


@pytest.fixture
def make_keeper(environment, tmp_path):
    made = []

    def make(**settings):
        made.append(Keeper(environment, tmp_path, **settings))
        return made[-1]

    yield make
    for keeper in made:
        keeper.process.terminate()
        keeper.process.wait(30)


@pytest.fixture
def stand_in(make_keeper, tmp_path):
    """The sweep and the guard signal processes, so they run only in here."""
    pod = PodStandIn(tmp_path, make_keeper)
    yield pod
    pod.close()
