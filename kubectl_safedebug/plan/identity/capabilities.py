"""--capability: root with the capabilities that were named, and as few others as the policy lets us say."""

from dataclasses import replace

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import suggestion
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.identity.security import Privilege, named_profile, parse_run_as, restricted
from kubectl_safedebug.plan.identity.user import CAPABILITIES, DEFAULT_CAPABILITIES, listed


def check_capabilities(request: Request) -> None:
    if not request.capabilities:
        return
    for name in (name for name in request.capabilities if name not in CAPABILITIES):
        nearest = suggestion(name.upper().removeprefix("CAP_"), CAPABILITIES)
        raise UsageError(f"{name[:60]!r} is not a capability.", f"{nearest}Write it as NET_RAW is written.")
    wanted = ", ".join(request.capabilities)
    if request.profile == "restricted" or parse_run_as(request.run_as or "0").uid != 0:
        clash = "--profile restricted" if request.profile == "restricted" else f"--run-as {request.run_as}"
        raise UsageError(
            f"Only root can use {wanted}, and {clash} rules that out.", f"Drop {clash}, or use --run-as 0."
        )
    if request.copy_to and request.container:
        raise UsageError("--capability is for a new container, and -c may name one of the copy's own.", "Drop -c.")


def capable_roots(pod: Pod, request: Request, *, cautious: bool) -> list[Privilege]:
    """Pod Security `baseline` forbids asking for NET_RAW, and allows keeping it where the runtime grants it unasked."""
    wanted = list(dict.fromkeys(request.capabilities))
    if request.profile != "auto":
        return [with_capabilities(named_profile(request.profile, pod, None, request.run_as or "0"), request)]
    gid = parse_run_as(request.run_as or "0").gid
    root = restricted() | {"runAsNonRoot": False, "runAsUser": 0} | ({} if gid is None else {"runAsGroup": gid})
    words = f"auto: root with only {', '.join(wanted)}"
    asking = Privilege(root | {"capabilities": {"drop": ["ALL"], "add": wanted}}, words)
    if not set(wanted) <= set(DEFAULT_CAPABILITIES):
        return [asking]
    others = [name for name in DEFAULT_CAPABILITIES if name not in wanted]
    keeping = Privilege(root | {"capabilities": {"drop": others}}, f"{words}, if the runtime grants them")
    return [keeping] if cautious else [asking, keeping]


def with_capabilities(privilege: Privilege, request: Request) -> Privilege:
    """A profile gets those that it would not have anyway."""
    held = {*DEFAULT_CAPABILITIES, *(added := listed(privilege.context, "add"))}
    if not (missing := [name for name in dict.fromkeys(request.capabilities) if name not in held]):
        return privilege
    context = privilege.context | {"capabilities": {"add": [*added, *missing]}}
    return replace(privilege, context=context, description=f"{privilege.description} with {', '.join(missing)}")
