"""Whether a condition of --when could ever hold for this target."""

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.model.conditions import FORMS, Condition
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.plan.limits.resource_limits import pod_limits, within_container


def refuse_impossible(condition: Condition, pod: Pod, target: str) -> None:
    figure, why = condition.figure, ""
    limit = getattr(within_container(pod_limits(pod), pod, target), figure, 0)
    if figure == "unready" and not pod.spec_of(target).get("readinessProbe"):
        why = "has no readiness probe"
    elif figure in ("memory", "cpu") and condition.is_share and not limit:
        why = f"has no {figure} limit to take a share of"
    elif limit and not condition.is_share and condition.amount >= limit:
        why = f"has a {figure} limit of {condition.shown(limit)}"
    if why:
        raise UsageError(f"{condition.text} can never hold: container {target} {why}.", FORMS)
