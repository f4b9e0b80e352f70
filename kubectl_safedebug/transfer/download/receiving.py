"""The two ways in which listed files arrive.

Many small files and links come at once, through tar. The archive decides nothing: a member counts only if it is one
that we asked for, and it lands under the listing's name. Whatever tar leaves out, or leaves in doubt, is read one by
one. So are large files, which go on after a cut, and those whose size cannot be trusted.
"""

import os
import re
import stat
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kubectl_safedebug.transfer.download.fetcher import Fetcher
from kubectl_safedebug.transfer.download.listing import Entry, text
from kubectl_safedebug.transfer.download.local_tree import Draft, LocalTree
from kubectl_safedebug.transfer.remote import Output, garbled, shell

BLOCK = 512
FILE, LINK = b"0", b"2"
_HEADER = re.compile(
    rb"(?P<name>.{100}).{24}(?= *(?P<size>[0-7]{1,11})[ \0]).{32}(?P<kind>.)(?P<link>.{100})"
    rb"ustar(?:(?P<posix>\0)|.).{82}(?P<folder>.{155})",
    re.DOTALL,
)
_LONG_FIELDS = {b"L": b"path", b"K": b"linkpath"}
_PAX, _PAX_RECORD = b"x", re.compile(rb"^\d+ (path|linkpath)=(.*)$", re.MULTILINE)
_LONGEST_PREAMBLE = 1 << 17
_PADDING = bytes(BLOCK)
_PADDED = (b"padding with zeros", b"Read error")
_STAMP = re.compile(rb"(\d{1,19}) ((\d{1,19}) (\d{1,19}) ([-:\d]{1,50}) [-+:. \d]{1,100})")
_OVERLAP = 1 << 16
"""So many bytes are read again after a cut, to tell a log that grew from one that was emptied and written anew."""
_MOST_GROWTH_AWAITED = 1 << 20
_READS_OF_A_CHANGING_FILE = 3


class Member(NamedTuple):
    name: bytes
    kind: bytes
    size: int
    link: bytes


def members(output: Output) -> Iterator[Member]:
    """Ends at the first thing that is no header. The caller reads each member's data, with its padding.

    tarfile's reader would read as much as a hostile header asks for, and stops after the first of xargs's archives.
    Even its parser of one header makes a copy of small files a tenth slower, and we need only four fields.
    """
    long: dict[bytes, bytes] = {}
    preamble = 0
    while len(block := output.read(BLOCK)) == BLOCK:
        kind, size = b"", 0
        if block != _PADDING:
            if not (header := _HEADER.match(block)):
                return
            kind, size = header["kind"], int(header["size"], 8)
            if kind != _PAX and kind not in _LONG_FIELDS:
                name, link, folder = (each.partition(b"\0")[0] for each in header.group("name", "link", "folder"))
                name = folder + b"/" + name if folder and header["posix"] else name
                yield Member(long.get(b"path") or name, kind, size, long.get(b"linkpath") or link)
                long, preamble = {}, 0
                continue
        preamble += BLOCK + size
        if preamble > _LONGEST_PREAMBLE:
            raise garbled("a header of impossible length")
        data = output.read(size + -size % BLOCK).partition(b"\0")[0]
        long.update({_LONG_FIELDS[kind]: data} if kind in _LONG_FIELDS else _PAX_RECORD.findall(data))


class Bundles:
    def __init__(self, fetcher: Fetcher, entries: Iterable[Entry], tree: LocalTree) -> None:
        self.waiting = deque(entries)
        self.left_out: list[Entry] = []
        self._fetcher = fetcher
        self._tree = tree

    def fetch(self) -> None:
        """Go on until nothing is waiting. May be called again after a cut."""
        while count := len(self.waiting):
            if self._round() or len(self.waiting) == count:
                self.left_out.extend(self.waiting)
                self.waiting.clear()

    def _round(self) -> bool:
        """True if tar went through every name."""
        # GNU tar fills up a file that shrank with zeros, and admits it only on stderr.
        ending_in_zero: list[Draft] = []
        sources = (entry.source for entry in self.waiting)
        try:
            with self._fetcher.running_on(shell("download/tar_batch.sh"), sources) as output:
                for member in members(output):
                    self._take(member, output, ending_in_zero)
                exit_code = output.finish()
            if exit_code == 0 or not (len(output.errors) > 60000 or any(sign in output.errors for sign in _PADDED)):
                while ending_in_zero:
                    self._tree.keep(ending_in_zero.pop())
        finally:
            for draft in ending_in_zero:
                self._give_up(draft)
        return exit_code == 0

    def _take(self, member: Member, output: Output, ending_in_zero: list[Draft]) -> None:
        source = b"/" + member.name.strip(b"/")
        if not self.waiting or self.waiting[0].source != source:
            if not any(entry.source == source for entry in self.waiting):
                raise garbled(f"{text(member.name)!r} unasked")
            while self.waiting[0].source != source:
                self.left_out.append(self.waiting.popleft())
        entry = self.waiting.popleft()
        if member.kind == FILE and stat.S_ISREG(entry.mode):
            self._receive(entry, member.size, output, ending_in_zero)
        elif not (member.kind == LINK and stat.S_ISLNK(entry.mode) and self._tree.link(entry, member.link)):
            self.left_out.append(entry)

    def _receive(self, entry: Entry, size: int, output: Output, ending_in_zero: list[Draft]) -> None:
        draft, piece = self._tree.begin(entry), b""
        try:
            while draft.size < size and (piece := output.some(size - draft.size)):
                self._tree.write(draft, piece)
            output.read(-size % BLOCK)
        except BaseException:
            self._give_up(draft)
            raise
        if draft.size != size:
            self._give_up(draft)
        elif piece.endswith(b"\0"):
            draft.close()
            ending_in_zero.append(draft)
        else:
            self._tree.keep(draft)

    def _give_up(self, draft: Draft) -> None:
        self._tree.discard(draft)
        self.left_out.append(draft.entry)


class _Header(NamedTuple):
    number: int
    """In the header before the data this is the offset. In the one after, it is the exit code of `cat`."""
    stamp: bytes
    size: int
    inode: bytes
    stored: bool
    """The file takes room on a disk, so its size is true and reading it twice gives the same."""


class Singles:
    def __init__(self, fetcher: Fetcher, entries: Iterable[Entry], tree: LocalTree) -> None:
        self.waiting = deque(entries)
        self.vanished: list[Entry] = []
        self.rewritten: list[Entry] = []
        self.failed: list[tuple[Entry, str]] = []
        self._fetcher = fetcher
        self._tree = tree
        self._draft: Draft | None = None
        self._first: _Header | None = None
        """The file as it was when the draft was begun."""
        self._reads: Counter[Entry] = Counter()

    def fetch(self) -> None:
        """Go on until nothing is waiting. May be called again after a cut."""
        while self.waiting:
            mark = f"<{os.urandom(16).hex()}>"
            if self._first and not self._first.stored:
                self._drop_draft()
            offset = max(0, self._draft.size - _OVERLAP) if self._draft else 0
            items = [b"%d,%s" % (0 if index else offset, entry.source) for index, entry in enumerate(self.waiting)]
            with self._fetcher.running_on(shell("download/one_by_one.sh", mark), items) as output:
                try:
                    if all(self._receive(output, mark.encode()) for _ in items):
                        output.finish()
                except EOFError:
                    raise output.failure(f"Reading {self._tree.remote_name(self.waiting[0])}") from None

    def _receive(self, output: Output, mark: bytes) -> bool:
        """Settle the first waiting file. False if the stream must be left and another one started."""
        entry = self.waiting[0]
        output.record(mark)
        line = output.record(b"\n")
        if line in (b"gone", b"denied"):
            self._drop_draft()
            self.waiting.popleft()
            if line == b"gone":
                self.vanished.append(entry)
            else:
                self.failed.append((entry, "Permission denied"))
            return True

        now = _header(line)
        if self._draft and self._first:
            draft, before = self._draft, self._first
            if not _continues(draft, before, now, output):
                self._drop_draft()
                return False
        elif now.number == 0:
            draft, before = self._draft, self._first = self._tree.begin(entry), now
        else:
            raise garbled("another part of the file than was asked for")

        growth = 0
        for piece in output.until(mark):
            wanted = piece[: max(0, before.size - draft.size)] if before.stored else piece
            self._tree.write(draft, wanted)
            growth += len(piece) - len(wanted)
            if growth > _MOST_GROWTH_AWAITED:
                self._keep(draft)
                return False
        self._judge(draft, before, _header(output.record(b"\n")))
        return True

    def _judge(self, draft: Draft, before: _Header, after: _Header) -> None:
        entry = draft.entry
        if after.number != 0:
            self._drop_draft()
            self.failed.append((self.waiting.popleft(), "reading it failed"))
            return
        changed = after.stamp != before.stamp
        shrank = (changed or before.stored) and min(draft.size, after.size) < before.size
        if not shrank:
            if changed and before.stored and after.size == before.size:
                self.rewritten.append(entry)
            self._keep(draft)
            return
        self._drop_draft()
        self.waiting.popleft()
        self._reads[entry] += 1
        if self._reads[entry] < _READS_OF_A_CHANGING_FILE:
            self.waiting.append(entry)
        else:
            self.failed.append((entry, "it shrank each time it was read"))

    def _keep(self, draft: Draft) -> None:
        self._tree.keep(draft)
        self._draft = self._first = None
        self.waiting.popleft()

    def _drop_draft(self) -> None:
        if self._draft:
            self._tree.discard(self._draft)
            self._draft = self._first = None


def _continues(draft: Draft, first: _Header, now: _Header, output: Output) -> bool:
    """Is this the file that the draft came from, unchanged or only longer? Consumes the overlap."""
    same = now.stamp == first.stamp or (now.inode == first.inode and now.size > first.size)
    offset = max(0, draft.size - _OVERLAP)
    return same and now.number == offset and output.read(draft.size - offset) == draft.read_from(offset)


def _header(line: bytes) -> _Header:
    if not (found := _STAMP.fullmatch(line)):
        raise garbled("a file header in an unknown form")
    size = int(found[3])
    return _Header(int(found[1]), found[2], size, found[5], stored=size > 0 and int(found[4]) > 0)
