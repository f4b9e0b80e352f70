"""A JVM's heap dump: whether every record is there, and which classes take the most room."""

import mmap
import os
import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from kubectl_safedebug.base.quantities import MI
from kubectl_safedebug.base.text import size
from kubectl_safedebug.scripting.formats import Damaged

_MOST, _MOST_READ = 8, 3_000_000
_LONGEST_HEAD = 1024 * MI
_RECORD = struct.Struct(">B4xI")
_STRING, _LOAD_CLASS, _HEAP, _SEGMENT, _END = 0x01, 0x02, 0x0C, 0x1C, 0x2C
_CLASS, _INSTANCE, _OBJECT_ARRAY, _PRIMITIVE_ARRAY = 0x20, 0x21, 0x22, 0x23
_ROOTS = {0xFF: (1, 0), 1: (2, 0), 2: (1, 8), 3: (1, 8), 4: (1, 4), 5: (1, 0), 6: (1, 4), 7: (1, 0), 8: (1, 8)}
"""How many identifiers and further bytes each kind of root has."""
_PRIMITIVES = dict(enumerate(["boolean", "char", "float", "double", "byte", "short", "int", "long"], 4))
_WIDTHS = dict(enumerate([1, 2, 4, 8, 1, 2, 4, 8], 4))


def summary(path: Path) -> str:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return _Dump(data).summary()


def put_in_order(path: Path) -> bool:
    """From Java 22 a dump can be streamed only with its segments ahead of the rest. Returns whether this one was."""
    total, start = path.stat().st_size, 0
    with path.open("r+b") as file:
        while (record := file.read(_RECORD.size))[:1] == bytes([_SEGMENT]):
            start = file.seek(_RECORD.unpack(record)[1], os.SEEK_CUR)
        if not (start and record.startswith(b"JAVA")):
            return False
        file.seek(start)
        # The record that ends the dump stays where it is.
        if (length := total - _RECORD.size - start) not in range(_LONGEST_HEAD):
            raise Damaged("is not a heap dump")
        head = file.read(length)
        for end in range(start, 0, -MI):
            begin = file.seek(max(end - MI, 0))
            block = file.read(end - begin)
            file.seek(begin + length)
            file.write(block)
        file.seek(0)
        file.write(head)
    return True


class _Dump:
    def __init__(self, data: mmap.mmap) -> None:
        if data[:17] != b"JAVA PROFILE 1.0.":
            raise Damaged("is not a heap dump")
        self._data = data
        self._id = int.from_bytes(data[19:23])
        self._letter = {4: "I", 8: "Q"}[self._id]
        self._widths = _WIDTHS | {2: self._id}
        self._counts, self._bytes = Counter[int | str](), Counter[int | str]()
        self._objects = self._read = 0

    def summary(self) -> str:
        name_ids, tag, heap = {}, None, 0
        for tag, start, end in self._records():
            if tag == _LOAD_CLASS:
                class_id, name_id = struct.unpack_from(f">4x{self._letter}4x{self._letter}", self._data, start)
                name_ids[class_id] = name_id
            elif tag in (_HEAP, _SEGMENT):
                heap += end - start
                self._count(start, end)
        if tag not in (_HEAP, _END) or not self._objects:
            raise Damaged("is cut short")
        largest = self._bytes.most_common(_MOST)
        names = self._strings({name_ids[kind] for kind, _ in largest if kind in name_ids})
        part = f"the first {size(self._read)} of {size(heap)}" if self._read < heap else "the heap"
        lines = [f"The classes that take the most room in {part}:"]
        for kind, amount in largest:
            name = kind if isinstance(kind, str) else _source_name(names.get(name_ids.get(kind, 0), "?"))
            lines.append(f"{size(amount):>12} {self._counts[kind]:10} x {name}")
        return "\n".join(lines)

    def _records(self) -> Iterator[tuple[int, int, int]]:
        at = 31
        while at < len(self._data):
            tag, length = _RECORD.unpack_from(self._data, at)
            if (end := at + _RECORD.size + length) > len(self._data):
                raise Damaged("is cut short")
            yield tag, at + _RECORD.size, end
            at = end

    def _strings(self, wanted: set[int]) -> dict[int, str]:
        return {
            key: self._data[start + self._id : min(end, start + 300)].decode(errors="replace")
            for tag, start, end in self._records()
            if tag == _STRING and (key := int.from_bytes(self._data[start : start + self._id])) in wanted
        }

    def _count(self, at: int, end: int) -> None:
        """Python is too slow for all of a large heap."""
        data, width, start = self._data, self._id, at
        instance, objects = struct.Struct(f">{self._letter}I"), struct.Struct(f">I{self._letter}")
        kind: int | str
        while at < end and self._objects < _MOST_READ:
            tag, body = data[at], at + 5 + width
            if tag == _INSTANCE:
                kind, length = instance.unpack_from(data, body)
                length += instance.size
            elif tag == _OBJECT_ARRAY:
                items, kind = objects.unpack_from(data, body)
                length = objects.size + items * width
            elif tag == _PRIMITIVE_ARRAY:
                items, item = struct.unpack_from(">IB", data, body)
                kind, length = f"{_PRIMITIVES[item]}[]", 5 + items * _WIDTHS[item]
            else:
                at = self._after_class(body) if tag == _CLASS else at + 1 + _ROOTS[tag][0] * width + _ROOTS[tag][1]
                continue
            self._objects += 1
            self._counts[kind] += 1
            self._bytes[kind] += length
            at = body + length
        self._read += at - start

    def _after_class(self, at: int) -> int:
        """Its constants and static fields have values, and its instance fields have none."""
        at += 6 * self._id + 4
        for key_width, has_value in ((2, True), (self._id, True), (self._id, False)):
            (entries,) = struct.unpack_from(">H", self._data, at)
            at += 2
            for _ in range(entries):
                at += key_width + 1 + (self._widths[self._data[at + key_width]] if has_value else 0)
        return at


def _source_name(name: str) -> str:
    """`[Ljava/lang/String;` is `java.lang.String[]`."""
    item = name.lstrip("[")
    depth = len(name) - len(item)
    return (item.removeprefix("L").removesuffix(";") if depth else item).replace("/", ".") + "[]" * depth
