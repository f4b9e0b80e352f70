"""What one client has already found out, so that a request for many pods does not ask again for each."""

import threading
from dataclasses import dataclass, field

from kubectl_safedebug.kube.client import Client, connect
from kubectl_safedebug.model.pod import Json
from kubectl_safedebug.model.request import Cluster


@dataclass
class Cache:
    keeps_names: bool = False
    """A log request was answered under the pod's own name."""
    nodes: dict[str, Json] = field(default_factory=dict)
    nodes_forbidden: bool = False
    dead_ends: dict[str, str] = field(default_factory=dict)
    """Guessed host contexts that did not answer, and why."""
    hosts: dict[Cluster, Client] = field(default_factory=dict)


_LOCK = threading.RLock()


def host_client(client: Client, host: Cluster, *, interactive: bool) -> Client:
    """One connection and one login for all pods of `client`, closed along with it."""
    with _LOCK:
        hosts = client.learned(Cache).hosts
        if host not in hosts:
            # No callback: a host's warnings could quote the host pod, token and all.
            hosts[host] = client.cleanup.enter_context(connect(host, interactive=interactive))
        return hosts[host]
