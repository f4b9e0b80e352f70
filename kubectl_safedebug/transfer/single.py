"""Files read one by one: large ones, which go on after a cut, and those whose size cannot be trusted."""

import os
import re
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.process import Workplace
from kubectl_safedebug.transfer.landing import Draft, Landing
from kubectl_safedebug.transfer.remote import Output, garbled, running_on, shell
from kubectl_safedebug.transfer.survey import Entry

_STAMP = re.compile(rb"(\d{1,19}) ((\d{1,19}) (\d{1,19}) [-+:. \d]{1,100})")
_MOST_GROWTH_AWAITED = 1 << 20
_READS_OF_A_CHANGING_FILE = 3


@dataclass(frozen=True)
class _Header:
    number: int
    """Before the data, the offset. After it, the exit code of `cat`."""
    stamp: bytes
    size: int
    stored: bool
    """It takes room on a disk, so its size is true and reading it twice gives the same."""


class Singles:
    def __init__(self, place: Workplace, entries: Iterable[Entry], landing: Landing, deadline: Deadline) -> None:
        self.waiting = deque(entries)
        self.vanished: list[Entry] = []
        self.rewritten: list[Entry] = []
        self.failed: list[tuple[Entry, str]] = []
        self._place = place
        self._landing = landing
        self._deadline = deadline
        self._draft: Draft | None = None
        self._stamp = b""
        self._reads: Counter[Entry] = Counter()

    def fetch(self) -> None:
        """Go on until nothing is waiting. May be called again after a cut."""
        while self.waiting:
            mark = f"<{os.urandom(16).hex()}>"
            items = [b"0,," + entry.source for entry in self.waiting]
            if self._draft:
                items[0] = b"%d,%s,%s" % (self._draft.size, self._stamp, self.waiting[0].source)
            with running_on(self._place, shell("single.sh", mark), items, self._deadline) as output:
                try:
                    if all(self._receive(output, mark.encode()) for _ in items):
                        output.finish()
                except EOFError:
                    raise output.failure(f"Reading {self._landing.remote_name(self.waiting[0])}") from None

    def _receive(self, output: Output, mark: bytes) -> bool:
        """Settle the first waiting file. False if the stream must be left, since that file grows too fast."""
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

        before = _header(line)
        draft = self._draft_from(entry, before)
        growth = 0
        for piece in output.until(mark):
            wanted = piece[: max(0, before.size - draft.size)] if before.stored else piece
            self._landing.write(draft, wanted)
            growth += len(piece) - len(wanted)
            if growth > _MOST_GROWTH_AWAITED:
                self._keep(draft)
                return False
        self._judge(draft, before, _header(output.record(b"\n")))
        return True

    def _draft_from(self, entry: Entry, header: _Header) -> Draft:
        if header.number == 0:
            self._drop_draft()
        self._draft = self._draft or self._landing.begin(entry)
        if header.number != self._draft.size:
            raise garbled("another part of the file than was asked for")
        self._stamp = header.stamp if header.stored else b""
        return self._draft

    def _judge(self, draft: Draft, before: _Header, after: _Header) -> None:
        entry = draft.entry
        if after.number != 0:
            self._drop_draft()
            self.failed.append((self.waiting.popleft(), "reading it failed"))
            return
        changed = after.stamp != before.stamp
        shrank = changed and min(draft.size, after.size) < before.size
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
        self._landing.keep(draft)
        self._draft = None
        self.waiting.popleft()

    def _drop_draft(self) -> None:
        if self._draft:
            self._landing.discard(self._draft)
            self._draft = None


def _header(line: bytes) -> _Header:
    if not (found := _STAMP.fullmatch(line)):
        raise garbled("a file header in an unknown form")
    size = int(found[3])
    return _Header(int(found[1]), found[2], size, stored=size > 0 and int(found[4]) > 0)
