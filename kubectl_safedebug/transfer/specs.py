"""What `--collect` and `--push` were given, as values."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import suggestion


class CollectSpec(NamedTuple):
    where: str
    path: str


class PushSpec(NamedTuple):
    local: Path
    remote: str
    """The path never ends in a slash, unless it is the root."""
    notes: str | None = None
    """A file in the container, in which the keeper is told what to remove at its end."""
    records: str | None = None
    """The start of the names of files that tell the keeper of unfinished uploads. Without it, a cut one is not kept."""

    @property
    def leaves_our_container(self) -> bool:
        return bool(re.match(r"/+proc/+[0-9]+/+(root|cwd)(/|$)", self.remote))


def parse_collect(text: str, sidecars: Sequence[str]) -> CollectSpec:
    """`[WHERE:]PATH`. A colon after the first slash belongs to the path."""
    where, colon, path = text.partition(":")
    if not colon or "/" in where:
        where, path = "debug", text
    places = ["debug", "target", *sidecars]
    if where not in places:
        raise UsageError(
            f"Cannot collect {text!r}: there is no container called {where!r}.",
            f"{suggestion(where, places)}Use one of {', '.join(places)}, or start the path with / or ./",
        )
    _check_remote(path, f"Cannot collect {text!r}", "Write [WHERE:]PATH, such as /tmp/dump or target:/var/log/*.log")
    if ".." in path.split("/"):
        raise UsageError(f"Cannot collect {text!r}: its copy would leave the local folder.", "Write it without `..`.")
    if where == "target" and not path.startswith("/"):
        raise UsageError(f"Cannot collect {text!r}: a path in the target must be absolute.", "Start it with a slash.")
    return CollectSpec(where, path)


def parse_push(text: str) -> PushSpec:
    """`LOCAL:REMOTE`. A REMOTE that ends in a slash gets LOCAL's name added."""
    drive, rest = os.path.splitdrive(text)
    colon = rest.index(":/") if ":/" in rest else rest.rfind(":")
    fix = "Write LOCAL:REMOTE, such as ./probe.sh:/tmp/probe.sh"
    if colon < 1 or "\0" in text:
        raise UsageError(f"Cannot push {text!r}: it needs a local path, a colon and a remote path.", fix)
    local, remote = Path(os.path.expanduser(drive + rest[:colon])), rest[colon + 1 :]
    if (rest[:colon].endswith(":target") and not local.exists()) or re.match(r"\$\{?TARGET_ROOT\b", remote):
        raise UsageError(
            f"Cannot push {text!r}: nothing is pushed into the target, whose files are the application's.",
            "Push to the debug container, as in ./probe.sh:/tmp/, or to a volume with --mount VOLUME:PATH:rw.",
        )
    if remote.endswith("/"):
        remote += os.path.basename(os.path.abspath(local))
    _check_remote(remote, f"Cannot push {text!r}", fix)
    return PushSpec(local, remote)


def _check_remote(path: str, refusal: str, fix: str) -> None:
    if not path:
        raise UsageError(f"{refusal}: the path in the container is empty.", fix)
    if any(character == "\0" or "\ud800" <= character <= "\udfff" for character in path):
        raise UsageError(
            f"{refusal}: Kubernetes passes on only UTF-8 text without NUL.", "Name the folder that holds the file."
        )
