"""What any process can be asked, through its runtime or the kernel. An answer begins with its conclusion."""

import io
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from kubectl_safedebug.base.concurrency import Cancellation, Deadline
from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.text import MI, counted, format_cpu, format_duration, printable, size
from kubectl_safedebug.model.events import Caution
from kubectl_safedebug.recipes.application import Application, WayShut
from kubectl_safedebug.recipes.formats import Damaged, flamegraph, reading
from kubectl_safedebug.recipes.formats.stacks import ENOUGH_SAMPLES, Dump, IsOwn, Position, busiest, lines_of, place
from kubectl_safedebug.recipes.runtimes.kernel.runtime import Kernel, Memory, by_thread, read_memory, read_threads
from kubectl_safedebug.recipes.runtimes.processes import way_to_read
from kubectl_safedebug.recipes.runtimes.runtime import Runtime, Samples
from kubectl_safedebug.recipes.runtimes.table import RUNTIMES
from kubectl_safedebug.recipes.saving import FINISHING_A_FILE

_GAP_SECONDS = 0.3
_LARGEST_REPEATED = 4 * MI
_MOST_NAMED = 3
_IDLE_CPUS = 0.05
_NEARLY_FULL, _SOON, _NOISE, _MOST_PROCESSES = 0.85, 3600, 4 * MI, 4
_KINDS = {
    "anonymous": "anonymous mappings",
    "malloc": "malloc's heap",
    "stack": "stack",
    "shared": "shared memory",
}
ALL = ("threads", "profile", "memory", "heap")
_NO_DUMP = "--recipe memory is always cheap. A copy (--copy-to NAME) may stand still for as long as it takes."


def answer_threads(app: Application, runtime: Runtime) -> list[str]:
    """Where is it stuck? What stands out in a dump is called a finding only if a second look agrees."""
    with app.saving("threads.txt") as file:
        runtime.threads(app, file.write)
    dump = runtime.read_threads(lines_of(file.path))
    waiters = [each for each, _ in dump.counts.most_common() if each.activity == "lock"]
    odd = dict(odd_workers(dump, app.process.pid))
    if dump.deadlocks:
        app.find("deadlock", f"Deadlock: {'; '.join(dump.deadlocks[:6])}.")
    elif (waiters or odd) and file.path.stat().st_size < _LARGEST_REPEATED:
        app.wait(_GAP_SECONDS)
        runtime.threads(app, (text := io.BytesIO()).write)
        later = runtime.read_threads(lines_of(io.BytesIO(text.getvalue())))
        lasting = defaultdict(list)
        for each in (each for each in waiters if later.counts[each] >= dump.counts[each]):
            lasting[place(each.stack, runtime.is_own)].append(dump.named(each))
        for where, names in list(lasting.items())[:_MOST_NAMED]:
            seen = f"Waiting for a lock in {where}, at two looks: {', '.join(names[:_MOST_NAMED])}."
            app.find("lock-wait", f"{seen} That is a deadlock, or a lock that is held for long.")
        for pid, now in [each for each in odd_workers(later, app.process.pid) if each[0] in odd][:_MOST_NAMED]:
            doing = "stands in the same place" if now == odd[pid] and now.activity != "running" else "is busy"
            where = place(odd[pid].stack, runtime.is_own)
            app.find("odd-worker", f"PID {pid} is unlike the other workers. It {doing} at two looks, in {where}.")
    lines = dump.lines(runtime.is_own, odd.values())
    nothing = "No one worker stands out. " * (len(dump.processes) > 2) + runtime.without_findings
    return lines if app.findings or waiters or odd else [nothing, *lines]


def odd_workers(dump: Dump, master: int) -> Iterator[tuple[int, Position]]:
    """Where most workers stand alike, or are idle: each of the others, and where it stands."""
    workers = {
        pid: frozenset(each for each in places if each.activity != "idle")
        for pid, places in dump.processes.items()
        if pid not in (0, master)
    }
    for usual, count in Counter(workers.values()).most_common(1):
        for pid, places in workers.items() if count * 2 > len(workers) else ():
            if unusual := places - usual:
                yield pid, max(unusual, key=lambda each: len(each.stack))


def answer_profile(app: Application, runtime: Runtime) -> list[str]:
    """Where does the CPU go? The runtime's samples are checked against the CPU time that the kernel counted."""
    before = read_threads(app)
    samples = runtime.profile(app)
    now = read_threads(app)
    threads = by_thread(before, now)
    if app.interruption.cancelled:
        # A runtime spreads its samples over the time that was asked for, and so would seem to have missed most.
        samples = samples._replace(cpus=None)
    if _misses(samples, threads, 4):
        other = runtime.resample(app, f"Its profiler has only {counted(samples.stacks.total(), 'sample')} of it.")
        samples = other if other and other.stacks.total() >= min(samples.stacks.total(), ENOUGH_SAMPLES) else samples
    with app.saving("profile.svg", "svg") as file:
        file.write(flamegraph.svg(samples.stacks or threads.stacks).encode())
    container_cpus = (now.container_seconds - before.container_seconds) / (now.time - before.time or 1)
    return profile_conclusion(samples, threads, container_cpus, runtime.is_own)


def _misses(samples: Samples, threads: Samples, factor: int) -> bool:
    """Whether the kernel has counted so many times as much CPU."""
    return samples.cpus is not None and (threads.cpus or 0) > max(samples.cpus * factor, _IDLE_CPUS)


def profile_conclusion(samples: Samples, threads: Samples, container_cpus: float, is_own: IsOwn) -> list[str]:
    total, is_elsewhere = samples.stacks.total(), container_cpus > (threads.cpus or 0) * 2 + _IDLE_CPUS
    usage = f"It used {format_cpu(threads.cpus)} of CPU" if threads.cpus else "It used no CPU"
    places = Counter[str]()
    for stack, count in samples.stacks.items():
        places[place(stack, is_own)] += count
    ((where, count),) = places.most_common(1) or [("", 0)]
    if total >= ENOUGH_SAMPLES:
        lines = [f"{usage}. {count / total:.0%} of the samples are in {where}."]
    elif (threads.cpus or 0) < _IDLE_CPUS:
        lines = [
            f"{usage} itself."
            if is_elsewhere
            else f"{usage}, so it was nearly idle. --recipe threads shows where it waits."
        ]
    else:
        hint = f", of which {count} in {where}" * bool(count)
        lines = [f"{usage}. With {counted(total, 'sample')}{hint}, there are too few to be sure where."]
    if is_elsewhere:
        lines.append(
            f"The container used {format_cpu(container_cpus)}, so most went to other processes, which may have ended. "
            "--recipe snapshot lists those that run, and --param pid=PID asks one."
        )
    lines += filter(None, [samples.remark])
    if _misses(samples, threads, 2):
        ticks = threads.stacks.total()
        busy = "; ".join(f"{count / ticks:.0%} in {stack[0]}" for stack, count in threads.stacks.most_common(3))
        part = f"only {format_cpu(samples.cpus)}" if samples.cpus else "none of it"
        lines.append(f"The samples account for {part}. The kernel counted {busy}.")
    return lines + (busiest(samples.stacks).splitlines() if total else [])


def answer_memory(app: Application, runtime: Runtime) -> list[str]:
    """What holds the memory, and does it grow? The kernel's figures come first, and then what the runtime adds."""

    @cache
    def watch() -> tuple[Memory, Memory]:
        before = read_memory(app)
        app.wait(app.seconds)
        return before, read_memory(app)

    try:
        with reading("The reply"):
            inside = runtime.memory(app, watch)
    except WayShut as refusal:
        inside = [refusal.as_note()]
    except Damaged as damage:
        inside = [WayShut(f"{damage}.").as_note()]
    before, now = watch()
    lines = [*memory_conclusion(app, before, now), *_processes(before, now)[:1], *inside, *_processes(before, now)[1:]]
    with app.saving("memory.txt") as file:
        table = _processes(before, now, len(now.names))
        file.write("\n".join([*(each.message for each in app.findings), *lines, "", *table, ""]).encode())
    return lines


def memory_conclusion(app: Application, before: Memory, now: Memory) -> list[str]:
    seconds, grown, lines = now.time - before.time or 1, now.held - before.held, []
    limit = f" of its limit of {size(now.limit)} ({now.held / now.limit:.0%})" if now.limit else ", with no limit"
    holds = f"The container holds {size(now.held)}{limit}, not counting cache."
    if now.limit and now.held >= now.limit * _NEARLY_FULL:
        app.find("memory", f"{holds} At the limit it is OOM-killed.")
    else:
        lines.append(holds)
    change = f"It {'grew' if grown > 0 else 'shrank'} by {size(abs(grown))} in {format_duration(round(seconds))}."
    if grown >= _NOISE and now.limit and (left := (now.limit - now.held) / grown * seconds) < _SOON:
        app.find("growth", f"{change} At that rate it reaches the limit in {format_duration(max(round(left), 1))}.")
    else:
        lines.append(change if abs(grown) >= MI else f"It changed by under 1 MiB in {format_duration(round(seconds))}.")
    apart = [
        (now.in_files, f"{size(now.in_files)} are files in memory or shared memory."),
        (now.in_kernel, f"The kernel has {size(now.in_kernel)} of its own for it, in tables, buffers and caches."),
    ]
    return lines + [line for amount, line in apart if amount > max(now.held / 10, _NOISE)]


def _processes(before: Memory, now: Memory, most: int = _MOST_PROCESSES) -> list[str]:
    """One that grew comes first, and then the largest."""

    def growth(pid: int) -> int:
        return grown if (grown := now.of(pid) - before.of(pid)) >= MI else 0

    ranked, lines = sorted(now.names, key=lambda pid: (-growth(pid), -now.of(pid))), []
    for pid in ranked[:most]:
        amounts = {kind: size(amount) for kind, amount in now.kinds[pid].most_common() if amount >= MI}
        files = f" It also maps {amounts.pop('files')} of files, which can be reclaimed." if "files" in amounts else ""
        kinds = [f"{amount} {_KINDS[kind]}" for kind, amount in amounts.items()]
        grew = f", {size(growth(pid))} more than before" * bool(growth(pid))
        lines.append(
            f"{now.names[pid]} (PID {pid}) holds {size(now.of(pid))}{grew}"
            + (f": {', '.join(kinds)}." if kinds else ".")
            + files
        )
    if rest := ranked[most:]:
        lines.append(f"{len(rest)} more processes hold {size(sum(map(now.of, rest)))}.")
    return lines


_ANSWERS = {"threads": answer_threads, "profile": answer_profile, "memory": answer_memory}


def put(question: str, app: Application) -> None:
    runtime = RUNTIMES.get(app.process.runtime)
    if runtime:
        app.shell = app.shell.plus(runtime.library)
    try:
        with reading("The reply"):
            if runtime is None:
                raise _unknown(app)
            if question == "heap":
                return runtime.heap(app)
            lines = _ANSWERS[question](app, runtime)
    except (WayShut, Damaged) as trouble:
        refusal = trouble if isinstance(trouble, WayShut) else WayShut(f"{trouble}.")
        if question == "heap" or app.interruption.cancelled:
            app.deadline.raise_if_cancelled()
            raise SafedebugError("no-answer", refusal.why, f"{refusal.fix} {_NO_DUMP}".strip()) from None
        try:
            lines = [*_ANSWERS[question](app, Kernel()), refusal.as_note()]
        except WayShut as last:
            raise SafedebugError("no-answer", last.why, last.fix or "Try --recipe snapshot.") from None
    except SafedebugError as error:
        if question == "heap" and error.code in ("needs-consent", "pause-unknown"):
            error.fix += f" {_NO_DUMP}"
        raise
    if lines := [*(each.message for each in app.findings), *lines]:
        app.show(printable("\n".join(lines)))


def prepare(question: str, app: Application) -> None:
    runtime = RUNTIMES.get(app.process.runtime)
    if question == "heap" and not (runtime and type(runtime).heap is not Runtime.heap):
        raise SafedebugError("no-answer", f"There is no heap dump of {app.process}.", _NO_DUMP)
    try:
        if runtime:
            runtime.prepare(app, question)
    except WayShut as refusal:
        app.containers.notify(Caution(f"`{question}` will give the kernel's view. {refusal.why} {refusal.fix}"))


def _unknown(app: Application) -> WayShut:
    if app.process.runtime != "other":
        return WayShut(f"We may not look into {app.process}.", f"Use {way_to_read(app.process)}.")
    *titles, last = (each.title for each in RUNTIMES.values())
    fix = "If the application is in another container, name it with --target. A debugger in a copy gives stacks."
    return WayShut(f"{app.process} is not {', '.join(titles)} or {last}.", fix)


@contextmanager
def outlasting_ctrl_c(deadline: Deadline) -> Iterator[Deadline]:
    """After Ctrl-C, what was measured so far is still fetched. The block then ends in Cancelled."""
    deadline.raise_if_cancelled()
    own = Cancellation()

    def follow() -> None:
        timer = threading.Timer(FINISHING_A_FILE if deadline.cancellation.by_keyboard else 0, own.cancel)
        timer.daemon = True
        timer.start()

    try:
        with deadline.cancellation.waking(follow):
            yield Deadline(deadline.at, own)
    finally:
        deadline.raise_if_cancelled()
