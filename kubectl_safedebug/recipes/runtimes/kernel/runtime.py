"""What the kernel says of threads and of memory: the answer where there is no better, and a second measure.

As a runtime, what a thread waits in stands for its stack.
"""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from kubectl_safedebug.base.process import load_program
from kubectl_safedebug.base.text import KI
from kubectl_safedebug.recipes.application import Application, WayShut, Write
from kubectl_safedebug.recipes.formats.stacks import Stack, one_line
from kubectl_safedebug.recipes.runtimes.runtime import Runtime, Samples

TICK = 0.01
_STAT = re.compile(r"^/proc/(\d+)(?:/task/(\d+))?/stat:\d+ \((.*)\) (\w)(?: \S+){10} (\d+) (\d+) ", re.MULTILINE)
_WCHAN = re.compile(r"^/proc/\d+/task/(\d+)/wchan:([a-z_][\w.]*)", re.MULTILINE)
_STATES = {"R": "running", "S": "asleep", "D": "uninterruptible", "T": "stopped", "t": "stopped by a tracer"}
_GLANCE = 0.2
_ROUNDING_TICKS = 10
_MEANINGS = {
    "futex": "a lock, or work from another thread",
    "poll": "input, or a timer",
    "select": "input, or a timer",
    "accept": "a connection",
    "nanosleep": "a timer",
    "sigsuspend": "a signal",
    "sigtimedwait": "a signal",
    "do_wait": "a child",
    "pipe_read": "input from a pipe",
    "pipe_write": "a reader of its pipe",
    "sk_stream_wait": "a peer to read",
    "sk_wait": "a peer to send",
}


class Thread(NamedTuple):
    pid: int
    name: str
    state: str
    ticks: int
    waits_in: str


class Threads(NamedTuple):
    time: float
    by_id: dict[int, Thread]
    process_ticks: Counter[int]
    """By PID. These include the threads that have ended."""
    container_seconds: float
    """The CPU time of all that has run in the container."""

    def ticks_since(self, earlier: "Threads") -> Counter[int]:
        """By thread. One that has ended meanwhile is missing."""
        before = {thread: each.ticks for thread, each in earlier.by_id.items()}
        return +Counter({thread: each.ticks - before.get(thread, 0) for thread, each in self.by_id.items()})


class Memory(NamedTuple):
    time: float
    held: int
    """What the container holds, and the kernel cannot reclaim."""
    limit: int
    in_files: int
    in_kernel: int
    names: dict[int, str]
    kinds: dict[int, Counter[str]]
    """By PID and kind of mapping. `files` can be reclaimed."""

    def of(self, pid: int) -> int:
        return sum(amount for kind, amount in self.kinds.get(pid, Counter()).items() if kind != "files")


def read_threads(app: Application) -> Threads:
    first, _, text = _ask(app, "kernel_threads").partition("\n")
    time, container_microseconds = map(int, first.split())
    waits, threads, processes = dict(_WCHAN.findall(text)), {}, Counter[int]()
    for pid, thread, name, state, user, system in _STAT.findall(text):
        ticks = int(user) + int(system)
        if thread:
            threads[int(thread)] = Thread(
                int(pid), one_line(name), _STATES.get(state, "ended"), ticks, waits.get(thread, "")
            )
        else:
            processes[int(pid)] = ticks
    if not threads:
        raise WayShut(f"{app.process} has ended.", "Run it again.")
    return Threads(time / 1000, threads, processes, container_microseconds / 1e6)


def read_memory(app: Application) -> Memory:
    first, _, text = _ask(app, "kernel_memory").partition("\n")
    time, held, limit, in_files, in_kernel = map(int, first.split())
    kinds: dict[int, Counter[str]] = defaultdict(Counter)
    for pid, kind, amount in re.findall(r"^(\d+) (?!name)(\w+) (\d+)$", text, re.MULTILINE):
        kinds[int(pid)][kind] = int(amount) * KI
    names = {int(pid): one_line(name) for pid, name in re.findall(r"^(\d+) name (.*)$", text, re.MULTILINE)}
    return Memory(time / 1000, held, limit, in_files, in_kernel, names, kinds)


def _ask(app: Application, function: str) -> str:
    return app.run(f"{load_program(__package__, 'kernel.sh')}\n{function}")


class Kernel(Runtime):
    title = "this process"
    is_mine = "true"

    def threads(self, app: Application, write: Write) -> None:
        before = read_threads(app)
        app.wait(_GLANCE)
        now = read_threads(app)
        ticks = now.ticks_since(before)
        for thread, each in now.by_id.items():
            if each.state in ("uninterruptible", "stopped") and before.by_id.get(thread) == each:
                where = f" in {each.waits_in}" * bool(each.waits_in)
                app.find(
                    "stuck", f"{each.name} (PID {each.pid}) has a thread that is {each.state}{where}, at two looks."
                )
            meaning = next((f": waits for {text}" for word, text in _MEANINGS.items() if word in each.waits_in), "")
            state, frame = each.state, (each.waits_in or "(the kernel does not say where)") + meaning
            # A thread that a CPU limit holds back is still running.
            if each.state == "running" or ticks[thread] * TICK > (now.time - before.time) / 2:
                state, frame = "running", "(on a processor)"
            write(f'Process {each.pid}\nThread {thread} ({state}): "{each.name}"\n    {frame}\n'.encode())

    def profile(self, app: Application) -> Samples:
        before = read_threads(app)
        app.wait(app.seconds)
        return by_thread(before, read_threads(app))


def by_thread(before: Threads, now: Threads) -> Samples:
    stacks, by_process = Counter[Stack](), now.process_ticks - before.process_ticks
    unexplained = by_process.copy()
    for thread, ticks in now.ticks_since(before).items():
        stacks[f"thread {thread}, {now.by_id[thread].name}", f"process {now.by_id[thread].pid}"] = ticks
        unexplained[now.by_id[thread].pid] -= ticks
    for pid, ticks in unexplained.items():
        # Each thread's ticks are rounded down, so a small rest means nothing.
        if ticks > max(by_process[pid] / 5, _ROUNDING_TICKS):
            stacks["threads that have ended", f"process {pid}"] = ticks
    return Samples(stacks, by_process.total() * TICK / (now.time - before.time or 1))
