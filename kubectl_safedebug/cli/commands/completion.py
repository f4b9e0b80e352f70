"""`kubectl safedebug completion`, for installs that bring no helper."""

from kubectl_safedebug.cli.invocation import Invocation

_HELPER = """#!/bin/sh
# Save this as kubectl_complete-safedebug in a folder on PATH, and make it executable.
exec kubectl-safedebug __complete "$@\""""


def run(call: Invocation) -> int:
    call.screen.result(_HELPER)
    return 0
