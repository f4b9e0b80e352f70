"""What a step gets in the pod: our shell functions by `include`, and programs by `tools` and `push-tools`."""

import os
import struct
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.process import Executor, load_program
from kubectl_safedebug.base.text import parse_quantity
from kubectl_safedebug.documents.presets import config_folders
from kubectl_safedebug.keeper.marks import read_marks
from kubectl_safedebug.model.events import Fact
from kubectl_safedebug.recipes.place import Containers, Shell, ask

TOOL_NAME = "^[A-Za-z0-9][A-Za-z0-9._+-]{0,62}$"

_PUSHED = "/tmp/.safedebug-tools"
_ON_PATH = f"PATH=$PATH:{_PUSHED}"
_LOOK = 'uname -m || echo; for tool; do command -v "$tool" >/dev/null || echo "$tool"; done'
_ELF_MACHINES = {"x86_64": 62, "aarch64": 183, "ppc64le": 21, "riscv64": 243}
_PT_INTERP = 3
LIBRARIES = {"target": "target.sh", "samples": "samples.sh", "jvm": "../runtimes/jvm/jvm.sh"}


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
        containers.notify(Fact(f"The image lacks {tool}, so {path} is pushed."))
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
    """Where a tool may lie, which is never the working directory. `pip install` puts one beside Python."""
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


def with_libraries(shell: Shell, names: Sequence[str], containers: Containers) -> Shell:
    if not names:
        return shell
    pod, name, pid, _ = containers.target
    spec = pod.spec_of(name)
    ports = (f"{port['containerPort']}/{port.get('protocol', 'TCP').lower()}" for port in spec.get("ports") or [])
    memory = ((spec.get("resources") or {}).get("limits") or {}).get("memory")
    variables = {
        "TARGET_NAME": name or "",
        "TARGET_PID": str(pid or ""),
        "TARGET_PORTS": " ".join(dict.fromkeys(ports)),
        "TARGET_MEMORY_LIMIT": str(int(parse_quantity(str(memory or 0)))),
        "POD_MEMORY_FREE": str(containers.free_memory or ""),
        "TARGET_MEMORY_THEN": str(containers.target_memory or ""),
        "POD_WAS_ENTERED": "1"
        * any(marks.in_target for marks in filter(None, map(read_marks, pod.ephemeral_containers))),
        "POD_IP": pod.status.get("podIP", ""),
        "POD_HOST_NETWORK": "1" if pod.spec.get("hostNetwork") else "",
        "FORCE": "1" if containers.force else "",
    }
    programs = (load_program(__package__, LIBRARIES[each]) for each in dict.fromkeys(("target", *names)))
    return shell.plus(*programs, **variables)
