"""Every ephemeral container stays in its pod's record, and etcd takes no record over 1.5 MiB.

Just below that our write would fit and the kubelet's would not, which freezes the pod's status.
"""

import json

from kubectl_safedebug.base.quantities import KI, MI
from kubectl_safedebug.base.text import counted, size
from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.pod import Pod

LARGEST_POD = MI
_NOTABLE_POD = 512 * KI
_NOTABLE_ENTRIES = 64 * KI
_NEW_POD = "Debug a copy with --copy-to NAME, or have the pod replaced. A live debug session can still be resumed."


def size_finding(pod: Pod) -> Finding | None:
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
