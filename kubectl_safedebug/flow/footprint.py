"""What one debug session has put into the cluster so far. Launch fills it, and teardown unwinds it."""

import math
from dataclasses import dataclass, field

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.outcome import ApplicationResult, Budget
from kubectl_safedebug.base.pod import Pod
from kubectl_safedebug.base.text import suggestion
from kubectl_safedebug.cluster.client import Client
from kubectl_safedebug.flow.container import LiveContainer
from kubectl_safedebug.virtual.host import Host


@dataclass
class Footprint:
    client: Client
    session: str | None = None
    pod: Pod | None = None
    """Where the containers are. None until it exists."""
    pod_before: Pod | None = None
    """A pod with an application, as it was when we came."""
    budget: Budget = field(default_factory=Budget)
    application: ApplicationResult = field(default_factory=ApplicationResult)
    owns_pod: bool = False
    containers: list[LiveContainer] = field(default_factory=list)
    host: Host | None = None
    expires: float = math.inf
    """The first TTL's end, on the monotonic clock."""
    resumed: bool = False
    held: bool = False
    deleted: bool = False

    @property
    def keepers(self) -> list[LiveContainer]:
        """The containers that we are in touch with."""
        return [each for each in self.containers if each.link and not each.link.over]

    def container(self, where: str) -> LiveContainer:
        """`debug`, or a sidecar's name."""
        for container in self.containers:
            if container.marks.name == where:
                return container
        names = [container.marks.name for container in self.containers]
        raise UsageError(
            f"This debug session has no container called {where}.",
            f"{suggestion(where, names)}It has: {', '.join(names) or 'none'}.",
        )
