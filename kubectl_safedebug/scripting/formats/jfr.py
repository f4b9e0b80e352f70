"""A Flight Recorder file: its samples of running Java code. Each chunk describes its own types."""

import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kubectl_safedebug.base.quantities import MI
from kubectl_safedebug.scripting.formats import Damaged
from kubectl_safedebug.scripting.formats.stacks import Stack, busiest

_HEADER = struct.Struct(">4sH2xQ8xQ36x")
_CONSTANTS = 1
_LARGEST_READ = 32 * MI
_FIXED_WIDTHS = {"boolean": 1, "byte": 1, "float": 4, "double": 8}
_NUMBERS = ("char", "short", "int", "long")
_KEPT = ("jdk.types.StackTrace", "jdk.types.Method", "jdk.types.Symbol", "java.lang.Class", "java.lang.String")


class _Element(NamedTuple):
    name: str
    attributes: dict[str, str]
    children: "list[_Element]"


def summary(path: Path) -> str:
    samples, total, at = Counter[Stack](), path.stat().st_size, 0
    with path.open("rb") as file:
        while at < total:
            file.seek(at)
            magic, version, length, metadata = _HEADER.unpack(file.read(_HEADER.size))
            if magic != b"FLR\0" or length < _HEADER.size:
                raise Damaged("is not a recording")
            if at + length > total:
                raise Damaged("is cut short")
            if version != 2 or at + length > _LARGEST_READ:
                return "The recording is too large or too old to be summed up here."
            file.seek(at)
            samples.update(_Chunk(file.read(length), metadata).stacks())
            at += length
    return busiest(samples) if samples else "No Java code was running at any sample: the JVM was idle, or waiting."


class _Chunk:
    def __init__(self, data: bytes, metadata: int) -> None:
        self._data, self._at = data, metadata
        self._skip_numbers(5)
        strings = [str(self._string()) for _ in self._items()]
        classes = [each for part in self._element(strings).children for each in part.children if each.name == "class"]
        self._names = {int(each.attributes["id"]): each.attributes["name"] for each in classes}
        self._fields = {
            int(each.attributes["id"]): [child.attributes for child in each.children if child.name == "field"]
            for each in classes
        }
        self._pools: dict[str, dict[int, Any]] = {name: {} for name in _KEPT}

    def stacks(self) -> Iterator[Stack]:
        traces, at = [], _HEADER.size
        while at < len(self._data):
            self._at = at
            length, kind = self._number(), self._number()
            if kind == _CONSTANTS:
                self._read_pools()
            elif self._names.get(kind) == "jdk.ExecutionSample":
                traces.append(self._value(kind)["stackTrace"])
            at += length or len(self._data)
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

    def _read_pools(self) -> None:
        self._skip_numbers(3)
        self._at += 1
        for _ in self._items():
            kind = self._number()
            pool = self._pools.get(self._names[kind], {})
            for _ in self._items():
                key = self._number()
                pool[key] = self._value(kind)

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
        """Seven bits a byte, and all eight of the ninth."""
        value = 0
        for shift in range(0, 64, 7):
            byte = self._data[self._at]
            self._at += 1
            value |= (byte if shift == 56 else byte & 127) << shift
            if byte < 128 or shift == 56:
                break
        return value
