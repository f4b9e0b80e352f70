"""`kubectl safedebug stop`."""

from kubectl_safedebug import api
from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.events import Notice
from kubectl_safedebug.cli.invocation import Invocation


def run(call: Invocation) -> int:
    reference, session, everything = call.reference(), call.text("session"), call.flag("all-sessions")
    if session is not None and everything:
        raise UsageError("Both --session and --all-sessions were given.", "Give one or the other.")
    if not api.stop(call.cluster(), reference, session, everything, call.options().timeout, call.hooks()):
        call.screen.notify(Notice(f"No pod of {reference} has a live debug session."))
    return 0
