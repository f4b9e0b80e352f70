"""summary.md, the page for a ticket: one for each pod, and one over many. Whatever came from a pod stays text."""

import os
import posixpath
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from kubectl_safedebug.base.errors import as_ours
from kubectl_safedebug.base.text import counted, printable, size, timestamp
from kubectl_safedebug.documents.presets import SHIPPED
from kubectl_safedebug.model.conditions import parse_condition
from kubectl_safedebug.model.needs import Step
from kubectl_safedebug.model.outcome import CollectedFile, Outcome, Trigger
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.transfer.download.destination import SavedFile

NAME = "summary.md"
_MOST_LISTED = 100
_PICTURES = ("samples.svg", "profile.svg")
_OPENING = re.compile(r"(?:^#+ (.*)\n+)?^([^#=\s].*)", re.MULTILINE)
"""The first line of text, and the heading above it."""
_HARMLESS = {
    *("samples.csv", "samples.svg", "profile.svg", "profile.jfr", "profile.cpuprofile", "profile.pb.gz", "heap.pb.gz"),
    *("memory.txt", "processes.txt", "limits.txt", "sockets.txt", "mounts.txt"),
    *(f"{folder}/{name}" for folder in ("evidence", "evidence/copy") for name in ("pod.yaml", "events.yaml")),
}
"""The files of ours whose every part is known to be a figure, or the name of a function, a class or a thread."""


def save(folder: Path, name: str, text: str) -> CollectedFile:
    file = SavedFile(folder, name, draft=False)
    file.write(text.encode())
    return file.keep()


def options(request: Request) -> list[str]:
    """Those that shaped the answer. A parameter's value or a command may be a secret."""
    given = [*(("--when", each) for each in request.when), *(("--recipe", each) for each in request.recipe)]
    given += [
        ("--param", f"{name}={value if str(value).isdecimal() else '...'}") for name, value in request.params.items()
    ]
    given += [
        (flag, value) for flag, value in (("--target", request.target_container), ("--image", request.image)) if value
    ]
    return [word for pair in given for word in pair] + ["--", "..."] * bool(request.command)


def happened(trigger: Trigger) -> str:
    value = "" if trigger.value is None else f", at {parse_condition(trigger.condition).shown(trigger.value)}"
    late = f" We learned of it only at {trigger.noticed}, so the answer is from then." * bool(trigger.noticed)
    return f"{trigger.time}: {trigger.condition} held{value}.{late}"


def page(outcome: Outcome[Any], request: Request, command: str, folder: Path, steps: Sequence[Step]) -> str:
    where = f"namespace {outcome.namespace}" + f" of {outcome.context}" * bool(outcome.context)
    lines = [f"# Pod {_text(outcome.pod or '')}", "", f"In {_text(where)}. Written at {timestamp(time.time())}."]
    if request.when:
        lines += _section("What happened", [_text(happened(each)) for each in outcome.triggers], "No condition held.")
    failed = [f"**failed**: {_text(each.name)}" for each in outcome.steps if not each.ok]
    lines += _section(
        "Findings",
        [*(f"**{_text(each.check)}**: {_text(each.message)}" for each in outcome.findings), *failed],
        "None.",
    )
    files = [(each, _link(each.local, folder)) for each in outcome.files[:_MOST_LISTED]]
    lines += [line for each, link in files if each.remote in _PICTURES for line in ("", f"![{each.remote}]({link})")]
    lines += ["", "## The answer", "", *_verbatim(outcome.printed)] if outcome.printed.strip() else []
    harmless = _HARMLESS - _saved_by_the_user(steps)
    listed = [
        f"[{_text(os.path.relpath(each.local, folder))}]({link}), {size(each.bytes)}"
        + ". **May hold secrets.**" * (each.remote not in harmless or _was_collected(each, link))
        for each, link in files
    ]
    lines += _section("Files", listed + ["And more."] * (len(outcome.files) > _MOST_LISTED), "None.")
    return "\n".join([*lines, "", "## Made by", "", *_verbatim(command), ""])


def overview(outcomes: Sequence[Outcome[Any]], folder: Path) -> str:
    """Replicas are alike if the same things happened to them, and the same checks found something."""
    kinds = {id(each): tuple(dict.fromkeys(_marks(each))) for each in outcomes}
    ((usual, count),) = Counter(kinds.values()).most_common(1)
    # With no majority, none is the usual one.
    outcomes = sorted(outcomes, key=lambda each: each.pod or "")
    odd = [each for each in outcomes if kinds[id(each)] != usual or count * 2 <= len(outcomes)]
    rest = f"{counted(len(outcomes) - len(odd), 'pod')} alike: {', '.join(usual) or 'no finding'}."
    lines = [f"# {counted(len(outcomes), 'pod')}", "", f"Written at {timestamp(time.time())}."]
    lines += _section(
        "Which differ",
        [f"{_text(each.pod or '')}: {_text(', '.join(kinds[id(each)]) or 'no finding')}" for each in odd],
        "None.",
    )
    lines += ["", _text(rest)] * (len(odd) < len(outcomes))
    lines += ["", "## Each pod", "", "| Pod | Its answer begins |", "|---|---|"]
    for each in sorted(outcomes, key=lambda each: each not in odd):
        own = next((file.local for file in each.files if file.remote == NAME), None)
        name, opening = _text(each.pod or ""), _OPENING.search(each.printed)
        first = (
            each.findings[0].message if each.findings else ": ".join(filter(None, opening.groups() if opening else ()))
        )
        lines.append(f"| {f'[{name}]({_link(own, folder)})' if own else name} | {_text(first[:300])} |")
    return "\n".join([*lines, ""])


def _saved_by_the_user(steps: Sequence[Step]) -> set[str]:
    """Such a file may hold anything, whatever it is called."""
    return {name for step in steps if not step.origin.startswith(str(SHIPPED)) for name in step.needs.saves}


def _was_collected(file: CollectedFile, link: str) -> bool:
    """Such a file lies below a folder with its container's name. Each of several --times has one with a number."""
    return posixpath.dirname(re.sub(r"^\d+/", "", link)) != posixpath.dirname(file.remote)


def _marks(outcome: Outcome[Any]) -> Iterator[str]:
    yield from (f"{each.condition} held" for each in outcome.triggers)
    yield from sorted(each.check for each in outcome.findings)
    yield from (f"failed at {each.name}" for each in outcome.steps if not each.ok)
    yield from [f"error {as_ours(outcome.error).code}"] if outcome.error else []


def _section(title: str, items: Sequence[str], otherwise: str) -> list[str]:
    return ["", f"## {title}", "", *([f"- {each}" for each in items] or [otherwise])]


def _text(text: str) -> str:
    """On one line, and with no markup, link or mention."""
    return re.sub(r"[\\`*_\[\]<>|&~!#@$]|:(?=//)|(?<=www)\.", r"\\\g<0>", " ".join(printable(text).split()))


def _verbatim(text: str) -> list[str]:
    fence = "`" * max(3, *(len(each) + 1 for each in re.findall("`*", text)))
    return [f"{fence}text", printable(text).rstrip(), fence]


def _link(path: str, folder: Path) -> str:
    return quote(Path(os.path.relpath(path, folder)).as_posix(), errors="replace")
