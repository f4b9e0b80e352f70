"""What can be said before the write about the user that a container of ours would have."""

from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.plan.identity.user import User, effective_context, granted, listed, user_of

_ELSE = "Where a policy forbids that, --target-mounts shows its volumes, and --copy-to NAME -c CONTAINER its image."
AS_ROOT = f"Only root with SYS_PTRACE can read it: --profile general --run-as 0. {_ELSE}"


def as_its_user(theirs: User) -> str:
    if theirs.uid == 0:
        return f"Only root can read it: --run-as 0. {_ELSE}"
    numbers = f", or --run-as {theirs.uid}:{theirs.gid}," if theirs.known else ""
    return f"Use --run-as target{numbers} to read them."


def holds_capabilities(theirs: User) -> str:
    held = ", ".join(theirs.capabilities or ())
    return f"it runs as {theirs}, and holds {held}, which no container that is not root can have"


def sure_obstacle(pod: Pod, spec: Json, theirs: User) -> tuple[str, str] | None:
    """Why that container could not read the target's files, and the fix. None if it might."""
    context = effective_context(pod, spec.get("securityContext") or {})
    ours = user_of(context)
    if ours.uid is None or theirs.uid is None or (ours.uid == 0 and "SYS_PTRACE" in granted(context)):
        return None
    if theirs.uid and theirs.capabilities:
        return holds_capabilities(theirs), AS_ROOT
    if ours.uid != theirs.uid or (ours.known and theirs.known and ours.gid != theirs.gid):
        return f"it runs as {theirs}, and we would be {ours}", as_its_user(theirs)
    # Short of dropping all, what we would hold is up to the runtime.
    lacking = [name for name in theirs.capabilities or () if name not in granted(context)]
    if lacking and "ALL" in listed(context, "drop"):
        return f"it holds {', '.join(lacking)}, which we would lack", AS_ROOT
    return None
