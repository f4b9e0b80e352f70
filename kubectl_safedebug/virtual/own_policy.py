"""From v0.21 the syncer applies `policies.podSecurityStandard` itself, before it forwards.

No dry run meets that check, and a container that fails it freezes the pod just as a refusal by the host does.
"""

import base64
import re
from contextlib import suppress

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.cluster.paths import resource_path
from kubectl_safedebug.virtual.detect import Kind
from kubectl_safedebug.virtual.host_pod import HostPod
from kubectl_safedebug.virtual.memory import memory_of
from kubectl_safedebug.virtual.naming import Instance

_SETTING = re.compile(rb"""^[^#\n]*\bpodSecurityStandard["']?\s*:\s*["']?(baseline|restricted)\b""", re.MULTILINE)


def own_policy(host_pod: HostPod, kind: Kind, deadline: Deadline) -> str:
    """The level, or nothing if there is none or we may not read it. vcluster keeps its settings in a Secret."""
    pod = host_pod.latest
    if host_pod.generation == "old" or "vcluster.loft.sh/object-uid" not in pod.annotations:
        return ""
    labelled = Instance(pod.labels.get("vcluster.loft.sh/managed-by", ""), pod.namespace)
    known = memory_of(host_pod.client).own_policies
    for instance in dict.fromkeys([*kind.instances, labelled]):
        if instance.name and instance.namespace:
            if instance not in known:
                known[instance] = _read(host_pod, instance, deadline)
            if known[instance]:
                return known[instance]
    return ""


def _read(host_pod: HostPod, instance: Instance, deadline: Deadline) -> str:
    path, found = resource_path("secrets", instance.namespace, f"vc-config-{instance.name}"), None
    with suppress(SafedebugError, ValueError):
        data = host_pod.client.get(path, deadline).get("data") or {}
        found = _SETTING.search(base64.b64decode(data.get("config.yaml", "")))
    deadline.raise_if_cancelled()
    return found[1].decode() if found else ""
