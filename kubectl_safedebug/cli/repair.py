"""`repair`: show what an old vcluster skipped, ask, and have it delivered."""

import json
import shlex
from collections.abc import Sequence

from kubectl_safedebug import api
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.pod import Json
from kubectl_safedebug.base.text import counted
from kubectl_safedebug.cli.invocation import Invocation
from kubectl_safedebug.keeper.marks import read_marks


def run(call: Invocation) -> int:
    reference, options = call.reference(), call.options()
    done = api.repair(call.cluster(), reference, options, call.hooks(), lambda specs: _get_consent(call, specs))
    if done.delivered:
        call.screen.result(f"Delivered to the host of pod {done.pod}: {', '.join(done.delivered)}.")
    elif done.virtual:
        call.screen.result(f"Nothing to repair: every ephemeral container of pod {done.pod} is on the host.")
    else:
        call.screen.result(f"Nothing to repair: nothing suggests that pod {done.pod} is in a virtual cluster.")
    return 0


def _get_consent(call: Invocation, specs: Sequence[Json]) -> None:
    amount = counted(len(specs), "skipped container")
    call.screen.remark("\n".join([f"This starts {amount}, which cannot be undone:", *map(_described, specs)]))
    if call.flag("yes"):
        return
    if not call.screen.can_ask:
        raise SafedebugError("needs-consent", "There is no terminal to ask on, so nothing was changed.", "Add --yes.")
    if not call.screen.ask("Start them?" if specs[1:] else "Start it?"):
        raise SafedebugError("needs-consent", "You said no, so nothing was changed.", "Run it again if you want them.")


def _described(spec: Json) -> str:
    marks = read_marks(spec)
    if marks and not marks.direct:
        runs = f"the keeper of debug session {marks.session}, which ends after {marks.lease} s with no client"
    else:
        words = [*(spec.get("command") or ["ENTRYPOINT"]), *(spec.get("args") or [])]
        runs = f"{shlex.join(words)}, until that exits by itself"
    facts = {
        "image": spec.get("image"),
        "runs": runs,
        "security context": spec.get("securityContext") and json.dumps(spec["securityContext"]),
        "mounts": ", ".join(f"{each['name']} at {each['mountPath']}" for each in spec.get("volumeMounts") or []),
    }
    return f"  {spec['name']}" + "".join(f"\n    {key}: {value}" for key, value in facts.items() if value)
