"""HotSpot's answers, through its attach socket. What each takes in the JVM is weighed in the pod, by jvm.sh."""

import io
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable

from kubectl_safedebug.base.process import load_program
from kubectl_safedebug.base.text import MI, last_lines, size
from kubectl_safedebug.model.events import Notice
from kubectl_safedebug.plan.limits import pause_risk
from kubectl_safedebug.recipes.application import LARGEST_REPLY, Application, WayShut, Write
from kubectl_safedebug.recipes.formats.stacks import Dump, Stack, lines_of, one_line
from kubectl_safedebug.recipes.runtimes.jvm import dumps, jfr
from kubectl_safedebug.recipes.runtimes.runtime import Runtime, Samples
from kubectl_safedebug.recipes.target.logs import LogSince
from kubectl_safedebug.recipes.target.pause import cpus_of
from kubectl_safedebug.recipes.target.tools import with_tools

_ASK = load_program(__package__, "ask.sh")
_DUMP_SECONDS, _SAMPLE_SECONDS, _LOOKS = 0.5, 0.01, 24
_INLINED = "A method that was inlined may count as its caller."
_COUNTED_A_SECOND = 200 * MI
_HISTOGRAM_ROW = re.compile(r"^ *\d+: +(\d+) +(\d+) +(\S+)", re.MULTILINE)
_ARRAYS = dict(zip("ZBCSIJFD", ("boolean", "byte", "char", "short", "int", "long", "float", "double"), strict=True))
# A dump is larger than the heap in use, since its references take 8 bytes and it names every class.
_DUMP_BYTES = "jvm_attach && jvm_heap && echo $((heap_used * 3 / 2 + 8000000))"


class Jvm(Runtime):
    title = "a HotSpot JVM"
    # OpenJ9 has a libjvm.so too, and SIGQUIT makes it write files.
    is_mine = r"maps 'libjvm\.so' && ! maps 'libj9vm[0-9]*\.so'"
    library = load_program(__package__, "jvm.sh")
    without_findings = "No wait for a lock shows."

    def threads(self, app: Application, write: Write) -> None:
        trouble = app.run(
            'command -v socat >/dev/null && jvm_attachable || echo "${jvm_trouble:-the image lacks socat}"'
        )
        with app.pausing(_DUMP_SECONDS):
            if not trouble:
                return app.stream(f"{_ASK}\njvm_threads 1", write)
            if "open files" in trouble:
                app.find("descriptors", f"{app.process} can open nothing more: {trouble.strip()}.")
            log = LogSince(app.containers, app.deadline)
            app.run("jvm_quit")
        app.containers.notify(Notice(f"The dump comes from its log, with no virtual threads: {trouble.strip()}."))
        write(log.read(app.deadline))

    def read_threads(self, lines: Iterable[str]) -> Dump:
        return dumps.read(lines)

    def profile(self, app: Application) -> Samples:
        try:
            with app.saving("profile.jfr", "jfr-profile") as file:
                app.stream(f"{_ASK}\njvm_record {app.seconds}", file.write, app.seconds)
        except WayShut as refusal:
            if app.interruption.cancelled:
                raise
            return self.resample(app, refusal.why)
        stacks = jfr.samples(file.path) or Counter()
        return Samples(stacks, stacks.total() * _SAMPLE_SECONDS / app.seconds, _INLINED * bool(stacks))

    def resample(self, app: Application, why: str) -> Samples:
        """The stacks of the threads that the kernel has on a processor. Flight Recorder can miss one altogether."""
        text = io.BytesIO()
        with app.pausing(_DUMP_SECONDS):
            app.stream(f"{_ASK}\njvm_threads {_LOOKS}", text.write, largest=LARGEST_REPLY)
        stacks = Counter[Stack]()
        for position, count in dumps.read(lines_of(io.BytesIO(text.getvalue()))).counts.items():
            if position.activity == "running":
                stacks[tuple(frame.partition("(")[0] for frame in position.stack)] += count
        return Samples(stacks, None, f"{why} So these come from dumps of its threads. {_INLINED}")

    def memory(self, app: Application, watch: Callable[[], object]) -> list[str]:
        used = int(app.run(f'{_ASK}\njvm_reach; jvm_heap && echo "$heap_used"'))
        target = app.containers.target
        seconds = 0.1 + used / _COUNTED_A_SECOND / cpus_of(target)
        lines = [
            f"Its Java heap has {size(used)} in use. The rest is spare heap, classes, code, threads and native memory."
        ]
        if pause_risk(target.pod, target.name or "", seconds * 2) and not app.containers.force:
            return [*lines, "Counting its classes could fail a probe, so that takes --force."]
        before = _histogram(app, seconds)
        watch()
        now = _histogram(app, seconds)
        own = [
            name for name, _ in now.most_common() if dumps.is_own(name) and name.rstrip("[]") not in _ARRAYS.values()
        ]
        lines.append("The largest classes, and the largest of its own, with garbage that is not yet collected:")
        for name in dict.fromkeys([*(name for name, _ in now.most_common(4)), *own[:2]]):
            grown = now[name] - before[name]
            lines.append(
                f"{size(now[name]):>10}  {name}"
                + f", which grew by {size(grown)}" * (grown > max(now[name] / 20, 65536))
            )
        return lines

    def heap(self, app: Application) -> None:
        with_tools(app.shell, app.containers, "debug", ("socat", "awk"), {}, app.deadline)
        with (
            app.pausing(1, _DUMP_BYTES) as watchdog,
            app.saving("heap.hprof", "hprof", quiet=False) as file,
            app.talking(load_program(__package__, "heap.sh"), 86400, math.inf, watchdog=watchdog) as command,
        ):
            for data in command:
                file.write(data)
            if command.errors:
                app.containers.notify(Notice(last_lines(command.errors)))

    def is_own(self, frame: str) -> bool:
        return dumps.is_own(frame)


def _histogram(app: Application, seconds: float) -> Counter[str]:
    """With -all the JVM collects no garbage first, which could touch heap that it has only reserved."""
    with app.pausing(seconds):
        text = app.run("jvm_command GC.class_histogram -all")
    sizes = Counter[str]()
    for _, amount, name in _HISTOGRAM_ROW.findall(text):
        element = name.lstrip("[")
        readable = _ARRAYS.get(element, element.removeprefix("L").removesuffix(";")) if element != name else name
        # A collector fills the gaps in its heap with these.
        if "jdk.internal.vm.Filler" not in name:
            sizes[one_line(readable) + "[]" * name.count("[")] += int(amount)
    if not sizes:
        raise WayShut("The JVM gave no histogram of its classes.")
    return sizes
