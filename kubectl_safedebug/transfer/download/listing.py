"""What a path or a glob stands for in a container. All of it is the container's word, so every name is checked."""

import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field

from kubectl_safedebug.base.errors import NotCollectable, SafedebugError
from kubectl_safedebug.base.spool import Spool
from kubectl_safedebug.transfer.remote import Output, garbled, shell

MOST_ENTRIES = 500_000
_SPARE_RECORDS = 2
"""Beside the files, one record is for the folder that holds them, and one for gzip."""
_ROOT_UNREADABLE = 3
_END = b"//\n"
_FACTS = re.compile(rb"S ([0-9a-f]{1,4}) (\d{1,19}) (\d{1,19}) (-?\d{1,12}) (.*)", re.DOTALL)
_UNSAFE_NAME = re.compile(rb"/\.{0,2}(/|\Z)|\0|\A[^/]")
_COMPLAINT = re.compile(r"^(?:find|stat): (.*)$", re.MULTILINE)


@dataclass(slots=True, eq=False)
class Entry:
    name: bytes
    """The path as the user would call it, from a leading slash, with no `.` or `..`. Empty for the top."""
    source: bytes
    """The path that reads it in the container."""
    mode: int
    size: int
    modified: int
    generated: bool
    """Whether the file's size may say nothing about its content, as under /proc and /sys."""


@dataclass
class Matches:
    batches: Iterator[list[Entry]]
    """The entries come few enough at a time to hold in memory."""
    count: int
    bytes: int
    has_gzip: bool
    unreadable: Spool[str] = field(default_factory=Spool)
    dead_links: Spool[str] = field(default_factory=Spool)


def text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def listing_command(path: str, root: str | None) -> list[str]:
    pattern = ("/" if path.startswith("/") or root else "") + "".join(f"{level}/" for level in _levels(path))
    return shell("download/listing.sh", root or "", pattern)


def read_matches(output: Output, path: str, root: str | None, container: str) -> Matches:
    """Leaves `listing_command` waiting for its next command."""
    listing = _Listing(_levels(path))
    if not (listing.read(output) and output.await_errors(b"E" + _END)):
        if output.finish() != _ROOT_UNREADABLE:
            raise output.failure(f"Listing {path}")
        raise NotCollectable(
            "unreadable-path",
            f"The target's files cannot be read from {container}.",
            "Use --run-as with the target's own uid and gid.",
        )
    found = listing.matches()
    complaints = _COMPLAINT.findall(output.errors.decode(errors="replace"))
    found.unreadable.extend(line.replace(root or "\0", "") for line in complaints if "No such file" not in line)
    if not found.count:
        # A glob may pass folders that are closed to us; that matters once it might explain an empty result.
        found.unreadable.extend(listing.closed)
    return found


def _levels(path: str) -> list[str]:
    return [level for level in path.split("/") if level not in ("", ".")]


class _Listing:
    """The records of listing.sh."""

    def __init__(self, levels: list[str]) -> None:
        self.closed, self._dead_links = Spool[str](), Spool[str]()
        # Shells differ in the fine points of a glob, so any name may stand for a level that has one.
        forms = ("[^/]+" if re.search(r"[*?[\\]", level) else re.escape(level) for level in levels)
        self._asked = re.compile("".join(f"/{form}" for form in forms).encode())
        self._matches = Spool[tuple[bytes, bytes]](lambda match: sum(map(len, match)))
        self._last_match = b"", b"\0"
        """The last match's name, and how the paths below it begin."""
        self._match_facts = Spool[bytes]()
        self._on_disk = Spool[bytes]()
        self._entries = Spool[Entry](lambda entry: len(entry.name) + len(entry.source), Entry)
        self._bytes = self._repeats = 0
        self._has_gzip = False

    def read(self, output: Output) -> bool:
        count, rest = 0, b""
        while chunk := output.some(1 << 20):
            *records, rest = (rest + chunk).split(_END)
            if len(rest) > 65536:
                raise garbled("a name of impossible length")
            for record in records:
                if record == b"E":
                    return True
                self._take(record)
                count += 1
                if max(count - self._repeats, self._repeats) > MOST_ENTRIES + _SPARE_RECORDS:
                    raise SafedebugError(
                        "too-many-files",
                        f"That is more than {MOST_ENTRIES} files.",
                        "Collect less, or pack them with tar in the container and collect that.",
                    )
        return False

    def _take(self, record: bytes) -> None:
        if facts := _FACTS.fullmatch(record):
            name, folder = self._last_match
            if not facts[5].startswith(folder):
                raise garbled(f"{text(facts[5])!r} unasked")
            self._add(_entry(name + facts[5][len(folder) - 1 :], facts))
        elif record.startswith(b"T") and _FACTS.fullmatch(record, 1):
            self._repeats += 1
            self._match_facts.append(record)
        elif record.startswith(b"M "):
            name, _, source = record[2:].partition(b"//")
            if not self._asked.fullmatch(name):
                raise garbled(f"{text(name)!r} unasked")
            self._matches.append((name, source))
            self._last_match = name, source + b"/"
        elif record.startswith(b"V "):
            self._repeats += 1
            blocks, _, source = record[2:].partition(b" ")
            if blocks != b"0":
                self._on_disk.append(source)
        elif record.startswith(b"L "):
            self._dead_links.append(text(record[2:]))
        elif record.startswith(b"D "):
            self.closed.append(f"{text(record[2:]) or '/'}: Permission denied")
        elif record == b"Z":
            self._has_gzip = True
        else:
            raise garbled("a listing in an unknown form")

    def _add(self, entry: Entry) -> None:
        self._entries.append(entry)
        if stat.S_ISREG(entry.mode):
            self._bytes += entry.size

    def matches(self) -> Matches:
        """No list need fit in memory, so each batch of one is held against the whole of another."""
        for batch in self._matches.batches():
            known: dict[bytes, re.Match[bytes] | None] = {source or b"/": None for _, source in batch}
            for record in self._match_facts:
                if (source := record.split(b" ", 5)[5]) in known:
                    known[source] = _FACTS.fullmatch(record, 1)
            for name, source in batch:
                if facts := known[source or b"/"]:
                    self._add(_entry(name, facts))
        batches = map(self._without_doubt_of_empty_files, self._entries.batches())
        return Matches(batches, len(self._entries), self._bytes, self._has_gzip, dead_links=self._dead_links)

    def _without_doubt_of_empty_files(self, batch: list[Entry]) -> list[Entry]:
        if doubted := {entry.source for entry in batch if entry.generated}:
            on_disk = doubted.intersection(self._on_disk)
            for entry in batch:
                if entry.source in on_disk:
                    entry.generated = False
        return batch


def _entry(name: bytes, facts: re.Match[bytes]) -> Entry:
    mode, size, source = int(facts[1], 16), int(facts[2]), facts[5]
    if _UNSAFE_NAME.search(name) or not (name or stat.S_ISDIR(mode)) or b"\0" in source or source[:1] != b"/":
        raise garbled(f"the unsafe name {text(name)!r}")
    return Entry(name, source, mode, size, int(facts[4]), generated=facts[3] == b"0" and size % 4096 == 0)
