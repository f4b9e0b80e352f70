"""An ephemeral container has no limits of its own, but counts against its pod's."""

import re
from collections.abc import Iterator

from kubectl_safedebug.base.pod import Json, Pod
from kubectl_safedebug.base.text import size

TIGHT_MEMORY = 256 * 2**20
TIGHT_STORAGE = 2**30

_UNITS = {"": 1, "m": 1e-3, "k": 1e3} | {
    letter + binary: (1024 if binary else 1000) ** power
    for power, letter in enumerate("KMGTPE", 1)
    for binary in ("", "i")
}


def tight_limits(pod: Pod) -> Iterator[str]:
    lasting = pod.containers + [each for each in pod.init_containers if each.get("restartPolicy") == "Always"]
    memory = [_limit(container, "memory") for container in lasting]
    # The pod's cgroup is capped only when every container is; any storage limit caps the whole pod.
    pod_memory = _limit(pod.spec, "memory") or (sum(memory) if all(memory) else 0)
    pod_storage = sum(_limit(container, "ephemeral-storage") for container in lasting)
    if 0 < pod_memory <= TIGHT_MEMORY:
        yield (
            f"The pod's memory limit is only {size(pod_memory)}, and what you run counts against it. "
            "A heavy tool could get the application killed; --copy-to is safer for that."
        )
    if 0 < pod_storage <= TIGHT_STORAGE:
        yield (
            f"The pod's ephemeral storage limit is only {size(pod_storage)}, and files that you write count against "
            "it. A large dump could get the pod evicted; send it to stdout instead."
        )


def _limit(holder: Json, resource: str) -> float:
    text = str(((holder.get("resources") or {}).get("limits") or {}).get(resource, ""))
    found = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)([A-Za-z]*)", text)
    return float(found[1]) * _UNITS.get(found[2], 0) if found else 0
