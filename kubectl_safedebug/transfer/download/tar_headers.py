"""The four fields that we need from each header in a stream of tar archives.

Not tarfile: it took a third of the time for small files, and follows a hostile header for as long as that asks.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kubectl_safedebug.transfer.remote import Output, garbled

BLOCK = 512
FILE, LINK = b"0", b"2"
_LONG_FIELDS = {b"L": b"path", b"K": b"linkpath"}
_PAX, _PAX_RECORD = b"x", re.compile(rb"^\d+ (path|linkpath)=(.*)$", re.MULTILINE)
_SIZE = re.compile(rb" *([0-7]+)[ \0]")
_LONGEST_PREAMBLE = 1 << 17
_PADDING = bytes(BLOCK)


class Member(NamedTuple):
    name: bytes
    kind: bytes
    size: int
    link: bytes


def members(output: Output) -> Iterator[Member]:
    """Ends at the first thing that is no header. The caller reads each member's data, with its padding."""
    long: dict[bytes, bytes] = {}
    preamble = 0
    while len(block := output.read(BLOCK)) == BLOCK:
        kind, size = block[156:157], 0
        if block != _PADDING:
            if block[257:262] != b"ustar" or not (found := _SIZE.match(block, 124, 136)):
                return
            size = int(found[1], 8)
            if kind != _PAX and kind not in _LONG_FIELDS:
                name = long.get(b"path") or _name(block)
                yield Member(name, kind, size, long.get(b"linkpath") or block[157:257].partition(b"\0")[0])
                long, preamble = {}, 0
                continue
        preamble += BLOCK + size
        if preamble > _LONGEST_PREAMBLE:
            raise garbled("a header of impossible length")
        data = output.read(size + -size % BLOCK).partition(b"\0")[0]
        long.update({_LONG_FIELDS[kind]: data} if kind in _LONG_FIELDS else _PAX_RECORD.findall(data))


def _name(block: bytes) -> bytes:
    name = block[:100].partition(b"\0")[0]
    has_prefix = block[262] == 0 and block[345]
    return block[345:500].partition(b"\0")[0] + b"/" + name if has_prefix else name
