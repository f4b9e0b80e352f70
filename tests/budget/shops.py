"""An application with limits, and the commands that harm it. The benchmark uses these too."""

import json
from typing import NamedTuple

from tests.support.cluster import images, unique
from tests.support.pods import RESTRICTED, LivePod
from tests.support.waiting import wait_until

MB, MIB = 10**6, 2**20
IDENTITY = RESTRICTED | {"runAsGroup": 10001}

HARMS = {
    "one large allocation": "dd if=/dev/zero of=/dev/null bs=250M count=1",
    # Without fullblock a pause cuts each read short, and the sum may never reach the budget.
    "many small allocations": (
        "for i in $(seq 40); do dd if=/dev/zero bs=8M count=1 iflag=fullblock | sleep 600 & done; wait"
    ),
    "a full disk": "for i in $(seq 20); do dd if=/dev/zero of=/tmp/$i bs=1M count=10; done; sleep 600",
    "a flooded log": "yes $(printf %0999d 0) | head -c 200000000; sleep 600",
    "busy loops": "for i in 1 2 3 4; do while :; do :; done & done; wait",
}
"""For a pod with 512Mi of which 350 MB are in use, 100Mi of storage, and 200m."""

# It also does what a test asks of it, since an exec would take memory that a full pod lacks.
_PROGRAM = """
import os, socket, sys
held = [b"x" * 10**6 for _ in range(int(sys.argv[1]))]

v1 = os.path.isdir("/sys/fs/cgroup/memory")

def counted(*keys):
    stat = dict(map(str.split, open("/sys/fs/cgroup" + "/memory" * v1 + "/memory.stat")))
    return sum(int(stat.get(key, 0)) for key in keys)

def in_use():
    kernel = int(open("/sys/fs/cgroup/memory/memory.kmem.usage_in_bytes").read()) if v1 else 0
    return kernel + counted("rss", "anon", "shmem", "kernel")

def files(folder):
    return [os.path.join(above, name) for above, _, names in os.walk(folder.replace(":", "/")) for name in names]

server = socket.create_server(("", 8080))
while True:
    with server.accept()[0] as client:
        answer = "serving"
        match client.recv(4096).split()[1].decode().split("/")[1:]:
            case ["grow", megabytes]:
                held += [b"x" * 10**6 for _ in range(int(megabytes))]
            case ["fill", size]:
                while (lacking := int(size) - in_use()) > 0:
                    held.append(b"x" * max(lacking // 2, 2**17))
            case ["in-use"]:
                answer = in_use()
            case ["cached"]:
                answer = counted("active_file", "inactive_file")
            case ["store", path, size]:
                with open(path.replace(":", "/"), "wb", buffering=0) as file:
                    for _ in range(int(size) // 2**17):
                        file.write(bytes(2**17))
                        file.tell() % 2**21 or os.fsync(file.fileno())
            case ["stored", folder]:
                answer = sum(os.lstat(path).st_blocks * 512 for path in files(folder))
            case ["tidy", folder]:
                for entry in os.scandir(folder.replace(":", "/")):
                    entry.name.startswith("ours") and os.remove(entry)
            case ["exit"]:
                os._exit(3)
            case _:
                sum(range(50_000))
        client.sendall(f"HTTP/1.0 200 OK\\r\\n\\r\\n{answer}".encode())
"""

_LIST_PROCESSES = """
import contextlib, json, pathlib
for folder in pathlib.Path("/proc").glob("[0-9]*"):
    # A process may end between the listing and the reading.
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        name, _, rest = (folder / "stat").read_text().partition("(")[2].rpartition(")")
        print(json.dumps([int(folder.name), name, rest.split()[0], (folder / "cmdline").read_text()]))
"""


class Process(NamedTuple):
    pid: int
    name: str
    state: str
    command_line: str


class Shop(LivePod):
    """It meets `restricted`, holds so many MB, reaps no orphans, and serves on port 8080."""

    @classmethod
    def open(cls, cluster, namespace, *, holds=0, free=None, memory=None, disk=None, cpu=None, container=None, **spec):
        """With `free` it grows until only so many MiB are left under its limit. `others` are further containers."""
        limits = {"memory": memory, "ephemeral-storage": disk, "cpu": cpu}
        app = {
            "image": images.python,
            "command": ["/bin/python3", "-c", _PROGRAM, str(holds)],
            "ports": [{"containerPort": 8080}],
            "securityContext": IDENTITY,
            "resources": {
                "limits": {name: limit for name, limit in limits.items() if limit},
                "requests": {"cpu": "10m", "memory": "4Mi"},
            },
        }
        containers = [{"name": "app", **app, **(container or {})}, *spec.pop("others", [])]
        shop = cls.create(cluster, namespace, containers=containers, **spec)
        wait_until(shop.serves, "the application to serve")
        if free:
            assert shop.get(f"fill/{int((int(memory.removesuffix('Mi')) - free) * MIB)}").status == 200
        return shop

    def store(self, path, size):
        assert self.get(f"store/{path.replace('/', ':')}/{size}").status == 200

    def stored(self, folder):
        return int(self.get(f"stored/{folder.replace('/', ':')}").data)

    def tidy(self, *folders):
        """Removes the files whose names begin with `ours`."""
        for folder in folders:
            assert self.get(f"tidy/{folder.replace('/', ':')}").status == 200

    def get(self, path=""):
        return self.cluster.request("GET", f"{self.path}:8080/proxy/{path}", tolerate=range(400, 600), retries=False)

    def serves(self):
        return self.get().data == b"serving"

    def python(self, program):
        """Runs it in the application's container."""
        return self.exec("/bin/python3", "-c", program).stdout.strip()

    def processes(self):
        """Those that the application's container sees, with the one that lists them."""
        return [Process(*json.loads(line)) for line in self.python(_LIST_PROCESSES).splitlines()]

    def names_in(self, folder):
        return self.python(f"import os; print(*sorted(os.listdir({folder!r})))").split()

    def evicted(self):
        return self.read()["status"].get("reason") == "Evicted"

    def restarts(self):
        return self.statuses()["app"]["restartCount"]

    def assert_unharmed(self, container="app"):
        assert self.serves() and not self.evicted()
        super().assert_unharmed(container)

    def kubectl_debug(self, line, image=images.busybox):
        """Starts it as plain `kubectl debug` does, and returns the container's name."""
        name = unique("plain")
        words = ["-c", name, "--image", image, "--profile=restricted", "--target=app"]
        custom = self.cluster.folder / f"{name}.json"
        custom.write_text('{"securityContext": {"runAsUser": 10001, "runAsGroup": 10001}}')
        self.cluster.kubectl("debug", *self.arguments, *words, "--custom", custom, "--", "sh", "-c", line)
        return name
