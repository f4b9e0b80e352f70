"""What a server says of a stream: at the handshake, or in the status that ends it."""

import json
import re

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.text import printable
from kubectl_safedebug.kube.errors import ApiError, Forbidden, Refused

LONGEST_STATUS = 1 << 20
_DENIED = re.compile(r"(webhook|Policy) .* denied (the )?request")
_NOT_AUTHORIZED = re.compile(r"cannot (get|create) resource")


class UpgradeRefused(SafedebugError):
    """Something on the way does not pass this protocol."""

    def __init__(self, message: str, fix: str, status: int) -> None:
        super().__init__("upgrade-refused", message, fix)
        self.status = status


class NoKubectl(SafedebugError):
    def __init__(self, message: str, fix: str) -> None:
        super().__init__("no-kubectl", message, fix)


class LacksVerb(Forbidden):
    """The authorizer's no, which a Role would change."""


def as_refusal(answer: ApiError, subresource: str) -> ApiError | None:
    """A no that will stay one. A policy chooses its own status code, so only the words tell it."""
    words = answer.server_message
    if _DENIED.search(words):
        fix = (
            f"Ask the policy's owner to allow {subresource} here. Until then, --direct --attach=false starts a command "
            "with no exec and no attach, and `kubectl logs` shows its output."
        )
        return Refused(
            Refused.code, f"The cluster refuses {subresource}: {words}", fix, status=403, server_message=words
        )
    if answer.reason and (verb := _NOT_AUTHORIZED.search(words)):
        message = f"You lack `{verb[1]}` on pods/{subresource}: {words}"
        return answer.reworded(LacksVerb, message, f"Ask for `{verb[1]}` on pods/{subresource}.")
    if answer.reason and answer.status == 403:
        fix = f"Ask the administrator of the cluster, or of its gateway, to allow {subresource} here."
        return answer.reworded(Forbidden, f"The cluster refuses {subresource}: {words}", fix)
    return None


def is_whole(text: bytes) -> bool:
    """A status may come in pieces."""
    try:
        status = json.loads(text)
    except (ValueError, RecursionError):
        return False
    return isinstance(status, dict) and "status" in status


def verdict(text: bytes, subresource: str) -> tuple[int | None, str]:
    """The exit code and the server's words. Raises the refusal of a gateway that upgrades first and decides later."""
    status = json.loads(text)
    if status["status"] == "Success":
        return 0, ""
    words = printable(str(status.get("message") or "The server reported a failure and gave no reason."))
    match status:
        case {"details": {"causes": [{"reason": "ExitCode", "message": str(code)}, *_]}} if code.isdecimal():
            return int(code), words
    forbidden = status.get("code") == 403 or status.get("reason") == "Forbidden"
    answer = ApiError("api-error", words, "", status=403 if forbidden else 500, reason="Failure", server_message=words)
    if refusal := as_refusal(answer, subresource):
        raise refusal
    return None, words
