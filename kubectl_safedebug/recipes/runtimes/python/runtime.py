"""CPython's answers. Its memory is told by the kernel, worker by worker."""

import re
import sys
from collections.abc import Iterable
from dataclasses import replace

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.process import load_program
from kubectl_safedebug.recipes.application import Application, WayShut, Write
from kubectl_safedebug.recipes.formats.flamegraph import read_py_spy
from kubectl_safedebug.recipes.formats.stacks import Dump, read_indented
from kubectl_safedebug.recipes.runtimes.runtime import Runtime, Samples
from kubectl_safedebug.recipes.target.tools import with_tools

_RATE = 50
_NOT_OWN = sys.stdlib_module_names | {"gunicorn", "uvicorn", "hypercorn", "waitress", "werkzeug", "gevent", "eventlet"}
_PACKAGE = re.compile(r" \((?:<frozen )?(\w+)[^()]*\)$")
"""py-spy names a file from its top package down."""
_INSTALL = "pip install --target '$FOLDER' --platform manylinux2014_$ARCH --only-binary ':all:' py-spy"


class Python(Runtime):
    title = "CPython"
    # A program such as uwsgi may have it linked in.
    is_mine = (
        r"maps '(libpython[23][.0-9]*[a-z]*\.so[.0-9]*|python([23][.0-9]*[a-z]?)?|lib-dynload/.*)' "
        "|| program_holds r--p 256 Py_GetVersion"
    )
    library = load_program(__package__, "py_spy.sh")
    asks_every_worker = True

    def prepare(self, app: Application, question: str) -> None:
        if question in ("threads", "profile"):
            _with_py_spy(app)

    def threads(self, app: Application, write: Write) -> None:
        _with_py_spy(app).stream("python_threads", write)

    def read_threads(self, lines: Iterable[str]) -> Dump:
        return read_indented(lines, self.is_own)

    def profile(self, app: Application) -> Samples:
        stacks = read_py_spy(_with_py_spy(app).run(f"python_profile {app.seconds} {_RATE}", app.seconds))
        return Samples(stacks, stacks.total() / _RATE / app.seconds)

    def is_own(self, frame: str) -> bool:
        return not ((found := _PACKAGE.search(frame)) and found[1] in _NOT_OWN)


def _with_py_spy(app: Application) -> Application:
    strangers = any(each.runtime != app.process.runtime for each in app.family)
    if not (containers := app.containers.for_ptrace(app.deadline, strangers=strangers)):
        raise WayShut("We may not read its memory here.", "Root with SYS_PTRACE may: --run-as 0 --profile general.")
    try:
        shell = with_tools(app.shell, containers, "debug", (), {"py-spy": _INSTALL}, app.deadline)
    except SafedebugError as error:
        if error.code != "missing-tool":
            raise
        raise WayShut(error.message, error.fix) from None
    return replace(app, containers=containers, shell=shell)
