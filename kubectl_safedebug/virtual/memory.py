"""What one client has already found out, so that a request for many pods does not ask again for each."""

import threading
import weakref
from dataclasses import dataclass, field

from kubectl_safedebug.base.options import Cluster
from kubectl_safedebug.base.pod import Json
from kubectl_safedebug.cluster.client import Client, connect


@dataclass
class Memory:
    keeps_names: bool = False
    """A log request was answered under the pod's own name."""
    nodes: dict[str, Json] = field(default_factory=dict)
    nodes_forbidden: bool = False
    dead_ends: dict[str, str] = field(default_factory=dict)
    """Guessed host contexts that did not answer, and why."""
    hosts: dict[Cluster, Client] = field(default_factory=dict)


_LOCK = threading.RLock()
_MEMORIES: "weakref.WeakKeyDictionary[Client, Memory]" = weakref.WeakKeyDictionary()


def memory_of(client: Client) -> Memory:
    with _LOCK:
        return _MEMORIES.setdefault(client, Memory())


def host_client(client: Client, host: Cluster, *, interactive: bool) -> Client:
    """One connection and one login for all pods of `client`, closed along with it."""
    with _LOCK:
        hosts = memory_of(client).hosts
        if host not in hosts:
            # No callback: a host's warnings could quote the host pod, token and all.
            hosts[host] = connect(host, interactive=interactive)
            weakref.finalize(client, hosts[host].close)
        return hosts[host]
