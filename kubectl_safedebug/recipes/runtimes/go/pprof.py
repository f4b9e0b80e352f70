"""pprof's profiles, which are gzipped protobuf, and its text of goroutines."""

import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from kubectl_safedebug.base.text import MI, size
from kubectl_safedebug.recipes.formats import Damaged
from kubectl_safedebug.recipes.formats.stacks import DEEPEST, Activity, Dump, Position, Stack, one_line, place

GOROUTINES_IN_INDEX = re.compile(rb"<td[^>]*>(\d{1,12})</td><td><a href=.?goroutine\?")
_LARGEST, _MOST = 64 * MI, 6
# The fields of profile.proto that we read, by number. A list is a repeated one.
_MESSAGES: dict[str, dict[int, tuple[str, Any]]] = {
    "Profile": {
        1: ("sample_type", ["ValueType"]),
        2: ("sample", ["Sample"]),
        4: ("location", ["Location"]),
        5: ("function", ["Function"]),
        6: ("string_table", ["bytes"]),
        10: ("duration_nanos", "int64"),
    },
    "ValueType": {1: ("type", "int64")},
    "Sample": {1: ("location_id", ["uint64"]), 2: ("value", ["int64"])},
    "Location": {1: ("id", "uint64"), 4: ("line", ["Line"])},
    "Line": {1: ("function_id", "uint64")},
    "Function": {1: ("id", "uint64"), 2: ("name", "int64")},
}
_STANDARD = re.compile(
    r"(runtime|sync|internal|net|os|time|io|bufio|bytes|strings|strconv|syscall|context|crypto|database|compress"
    r"|encoding|fmt|log|math|reflect|regexp|sort|slices|maps|text|html|unicode|vendor|unique)[./]"
)
_LOCK = re.compile(r"sync\.\(\*(RW)?Mutex\)\.")


def is_own(frame: str) -> bool:
    return not _STANDARD.match(frame)


def _read(path: Path) -> Any:
    from google.protobuf.message import DecodeError

    try:
        with gzip.open(path) as file:
            if len(data := file.read(_LARGEST + 1)) > _LARGEST:
                raise Damaged(f"holds more than {size(_LARGEST)}")
        return _profile_type().FromString(data)
    except (EOFError, gzip.BadGzipFile, zlib.error, DecodeError):
        raise Damaged("is cut short, or is not a pprof profile") from None


def seconds(path: Path) -> float:
    return max(int(_read(path).duration_nanos), 0) / 1e9


def stacks(path: Path, value: str) -> Counter[Stack]:
    """`value` is the profile's name for what to count, such as `samples` or `inuse_space`."""
    profile = _read(path)
    texts = [text.decode(errors="backslashreplace") for text in profile.string_table]
    column = [texts[each.type] for each in profile.sample_type].index(value)
    functions = {each.id: texts[each.name] for each in profile.function}
    locations = {each.id: [functions[line.function_id] for line in each.line] or ["?"] for each in profile.location}
    found = Counter[Stack]()
    for sample in profile.sample:
        stack = tuple(frame for each in sample.location_id[:DEEPEST] for frame in locations[each][:DEEPEST])
        found[stack[stack[:1] == ("runtime.asyncPreempt",) : DEEPEST] or ("?",)] += sample.value[column]
    return +found


def cpu_summary(path: Path) -> str:
    return f"{stacks(path, 'samples').total()} samples."


def heap_summary(path: Path) -> str:
    held = allocators(path)
    title = f"Its heap held {size(held.total())} at the last collection, by Go's own sample. The largest allocators:"
    return "\n".join([title, *(f"{size(amount):>10}  {one_line(name)}" for name, amount in held.most_common(_MOST))])


def allocators(path: Path) -> Counter[str]:
    found = Counter[str]()
    for stack, amount in stacks(path, "inuse_space").items():
        found[place(stack, is_own)] += amount
    return found


@cache
def _profile_type() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field, file = (
        descriptor_pb2.FieldDescriptorProto,
        descriptor_pb2.FileDescriptorProto(name="profile", syntax="proto3"),
    )
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (field_name, kind) in fields.items():
            label, kind = (field.LABEL_REPEATED, kind[0]) if isinstance(kind, list) else (field.LABEL_OPTIONAL, kind)
            typed = {"type_name": kind} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=field_name, number=number, label=label, **typed)
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())["Profile"]


def read_goroutines(lines: Iterable[str]) -> Dump:
    """The text of `goroutine?debug=1`, which has each distinct stack once."""
    dump, total, count, stack = Dump("goroutine"), None, 0, list[str]()
    for line in lines:
        if found := re.match(r"goroutine profile: total (\d{1,12})$", line):
            total = int(found[1])
        elif found := re.match(r"(\d{1,12}) @", line):
            count, stack = int(found[1]), []
        elif (found := re.match(r"#\t\w+\t+([^\t]*)\+0x\w+\s+(?:.*/)?(.*)", line)) and len(stack) < DEEPEST:
            stack.append(f"{found[1]} ({found[2]})")
        elif line == "\n" and count:
            activity: Activity = "waiting" if any(map(is_own, stack)) else "idle"
            locked = any(_LOCK.match(frame) for frame in stack[:5])
            dump.add("", Position("lock" if locked else activity, "waiting for a lock" * locked, tuple(stack)), count)
            count = 0
    if total != dump.counts.total():
        raise Damaged("is cut short" if total else "names no goroutine")
    return dump
