"""What the guard costs on a pod with limits, against the same run with no budget."""

import subprocess
import time
from functools import partial

from bench.footprint import IDLE_SECONDS
from bench.rig import Rig, in_turns, memory_row, ratio_row, row
from tests.budget.shops import Shop
from tests.support.cluster import images

UNGUARDED = ("--max-memory=none", "--max-disk=none", "--max-cpu=none", "--force")
# The container's own cgroup, which also counts the short-lived children of its shells: bytes, the bytes of those
# that are cached files, then nanoseconds.
_PROBE = """import glob, os
group = next(g for g in glob.glob('/proc/[0-9]*/root/sys/fs/cgroup') if not os.path.exists(g + '/../../../app'))
if os.path.exists(group + '/cpu.stat'):
    stat = dict(map(str.split, open(group + '/memory.stat')))
    print(open(group + '/memory.current').read(), int(stat['file']) - int(stat['shmem']))
    print(int(open(group + '/cpu.stat').read().split()[1]) * 1000)
else:
    stat = dict(map(str.split, open(group + '/memory/memory.stat')))
    print(open(group + '/memory/memory.usage_in_bytes').read(), int(stat['cache']) - int(stat['shmem']))
    print(open(group + '/cpuacct/cpuacct.usage').read())
"""
# Nanoseconds that the loop ran, and then the whole container, over the last 6 of 8 seconds.
_BUSY = """spin() {
  read -r now _ </proc/uptime; end=$((${now%.*} + $1))
  while [ "${now%.*}" -lt $end ]; do read -r now _ </proc/uptime; done
  read -r own _ </proc/$$/schedstat; cd /sys/fs/cgroup
  if [ -e cpu.stat ]; then read -r _ all <cpu.stat; all=${all}000; else read -r all <cpuacct/cpuacct.usage; fi
  echo "$own $all"
}; spin 2; spin 6"""


def cost(rig: Rig) -> None:
    shop = partial(Shop.open, rig.cluster, rig.namespace, holds=100, memory="512Mi", disk="1Gi")
    for cpu in ("1", "200m"):
        first, second = shop(cpu=cpu), shop(cpu=cpu)
        guarded, unguarded = in_turns(
            rig.runs or 21,
            partial(rig.kubectl, "safedebug", first.name, "--", "echo", "hi"),
            partial(rig.kubectl, "safedebug", second.name, *UNGUARDED, "--", "echo", "hi"),
        )
        ratio_row(f"One command, under a CPU limit of {cpu}", guarded, "no budget", unguarded, 1.05)
        first.delete()
        second.delete()
    for cpu in ("1", "200m"):
        collect(rig, shop(cpu=cpu), cpu)
    for cpu in ("1", "500m", "200m"):
        busy_loop(rig, shop(cpu=cpu), cpu)
    idle(rig, {image: shop(cpu="1") for image in ("busybox", "debian", "gnu")})


def collect(rig: Rig, shop: Shop, cpu: str) -> None:
    shop.python("import os; piece = os.urandom(2**20); open('/tmp/dump', 'wb').writelines([piece] * 256)")

    def run(*options: str) -> None:
        words = ["--collect", "target:/tmp/dump", "--collect-to", rig.folder / "out", "--", "true"]
        rig.kubectl("safedebug", shop.name, *options, *words)
        (rig.folder / "out/target/tmp/dump").unlink()

    guarded, unguarded = in_turns(min(rig.runs or 5, 5), run, partial(run, *UNGUARDED))
    ratio_row(f"Collect 256 MiB, under a CPU limit of {cpu}", guarded, "no budget", unguarded, None)


def busy_loop(rig: Rig, shop: Shop, cpu: str) -> None:
    """The guard is paid from the same budget, so what it uses the work does not get."""
    own_before, before, own, used = map(int, rig.kubectl("safedebug", shop.name, "-q", "--", "sh", "-c", _BUSY).split())
    share = (own - own_before) / (used - before)
    row(f"A busy loop's part of the CPU budget, under a limit of {cpu}", "", "", f"{share:.0%}", "> 20%", share > 0.2)


def idle(rig: Rig, shops: dict[str, Shop]) -> None:
    """An open shell in each image, read from the application's container so that the reading is not counted."""
    commands = (["kubectl", "safedebug", shop.name, "-qi", "--image", getattr(images, i)] for i, shop in shops.items())
    shells = [subprocess.Popen(command, env=rig.environment, stdin=subprocess.PIPE) for command in commands]

    def sample() -> list[tuple[float, ...]]:
        return [(*map(int, shop.python(_PROBE).split()), time.monotonic()) for shop in shops.values()]

    try:
        time.sleep(10)
        before = sample()
        time.sleep(IDLE_SECONDS)
        after = sample()
    finally:
        for shell in shells:
            shell.communicate()
    for image, (*_, was, began), (memory, cached, used, ended) in zip(shops, before, after, strict=True):
        share = (used - was) / (ended - began) / 1e7
        memory_row(f"An idle shell, its keeper and its guard, in the image `{image}`", memory, 5)
        memory_row("The same, without cached files, which the kernel takes back at need", memory - cached, 5)
        row("Their share of a core", "", "", f"{share:.2f}%", "< 0.5%", share < 0.5)
