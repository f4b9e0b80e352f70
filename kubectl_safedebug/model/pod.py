"""A thin read-only view of a pod's JSON, so that fields unknown to us survive."""

from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

_SPEC_LISTS = ("initContainers", "containers", "ephemeralContainers")
_STATUS_LISTS = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")


@dataclass(frozen=True)
class Pod:
    # A host pod's annotations hold a live token, so the JSON stays out of every repr.
    raw: Json = field(repr=False)

    @property
    def metadata(self) -> Json:
        return self.raw.get("metadata") or {}

    @property
    def spec(self) -> Json:
        return self.raw.get("spec") or {}

    @property
    def status(self) -> Json:
        return self.raw.get("status") or {}

    @property
    def name(self) -> str:
        return str(self.metadata.get("name", ""))

    @property
    def namespace(self) -> str:
        return str(self.metadata.get("namespace", ""))

    @property
    def uid(self) -> str:
        return str(self.metadata.get("uid", ""))

    @property
    def version(self) -> str:
        return str(self.metadata.get("resourceVersion", ""))

    @property
    def labels(self) -> dict[str, str]:
        return self.metadata.get("labels") or {}

    @property
    def annotations(self) -> dict[str, str]:
        return self.metadata.get("annotations") or {}

    @property
    def phase(self) -> str:
        return str(self.status.get("phase", "Pending"))

    @property
    def deleting(self) -> bool:
        return bool(self.metadata.get("deletionTimestamp"))

    @property
    def node(self) -> str:
        return str(self.spec.get("nodeName", ""))

    @property
    def shares_processes(self) -> bool:
        """Whether its containers see each other's, so that none of them has PID 1."""
        return bool(self.spec.get("shareProcessNamespace") or self.spec.get("hostPID"))

    @property
    def has_finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def containers(self) -> list[Json]:
        return self.spec.get("containers") or []

    @property
    def init_containers(self) -> list[Json]:
        return self.spec.get("initContainers") or []

    @property
    def native_sidecars(self) -> list[Json]:
        """The init containers that go on beside the others."""
        return [each for each in self.init_containers if each.get("restartPolicy") == "Always"]

    @property
    def own_containers(self) -> list[Json]:
        """All but the ephemeral ones, in the order in which they start."""
        return self.init_containers + self.containers

    @property
    def ephemeral_containers(self) -> list[Json]:
        return self.spec.get("ephemeralContainers") or []

    @property
    def taken_names(self) -> set[str]:
        """A virtual pod's status may name containers that only its host pod has."""
        return {entry["name"] for entry in _entries(self.spec, _SPEC_LISTS) + _entries(self.status, _STATUS_LISTS)}

    def container(self, name: str) -> Json | None:
        return next((entry for entry in _entries(self.spec, _SPEC_LISTS) if entry["name"] == name), None)

    def container_status(self, name: str) -> Json | None:
        return next((entry for entry in _entries(self.status, _STATUS_LISTS) if entry["name"] == name), None)

    def spec_of(self, name: str | None) -> Json:
        """Empty if there is no such container, as is `status_of`."""
        return self.container(name or "") or {}

    def status_of(self, name: str | None) -> Json:
        return self.container_status(name or "") or {}

    def state(self, name: str) -> tuple[str, Json]:
        """`running`, `waiting` or `terminated` with its details, or `absent` while there is no status."""
        state = (self.container_status(name) or {}).get("state") or {}
        for kind in ("terminated", "running", "waiting"):
            if state.get(kind) is not None:
                return kind, state[kind]
        return "absent", {}


def _entries(section: Json, lists: tuple[str, ...]) -> list[Json]:
    return [entry for key in lists for entry in section.get(key) or []]


def without(mapping: Json, *keys: str) -> Json:
    return {key: value for key, value in mapping.items() if key not in keys}
