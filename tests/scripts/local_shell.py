"""A debug session whose commands are real processes on this machine, for what needs no cluster."""

import errno
import os
import select
import signal
import subprocess
from contextlib import suppress

from ptyprocess import PtyProcess

from kubectl_safedebug.base.errors import DeadlineExceeded
from kubectl_safedebug.base.process import STDERR, STDOUT


class LocalProcess:
    def __init__(self, command, terminal=None):
        self.exit_code = None
        if terminal:
            self._child = PtyProcess.spawn(list(command), dimensions=terminal[::-1])
            self._child.delayafterclose = 0
            self._channels = {self._child.fd: STDOUT}
        else:
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            self._child = subprocess.Popen(command, start_new_session=True, **pipes)
            self._channels = {self._child.stdout.fileno(): STDOUT, self._child.stderr.fileno(): STDERR}

    def read(self, deadline):
        while self._channels:
            deadline.raise_if_cancelled()
            ready, _, _ = select.select(self._channels, [], [], deadline.remaining(0.1))
            if not ready and deadline.expired:
                raise DeadlineExceeded("No output.", "Wait longer.")
            for descriptor in ready:
                if data := _read(descriptor):
                    return self._channels[descriptor], data
                del self._channels[descriptor]
        self.exit_code = self._child.wait()
        return None

    def write(self, data, deadline):
        if not self._channels:
            raise BrokenPipeError
        self._child.write(data)

    def resize(self, columns, rows):
        self._child.setwinsize(rows, columns)

    def close(self):
        if self.exit_code is None:
            with suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()


def _read(descriptor):
    try:
        return os.read(descriptor, 65536)
    except OSError as error:
        # How Linux says that a terminal's other side is closed.
        if error.errno != errno.EIO:
            raise
        return b""


class LocalStage:
    def container(self, where):
        return self

    def start(self, command, deadline, *, stdin=False, terminal=None):
        return LocalProcess(command, terminal)
