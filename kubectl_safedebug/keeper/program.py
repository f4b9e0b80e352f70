"""Our side of `bootstrap.sh`: the keeper's text as the one line that it waits for, with the guard and its settings."""

import shlex
from dataclasses import dataclass, fields

from kubectl_safedebug.base.programs import load_program
from kubectl_safedebug.base.quantities import KI, MI

LEAST_MEMORY = 4 * MI
"""What a container of ours may always hold: its keeper, its guard and an idle shell."""


@dataclass(frozen=True, kw_only=True)
class GuardSettings:
    """Sizes are bytes, and CPU is in millicores. None is no bound."""

    pod_uid: str
    container: str
    host_pid: bool = False

    memory_max: int | None = None
    memory_room: int | None = None
    """What the pod's limit leaves for the target and us, if the other containers use all that they may."""
    memory_blind: int | None = None
    """The share while the application cannot be seen. None if the budget does not follow the application."""
    memory_floor: int = KI
    """The budget never shrinks below this."""
    shm_max: bool = False
    """Whether half of /dev/shm is kept for the application."""

    disk_max: int | None = None
    disk_fatal: int | None = None
    """Past this the container ends, which frees its layer."""
    file_max: bool = False
    """Whether no file may outgrow the budget. That would also bind a persistent volume."""
    volumes: tuple[tuple[int, str], ...] = ()
    """The size limit, or 0, and the path of each emptyDir that counts."""

    cpu_max: int | None = None
    cpu_quota: int | None = None
    """The pod's, if the budget follows the application."""


def keeper_line(guard: GuardSettings | None, *, in_target: bool = False) -> bytes:
    variables = {"guard": "", "metered": "", "ledger_name": ""}
    if guard:
        prefix = f".safedebug-{guard.pod_uid[:8]}-"
        variables = {
            "guard": f"{_guard_settings(guard, prefix)}\n{load_program(__package__, 'guard/guard.sh')}",
            "metered": "" if guard.disk_max is None else "1",
            "ledger_name": f"{prefix}{guard.container}.budget",
        }
    if in_target:
        variables["shim"] = load_program(__package__, "in_target/tool_shim.sh")
        variables["target_tools"] = load_program(__package__, "in_target/tools.sh")
    keeper = _counted(f"{_assignments(variables)}\n{load_program(__package__, 'keeper.sh')}")
    loader = _counted(f"_length={len(keeper)}\n{load_program(__package__, 'loader.sh')}")
    return b"\n%b\n%b\n" % (loader, keeper)


def _counted(text: str) -> bytes:
    # Only ASCII has the same length in every shell and locale.
    escaped = text.replace("\\", "\\\\").replace("\n", "\\n").encode()
    if not escaped.isascii():
        escaped = b"".join(b"%c" % byte if byte < 128 else b"\\0%o" % byte for byte in escaped)
    return b"%d %b" % (len(escaped), escaped)


def _guard_settings(guard: GuardSettings, ledger_prefix: str) -> str:
    variables = {"least": str(LEAST_MEMORY // KI), "ledger_prefix": ledger_prefix}
    for name in (field.name for field in fields(guard)):
        value = getattr(guard, name)
        if value is None or isinstance(value, bool):
            variables[name] = "1" if value else ""
        elif isinstance(value, int):
            variables[name] = str(value if name.startswith("cpu") else value // KI)
    calls = "".join(f'"$1" {limit // KI} {shlex.quote(path)}; ' for limit, path in guard.volumes)
    return f"{_assignments(variables)}\neach_volume() {{ {calls}:; }}"


def _assignments(variables: dict[str, str]) -> str:
    return " ".join(f"_{name}={shlex.quote(value)}" for name, value in variables.items())
