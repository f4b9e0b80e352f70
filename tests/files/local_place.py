"""A Workplace on this machine, so that the real shell programs run against real tools without a cluster."""

import os
import select
import signal
import subprocess
from contextlib import suppress

from kubectl_safedebug.base.errors import ConnectionLost, DeadlineExceeded
from kubectl_safedebug.base.process import STDERR, STDOUT

NOBODY = 65534


class LocalPlace:
    """Runs as an ordinary user, with `tools` first on PATH.

    `on_output(process, data)` and `on_input(process, data)` see each piece before it passes, and may raise.
    """

    name = "debug-test"

    def __init__(self, folder, tools):
        self.folder = folder
        self.path = [str(tool) for tool in tools]
        self.on_output = self.on_input = lambda process, data: None
        self.started = []

    def start(self, command, deadline, *, stdin=False, terminal=None):
        self.started.append(LocalProcess(self, command, stdin))
        return self.started[-1]

    def replace_tool(self, name, program):
        """From now on `name` is this shell program: an image that lies."""
        folder = self.folder.parent / "replaced"
        folder.mkdir(exist_ok=True)
        (folder / name).write_text(f"#!/bin/sh\n{program}\n")
        (folder / name).chmod(0o755)
        self.path.insert(0, str(folder))

    @property
    def received(self):
        return sum(process.received for process in self.started)

    def cut_output(self, after, *, times=1, then=lambda: None):
        """Cut each stream that has carried `after` bytes, `times` times in all, and call `then`."""
        self.on_output = _cutter(lambda process, data: process.received + len(data) > after, times, then)

    def cut_input(self, after, *, times=1, then=lambda: None):
        self.on_input = _cutter(lambda process, data: process.sent + len(data) > after, times, then)


def _cutter(due, times, then):
    def cut(process, data):
        nonlocal times
        if times and due(process, data):
            times -= 1
            process.hang_up()
            then()
            raise ConnectionLost("The test cut the stream.", "Check the connection.")

    return cut


class LocalProcess:
    def __init__(self, place, command, stdin):
        self.received = self.sent = 0
        self._place = place
        self._child = subprocess.Popen(
            command,
            bufsize=0,
            cwd=place.folder,
            env={"PATH": os.pathsep.join(place.path)},
            stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            **({"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}),
        )
        self._open = {self._child.stdout: STDOUT, self._child.stderr: STDERR}

    @property
    def exit_code(self):
        return self._child.returncode

    def read(self, deadline):
        while self._open:
            deadline.raise_if_cancelled()
            if deadline.expired:
                raise DeadlineExceeded("No output.", "Try again.")
            for pipe in select.select(list(self._open), [], [], 0.1)[0]:
                if not (data := pipe.read(32768)):
                    del self._open[pipe]
                    continue
                if self._open[pipe] == STDOUT:
                    self._place.on_output(self, data)
                    self.received += len(data)
                return self._open[pipe], data
        self._child.wait(30)
        return None

    def write(self, data, deadline):
        self._place.on_input(self, data)
        self.sent += len(data)
        try:
            while data:
                data = data[self._child.stdin.write(data) :]
        except ValueError:
            raise BrokenPipeError from None

    def close_stdin(self, deadline):
        self._child.stdin.close()

    def hang_up(self):
        """What a pod sees of a cut connection: the end of its input, and nobody reading."""
        for pipe in (self._child.stdin, self._child.stdout, self._child.stderr):
            if pipe:
                pipe.close()
        self._child.wait(30)

    def close(self):
        if self._child.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGTERM)
        self.hang_up()
