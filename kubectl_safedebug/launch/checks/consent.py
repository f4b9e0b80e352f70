"""Going on although the application could be harmed."""

from kubectl_safedebug.base.errors import Cancelled, SafedebugError
from kubectl_safedebug.model.events import Caution
from kubectl_safedebug.model.hooks import Hooks
from kubectl_safedebug.model.outcome import Finding


def accept_risk(risk: Finding, force: bool, hooks: Hooks) -> None:
    """Raises, unless it is forced or the user agrees."""
    if force:
        hooks.notify(Caution(risk.message))
    elif not (hooks.consent and hooks.consent(risk.message)):
        if hooks.cancellation.cancelled:
            raise Cancelled
        raise SafedebugError(risk.code or "needs-consent", risk.message, f"{risk.fix} Or accept it with --force.")
