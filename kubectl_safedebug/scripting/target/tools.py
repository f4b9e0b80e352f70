"""`tools` and `push-tools`: naming a program that the image lacks, or bringing the user's own."""

import os
import struct
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.process import Executor
from kubectl_safedebug.documents.presets import config_folders
from kubectl_safedebug.model.events import Notice
from kubectl_safedebug.scripting.place import Containers, Shell, ask

NAME = "^[A-Za-z0-9][A-Za-z0-9._+-]{0,62}$"

_PUSHED = "/tmp/.safedebug-tools"
_ON_PATH = f"PATH=$PATH:{_PUSHED}"
_LOOK = 'uname -m || echo; for tool; do command -v "$tool" >/dev/null || echo "$tool"; done'
_ELF_MACHINES = {"x86_64": 62, "aarch64": 183, "ppc64le": 21, "riscv64": 243}
_PT_INTERP = 3


def with_tools(
    shell: Shell, containers: Containers, where: str, needed: Sequence[str], own: Mapping[str, str], deadline: Deadline
) -> Shell:
    """`own` are those that may be pushed, each with the words that say how to get it."""
    if not (needed or own):
        return shell
    container = containers.container(where)
    words = ["sh", "-c", f"{_ON_PATH}; {_LOOK}", "sh", *needed, *own]
    machine, *missing = ask(container, words, deadline, "Looking for tools").stdout.split("\n")
    if lacking := [tool for tool in needed if tool in missing]:
        message = f"The image of {container.name} lacks {', '.join(lacking)}."
        raise SafedebugError("missing-tool", message, "Name an image that has it with --image.")
    for tool in (tool for tool in own if tool in missing):
        path = _own_copy(tool, machine if machine in _ELF_MACHINES else "", own[tool], container)
        containers.notify(Notice(f"The image lacks {tool}, so {path} is pushed."))
        with deadline.as_cancellation() as cancellation:
            containers.push(f"{path}:{_PUSHED}/{tool}", cancellation)
    return shell.plus(_ON_PATH) if own else shell


def _own_copy(tool: str, machine: str, how: str, container: Executor) -> Path:
    if not machine:
        message = f"The image of {container.name} lacks {tool}, and none can be pushed to its kind of processor."
        raise SafedebugError("missing-tool", message, "Name an image that has it with --image.")
    if found := next((path for path in _places(tool, machine) if runs_anywhere(path, machine)), None):
        return found.resolve()
    folder = config_folders()[0] / "tools" / machine
    how = how.strip().replace("$ARCH", machine).replace("$FOLDER", str(folder))
    raise SafedebugError(
        "missing-tool",
        f"The image of {container.name} lacks {tool}, and no static one for Linux on {machine} is on your PATH "
        f"or in {folder / 'bin'}.",
        f"Name an image that has it with --image, or install it here:\n{how}",
    )


def _places(tool: str, machine: str) -> Iterator[Path]:
    """Never the working directory. The one beside Python is where `pip install` puts it for this plugin."""
    yield from (folder / "tools" / machine / "bin" / tool for folder in config_folders())
    yield from (
        Path(each, tool) for each in (*os.get_exec_path(), os.path.dirname(sys.executable)) if os.path.isabs(each)
    )


def runs_anywhere(path: Path, machine: str) -> bool:
    """Whether it is a 64-bit ELF program for that processor, which needs no loader and so no libraries."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            magic, kind, table, entry_size, entries = struct.unpack("<6s12xH12xQ14xHH", file.read(58))
            if (magic, kind) != (b"\x7fELF\x02\x01", _ELF_MACHINES[machine]):
                return False
            file.seek(table)
            return all(struct.unpack_from("<I", file.read(entry_size))[0] != _PT_INTERP for _ in range(entries))
    except (OSError, ValueError, OverflowError, struct.error):
        return False
