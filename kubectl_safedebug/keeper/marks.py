"""How our containers and pods are recognised. The cluster holds this state, so any machine can find a debug session.

These marks are a stored format: every later release must read what an earlier one wrote.
"""

import math
from typing import NamedTuple

from kubectl_safedebug.base.process import load_program
from kubectl_safedebug.model.pod import Json, Pod

FORMAT = 1
PREFIX = "SAFEDEBUG_"
SESSION_LABEL = "kubectl-safedebug/session"
REPLACES_ANNOTATION = "kubectl-safedebug/replaces"

# The bootstrap travels in a variable, so that `ps` in the pod shows one short line.
KEEPER_COMMAND = ("sh", "-c", 'eval "$SAFEDEBUG_KEEPER"', "safedebug-keeper")


class Marks(NamedTuple):
    session: str
    role: str
    """`debug` or `sidecar`."""
    name: str
    """`debug`, or the sidecar's name as the user gave it."""
    target: str | None = None
    lease: int | None = None
    """None for a direct container, which has no keeper."""
    ttl: int | None = None
    command: str | None = None
    """The shell line that the keeper starts when told to."""
    budget: str | None = None
    """What was asked for, if there is a guard."""
    reason: str | None = None
    user: str | None = None
    """Who gave the reason."""
    in_target: bool = False
    """Whether it also runs commands in its target."""

    @property
    def direct(self) -> bool:
        return self.lease is None

    def env(self) -> list[Json]:
        values = {
            "FORMAT": FORMAT,
            "SESSION": self.session,
            "ROLE": self.role,
            "NAME": self.name,
            "TARGET": self.target,
            "LEASE": self.lease,
            "TTL": self.ttl,
            "COMMAND": self.command,
            "BUDGET": self.budget,
            "REASON": self.reason,
            "USER": self.user,
            "IN_TARGET": 1 if self.in_target else None,
            "KEEPER": None if self.direct else load_program(__package__, "bootstrap.sh"),
        }
        return [
            {"name": PREFIX + key, "value": literal(str(value))} for key, value in values.items() if value is not None
        ]


def whole_seconds(seconds: float) -> int:
    return math.ceil(seconds)


def literal(text: str) -> str:
    """The kubelet expands `$(NAME)` and halves `$$` in commands, arguments and variables. This undoes that."""
    return text.replace("$", "$$")


def read_marks(spec: Json) -> Marks | None:
    """None for a container that is not ours."""
    values = {
        entry["name"].removeprefix(PREFIX): str(entry.get("value", "")).replace("$$", "$")
        for entry in spec.get("env") or []
        if entry["name"].startswith(PREFIX)
    }
    if not {"FORMAT", "SESSION", "ROLE", "NAME"} <= values.keys():
        return None
    try:
        lease, ttl = (int(values[key]) if key in values else None for key in ("LEASE", "TTL"))
    except ValueError:
        return None
    texts = {key.lower(): values.get(key) for key in ("TARGET", "COMMAND", "BUDGET", "REASON", "USER")}
    session, role, name = (values[key] for key in ("SESSION", "ROLE", "NAME"))
    return Marks(session, role, name, lease=lease, ttl=ttl, in_target="IN_TARGET" in values, **texts)


def is_disposable(pod: Pod, session: str) -> bool:
    """Whether that debug session created the pod and must delete it. A replacement is the application now."""
    return pod.labels.get(SESSION_LABEL) == session and REPLACES_ANNOTATION not in pod.annotations
