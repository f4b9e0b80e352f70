"""Starting a sidecar's command, and waiting until its ready command succeeds."""

from contextlib import suppress

from kubectl_safedebug.base.errors import ConnectionLost, DeadlineExceeded
from kubectl_safedebug.base.text import last_lines
from kubectl_safedebug.containers.live_container import LiveContainer
from kubectl_safedebug.keeper.shell import ready_command
from kubectl_safedebug.launch.startup import StartupWatch, sidecar_died
from kubectl_safedebug.model.events import ContainerProgress

_SETTLE_SECONDS = 0.2
"""With no ready command: time for a command that cannot start at all to say so."""
_GRACE_SECONDS = 2
"""For the ready command, after a command that succeeded and may have left a daemon behind."""


def start(sidecar: LiveContainer, ready: str | None, startup: StartupWatch) -> None:
    if sidecar.marks.command:
        sidecar.ask("start", "-", startup.deadline)
    if ready:
        startup.notify(ContainerProgress(sidecar.name, "waiting", "running its ready command"))
        while not _is_ready(sidecar, ready, startup):
            startup.pause(0.2)
    elif sidecar.marks.command:
        settled = startup.deadline.within(_SETTLE_SECONDS)
        while not settled.expired:
            startup.pause(settled.remaining())
    startup.check()


def _is_ready(sidecar: LiveContainer, ready: str, startup: StartupWatch) -> bool:
    """False after a cut. A ready command is run many times anyway, so another round is safe."""
    process = sidecar.start(ready_command(ready), startup.deadline)
    output, grace = b"", None
    try:
        while True:
            with suppress(DeadlineExceeded):
                if (item := process.read(startup.deadline.within(0.1))) is None:
                    return process.exit_code == 0
                output = (output + item[1])[-4096:]
            startup.check()
            if startup.deadline.expired:
                raise _never_ready(sidecar, output)
            if sidecar.link and sidecar.link.exited == 0:
                grace = grace or startup.deadline.within(_GRACE_SECONDS)
                if grace.expired:
                    raise sidecar_died(sidecar, "exited with 0 and was never ready,", sidecar.link.output)
    except ConnectionLost:
        return False
    finally:
        process.close()


def _never_ready(sidecar: LiveContainer, output: bytes) -> DeadlineExceeded:
    outputs = (("The ready command", output), ("The sidecar", sidecar.link.output if sidecar.link else b""))
    said = "".join(f"\n{who} last wrote:\n{last_lines(data, 3)}" for who, data in outputs if data.strip())
    return DeadlineExceeded(
        f"Sidecar {sidecar.marks.name} runs, but its ready command did not succeed within --timeout.{said}",
        "Fix --sidecar-ready, or give a longer --timeout.",
    )
