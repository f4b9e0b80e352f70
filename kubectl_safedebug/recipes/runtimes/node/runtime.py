"""Node's answers. The inspector interrupts running code to evaluate ours, whose Error then holds the stack."""

import json
import math
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from kubectl_safedebug.base.process import load_program
from kubectl_safedebug.base.text import MI, size
from kubectl_safedebug.recipes.application import Application, WayShut, Write
from kubectl_safedebug.recipes.formats.stacks import Stack, one_line, place
from kubectl_safedebug.recipes.runtimes.node import v8
from kubectl_safedebug.recipes.runtimes.node.inspector import Inspector, inspector
from kubectl_safedebug.recipes.runtimes.runtime import Runtime, Samples
from kubectl_safedebug.recipes.target.pause import cpus_of

_LOOKS, _MOST_LOOKS, _GAP, _INTERVAL = 8, 60, 0.03, 0.01
_STACK = r"""((limit, hook) => {
  Error.stackTraceLimit = 200;
  Reflect.defineProperty(Error, 'prepareStackTrace', {value: (_, all) => all.join('\n at '), configurable: true});
  try { return String(new Error().stack) } finally {
    Error.stackTraceLimit = limit;
    hook ? Reflect.defineProperty(Error, 'prepareStackTrace', hook) : delete Error.prepareStackTrace
  }
})(Error.stackTraceLimit, Object.getOwnPropertyDescriptor(Error, 'prepareStackTrace'))"""
"""The application's own hook could give any form, and may load whole source maps into its memory."""
_WALKED_A_SECOND = 500 * MI
"""The profiler begins with a walk over the heap, during which nothing else runs."""
_SNAPSHOT_GROWTH, _SNAPSHOT_A_SECOND = 15, 5 * MI
"""A snapshot of 155 MiB has taken 2.2 GiB more, and 30 s."""


class Node(Runtime):
    title = "Node"
    is_mine = r"maps '(node|nodejs|libnode\.so[.0-9]*)'"
    library = load_program(__package__, "inspector.sh")
    without_findings = (
        "The event loop was not always busy. Worker threads, and work that awaits a promise, do not show."
    )

    def threads(self, app: Application, write: Write) -> None:
        with inspector(app, 0) as session:
            stacks = _look(app, session, _LOOKS, _GAP)
        if stacks.total() == _LOOKS:
            where = place(stacks.most_common(1)[0][0], v8.is_own)
            app.find("event-loop", f"The event loop was busy at each of {_LOOKS} looks, mostly in {where}.")
        write(f"Process {app.process.pid}\n".encode())
        for stack, count in stacks.most_common():
            write(f'Thread 1 (running, at {count} of {_LOOKS} looks): "event loop"\n'.encode())
            write("".join(f"    {one_line(frame)}\n" for frame in stack).encode())
        if not stacks:
            write(b'Thread 1 (idle): "event loop"\n    (waits for events)\n')

    def profile(self, app: Application) -> Samples:
        with inspector(app, app.seconds) as session:
            used = int(session.call("Runtime.getHeapUsage")["usedSize"])
            session.call("Profiler.enable")
            session.call("Profiler.setSamplingInterval", interval=int(_INTERVAL * 1e6))
            with app.pausing(0.1 + used / _WALKED_A_SECOND / cpus_of(app.containers.target)):
                session.call("Profiler.start")
            looks = min(app.seconds * 20, _MOST_LOOKS)
            seen = _look(app, session, looks, app.seconds / looks)
            profile = session.call("Profiler.stop")["profile"]
        with app.saving("profile.cpuprofile", "cpuprofile") as file:
            file.write(json.dumps(profile).encode())
        stacks = v8.cpu_stacks(profile)
        taken = stacks.total() or 1
        for each in v8.IDLE:
            del stacks[each]
        known = {v8.function_of(frame) for stack in stacks for frame in stack}
        missed = sum(count for stack, count in seen.items() if v8.function_of(place(stack, v8.is_own)) not in known)
        if missed > looks / 2:
            remark = "Its profiler cannot name a function that was running already, so these come from interrupting it."
            return Samples(seen, None, remark)
        return Samples(stacks, stacks.total() / taken)

    def memory(self, app: Application, watch: Callable[[], object]) -> list[str]:
        with inspector(app, app.seconds + 10) as session:
            before = session.call("Runtime.getHeapUsage")
            session.call("HeapProfiler.startSampling")
            watch()
            kept = v8.allocators(session.call("HeapProfiler.stopSampling")["profile"])
            now = session.call("Runtime.getHeapUsage")
        lines = [f"Its JavaScript heap has {size(now['usedSize'])} in use, and had {size(before['usedSize'])} before."]
        if not (largest := [each for each in kept.most_common(5) if each[1] >= MI / 4]):
            return [*lines, "Nothing much was allocated and kept meanwhile. What is older shows only in --recipe heap."]
        lines.append("Allocated meanwhile and not yet collected, by V8's own sample:")
        return lines + [f"{size(amount):>10}  {name}" for name, amount in largest]

    def heap(self, app: Application) -> None:
        with inspector(app, 0) as session:
            used = int(session.call("Runtime.getHeapUsage")["usedSize"])
            if not app.containers.force and all(_look(app, session, 1, _GAP) for _ in range(_MOST_LOOKS)):
                raise WayShut(
                    f"Its event loop was busy at each of {_MOST_LOOKS} looks, and a snapshot may wait for it for ever.",
                    "--recipe threads shows where. --force waits.",
                )
        app.require_memory(used * _SNAPSHOT_GROWTH + 32 * MI, "A snapshot", forcible=False)
        seconds = 1 + used / _SNAPSHOT_A_SECOND / cpus_of(app.containers.target)

        def save(event: dict[str, Any]) -> None:
            if event.get("method") == "HeapProfiler.addHeapSnapshotChunk":
                file.write(str(event["params"]["chunk"]).encode(errors="replace"))

        with (
            app.pausing(seconds),
            app.saving("heap.heapsnapshot", "heapsnapshot", quiet=False) as file,
            inspector(app, seconds * 4 + 120, math.inf) as session,
        ):
            session.call("HeapProfiler.takeHeapSnapshot", save)

    def is_own(self, frame: str) -> bool:
        return v8.is_own(frame)


def _look(app: Application, session: Inspector, looks: int, gap: float) -> Counter[Stack]:
    """Where the JavaScript stands, at each look that finds it running."""
    stacks, began = Counter[Stack](), time.monotonic()
    for look in range(1, looks + 1):
        text = session.call("Runtime.evaluate", expression=_STACK)["result"].get("value", "")
        if f" at {v8.NO_FILE}:" not in text:
            raise WayShut("It has changed `Error` so that we cannot read its stack.")
        if stack := v8.interrupted_stack(text):
            stacks[stack] += 1
        app.wait(max(began + look * gap - time.monotonic(), 0))
        if app.interruption.cancelled:
            break
    return stacks
