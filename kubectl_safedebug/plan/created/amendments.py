"""Changes to a new pod that the cluster's own answers call for: a quota's demands, and an injector's second sidecar."""

import copy
import re
from dataclasses import dataclass, field

from kubectl_safedebug.keeper.marks import read_marks
from kubectl_safedebug.keeper.own_image import TOOLS_CONTAINER
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.plan.plans import Plan

_REQUESTS = {"cpu": "10m", "memory": "32Mi", "ephemeral-storage": "16Mi"}
_LIMITS = {"cpu": ("500m", "100m"), "memory": ("256Mi", "64Mi"), "ephemeral-storage": ("1Gi", "128Mi")}
"""The second is for a quota that has no room for the first."""

_QUOTA = re.compile(r"must specify (.*)")
_EXCEEDED = re.compile(r"exceeded quota: .*?requested: (\S+)")
_RESOURCE = re.compile(r"(?:^|[,;] ?)(?:(requests|limits)\.)?(cpu|memory|ephemeral-storage)\b")
_POLICY = re.compile(r"\b(?:resources?|cpu|memory)\b[^.;]{0,40}\b(?:requests?|limits?)\b", re.IGNORECASE)
_DUPLICATE = re.compile(r'spec\.(containers|initContainers|volumes)\[\d+\]\.name: Duplicate value: "([^"]+)"')
_DUPLICATE_MOUNT = re.compile(r'mountPath: Invalid value: "([^"]+)": must be unique')


@dataclass
class Amendments:
    original: Pod
    resources: set[tuple[str, str]] = field(default_factory=set)
    """Such as `limits` and `cpu`."""
    tight: bool = False
    containers: set[str] = field(default_factory=set)
    volumes: set[str] = field(default_factory=set)
    mount_paths: set[str] = field(default_factory=set)
    """Of these three: those that an injector will add again."""

    def learn_from_refusal(self, words: str) -> None:
        if demanded := _QUOTA.search(words):
            self.resources |= _resources_in(demanded[1])
        elif exceeded := _EXCEEDED.search(words):
            # At first it may be a LimitRange's defaults that do not fit.
            self.tight |= bool(self.resources)
            self.resources |= _resources_in(exceeded[1])
        elif _POLICY.search(words):
            self.resources |= {("limits", "cpu"), ("limits", "memory")}
        for where, name in _DUPLICATE.findall(words):
            (self.volumes if where == "volumes" else self.containers).add(name)
        self.mount_paths |= set(_DUPLICATE_MOUNT.findall(words))

    def learn_from_stored(self, sent: Pod, stored: Pod) -> None:
        """An injector that makes up a new name each time causes no clash. Its sidecar's image and command tell it."""
        added = [_program(each) for each in stored.own_containers if not sent.container(each["name"])]
        twins = [each["name"] for each in sent.own_containers if _program(each) in added and not _is_ours(each)]
        self.containers |= set(twins) - {sent.containers[0]["name"]}

    def applied(self, plan: Plan) -> Plan:
        pod = Pod(copy.deepcopy(plan.manifest or {}))
        notes = [*self._give_resources(pod), *self._leave_to_injector(pod, plan)]
        return plan._replace(manifest=pod.raw, warnings=(*plan.warnings, *notes))

    def _give_resources(self, pod: Pod) -> list[str]:
        """A limit alone would also be the request. The application's containers keep what they have."""
        notes = []
        for container in pod.own_containers if self.resources else ():
            if not _is_ours(container) or (self.original.uid and self.original.container(container["name"])):
                continue
            own, limits = container.setdefault("resources", {}), []
            for kind, name in sorted(self.resources):
                if name in own.get("limits", {}):
                    continue
                own.setdefault("requests", {}).setdefault(name, _REQUESTS[name])
                if kind == "limits":
                    own.setdefault("limits", {})[name] = limit = _LIMITS[name][self.tight]
                    limits.append(f"{limit} of {name}")
            if limits and read_marks(container):
                given = f"{container['name']} has {' and '.join(limits)}"
                notes.append(f"The cluster demands limits, so {given}. Set others with `resources` in --custom.")
        return notes

    def _leave_to_injector(self, pod: Pod, plan: Plan) -> list[str]:
        if not (self.containers or self.volumes):
            return []
        if any(each.name in self.containers for each in plan.containers):
            pod.metadata["annotations"] = self.original.annotations | pod.annotations
            return ["The copy keeps its annotations, which tell an injector that its sidecar is there already."]
        for key, names in (
            ("initContainers", self.containers),
            ("containers", self.containers),
            ("volumes", self.volumes),
        ):
            if key in pod.spec:
                pod.spec[key] = [each for each in pod.spec[key] if each["name"] not in names]
        for container in pod.own_containers:
            for mount in list(container.get("volumeMounts") or []):
                if mount["name"] in self.volumes and mount["mountPath"] in self.mount_paths:
                    container["volumeMounts"].remove(mount)
        return []


def _resources_in(text: str) -> set[tuple[str, str]]:
    return {(kind or "requests", name) for kind, name in _RESOURCE.findall(text)}


def _is_ours(container: Json) -> bool:
    return bool(read_marks(container)) or container["name"] == TOOLS_CONTAINER


def _program(container: Json) -> list[object]:
    return [container.get(key) for key in ("image", "command", "args")]
