"""What admission made of a container, and what its refusal rules out, demands, or would let the user do instead.

The object that comes back is the truth, not the one that was sent.
"""

import re
from collections.abc import Collection, Sequence

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.keeper.marks import read_marks
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.containers import PlannedContainer
from kubectl_safedebug.plan.created.new_pods import with_containers
from kubectl_safedebug.plan.identity.user import (
    DEFAULT_CAPABILITIES,
    effective_context,
    granted,
    listed,
    own_context,
    user_of,
)
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.plan.target import default_container

_TELLING = ("image", "command", "args", "targetContainerName", "securityContext")
_POD_SECURITY = re.compile(r'violates PodSecurity "(baseline|restricted):')
_NO_DRY_RUN = re.compile(r'admission webhook "[^"]*" does not support dry run')
_BASELINE = set(DEFAULT_CAPABILITIES) - {"NET_RAW"}
_NEW_POD = "Only a new pod helps: have this one replaced, or debug a copy with --copy-to NAME."

# The words of the Kyverno and Gatekeeper libraries, for demands that no security context meets.
_FIXES_ANYWHERE = (
    (r"digest|checksum", "Give --image with a digest, as NAME@sha256:..."),
    (
        r"registr(y|ies)\b|\brepos?\b|repositor|image tag|disallowed tag|signature",
        "Give --image one that the policy allows. Or name your registry once for every recipe, "
        "with --image-mirror REGISTRY/PATH or KUBECTL_SAFEDEBUG_IMAGE_MIRROR.",
    ),
    (
        r"\bstdin\b|\btty\b",
        "We reach our containers through their stdin. `--direct -- COMMAND` needs none, and has no lease or budget.",
    ),
)
_FIXES_IF_EPHEMERAL = (
    (
        r"resource (requests|limits)|(cpu|memory) (requests?|limits?)|resources\.(requests|limits)",
        "An ephemeral container can have no resources. Debug a copy with --copy-to NAME, and set them with --custom.",
    ),
    (r"\bsecrets?\b", "Leave out --target-env, --target-mounts or --mount, whichever brings the Secret."),
    (
        r"ephemeral (\(debug\) )?containers? (are|is) (not |dis|forbidden)",
        "Debug a copy with --copy-to NAME, which needs no ephemeral container.",
    ),
)
READ_ONLY, _ALWAYS_PULL = "read-only", "always-pull"
_READ_ONLY_WARNING = (
    "A policy demands a read-only root file system, so /tmp cannot be written. "
    "/dev/shm can, and so can a volume given with --mount VOLUME:PATH:rw."
)


def changes(container: PlannedContainer, stored: Pod) -> str | None:
    spec = stored.spec_of(container.name)
    changed = [
        f"image (now {spec.get(key)})" if key == "image" else key
        for key in _TELLING
        if _bare(spec.get(key)) != _bare(container.spec.get(key))
    ]
    # The API server itself adds the service account's mount to a new pod.
    if not _mounts(container.spec) <= _mounts(spec):
        changed.append("volumeMounts")
    return f"The cluster's admission changed {container.name}: {', '.join(changed)}." if changed else None


def loses_keeper(container: PlannedContainer, stored: Pod) -> bool:
    """Whether we could no longer reach its keeper, or find it again."""
    spec = stored.container(container.name)
    if spec is None:
        return True
    if container.marks.direct:
        return False
    streams = (spec.get("stdin"), spec.get("stdinOnce", False), spec.get("tty", False))
    # A webhook may put its own launcher in front.
    started = container.spec["command"][-2] in [*spec.get("command", []), *spec.get("args", [])]
    return not started or streams != (True, False, False) or read_marks(spec) != container.marks


def require_keeper(container: PlannedContainer, stored: Pod) -> None:
    if loses_keeper(container, stored):
        raise SafedebugError(
            "admission-changed",
            f"The cluster's admission drops or rewrites {container.name}, so that we could not stop it.",
            "Ask the cluster's admin to exempt its command, stdin and SAFEDEBUG_* variables.",
        )


def never_starts(container: PlannedContainer, stored: Pod) -> bool:
    """The API server stores root beside runAsNonRoot, and the kubelet then refuses it for ever."""
    context = effective_context(stored, own_context(stored, container.name))
    return bool(context.get("runAsNonRoot")) and context.get("runAsUser") == 0


def loses_access(container: PlannedContainer, stored: Pod) -> bool:
    """Whether it has lost the user or a capability for which it was chosen."""
    sent, got = container.spec.get("securityContext") or {}, own_context(stored, container.name)
    wanted, given = user_of(sent), user_of(effective_context(stored, got))
    other_user = wanted.uid not in (None, given.uid) or wanted.gid not in (None, given.gid)
    return other_user or not set(granted(sent)) <= set(granted(got))


def _mounts(spec: Json) -> set[tuple[str, str, bool]]:
    return {(each["name"], each["mountPath"], bool(each.get("readOnly"))) for each in spec.get("volumeMounts") or []}


def _bare(value: Json | list[str] | str | None) -> object:
    """The API server drops what is empty."""
    if isinstance(value, dict):
        return {key: kept for key, each in value.items() if (kept := _bare(each)) is not None} or None
    return None if value in ([], "") else value


def allows_no_dry_run(words: str) -> bool:
    return bool(_NO_DRY_RUN.search(words))


def rules_out(words: str, pod: Pod, plan: Plan) -> bool:
    """Pod Security names its level, and what that forbids is known, so there is no need to ask again."""
    if not (level := _POD_SECURITY.search(words)):
        return False
    context = effective_context(pod, plan.specs[-1].get("securityContext") or {})
    if level[1] == "restricted" and context.get("runAsUser") == 0:
        return True
    return bool(set(listed(context, "add")) - _BASELINE)


def explain(words: str, pod: Pod, plan: Plan) -> tuple[str, str] | None:
    """What to add to the cluster's words, and the fix. None if there is only general advice."""
    if plan.manifest is None and (older := _named(words, [each["name"] for each in pod.ephemeral_containers])):
        return (
            f"It objects to {older}, added to this pod earlier. An ephemeral container can never be removed, "
            "so the pod can take no other, however modest.",
            _NEW_POD,
        )
    if _POD_SECURITY.search(words):
        theirs = _named(words, [each["name"] for each in pod.own_containers])
        ours = [each.name for each in plan.written]
        ours_is_new = ours and not pod.container(ours[-1])
        if pod.uid and ours_is_new and (theirs or not _named(words, ours)):
            return (
                f"It objects to {theirs or 'the pod itself'}, not only to what we add: "
                "the level was raised after the pod had started, or its creator is exempt.",
                "Ask the cluster's admin to exempt you, or have the pod replaced by one that meets the level.",
            )
        if "NET_RAW" in listed(plan.specs[-1].get("securityContext") or {}, "add") and plan.manifest is None:
            own = f"--param filter='host {pod.status.get('podIP')}'"
            fix = f"kubectl safedebug node/{pod.node} -n NAMESPACE --recipe capture {own}"
            return "", f"No option gives NET_RAW here. Capture on its node, from a namespace that allows that: {fix}"
        return None
    # The names of the pod and of the policy are no hint.
    reason = words.rpartition("denied")[2]
    known = _FIXES_ANYWHERE + (() if plan.manifest else _FIXES_IF_EPHEMERAL)
    fixes = [fix for pattern, fix in known if re.search(pattern, reason, re.IGNORECASE)]
    return ("", " ".join(fixes)) if fixes else None


def _named(words: str, names: list[str]) -> str:
    reason = words.partition(" is forbidden: ")[2] or words
    return ", ".join(name for name in names if f'"{name}"' in reason or f"<{name}>" in reason)


def demands_in(refusals: Sequence[str], pod: Pod, plan: Plan, request: Request, met: Collection[str]) -> set[str]:
    """Those not yet `met`. Each costs the user something, and so is met only once a refusal has pointed to it.

    Where the last refusal says nothing we know, go by the application, which was admitted.
    """
    if request.profile != "auto":
        return set()
    words = "\n".join(refusals)
    name = plan.target or (default_container(pod) if pod.containers else "")
    open_to_us = {
        READ_ONLY: "readOnlyRootFilesystem" not in ((request.custom or {}).get("securityContext") or {}),
        _ALWAYS_PULL: not (request.image_pull_policy or (request.custom or {}).get("imagePullPolicy")),
    }
    named = {
        READ_ONLY: bool(re.search(r"read.?only", words, re.IGNORECASE)),
        _ALWAYS_PULL: bool(re.search(r"pull.?policy|always.?pull", words, re.IGNORECASE)),
    }
    like_target = {
        READ_ONLY: bool(own_context(pod, name).get("readOnlyRootFilesystem")),
        _ALWAYS_PULL: pod.spec_of(name).get("imagePullPolicy") == "Always",
    }
    understood = "PodSecurity" in refusals[-1] or explain(refusals[-1], pod, plan)
    for signs in (named,) if understood else (named, like_target):
        if found := {demand for demand, seen in signs.items() if seen and open_to_us[demand] and demand not in met}:
            return found
    return set()


def meeting(plan: Plan, demands: Collection[str]) -> Plan:
    def changed(container: PlannedContainer) -> PlannedContainer:
        spec: Json = dict(container.spec)
        if READ_ONLY in demands:
            spec["securityContext"] = (spec.get("securityContext") or {}) | {"readOnlyRootFilesystem": True}
        if _ALWAYS_PULL in demands:
            spec["imagePullPolicy"] = "Always"
        return container._replace(spec=spec)

    if not demands:
        return plan
    plan = plan._replace(containers=tuple(map(changed, plan.containers)), scout=plan.scout and changed(plan.scout))
    if plan.manifest and not plan.ephemeral:
        plan = plan._replace(manifest=with_containers(plan.manifest, plan.specs))
    if READ_ONLY in demands:
        plan = plan._replace(profile=f"{plan.profile}, read-only", warnings=(*plan.warnings, _READ_ONLY_WARNING))
    return plan
