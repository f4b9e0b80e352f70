"""`include`: shell functions that ship with the plugin, and what they are told about the pod."""

from collections.abc import Sequence

from kubectl_safedebug.base.programs import load_program
from kubectl_safedebug.base.quantities import parse_quantity
from kubectl_safedebug.scripting.place import Containers, Shell

LIBRARIES = ("target", "jvm")


def with_libraries(shell: Shell, names: Sequence[str], containers: Containers) -> Shell:
    if not names:
        return shell
    pod, name, pid, _ = containers.target
    spec = pod.container(name or "") or {}
    ports = (f"{port['containerPort']}/{port.get('protocol', 'TCP').lower()}" for port in spec.get("ports") or [])
    memory = ((spec.get("resources") or {}).get("limits") or {}).get("memory")
    variables = {
        "TARGET_NAME": name or "",
        "TARGET_PID": str(pid or ""),
        "TARGET_PORTS": " ".join(dict.fromkeys(ports)),
        "TARGET_MEMORY_LIMIT": str(int(parse_quantity(str(memory or 0)))),
        "POD_HOST_NETWORK": "1" if pod.spec.get("hostNetwork") else "",
        "FORCE": "1" if containers.force else "",
    }
    return shell.plus(*(load_program(__package__, f"{each}.sh") for each in names), **variables)
