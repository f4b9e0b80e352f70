"""`save` and `format`: a step's stdout into a local file, which is then checked and summed up."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import NamedTuple, Self

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.text import printable, size
from kubectl_safedebug.model.events import Caution, Fact
from kubectl_safedebug.recipes.formats import Damaged, csv, flamegraph, pcap, reading
from kubectl_safedebug.recipes.formats.stacks import lines_of, read_indented
from kubectl_safedebug.recipes.place import Containers
from kubectl_safedebug.recipes.runtimes.go import pprof
from kubectl_safedebug.recipes.runtimes.jvm import dumps, hprof, jfr
from kubectl_safedebug.recipes.runtimes.node import v8

_LONGEST_TEXT = 16384
_JFR_TOOLS = "JDK Mission Control, or `jfr print`"
FINISHING_A_FILE = 30
"""The seconds that a step gets after Ctrl-C. A JVM under a CPU limit takes a while to write its recording."""
FROM_PARAM = re.compile(r"\$(PARAM_\w+)|\$\{(PARAM_\w+)\}", re.ASCII)
NAME_FIX = "Give a name such as dump.txt, which goes under --collect-to, or - for stdout."


class Format(NamedTuple):
    summary: Callable[[Path], str]
    """Raises Damaged."""
    opens_with: str = ""
    all_or_nothing: bool = False
    """Whether a part of the file is of no use."""
    holds: str = ""
    """Why the file must not be shared unread."""
    rewrite: Callable[[Path], bool] | None = None
    """Gives the file its final form, and returns whether that changed it."""
    rewrite_drops_secrets: bool = False


def _start_of_text(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(_LONGEST_TEXT) + ("\n..." if file.read(1) else "")


def _threads(path: Path) -> str:
    is_jvm = any(line.startswith(dumps.BEGINNING) for line in lines_of(path))
    dump = (dumps.read if is_jvm else read_indented)(lines_of(path))
    return "\n".join([f"Deadlock: {'; '.join(dump.deadlocks)}."] * bool(dump.deadlocks) + dump.lines(dumps.is_own))


FORMATS = {
    "text": Format(_start_of_text),
    "csv": Format(csv.summary, "any spreadsheet"),
    "threads": Format(_threads, "any editor"),
    "pcap": Format(pcap.summary, "Wireshark, or `tcpdump -nr`", holds="what was sent, passwords included"),
    "hprof": Format(
        hprof.summary, "Eclipse MAT or VisualVM", True, "all of the application's data and secrets", hprof.put_in_order
    ),
    "jfr": Format(jfr.summary, _JFR_TOOLS, True, "the JVM's environment variables"),
    "jfr-profile": Format(jfr.summary, _JFR_TOOLS, True, rewrite=jfr.keep_only_profile, rewrite_drops_secrets=True),
    "flamegraph": Format(
        flamegraph.summary, "a web browser", True, rewrite=flamegraph.draw, rewrite_drops_secrets=True
    ),
}
"""Those that a script may name."""

ALL_FORMATS = FORMATS | {
    "svg": Format(lambda path: "", "a web browser"),
    "cpuprofile": Format(lambda path: "", "Chrome's DevTools"),
    "heapsnapshot": Format(v8.snapshot_summary, "Chrome's DevTools", True, "all of the application's data and secrets"),
    "pprof": Format(pprof.cpu_summary, "`go tool pprof`", True),
    "pprof-heap": Format(pprof.heap_summary, "`go tool pprof`", True),
}


class Unchecked(Exception):
    """This machine lacked the memory or the access to read the file, which may well be whole."""


def summarize(format: str, path: Path, rewritten: Callable[[], object] = lambda: None) -> str:
    """Raises Damaged or Unchecked. Calls `rewritten` if the file was changed."""
    facts = ALL_FORMATS[format]
    holds_secrets = facts.rewrite_drops_secrets
    try:
        with reading("", format):
            if not path.stat().st_size:
                raise Damaged("is empty")
            if facts.rewrite and facts.rewrite(path):
                rewritten()
            holds_secrets = False
            return printable(facts.summary(path)).rstrip()
    except (OSError, MemoryError) as error:
        why = getattr(error, "strerror", None) or "Not enough memory"
        if holds_secrets:
            raise Damaged(f"could not be cleared of secrets: {why}") from error
        raise Unchecked(f"could not be checked: {why}") from error


def is_file_name(name: str) -> bool:
    """Scripts get shared, so one never writes outside its folder, on any system."""
    path = PureWindowsPath(name)
    fits = all(len(part.encode()) <= 200 for part in path.parts)
    inside = not (path.anchor or ".." in path.parts or name.startswith("~"))
    return bool(name.isprintable() and fits and inside and re.split(r"[/\\]", name)[-1].strip(" ."))


class Saving:
    """Saves one file. `show` gets its format's summary."""

    def __init__(self, containers: Containers, name: str, format: str, show: Callable[[str], object] | None) -> None:
        self._containers, self._name, self._format, self._show = containers, name, format, show
        self._facts = ALL_FORMATS[format or "text"]
        self._file = containers.new_file(name, draft=self._facts.all_or_nothing)
        self.write = self._file.write
        self.succeeded = False
        """The writer sets this. The file of a failed step is kept only if something is in it."""
        self.problem = self.summary = ""

    @property
    def path(self) -> Path:
        return self._file.path

    @contextmanager
    def whatever_comes(self) -> Iterator[None]:
        """However the block ends, what came is kept, unless a part of it is of no use."""
        try:
            yield
        except BaseException:
            with suppress(SafedebugError):
                self._conclude()
            raise
        self._conclude()

    @contextmanager
    def whole(self) -> Iterator[Self]:
        """The same, and raises Damaged if the block went well but the file did not."""
        with self.whatever_comes():
            yield self
            self.succeeded = True
        if self.problem:
            raise Damaged(self.problem) from Damaged()

    def _conclude(self) -> None:
        file, useless, notify = self._file, False, self._containers.notify
        try:
            self.summary = summarize(self._format, file.path, file.hash_again) if self._format else ""
        except Damaged as damage:
            self.problem, useless = f"{self._name} {damage}", self._facts.all_or_nothing
        except Unchecked as trouble:
            self.problem = f"{self._name} {trouble}"
        if useless or not (file.size or (self.succeeded and not self.problem)):
            file.discard()
            if file.size:
                notify(Caution(f"{self.problem}, so its {size(file.size)} were not kept."))
            return
        local = self._containers.keep(file).local
        if self.problem:
            notify(Caution(f"{self.problem}. What came is in {local}."))
            return
        if self.summary and self._show:
            self._show(self.summary)
        opens = f" Open it with {self._facts.opens_with}." if self._facts.opens_with else ""
        holds = f" Only you can read it, since it holds {self._facts.holds}." if self._facts.holds else ""
        notify(Fact(f"Saved {local} ({size(file.size)}).{opens}{holds}"))
