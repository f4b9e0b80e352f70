"""What a server's answer means, sorted by what to do next: ConnectionLost may pass, ApiError will not."""

import json
import re

from kubectl_safedebug.base.errors import (
    AdmissionRefused,
    Cancelled,
    ConnectionLost,
    SafedebugError,
    UnknownName,
    UsageError,
)
from kubectl_safedebug.base.text import printable
from kubectl_safedebug.model.pod import Json

CHECK_THE_WAY = "Check the network, the VPN and any proxy; `kubectl get --raw /version` takes the same way."


class ApiError(SafedebugError):
    """A definite no. `reason` is empty when the answer was no Kubernetes Status, as with a proxy's own page."""

    code = "api-error"

    def __init__(
        self,
        code: str,
        message: str,
        fix: str,
        *,
        status: int = 0,
        reason: str = "",
        details: Json | None = None,
        server_message: str = "",
    ) -> None:
        super().__init__(code, message, fix)
        self.status = status
        self.reason = reason
        self.details: Json = details or {}
        self.server_message = server_message

    def reworded(self, kind: "type[ApiError]", message: str, fix: str) -> "ApiError":
        return kind(
            kind.code,
            message,
            fix,
            status=self.status,
            reason=self.reason,
            details=self.details,
            server_message=self.server_message,
        )


class Forbidden(ApiError):
    code = "forbidden"


class Refused(ApiError, AdmissionRefused):
    code = "refused"


class NoSuchPod(ApiError, UnknownName):
    code = "no-such-pod"


class PodExists(ApiError):
    code = "pod-exists"


class PodTooLarge(ApiError):
    code = "pod-too-large"


class NoEphemeralContainers(ApiError):
    code = "no-ephemeral-containers"


class BadAnswer(SafedebugError):
    """Something answered, but not as Kubernetes does."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__("bad-answer", message, fix)


class BadConfig(UsageError):
    def __init__(self, message: str, fix: str = "Correct the kubeconfig or the flag.") -> None:
        super().__init__(message, fix, "kubeconfig")


class CredentialsFailed(SafedebugError):
    def __init__(self, message: str, fix: str) -> None:
        super().__init__("credentials", message, fix)


class Unreachable(ConnectionLost):
    """No request was sent."""

    def __init__(self, message: str, fix: str = CHECK_THE_WAY, code: str = "unreachable") -> None:
        super().__init__(message, fix, code)


class Unanswered(ConnectionLost):
    """The request was sent, and its time ran out."""


class Busy(ConnectionLost):
    """429 or a 5xx. Only a 429 promises that nothing was done."""

    def __init__(self, answer: ApiError, retry_after: float) -> None:
        super().__init__(answer.message, "Try again; if it lasts, check the API server, its webhooks and any proxy.")
        self.answer = answer
        self.retry_after = retry_after


def had_no_effect(error: SafedebugError) -> bool:
    """Whether a write that failed this way certainly changed nothing."""
    if isinstance(error, Busy):
        return error.answer.status == 429
    if isinstance(error, ConnectionLost):
        return isinstance(error, Unreachable)
    return not isinstance(error, Cancelled | BadAnswer)


def from_answer(status: int, body: bytes, retry_after: str | None = None) -> ApiError | Busy:
    answer = _api_error(status, body)
    # A webhook chooses its own status code, even for a denial.
    denied = "denied the request" in answer.server_message
    if "etcdserver: request is too large" in answer.server_message or "larger than max" in answer.server_message:
        fix = "Ephemeral containers can never be removed. Debug a copy with --copy-to NAME, or have the pod replaced."
        return answer.reworded(PodTooLarge, "The pod would be too large for the cluster to store.", fix)
    if status in (408, 429) or (status >= 500 and status != 501 and not denied):
        seconds = (retry_after or "").strip()
        return Busy(answer, float(seconds) if seconds.isdecimal() else 0)
    return answer


def _api_error(status: int, body: bytes) -> ApiError:
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        parsed = None
    if isinstance(parsed, dict) and parsed.get("kind") == "Status":
        reason, words = str(parsed.get("reason") or "Unknown"), printable(str(parsed.get("message", ""))[:4000])
        details = parsed["details"] if isinstance(parsed.get("details"), dict) else {}
    else:
        reason, words, details = "", excerpt(body), {}
    code, fix = _MEANINGS.get(status, ("api-error", "Run with -v 1 to see the request."))
    if 300 <= status < 400:
        fix = "Something in front of the API server redirects, perhaps to a login page. Log in, or correct the address."
    elif status == 404 and not reason:
        fix = "That is not how Kubernetes answers: check the server's address and its path."
    message = f"The server answered {status}" + (f": {words}" if words else ".")
    kind = Forbidden if status == 403 else ApiError
    return kind(code, message, fix, status=status, reason=reason, details=details, server_message=words)


def excerpt(body: bytes) -> str:
    """One short line from what may be a whole HTML page."""
    text = re.sub(r"<[^<>]*>", " ", body[:4096].decode(errors="replace"))
    return printable(" ".join(text.split())[:300])


_MEANINGS = {
    401: ("unauthorized", "Log in to the cluster again, or check the credentials in the kubeconfig."),
    403: ("forbidden", "Ask the cluster's administrator for that permission, or use another context."),
    404: ("not-found", "Check the name, the namespace and the context."),
    407: ("proxy-refused", "Put the proxy's user and password into its URL."),
}
