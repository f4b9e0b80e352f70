"""`kubectl safedebug stop`."""

import kubectl_safedebug as safedebug
from kubectl_safedebug.cli.invocation import Invocation


def run(call: Invocation) -> int:
    safedebug.stop(call.target(), **call.settings("stop"))
    return 0
