"""The security contexts that `--profile auto` offers to the dry run, most useful first.

Reading a process's files takes root with SYS_PTRACE, or its uid, its gid and every capability that it holds.
"""

from collections.abc import Iterable

from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.pod import Json, Pod, without
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.identity.security import SPARE_UID, TARGET, Privilege, as_user, parse_run_as, restricted
from kubectl_safedebug.plan.identity.user import (
    User,
    effective_context,
    granted,
    listed,
    own_context,
    pod_context,
    runs_as,
    started_as,
    user_of,
)
from kubectl_safedebug.plan.target import default_container

SCC_ANNOTATION = "openshift.io/scc"

_CONFINEMENT = ("seccompProfile", "appArmorProfile", "seLinuxOptions")
_WORKING_ROOT = ("SYS_PTRACE", "DAC_OVERRIDE", "KILL", "SETUID", "SETGID")
"""To read any file of the target, signal it, and become its user."""


def auto_candidates(
    pod: Pod, target: str | None, request: Request, seen: User | None = None, *, cautious: bool = False
) -> list[Privilege]:
    """`seen` is what a scout found. `cautious` is for a virtual cluster whose host cannot be asked."""
    found: list[Privilege] = []
    for each in _Candidates(pod, target, request, seen, cautious).in_order():
        if all(each.context != earlier.context for earlier in found):
            found.append(each)
    return found


class _Candidates:
    def __init__(self, pod: Pod, target: str | None, request: Request, seen: User | None, cautious: bool) -> None:
        self._pod, self._target, self._run_as = pod, target, request.run_as
        self._measure = target or default_container(pod)
        self._theirs = own_context(pod, self._measure)
        self._custom = _without_nulls((request.custom or {}).get("securityContext") or {})
        self._must_read = bool(target and Needs.of(request).reads_target)
        self._enters = bool(target and Needs.of(request).in_target)
        self._equals = Needs.of(request).equals_target
        self._openshift = SCC_ANNOTATION in pod.annotations
        # On OpenShift, a more privileged container locks ordinary users out of the whole pod.
        self._modest = cautious or self._openshift
        self._may_add = not (self._modest or pod.spec.get("hostPID"))
        whose = self._measure if self._modest else target
        self._started, self._now = started_as(pod, whose), runs_as(pod, whose, seen)
        # OpenShift's uids are in no image's /etc/passwd, so the runtime gives every container group 0.
        self._known = self._now.known or bool(self._openshift and self._now.uid)
        self._may_scout = target is not None and seen is None and not self._known

    def in_order(self) -> list[Privilege]:
        custom, now = self._custom, self._now
        if "runAsUser" in custom:
            return self._exactly(user_of(custom))
        if self._enters and self._run_as in (None, TARGET):
            return self._as_an_exec()
        if self._run_as == TARGET:
            if self._known:
                return self._exactly(now)
            guesses = [*self._non_root(), *self._root(None, tracing=False)]
            return [each._replace(wants_scout=True) for each in guesses]
        if self._run_as:
            return self._exactly(parse_run_as(self._run_as))
        if custom.get("runAsNonRoot"):
            return self._non_root()
        if custom.get("privileged") or custom.get("runAsNonRoot") is False or self._adds_for_root():
            return [*self._root(None), *self._non_root()]
        if self._openshift and now.uid:
            return [self._like_target(now), *self._non_root()]
        if now.uid and self._may_add and self._target and self._may_hold_capabilities():
            return [*self._tracing_root(None), *self._non_root()]
        if self._prefers_non_root():
            return self._non_root()
        if self._modest or (now.uid == 0 and now.known and self._started == now):
            root = User(0, self._started.gid) if self._started.uid == 0 and self._started.known else User()
            return [*self._unless_blind([self._like_target(root)]), *self._strict_root(root.gid), *self._non_root()]
        return [*self._root(now.gid if now.uid == 0 else None), *self._non_root()]

    def _as_an_exec(self) -> list[Privilege]:
        """An exec into the target gets the user that it started with, who is most often its main process's too."""
        user = self._started if self._started.known or self._started.uid == 0 else self._now
        if user.uid == 0 or user.known or self._known:
            return self._exactly(user)
        return [each._replace(wants_scout=self._may_scout) for each in (*self._non_root(), *self._exactly(User(0)))]

    def _prefers_non_root(self) -> bool:
        if pod_context(self._pod).get("runAsNonRoot") or (self._started.uid and self._started.known):
            return True
        return self._modest and bool(self._started.uid or self._theirs.get("runAsNonRoot"))

    def _adds_for_root(self) -> bool:
        """Only root can use an added capability. This one, which `restricted` allows, is added out of habit."""
        return bool(set(listed(self._custom, "add")) - {"NET_BIND_SERVICE"})

    def _may_hold_capabilities(self) -> bool:
        """A non-root program gets them from its file, as ingress controllers and DNS servers do."""
        if self._now.capabilities is not None:
            return bool(self._now.capabilities)
        if listed(self._theirs, "add"):
            return True
        ports = self._pod.spec_of(self._measure).get("ports") or []
        declared = user_of(effective_context(self._pod, self._theirs)).known
        likely = any(port["containerPort"] < 1024 for port in ports) or not declared
        guessing = self._must_read and not pod_context(self._pod).get("runAsNonRoot")
        return guessing and likely and bool(granted(self._theirs))

    def _exactly(self, user: User) -> list[Privilege]:
        """The user has chosen, so there is nothing to find out."""
        if user.uid:
            # With no gid given, the runtime's choice may be 0, which a policy may forbid.
            grouped = user if user.known or self._enters else User(user.uid, user.uid)
            users = ((user, False), (user, True), (grouped, True))
            return [self._offer(self._hardened(each, strictly=strictly)) for each, strictly in users]
        if self._enters or self._equals:
            return [self._like_target(User(0, user.gid)), *map(self._offer, self._strict_root_contexts(user.gid))]
        tracing = self._tracing_root(user.gid) if self._may_add else []
        return [*tracing, self._offer(_plain_root(user.gid)), *map(self._offer, self._strict_root_contexts(user.gid))]

    def _root(self, gid: int | None, *, tracing: bool = True) -> list[Privilege]:
        first = self._tracing_root(gid) if tracing and self._may_add and self._target else []
        return [*first, *self._unless_blind([self._offer(_plain_root(gid))]), *self._strict_root(gid)]

    def _tracing_root(self, gid: int | None) -> list[Privilege]:
        plain = _plain_root(gid) | {"capabilities": {"add": ["SYS_PTRACE"]}}
        strict = [self._hardened(User(0, gid), add, strictly=True) for add in (_WORKING_ROOT, ["SYS_PTRACE"])]
        return [self._offer(context) for context in (plain, *strict)]

    def _strict_root(self, gid: int | None) -> list[Privilege]:
        """With so few capabilities, root is of less use than the uid of a target that is not root."""
        if self._now.uid:
            return []
        return self._unless_blind([self._offer(context) for context in self._strict_root_contexts(gid)])

    def _strict_root_contexts(self, gid: int | None) -> list[Json]:
        held = granted(self._theirs) if self._now.capabilities is None else self._now.capabilities
        bare = self._hardened(User(0, gid), strictly=True)
        like_target = without(bare, "capabilities") | self._their_capabilities()
        named = [self._hardened(User(0, gid), held, strictly=True)] if self._may_add else []
        return [like_target, *([] if self._theirs.get("privileged") else named), bare]

    def _like_target(self, user: User) -> Privilege:
        keys = (*_CONFINEMENT, "allowPrivilegeEscalation", *(["runAsNonRoot"] if user.uid else []))
        context = {key: self._theirs[key] for key in keys if key in self._theirs} | self._their_capabilities()
        if user.uid is not None:
            context |= as_user(user) if user.uid else _plain_root(user.gid)
        return self._offer(context)

    def _their_capabilities(self) -> Json:
        theirs = self._theirs.get("capabilities") or {}
        added = ["SYS_PTRACE"] if self._theirs.get("privileged") else theirs.get("add")
        capabilities = {"add": self._may_add and added, "drop": theirs.get("drop")}
        kept = {key: value for key, value in capabilities.items() if value}
        return {"capabilities": kept} if kept else {}

    def _unless_blind(self, roots: list[Privilege]) -> list[Privilege]:
        """Root without SYS_PTRACE reads only root. A plain command keeps it anyway: its tools may need root."""
        if not self._must_read:
            return roots
        if self._now.uid:
            return [each._replace(wants_scout=True) for each in roots] if self._may_scout else []
        return [each._replace(wants_scout=self._may_scout) for each in roots]

    def _non_root(self) -> list[Privilege]:
        now, usual = self._now, started_as(self._pod, self._measure)
        first = User(now.uid, now.gid) if now.uid else User(SPARE_UID)
        # A policy may forbid group 0, or want numbers from the range that the application's are in.
        uid = now.uid or usual.uid or SPARE_UID
        users = [(first, False), (first, True), (User(uid, now.gid or usual.gid or uid), True)]
        offers = (self._offer(self._hardened(user, strictly=strictly)) for user, strictly in users)
        return [each._replace(wants_scout=self._may_scout) for each in offers]

    def _hardened(self, user: User, add: Iterable[str] = (), *, strictly: bool) -> Json:
        """`strictly` spells out what is true anyway, for policies that look for the very words."""
        inherited = effective_context(self._pod, self._theirs)
        confinement = {key: value for key in _CONFINEMENT if (value := inherited.get(key))}
        context: Json = restricted() | as_user(user) | {"runAsNonRoot": bool(user.uid)}
        context |= {key: value for key, value in confinement.items() if value.get("type") != "Unconfined"}
        if added := [name for name in add if name != "SYS_ADMIN"]:
            context["capabilities"]["add"] = added
        if strictly:
            context["privileged"] = False
            context["capabilities"]["drop"] += [] if "NET_RAW" in added else ["NET_RAW"]
        return context

    def _offer(self, context: Json) -> Privilege:
        """--custom is merged over this later, so leave out what the API server would find at odds with it."""
        custom = self._custom
        if custom.get("privileged"):
            context = without(context, "allowPrivilegeEscalation", "capabilities", "seccompProfile", "privileged")
        elif added := listed(custom, "add"):
            context = without(context, "allowPrivilegeEscalation") if "SYS_ADMIN" in added else context
            if dropped := [name for name in listed(context, "drop") if name not in added]:
                context = context | {"capabilities": context["capabilities"] | {"drop": dropped}}
        capabilities = (context.get("capabilities") or {}) | _without_nulls(custom.get("capabilities") or {})
        return Privilege(context, f"auto: {_describe(context | custom | {'capabilities': capabilities})}")


def _plain_root(gid: int | None) -> Json:
    return as_user(User(0, gid)) | {"runAsNonRoot": False}


def _without_nulls(context: Json) -> Json:
    return {key: value for key, value in context.items() if value is not None}


def _describe(context: Json) -> str:
    who, added, bare = user_of(context), listed(context, "add"), "ALL" in listed(context, "drop")
    if context.get("privileged"):
        return f"{who}, privileged"
    if len(added) > len(_WORKING_ROOT):
        return f"{who} with {len(added)} capabilities"
    if added:
        return f"{who} with {'only ' if bare else ''}{', '.join(added)}"
    return f"{who}, " + ("no capabilities" if bare else "nothing added")
