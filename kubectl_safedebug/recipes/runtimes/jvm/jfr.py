"""A Flight Recorder file: its samples of running Java code. Each chunk describes its own types."""

import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kubectl_safedebug.base.text import MI
from kubectl_safedebug.recipes.formats import Damaged
from kubectl_safedebug.recipes.formats.stacks import Stack, busiest

_HEADER = struct.Struct(">4sH2xQ8xQ36x")
_METADATA, _CONSTANTS = 0, 1
_LARGEST_READ, _LARGEST_CHUNK = 32 * MI, 256 * MI
_FIXED_WIDTHS = {"boolean": 1, "byte": 1, "float": 4, "double": 8}
_BLANKS = b"*" * 128 + b"\x80" * 128
"""The high bit says that a letter goes on in the next byte."""
_NUMBERS = ("char", "short", "int", "long")
_KEPT = ("jdk.types.StackTrace", "jdk.types.Method", "jdk.types.Symbol", "java.lang.Class", "java.lang.String")
_PROFILE = {
    f"jdk.{name}"
    for name in (
        *("ExecutionSample", "NativeMethodSample", "ObjectAllocationSample", "ThreadAllocationStatistics"),
        *("ThreadCPULoad", "CPULoad", "JavaThreadStatistics", "JavaMonitorEnter", "JavaMonitorWait", "ThreadPark"),
        *("ThreadSleep", "GarbageCollection", "GCPhasePause", "GCHeapSummary", "ExecuteVMOperation", "Deoptimization"),
    )
}
"""The events that hold only figures, and the names of threads, classes and methods."""


class _Element(NamedTuple):
    name: str
    attributes: dict[str, str]
    children: "list[_Element]"


def summary(path: Path) -> str:
    if (found := samples(path)) is None:
        return "The recording is too large or too old to be summed up here."
    return busiest(found) if found else "The recording has no sample of running Java code."


def samples(path: Path) -> Counter[Stack] | None:
    found = Counter[Stack]()
    readable = path.stat().st_size <= _LARGEST_READ
    # The walk goes on to the last chunk in any case, since only that shows a cut.
    for chunk in _chunks(path, _LARGEST_READ if readable else 0):
        if chunk:
            found.update(chunk.stacks())
        else:
            readable = False
    return found if readable else None


def keep_only_profile(path: Path) -> bool:
    """A JVM's recordings share their events. So ours holds what any other asked for, such as the environment."""
    with path.open("r+b") as file:
        # No chunk grows, so each is written over what has been read.
        for chunk in _chunks(path, _LARGEST_CHUNK):
            if not chunk:
                raise Damaged("is too large or too old to be cleared of secrets")
            file.write(chunk.only_profile())
        file.truncate()
    return True


def _chunks(path: Path, largest: int) -> "Iterator[_Chunk | None]":
    """Yields None for a chunk that is larger than `largest`, or of a version that we cannot read."""
    total, at = path.stat().st_size, 0
    with path.open("rb") as file:
        while at < total:
            file.seek(at)
            magic, version, length, metadata = _HEADER.unpack(file.read(_HEADER.size))
            if magic != b"FLR\0" or length < _HEADER.size:
                raise Damaged("is not a recording")
            if at + length > total:
                raise Damaged("is cut short")
            file.seek(at)
            yield _Chunk(file.read(length), metadata) if version == 2 and length <= largest else None
            at += length


def _padded(number: int, width: int) -> bytes:
    """Encodes a number as `_Chunk._number` reads it, in exactly `width` bytes."""
    return bytes([*(number >> 7 * place & 127 | 128 for place in range(width - 1)), number >> 7 * (width - 1) & 255])


class _Chunk:
    def __init__(self, data: bytes, metadata: int) -> None:
        self._data, self._at, self._metadata = data, metadata, metadata
        self._skip_numbers(5)
        strings = [str(self._string()) for _ in self._items()]
        classes = [each for part in self._element(strings).children for each in part.children if each.name == "class"]
        self._names = {int(each.attributes["id"]): each.attributes["name"] for each in classes}
        self._fields = {
            int(each.attributes["id"]): [child.attributes for child in each.children if child.name == "field"]
            for each in classes
        }
        self._pools: dict[str, dict[int, Any]] = {name: {} for name in _KEPT}

    def only_profile(self) -> bytes:
        """The header says where the types and the last constants are, and constants how far back the previous are."""
        kept, constants, metadata = bytearray(self._data[: _HEADER.size]), 0, 0
        for kind, start, end in self._events():
            if kind == _CONSTANTS:
                back, constants = constants and constants - len(kept), len(kept)
                kept += self._constants_without_strings(start, end, back)
            elif kind == _METADATA or self._names.get(kind) in _PROFILE:
                metadata = len(kept) if start == self._metadata else metadata
                kept += self._data[start:end]
        struct.pack_into(">QQQ", kept, 8, len(kept), constants, metadata)
        return bytes(kept)

    def _constants_without_strings(self, start: int, end: int, back: int) -> bytes:
        """The pool of strings serves only events that we drop. Its letters are overwritten, so that nothing moves."""
        event = bytearray(self._data[start:end])
        self._skip_numbers(2)
        link = self._at
        self._number()
        event[link - start : self._at - start] = _padded(back, self._at - link)
        for name, _, value, begin in self._constants():
            if name == "java.lang.String" and value:
                after, self._at = self._at, begin + 1
                self._number()
                event[self._at - start : after - start] = self._data[self._at : after].translate(_BLANKS)
                self._at = after
        return bytes(event)

    def _events(self) -> Iterator[tuple[int, int, int]]:
        """Each event's type, start and end. The reading position is then at its first field."""
        start = _HEADER.size
        while start < len(self._data):
            self._at = start
            end = start + (self._number() or len(self._data))
            yield self._number(), start, end
            start = end

    def stacks(self) -> Iterator[Stack]:
        traces = []
        for kind, _, _ in self._events():
            if kind == _CONSTANTS:
                self._skip_numbers(3)
                for name, key, value, _ in self._constants():
                    self._pools.get(name, {})[key] = value
            elif self._names.get(kind) == "jdk.ExecutionSample":
                traces.append(self._value(kind)["stackTrace"])
        known = self._pools["jdk.types.StackTrace"]
        stacks = {trace: tuple(map(self._frame, known[trace]["frames"])) for trace in set(traces) & known.keys()}
        # In an idle JVM the recorder's own start would top the list.
        own = {trace for trace, stack in stacks.items() if any(frame.startswith("jdk.jfr.") for frame in stack)}
        return (stacks[trace] for trace in traces if stacks.get(trace) and trace not in own)

    def _frame(self, frame: dict[str, int]) -> str:
        symbols = self._pools["jdk.types.Symbol"]
        try:
            method = self._pools["jdk.types.Method"][frame["method"]]
            owner = self._pools["java.lang.Class"][method["type"]]
            return f"{symbols[owner['name']]['string']}.{symbols[method['name']]['string']}".replace("/", ".")
        except KeyError:
            return "?"

    def _constants(self) -> Iterator[tuple[str, int, Any, int]]:
        """Each constant's type, key and value, and where the value begins."""
        self._at += 1
        for _ in self._items():
            kind = self._number()
            for _ in self._items():
                key, begin = self._number(), self._at
                yield self._names[kind], key, self._value(kind), begin

    def _value(self, kind: int) -> Any:
        name = self._names[kind]
        if name in _NUMBERS:
            return self._number()
        if name in _FIXED_WIDTHS:
            return self._bytes(_FIXED_WIDTHS[name])
        if name == "java.lang.String":
            return self._string()
        return {
            each["name"]: [self._field(each) for _ in self._items()] if "dimension" in each else self._field(each)
            for each in self._fields[kind]
        }

    def _field(self, field: dict[str, str]) -> Any:
        return self._number() if field.get("constantPool") == "true" else self._value(int(field["class"]))

    def _element(self, strings: list[str]) -> _Element:
        name = strings[self._number()]
        attributes = {strings[self._number()]: strings[self._number()] for _ in self._items()}
        return _Element(name, attributes, [self._element(strings) for _ in self._items()])

    def _string(self) -> str | int:
        """A number is a key to the pool of strings."""
        encoding = self._bytes(1)[0]
        if encoding == 2:
            return self._number()
        if encoding == 4:
            return "".join(chr(self._number()) for _ in self._items())
        return (
            self._bytes(self._number()).decode("utf-8" if encoding == 3 else "latin-1", "replace")
            if encoding > 2
            else ""
        )

    def _items(self) -> range:
        if (count := self._number()) > len(self._data) - self._at:
            raise Damaged("is not a recording")
        return range(count)

    def _bytes(self, count: int) -> bytes:
        self._at += count
        return self._data[self._at - count : self._at]

    def _skip_numbers(self, count: int) -> None:
        for _ in range(count):
            self._number()

    def _number(self) -> int:
        """A number takes seven bits from each byte, and all eight from the ninth."""
        value = 0
        for shift in range(0, 64, 7):
            byte = self._data[self._at]
            self._at += 1
            value |= (byte if shift == 56 else byte & 127) << shift
            if byte < 128 or shift == 56:
                break
        return value
