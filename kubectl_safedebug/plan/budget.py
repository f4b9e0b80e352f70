"""Whether one more container fits into a pod, and how much of its memory, disk and CPU ours may use.

No code of ours runs in the pod early enough to tell the first, so all of this goes by the API.
"""

import json
import posixpath
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from kubectl_safedebug.base.errors import SafedebugError, UsageError
from kubectl_safedebug.base.text import KI, MI, counted, format_cpu, format_duration, parse_quantity, size
from kubectl_safedebug.keeper.marks import Marks
from kubectl_safedebug.keeper.program import LEAST_MEMORY, GuardSettings, Volume
from kubectl_safedebug.model.outcome import Budget, Finding
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.limits import (
    PodLimits,
    limits_beside,
    memory_room,
    own_limits,
    pod_limits,
    probes_of,
    within_container,
)

RESOURCES = ("memory", "disk", "cpu")
SHARE_OF_FREE = 2 / 5
"""Of the memory and the storage that are free. decide.sh applies it. The rest is its time to act."""
SHARE_OF_LIMIT = 1 / 4
"""Of the pod's storage limit and CPU quota."""
LEAST = {"memory": LEAST_MEMORY, "disk": MI, "cpu": 0.001}
COPY_INSTEAD = "Debug a copy with --copy-to NAME."
NO_ROOM_FIX = (
    "--evidence alone saves its logs and events, and adds no container. If it leaks, catch another replica earlier, "
    "with --when 'memory>85%' --recipe memory. A copy (--copy-to NAME) has room, but starts afresh."
)

_LARGEST_PROBE = 80 * MI
"""A probe takes CPU time, and may push as much of the application's file cache out. With a target it is doubled."""
_LARGEST = {"memory": 2**50, "disk": 2**50, "cpu": 1000}
_FORCED = "!"
_NEVER_WRITABLE = {"configMap", "downwardAPI", "image", "projected", "secret"}
MEMORY_TO_START = 11 * MI
"""The runtime's part of an exec comes on top of our container. docs/performance.md has the measurement."""
LARGEST_POD = MI
_NOTABLE_POD = 512 * KI
_NOTABLE_ENTRIES = 64 * KI
_NEW_POD = "Debug a copy with --copy-to NAME, or have the pod replaced. A live debug session can still be resumed."


class Wish(NamedTuple):
    """One --max option."""

    text: str = "auto"
    forced: bool = False

    @property
    def amount(self) -> float | None:
        return None if self.text in ("auto", "none") else parse_quantity(self.text)

    @property
    def fixed(self) -> bool:
        """Whether it holds whatever is safe."""
        return self.forced and self.text != "auto"

    def within(self, safe: float | None) -> float | None:
        bounds = [self.amount, None if self.fixed else safe]
        return min((each for each in bounds if each is not None), default=None)


def check_budget_options(request: Request) -> None:
    for resource, wish in _wishes(request).items():
        example = "100m" if resource == "cpu" else "64Mi"
        try:
            amount = wish.amount
        except ValueError as error:
            raise UsageError(f"--max-{resource}: {error}.", f"Write one such as {example}, or auto, or none.") from None
        if amount is not None and not LEAST[resource] <= amount <= _LARGEST[resource]:
            bounds = " and ".join(shown(resource, each[resource]) for each in (LEAST, _LARGEST))
            raise UsageError(f"--max-{resource} must be between {bounds}.", f"Write it with its unit, as in {example}.")


def shown(resource: str, amount: float) -> str:
    return format_cpu(amount) if resource == "cpu" else size(amount)


class ContainerBudget:
    """For one container of ours. Only an ephemeral one has an application to protect."""

    def __init__(self, pod: Pod, spec: Json, marks: Marks, *, ephemeral: bool) -> None:
        self._pod, self._name, self._marks, self._ephemeral = pod, spec["name"], marks, ephemeral
        self._target = target = marks.target if ephemeral else None
        self.limits = pod_limits(pod) if ephemeral else PodLimits()
        self._volumes = Volumes(pod, spec, target, enters_target=marks.in_target)
        self._room = memory_room(pod, target) if target and self.limits.memory else None
        if target and marks.in_target:
            unlimited, self.limits = not self.limits.memory, within_container(self.limits, pod, target)
            self._room = self.limits.memory if unlimited else self._room and min(self._room, self.limits.memory)
        self._probe_most = _LARGEST_PROBE * (2 if target else 1)

    @classmethod
    def of(cls, pod: Pod, name: str, marks: Marks) -> "ContainerBudget":
        ephemeral = any(each["name"] == name for each in pod.ephemeral_containers)
        return cls(pod, pod.container(name) or {"name": name}, marks, ephemeral=ephemeral)

    @property
    def safe(self) -> dict[str, float | None]:
        """The most that `auto` can turn out to be. None where the pod has no such limit."""
        share = SHARE_OF_LIMIT if self._marks.in_target else SHARE_OF_FREE
        volumes = [each.size_limit * share for each in self._volumes.empty_dirs if each.ours and self._ephemeral]
        return {
            "memory": (self._room or min(self.limits.memory, self._probe_most)) * SHARE_OF_FREE or None,
            "disk": min(filter(None, [self.limits.disk * SHARE_OF_LIMIT, *volumes]), default=None),
            "cpu": max(self.limits.cpu * SHARE_OF_LIMIT, LEAST["cpu"]) if self.limits.cpu else None,
        }

    def mark(self, request: Request, accepted: Sequence[str]) -> str | None:
        """What a later client needs to send the same guard. None if there is nothing to hold."""
        wishes = _wishes(request)
        at_stake = any(self.safe.values()) or self._has_size_limits or self._pause_limit(forced=False)
        if not at_stake and not any(wish.amount for wish in wishes.values()):
            return None
        if all(wish.text == "none" for wish in wishes.values()):
            return None
        return ",".join(wish.text + _FORCED * (wish.forced or name in accepted) for name, wish in wishes.items())

    def risks(self, request: Request) -> Iterator[tuple[str, Finding]]:
        for resource, wish in _wishes(request).items():
            if (safe := self.safe[resource]) is None:
                continue
            limit = f"{resource.replace('cpu', 'CPU')} limit"
            if wish.text == "none" or (wish.amount or 0) > safe:
                message = (
                    f"--max-{resource} {wish.text} could harm the application: "
                    f"under the {limit} of pod {self._pod.name}, at most {shown(resource, safe)} is safe."
                )
                yield resource, Finding("budget", "risk", message, f"Ask for less. {COPY_INSTEAD}", "needs-consent")
            elif safe < LEAST[resource] * (2 if resource == "memory" else 1):
                message = f"The {limit} of pod {self._pod.name} leaves no room for us beside the application."
                yield resource, Finding("budget", "risk", message, COPY_INSTEAD, "no-room")

    def at_most(self, mark: str | None) -> Budget:
        memory, disk, cpu = (wish.within(self._safe_if(name, wish)) for name, wish in read_mark(mark).items())
        return Budget(int(memory or 0) or None, int(disk or 0) or None, cpu) if mark else Budget()

    def learned_in_the_pod(self, mark: str | None) -> list[str]:
        wishes = read_mark(mark)
        return [name for name in ("memory", "disk") if mark and self.safe[name] and wishes[name].text == "auto"]

    def guard(self, mark: str | None) -> GuardSettings | None:
        if mark is None:
            return None
        (memory, disk, cpu), bounds = read_mark(mark).values(), self.at_most(mark)
        pod, target, follows_disk = self._pod, self._target or "", self._ephemeral and not disk.fixed
        others_store = 0 if self._marks.in_target else sum(limits_beside(pod, target, "ephemeral-storage"))
        return GuardSettings(
            pod_uid=pod.uid,
            container=self._name,
            sidecar=self._marks.role == "sidecar",
            enters_target=self._marks.in_target,
            host_pid=bool(pod.spec.get("hostPID")),
            volumes=tuple(
                each._replace(size_limit=each.size_limit * follows_disk) for each in self._volumes.empty_dirs
            ),
            memory_max=int(memory.amount or 0) or None,
            memory_room=None if memory.fixed else int(self._room or self.limits.memory) or None,
            memory_hidden=not self._room or self._volumes.hides_memory,
            target_limit=int(own_limits(pod, target).memory) or None,
            pod_limit=bool(pod.spec.get("resources")),
            probe_most=self._probe_most,
            shm_max=not memory.amount,
            storage=bool(bounds.disk or (follows_disk and self._has_size_limits)),
            disk_max=bounds.disk,
            disk_limit=int(self.limits.disk * follows_disk) or None,
            disk_unseen=int(others_store + self._volumes.hidden_storage),
            file_limit=not self._volumes.has_persistent,
            cpu_max=round((bounds.cpu or 0) * 1000) or None,
            cpu_quota=None if cpu.fixed else round(self.limits.cpu * 1000) or None,
            pause_limit=self._pause_limit(forced=memory.forced and disk.forced and cpu.forced),
        )

    def charged_for(self, path: str) -> tuple[str, ...]:
        return self._volumes.charged_for(path)

    def check_pushes(self, sizes: Sequence[tuple[str, int]], budget: Budget, shm: int | None = None) -> None:
        """`sizes` are each push's destination and the room that it takes."""
        for resource, allowed in (("disk", budget.disk), ("memory", budget.memory), ("shm", shm)):
            paths = {path: amount for path, amount in sizes if resource in self.charged_for(path)}
            if allowed is not None and sum(paths.values()) > allowed:
                raise SafedebugError(
                    "over-budget",
                    f"Pushing to {', '.join(paths)} would take {size(sum(paths.values()))}, "
                    f"and {_budget_name(resource)} is {size(allowed)}.",
                    f"Push less, or to a persistent volume. {ways_on(resource)}",
                )

    @property
    def _has_size_limits(self) -> bool:
        return self._ephemeral and any(each.size_limit for each in self._volumes.empty_dirs)

    def _pause_limit(self, *, forced: bool) -> int | None:
        """For any container whose processes we can see. --force gives up readiness."""
        shares = self._ephemeral and self._pod.spec.get("shareProcessNamespace")
        names = [each["name"] for each in self._pod.containers] if shares else filter(None, [self._target])
        probes = (probe for name in names for probe in probes_of(self._pod, name))
        return min(
            (int(each.safe * 1000) for each in probes if not (forced and each.kind == "readiness")), default=None
        )

    def _safe_if(self, resource: str, wish: Wish) -> float | None:
        """Going on where there is no room takes a little all the same."""
        safe = self.safe[resource]
        return max(safe, LEAST[resource]) if safe and wish.forced else safe


def read_mark(mark: str | None) -> dict[str, Wish]:
    words = mark.split(",") if mark else ["auto"] * len(RESOURCES)
    pairs = zip(RESOURCES, words, strict=False)
    return {name: Wish(word.removesuffix(_FORCED), word.endswith(_FORCED)) for name, word in pairs}


def describe(budget: Budget, learned_later: Sequence[str] = ()) -> str:
    """`memory 64 MiB (--max-memory), ...`"""
    parts = []
    for resource in RESOURCES:
        name, amount = resource.replace("cpu", "CPU"), getattr(budget, resource)
        if resource in learned_later:
            parts.append(f"{name} up to {shown(resource, amount)}, as learned inside the pod (--max-{resource})")
        elif amount is not None:
            parts.append(f"{name} {shown(resource, amount)} (--max-{resource})")
    return ", ".join(parts) or "no bound (--max-memory, --max-disk, --max-cpu)"


def over_budget(container: str, resource: str, used: int, allowed: int) -> SafedebugError:
    return SafedebugError(
        "over-budget",
        f"Our work in {container} was stopped to protect the application: "
        f"it had reached {size(used)}, and {_budget_name(resource)} is {size(allowed)}.",
        ("Send large output to stdout. " if resource != "memory" else "") + ways_on(resource),
    )


def ways_on(resource: str) -> str:
    option = "--max-disk" if resource == "disk" else "--max-memory"
    return f"Debug a copy with --copy-to NAME, or raise {option}, with --force if that is more than is safe."


def _budget_name(resource: str) -> str:
    return "the memory budget's share of /dev/shm" if resource == "shm" else f"the {resource} budget"


def _wishes(request: Request) -> dict[str, Wish]:
    return {resource: Wish(str(getattr(request, f"max_{resource}")), request.force) for resource in RESOURCES}


class Volumes:
    """Those that our work can fill: its own mounts, and the target's, which it reaches through the target's root."""

    def __init__(self, pod: Pod, spec: Json, target: str | None, *, enters_target: bool) -> None:
        sources = {each["name"]: each for each in pod.spec.get("volumes") or [] if _NEVER_WRITABLE.isdisjoint(each)}
        self._own, theirs = (_writable(each) for each in (spec, pod.spec_of(target)))
        reached = {name: sources[name] for name in (self._own | theirs) if name in sources}
        self._by_name = {
            name: _volume(source, name in self._own or enters_target, self._own.get(name, ""), theirs.get(name, ""))
            for name, source in reached.items()
            if "emptyDir" in source
        }
        self.empty_dirs = list(self._by_name.values())
        worked_in = reached.keys() if enters_target else reached.keys() & self._own
        self.has_persistent = bool(worked_in - self._by_name.keys())
        """Whether our work is meant to write to a volume that no budget covers, where files may have any size."""

        unreached = {
            name: _volume(source, False, "", "")
            for name, source in sources.items()
            if "emptyDir" in source and name not in reached
        }
        self.hidden_storage = sum(each.size_limit for each in unreached.values() if not each.in_memory)
        earlier = {name for each in pod.ephemeral_containers for name in _writable(each)}
        self.hides_memory = any(each.in_memory and name in earlier for name, each in unreached.items())
        """Whether an earlier debug container may have left files in memory where this one cannot look."""

    def charged_for(self, path: str) -> tuple[str, ...]:
        """The budgets that a file at this path of our container counts against. `shm` is the pod's /dev/shm."""
        mounts = {"/dev/shm": ""} | {place: name for name, place in self._own.items()}
        above = [each for each in mounts if f"{posixpath.normpath(path)}/".startswith(f"{each}/")]
        if (mount := max(above, key=len, default=None)) is None:
            return ("disk",)
        if not mounts[mount]:
            return ("memory", "shm")
        if (volume := self._by_name.get(mounts[mount])) is None:
            return ()
        return ("memory",) * volume.in_memory + ("disk",) * bool(volume.size_limit or not volume.in_memory)


def _writable(container: Json) -> dict[str, str]:
    mounts = container.get("volumeMounts") or []
    return {each["name"]: posixpath.normpath(each["mountPath"]) for each in mounts if not each.get("readOnly")}


def _volume(source: Json, ours: bool, own_path: str, target_path: str) -> Volume:
    empty_dir = source["emptyDir"] or {}
    limit = int(parse_quantity(str(empty_dir.get("sizeLimit") or 0)))
    return Volume(limit, empty_dir.get("medium") == "Memory", ours, own_path, target_path)


def room_risk(pod: Pod, sample: Json, now: float) -> Finding | None:
    """`sample` is the pod's PodMetrics. It leaves some memory out, so it can show a lack of room, but never room."""
    try:
        taken_at = datetime.fromisoformat(sample["timestamp"]).timestamp()
        current = [each for each in sample["containers"] if _has_run_since(pod, each["name"], taken_at)]
        used = sum(parse_quantity(each["usage"]["memory"]) for each in current)
    except (KeyError, TypeError, ValueError):
        return None
    limit = pod_limits(pod).memory
    if not (limit and used) or limit - used >= MEMORY_TO_START:
        return None
    message = (
        f"Pod {pod.name} had {size(max(limit - used, 0))} free of its {size(limit)} memory limit "
        f"{format_duration(round(max(now - taken_at, 0)))} ago, by the metrics API, which counts active file cache "
        f"as used. With less than {size(MEMORY_TO_START)} free, starting a container could get the application killed."
    )
    return Finding("budget", "risk", message, NO_ROOM_FIX, "no-room")


def _has_run_since(pod: Pod, name: str, moment: float) -> bool:
    """A container that has ended or restarted since a sample no longer holds what the sample shows."""
    state, details = pod.state(name)
    return state == "running" and datetime.fromisoformat(details["startedAt"]).timestamp() <= moment


def size_finding(pod: Pod) -> Finding | None:
    """Every ephemeral container stays in its pod's record, and etcd takes no record over 1.5 MiB.

    Just below that our write would fit and the kubelet's would not, which freezes the pod's status.
    """
    total, entries = _length(pod.raw), _length(pod.ephemeral_containers)
    holds = f"With {counted(len(pod.ephemeral_containers), 'ephemeral container')}, which can never be removed,"
    if total > LARGEST_POD:
        message = f"{holds} pod {pod.name} has grown to {size(total)}. Near 1.5 MiB its status stops being updated."
        return Finding("size", "problem", message, _NEW_POD, "pod-too-large")
    if total > _NOTABLE_POD or entries > _NOTABLE_ENTRIES:
        message = f"{holds} pod {pod.name} has grown to {size(total)}. We add none past {size(LARGEST_POD)}."
        return Finding("size", "warning", message, "To debug it often, start once with --keep, and then use `resume`.")
    return None


def _length(value: object) -> int:
    """JSON is longer than the protobuf that is stored."""
    return len(json.dumps(value, separators=(",", ":")))
