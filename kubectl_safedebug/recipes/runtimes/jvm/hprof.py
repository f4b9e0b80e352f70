"""A JVM's heap dump: whether every record is there, and which classes take the most room."""

import os
import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from kubectl_safedebug.base.text import MI, size
from kubectl_safedebug.recipes.formats import Damaged

_MOST, _MOST_READ = 8, 3_000_000
_LONGEST_HEAD = 1024 * MI
_HEADER_SIZE = 31
_RECORD = struct.Struct(">B4xI")
_STRING, _LOAD_CLASS, _HEAP, _SEGMENT, _END = 0x01, 0x02, 0x0C, 0x1C, 0x2C
_CLASS, _INSTANCE, _OBJECT_ARRAY, _PRIMITIVE_ARRAY = 0x20, 0x21, 0x22, 0x23
_ROOTS = {0xFF: (1, 0), 1: (2, 0), 2: (1, 8), 3: (1, 8), 4: (1, 4), 5: (1, 0), 6: (1, 4), 7: (1, 0), 8: (1, 8)}
"""How many identifiers and further bytes each kind of root has."""
_PRIMITIVES = dict(enumerate(["boolean", "char", "float", "double", "byte", "short", "int", "long"], 4))
_WIDTHS = dict(enumerate([1, 2, 4, 8, 1, 2, 4, 8], 4))


def summary(path: Path) -> str:
    with path.open("rb") as file:
        return _Dump(file, path.stat().st_size).summary()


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
    """Reads the file in small steps, since a dump may be larger than the memory that we may map."""

    def __init__(self, file: BinaryIO, length: int) -> None:
        header = file.read(_HEADER_SIZE)
        if not header.startswith(b"JAVA PROFILE 1.0."):
            raise Damaged("is not a heap dump")
        self._file, self._length = file, length
        self._id = int.from_bytes(header[19:23])
        self._letter = {4: "I", 8: "Q"}[self._id]
        self._widths = _WIDTHS | {2: self._id}
        self._counts, self._bytes = Counter[int | str](), Counter[int | str]()
        self._objects = self._read = 0

    def summary(self) -> str:
        name_ids, tag, heap = {}, None, 0
        for tag, length in self._records():
            if tag == _LOAD_CLASS:
                class_id, name_id = self._unpack(struct.Struct(f">4x{self._letter}4x{self._letter}"))
                name_ids[class_id] = name_id
            elif tag in (_HEAP, _SEGMENT):
                heap += length
                self._count(length)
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

    def _unpack(self, fields: struct.Struct) -> tuple[int, ...]:
        return fields.unpack(self._file.read(fields.size))

    def _records(self) -> Iterator[tuple[int, int]]:
        """Each record's tag and length. The file is then at its body."""
        at = _HEADER_SIZE
        while self._file.seek(at) < self._length:
            tag, length = self._unpack(_RECORD)
            if (at := at + _RECORD.size + length) > self._length:
                raise Damaged("is cut short")
            yield tag, length

    def _strings(self, wanted: set[int]) -> dict[int, str]:
        texts = (self._file.read(min(length, 300)) for tag, length in self._records() if tag == _STRING)
        return {
            key: text[self._id :].decode(errors="replace")
            for text in texts
            if (key := int.from_bytes(text[: self._id])) in wanted
        }

    def _count(self, segment_length: int) -> None:
        """Stops at _MOST_READ objects, since Python is too slow for all of a large heap."""
        file, width = self._file, self._id
        # Each entry begins with the object's identifier and the number of a stack trace, which we skip.
        instance, objects, primitives, class_head = (
            struct.Struct(f">{width + 4}x{rest}")
            for rest in (f"{self._letter}I", f"I{self._letter}", "IB", f"{6 * width + 4}x")
        )
        at = start = file.tell()
        kind: int | str
        while at < start + segment_length and self._objects < _MOST_READ:
            tag = file.read(1)[0]
            if tag == _INSTANCE:
                kind, content = self._unpack(instance)
                length = content + width + 4
            elif tag == _OBJECT_ARRAY:
                items, kind = self._unpack(objects)
                content = items * width
                length = content + width + 4
            elif tag == _PRIMITIVE_ARRAY:
                items, item = self._unpack(primitives)
                kind, content = f"{_PRIMITIVES[item]}[]", items * _WIDTHS[item]
                length = content + 5
            elif tag == _CLASS:
                self._unpack(class_head)
                at = self._skip_class_fields()
                continue
            else:
                at = file.seek(_ROOTS[tag][0] * width + _ROOTS[tag][1], os.SEEK_CUR)
                continue
            self._objects += 1
            self._counts[kind] += 1
            self._bytes[kind] += length
            at = file.seek(content, os.SEEK_CUR)
        self._read += at - start

    def _skip_class_fields(self) -> int:
        """A class's constants and static fields have values, and its instance fields have none."""
        for key_width, has_value in ((2, True), (self._id, True), (self._id, False)):
            for _ in range(int.from_bytes(self._file.read(2))):
                kind = self._file.read(key_width + 1)[key_width]
                self._file.read(self._widths[kind] if has_value else 0)
        return self._file.tell()


def _source_name(name: str) -> str:
    """`[Ljava/lang/String;` is `java.lang.String[]`."""
    item = name.lstrip("[")
    depth = len(name) - len(item)
    return (item.removeprefix("L").removesuffix(";") if depth else item).replace("/", ".") + "[]" * depth
