"""What a path or a glob stands for in a container. All of it is the container's word, so every name is checked."""

import re
import stat
from dataclasses import dataclass, field

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import NotCollectable, SafedebugError
from kubectl_safedebug.base.process import Executor
from kubectl_safedebug.transfer.remote import Output, garbled, running, shell

MOST_ENTRIES = 500_000
_ROOT_UNREADABLE = 3
_END = b"//\n"
_FACTS = re.compile(rb"S ([0-9a-f]{1,4}) (\d{1,19}) (\d{1,19}) (-?\d{1,12}) (.*)", re.DOTALL)
_UNSAFE_NAME = re.compile(rb"/\.{0,2}(/|\Z)|\0|\A[^/]")
_COMPLAINT = re.compile(r"^(?:find|stat): (.*)$", re.MULTILINE)


@dataclass(slots=True, eq=False)
class Entry:
    name: bytes
    """As the user would call it, from a leading slash, with no `.` or `..`. Empty for the top."""
    source: bytes
    """The path that reads it in the container."""
    mode: int
    size: int
    modified: int
    generated: bool
    """Its size may say nothing about its content, as under /proc and /sys."""


@dataclass
class Matches:
    entries: list[Entry] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    dead_links: list[str] = field(default_factory=list)


def text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def list_matches(place: Executor, path: str, root: str | None, deadline: Deadline) -> Matches:
    levels = [level for level in path.split("/") if level not in ("", ".")]
    pattern = ("/" if path.startswith("/") or root else "") + "".join(f"{level}/" for level in levels)
    listing = _Listing(levels)
    with running(place, shell("listing.sh", root or "", pattern), deadline) as output:
        complete = listing.read(output)
        exit_code = output.finish()
    if exit_code == _ROOT_UNREADABLE:
        raise NotCollectable(
            "unreadable-path",
            f"The target's files cannot be read from {place.name}.",
            "Use --run-as with the target's own uid and gid.",
        )
    if exit_code != 0 or not complete:
        raise output.failure(f"Listing {path}")
    complaints = _COMPLAINT.findall(output.errors.decode(errors="replace"))
    unreadable = [line.replace(root or "\0", "") for line in complaints if "No such file" not in line]
    entries = listing.entries()
    # A glob may pass folders that are closed to us; that matters once it might explain an empty result.
    return Matches(entries, unreadable + ([] if entries else listing.closed), listing.dead_links)


class _Listing:
    """The records of listing.sh."""

    def __init__(self, levels: list[str]) -> None:
        self.closed: list[str] = []
        self.dead_links: list[str] = []
        # Shells differ in the fine points of a glob, so any name may stand for a level that has one.
        forms = ("[^/]+" if re.search(r"[*?[\\]", level) else re.escape(level) for level in levels)
        self._asked = re.compile("".join(f"/{form}" for form in forms).encode())
        self._matches: list[tuple[bytes, bytes]] = []
        self._match_facts: dict[bytes, re.Match[bytes]] = {}
        self._below: list[Entry] = []
        self._on_disk: set[bytes] = set()

    def read(self, output: Output) -> bool:
        count, rest = 0, b""
        while chunk := output.some(1 << 20):
            *records, rest = (rest + chunk).split(_END)
            count += len(records)
            if len(rest) > 65536:
                raise garbled("a name of impossible length")
            if count > MOST_ENTRIES:
                raise SafedebugError(
                    "too-many-files",
                    f"That is more than {MOST_ENTRIES} files.",
                    "Collect less, or pack them with tar in the container and collect that.",
                )
            for record in records:
                if record == b"E":
                    return True
                self._take(record)
        return False

    def _take(self, record: bytes) -> None:
        if facts := _FACTS.fullmatch(record):
            if not self._matches or not facts[5].startswith(self._matches[-1][1] + b"/"):
                raise garbled(f"{text(facts[5])!r} unasked")
            name, source = self._matches[-1]
            self._below.append(_entry(name + facts[5][len(source) :], facts))
        elif record.startswith(b"T") and (facts := _FACTS.fullmatch(record, 1)):
            self._match_facts[facts[5]] = facts
        elif record.startswith(b"M "):
            name, _, source = record[2:].partition(b"//")
            if not self._asked.fullmatch(name):
                raise garbled(f"{text(name)!r} unasked")
            self._matches.append((name, source))
        elif record.startswith(b"V "):
            blocks, _, source = record[2:].partition(b" ")
            if blocks != b"0":
                self._on_disk.add(source)
        elif record.startswith(b"L "):
            self.dead_links.append(text(record[2:]))
        elif record.startswith(b"D "):
            self.closed.append(f"{text(record[2:]) or '/'}: Permission denied")
        else:
            raise garbled("a listing in an unknown form")

    def entries(self) -> list[Entry]:
        matches = [
            _entry(name, facts) for name, source in self._matches if (facts := self._match_facts.get(source or b"/"))
        ]
        for entry in self._below:
            if entry.source in self._on_disk:
                entry.generated = False
        return list({entry.name: entry for entry in self._below + matches}.values())


def _entry(name: bytes, facts: re.Match[bytes]) -> Entry:
    mode, size, source = int(facts[1], 16), int(facts[2]), facts[5]
    if _UNSAFE_NAME.search(name) or not (name or stat.S_ISDIR(mode)) or b"\0" in source or source[:1] != b"/":
        raise garbled(f"the unsafe name {text(name)!r}")
    return Entry(name, source, mode, size, int(facts[4]), generated=facts[3] == b"0" and size % 4096 == 0)
