"""Copying a file, a folder or a glob out of a container: list it, fetch it, and say what could not be had."""

import stat
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from kubectl_safedebug.base.concurrency import Cancellation, Deadline
from kubectl_safedebug.base.errors import NotCollectable
from kubectl_safedebug.base.process import Executor
from kubectl_safedebug.base.spool import Spool
from kubectl_safedebug.base.text import some_of
from kubectl_safedebug.model.events import Caution, Notify
from kubectl_safedebug.model.outcome import CollectedFile
from kubectl_safedebug.transfer.download.destination import require_room, write_failure
from kubectl_safedebug.transfer.download.fetcher import Compression, Fetcher
from kubectl_safedebug.transfer.download.listing import Entry
from kubectl_safedebug.transfer.download.local_tree import LocalTree
from kubectl_safedebug.transfer.download.receiving import Bundles, Singles
from kubectl_safedebug.transfer.remote import Progress, Retries

LARGE = 4 << 20
"""From this size on a file is read by itself, and goes on from where a cut left it."""
FEW = 8
"""Up to this many small files are not worth a run of tar."""


def collect(
    place: Executor,
    path: str,
    folder: Path,
    cancellation: Cancellation,
    notify: Notify,
    on_file: Callable[[CollectedFile], None],
    *,
    root: str | None = None,
    checksums: bool = True,
    compression: Compression | None = None,
) -> None:
    """Copy `path` to `folder`/`path`. With `root`, the path and its links are those of another file system.

    All that can be read is copied before an error about the rest is raised.
    """
    deadline, compression = Deadline(cancellation=cancellation), compression or Compression()
    retries = Retries(f"Collecting {path}", deadline, notify)
    with closing(Fetcher(place, compression, deadline)) as fetcher:
        found = retries.run(lambda: fetcher.list(path, root))
        if found.dead_links:
            notify(Caution(f"Skipped, as links that lead to nothing that can be read: {some_of(found.dead_links)}"))
        if not found.count and not found.unreadable:
            raise NotCollectable(
                "no-such-path",
                f"Nothing matches {path} in {'the target' if root else place.name}.",
                "Check the path, and which container holds it: debug:, target: or a sidecar's name.",
            )
        if found.count:
            progress, whole = Progress(f"collect {path}", found.bytes, notify), False
            compression.left = lambda: found.bytes - progress.done
            try:
                require_room(folder, found.bytes)
                absolute = bool(root) or path.startswith("/")
                with LocalTree(folder, progress, on_file, absolute=absolute, checksums=checksums) as tree:
                    compression.at_stake = tree.unfinished_bytes
                    _fetch_all(fetcher, found.batches, tree, retries, notify, found.unreadable)
                whole = not found.unreadable
            except OSError as error:
                raise write_failure(folder, error) from error
            finally:
                progress.finish(whole=whole)
    if found.unreadable:
        raise NotCollectable(
            "unreadable-path",
            f"Not all of {path} could be collected: {some_of(found.unreadable)}",
            "Use --run-as with a user who may read it, or collect only what is needed.",
        )


def _fetch_all(
    fetcher: Fetcher,
    batches: Iterable[list[Entry]],
    tree: LocalTree,
    retries: Retries,
    notify: Notify,
    unreadable: Spool[str],
) -> None:
    remarks = defaultdict[str, Spool[str]](Spool)
    for batch in batches:
        for words, affected in _fetch(fetcher, batch, tree, retries, unreadable).items():
            remarks[words].extend(map(tree.remote_name, affected))
    for words, names in (*remarks.items(), ("Saved under a new name, to keep what was there", tree.renamed)):
        if names:
            notify(Caution(f"{words}: {some_of(names)}"))


def _fetch(
    fetcher: Fetcher, entries: list[Entry], tree: LocalTree, retries: Retries, unreadable: Spool[str]
) -> dict[str, list[Entry]]:
    """Returns what the user must be told of."""
    small: list[Entry] = []
    alone: list[Entry] = []
    special: list[Entry] = []
    for entry in entries:
        if stat.S_ISDIR(entry.mode):
            tree.folder(entry.name)
        elif stat.S_ISLNK(entry.mode):
            small.append(entry)
        elif stat.S_ISREG(entry.mode):
            (alone if entry.generated or entry.size >= LARGE else small).append(entry)
        else:
            special.append(entry)

    if len(small) > FEW or any(stat.S_ISLNK(entry.mode) for entry in small):
        bundles = Bundles(fetcher, small, tree)
        retries.run(bundles.fetch, lambda: -len(bundles.waiting))
        small = bundles.left_out

    files = [entry for entry in small if stat.S_ISREG(entry.mode)]
    singles = Singles(fetcher, files + alone, tree)
    retries.run(singles.fetch, lambda: tree.progress.done - len(singles.waiting))

    unreadable.extend(f"{tree.remote_name(entry)}: {why}" for entry, why in singles.failed)
    return {
        "Skipped, as pipes, sockets or devices": special,
        "Skipped, as links that could lead out of the folder": [e for e in small if stat.S_ISLNK(e.mode)],
        "Gone before they could be read": singles.vanished,
        "Rewritten while being read, so the copy may mix two versions": singles.rewritten,
    }
