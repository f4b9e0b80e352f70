"""The debug sessions in a pod, read from the marks in its containers."""

from dataclasses import dataclass
from datetime import datetime

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.keeper.marks import SESSION_LABEL, Marks, is_disposable, read_marks
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.plan.identity.scout import SCOUT

_LIVE = ("starting", "running")
_ON_ITS_WAY = ("", "ContainerCreating", "PodInitializing")


@dataclass(frozen=True)
class FoundContainer:
    name: str
    image: str
    marks: Marks | None
    state: str
    """`starting`, `failing` (to start), `running`, `stopping` (with its pod) or `ended`."""
    reason: str
    started: float | None
    """Seconds since the epoch, by the node's clock."""

    @property
    def role(self) -> str | None:
        return self.marks.role if self.marks else None

    @property
    def live(self) -> bool:
        return self.state in _LIVE

    @property
    def expires(self) -> float | None:
        ttl = self.marks and self.marks.ttl
        return self.started + ttl if ttl and self.started and self.state == "running" else None


@dataclass(frozen=True)
class FoundSession:
    namespace: str
    pod: str
    id: str
    """Empty for an ephemeral container that is not ours."""
    containers: tuple[FoundContainer, ...]
    owns_pod: bool
    """Whether it created the pod, which `stop` then deletes."""
    state: str
    started: float | None
    expires: float | None
    context: str = ""

    @property
    def reason(self) -> str | None:
        """What --reason said."""
        return next((each.marks.reason for each in self.containers if each.marks), None)

    @property
    def user(self) -> str | None:
        """Who gave the reason."""
        return next((each.marks.user for each in self.containers if each.marks), None)

    @property
    def resumable(self) -> bool:
        """One that seems to be starting may well run already, since the status lags."""
        return any(
            each.live and each.marks and not each.marks.direct and each.role != SCOUT for each in self.containers
        )

    @property
    def stoppable(self) -> bool:
        return bool(self.id) and (self.owns_pod or self.state in _LIVE)


def sessions_in(pod: Pod) -> list[FoundSession]:
    grouped: dict[str, list[FoundContainer]] = {}
    creator = pod.labels.get(SESSION_LABEL)
    if creator:
        grouped[creator] = []
    for spec in pod.own_containers:
        # A copy of a copy carries marks that are not its own.
        if (marks := read_marks(spec)) and marks.session == creator:
            grouped[marks.session].append(_container(pod, spec, marks))
    foreign = []
    for spec in pod.ephemeral_containers:
        if marks := read_marks(spec):
            grouped.setdefault(marks.session, []).append(_container(pod, spec, marks))
        else:
            foreign.append(_session(pod, "", [_container(pod, spec, None)]))
    return [_session(pod, session, containers) for session, containers in grouped.items()] + foreign


def choose_session(pod: Pod, candidates: list[FoundSession], wanted: str | None, *, or_all: bool) -> FoundSession:
    """`candidates` are the sessions that the command could act on."""
    if wanted is None and len(candidates) == 1:
        return candidates[0]
    ids = ", ".join(each.id for each in candidates)
    if wanted is None and candidates:
        raise SafedebugError(
            "several-sessions",
            f"Pod {pod.name} has several live debug sessions: {ids}.",
            "Pick one with --session ID" + (", or use --all-sessions." if or_all else "."),
        )
    for each in candidates:
        if each.id == wanted:
            return each
    message, fix = f"Pod {pod.name} has no live debug session{f' {wanted}' if wanted else ''}.", "Start a new one."
    targets = {each.get("targetContainerName", "") for each in pod.ephemeral_containers if read_marks(each)}
    if restarted := [each for each in sorted(targets) if pod.status_of(each).get("restartCount")]:
        message += f" Container {restarted[0]} has restarted, which ends any that has it as its target."
        fix += " With --no-target it outlasts a restart."
    raise SafedebugError("no-such-session", message, f"Its live ones are: {ids}." if ids else fix)


def _container(pod: Pod, spec: Json, marks: Marks | None) -> FoundContainer:
    state, details = pod.state(spec["name"])
    word = str(details.get("message", "")).strip()
    reason = word.removeprefix("safedebug: ") if word.startswith("safedebug: ") else str(details.get("reason", ""))
    ended = state == "terminated" or pod.has_finished
    waiting = "starting" if reason in _ON_ITS_WAY else "failing"
    summary = "ended" if ended else "stopping" if pod.deleting else "running" if state == "running" else waiting
    return FoundContainer(
        spec["name"], spec.get("image", ""), marks, summary, reason, parse_time(details.get("startedAt"))
    )


def _session(pod: Pod, session: str, containers: list[FoundContainer]) -> FoundSession:
    owns_pod = bool(session) and is_disposable(pod, session) and not pod.deleting
    states = {each.state for each in containers}
    if owns_pod and not containers:
        states = {{"Running": "running", "Pending": "starting"}.get(pod.phase, "ended")}
    state = next((each for each in ("running", "starting", "stopping", "failing") if each in states), "ended")
    starts = [each.started for each in containers if each.started]
    ends = [each.expires for each in containers if each.expires]
    if owns_pod and (pod_started := parse_time(pod.status.get("startTime"))):
        starts.append(pod_started)
        if state != "ended" and (seconds := pod.spec.get("activeDeadlineSeconds")):
            ends.append(pod_started + seconds)
    started, expires = min(starts, default=None), min(ends, default=None)
    return FoundSession(pod.namespace, pod.name, session, tuple(containers), owns_pod, state, started, expires)


def parse_time(text: object) -> float | None:
    try:
        moment = datetime.fromisoformat(str(text)).timestamp()
    except ValueError:
        return None
    return moment if moment > 0 else None
