"""How much of a pod's memory, disk and CPU our containers may use, as far as the API can tell."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kubectl_safedebug.base.errors import SafedebugError, UsageError
from kubectl_safedebug.base.quantities import MI, format_cpu, parse_quantity
from kubectl_safedebug.base.text import size
from kubectl_safedebug.keeper.marks import Marks
from kubectl_safedebug.keeper.program import LEAST_MEMORY, GuardSettings
from kubectl_safedebug.model.outcome import Budget, Finding
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.limits.resource_limits import (
    PodLimits,
    memory_room,
    pod_limits,
    size_limit,
    within_container,
)

RESOURCES = ("memory", "disk", "cpu")
SHARE_OF_FREE = 2 / 5
"""Of free memory, and of what an emptyDir has left. guard.sh applies it. The rest is its time to act."""
SHARE_OF_LIMIT = 1 / 4
"""Of the pod's storage limit and CPU quota."""
LEAST = {"memory": LEAST_MEMORY, "disk": MI, "cpu": 0.001}
COPY_INSTEAD = "Debug a copy with --copy-to NAME."

_LARGEST_BLIND_SHARE = 32 * MI
_LARGEST = {"memory": 2**50, "disk": 2**50, "cpu": 1000}
_FORCED = "!"


@dataclass(frozen=True)
class Wish:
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
        self._pod, self._spec, target = pod, spec, marks.target
        self.limits = pod_limits(pod) if ephemeral else PodLimits()
        self._ephemeral = ephemeral
        self._room = memory_room(pod, target) if target and self.limits.memory else None
        self._in_target: list[Json] = []
        """The volumes that commands in the target can write to."""
        if target and marks.in_target and ephemeral:
            unlimited, self.limits = not self.limits.memory, within_container(self.limits, pod, target)
            self._room = self.limits.memory if unlimited else self._room and min(self._room, self.limits.memory)
            self._in_target = list(_writable_volumes(pod, pod.container(target) or {}).values())
        self._blind_share = min(self.limits.memory / 8, _LARGEST_BLIND_SHARE)
        self._writable = _writable_volumes(pod, spec)
        self._empty_dirs: dict[str, Json] = {
            path: volume["emptyDir"] or {} for path, volume in self._writable.items() if "emptyDir" in volume
        }

    @classmethod
    def of(cls, pod: Pod, name: str, marks: Marks) -> "ContainerBudget":
        ephemeral = any(each["name"] == name for each in pod.ephemeral_containers)
        return cls(pod, pod.container(name) or {"name": name}, marks, ephemeral=ephemeral)

    @property
    def safe(self) -> dict[str, float | None]:
        """The most that `auto` can turn out to be. None where the pod has no such limit."""
        volumes = [size_limit(each) * SHARE_OF_FREE for each in self._empty_dirs.values() if self._ephemeral]
        volumes += [size_limit(each.get("emptyDir") or {}) * SHARE_OF_LIMIT for each in self._in_target]
        return {
            "memory": self._room * SHARE_OF_FREE if self._room else self._blind_share or None,
            "disk": min(filter(None, [self.limits.disk * SHARE_OF_LIMIT, *volumes]), default=None),
            "cpu": max(self.limits.cpu * SHARE_OF_LIMIT, LEAST["cpu"]) if self.limits.cpu else None,
        }

    def mark(self, request: Request, accepted: Sequence[str]) -> str | None:
        """What a later client needs to send the same guard. None if there is nothing to hold."""
        wishes = _wishes(request)
        if not any(self.safe.values()) and not any(wish.amount for wish in wishes.values()):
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
            elif safe < LEAST[resource] * (2 if resource == "memory" and self._room else 1):
                message = f"The {limit} of pod {self._pod.name} leaves no room for us beside the application."
                yield resource, Finding("budget", "risk", message, COPY_INSTEAD, "no-room")

    def at_most(self, mark: str | None) -> Budget:
        memory, disk, cpu = (wish.within(self._safe_if(name, wish)) for name, wish in read_mark(mark).items())
        return Budget(int(memory or 0) or None, int(disk or 0) or None, cpu) if mark else Budget()

    def learned_in_the_pod(self, mark: str | None) -> list[str]:
        wishes = read_mark(mark)
        depends = {"memory": self._room, "disk": self._ephemeral and any(map(size_limit, self._empty_dirs.values()))}
        return [name for name, does in depends.items() if does and mark and wishes[name].text == "auto"]

    def guard(self, mark: str | None) -> GuardSettings | None:
        if mark is None:
            return None
        (memory, disk, cpu), bounds = read_mark(mark).values(), self.at_most(mark)
        settings = GuardSettings(
            pod_uid=self._pod.uid,
            container=self._spec["name"],
            host_pid=bool(self._pod.spec.get("hostPID")),
            memory_max=int(memory.amount or 0) or None,
            cpu_max=round((bounds.cpu or 0) * 1000) or None,
            cpu_quota=None if cpu.fixed else round(self.limits.cpu * 1000) or None,
        )
        if self.limits.memory and not memory.fixed:
            blind = max(int(self._blind_share), LEAST_MEMORY)
            settings = replace(
                settings,
                memory_room=int(self._room or 0) or None,
                memory_blind=blind,
                memory_floor=blind if memory.forced else settings.memory_floor,
                shm_max=not memory.amount,
            )
        if bounds.disk is None:
            return settings
        follows = self._ephemeral and not disk.forced
        counted = {path: each for path, each in self._empty_dirs.items() if self._counts_as_disk(each)}
        return replace(
            settings,
            disk_max=bounds.disk,
            disk_fatal=None if disk.fixed else int(self.limits.disk * 3 / 4) or None,
            file_max=counted.keys() == self._writable.keys(),
            volumes=tuple((int(size_limit(each)) * follows, path) for path, each in counted.items()),
        )

    def charged_for(self, path: str) -> tuple[str, ...]:
        """The budgets that a file at this path counts against. `shm` is the pod's /dev/shm."""
        path = posixpath.normpath(path)
        above = [each for each in (*self._writable, "/dev/shm") if f"{path}/".startswith(f"{each}/")]
        if (mount := max(above, key=len, default=None)) is None:
            return ("disk",)
        if mount not in self._writable:
            return ("memory", "shm")
        if (empty_dir := self._empty_dirs.get(mount)) is None:
            return ()
        return ("memory",) * (empty_dir.get("medium") == "Memory") + ("disk",) * self._counts_as_disk(empty_dir)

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

    def _counts_as_disk(self, empty_dir: Json) -> bool:
        return empty_dir.get("medium") != "Memory" or bool(size_limit(empty_dir))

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


def _writable_volumes(pod: Pod, container: Json) -> dict[str, Json]:
    volumes = {volume["name"]: volume for volume in pod.spec.get("volumes") or []}
    mounts = [mount for mount in container.get("volumeMounts") or [] if not mount.get("readOnly")]
    return {posixpath.normpath(each["mountPath"]): volumes.get(each["name"], {}) for each in mounts}


def _budget_name(resource: str) -> str:
    return "the memory budget's share of /dev/shm" if resource == "shm" else f"the {resource} budget"


def _wishes(request: Request) -> dict[str, Wish]:
    return {resource: Wish(str(getattr(request, f"max_{resource}")), request.force) for resource in RESOURCES}
