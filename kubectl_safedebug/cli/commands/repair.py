"""`repair`: show what an old vcluster skipped, ask, and have it delivered."""

from functools import partial

import kubectl_safedebug as safedebug
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.cli.invocation import Invocation


def run(call: Invocation) -> int:
    done = safedebug.repair(call.target(), confirm=partial(_confirm, call), **call.settings("repair"))
    if done.delivered:
        call.screen.result(f"Delivered to the host of pod {done.pod}: {', '.join(done.delivered)}.")
    elif done.virtual:
        call.screen.result(f"Nothing to repair: every ephemeral container of pod {done.pod} is on the host.")
    else:
        call.screen.result(f"Nothing to repair: nothing suggests that pod {done.pod} is in a virtual cluster.")
    return 0


def _confirm(call: Invocation, what_starts: str) -> bool:
    call.screen.remark(what_starts)
    if not (call.flag("yes") or call.screen.can_ask):
        raise SafedebugError("needs-consent", "There is no terminal to ask on, so nothing was changed.", "Add --yes.")
    return call.flag("yes") or call.screen.ask("Go on?")
