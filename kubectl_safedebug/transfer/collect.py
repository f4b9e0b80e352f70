"""Copying a file, a folder or a glob out of a container: list it, fetch it, and say what could not be had."""

import stat
from collections.abc import Callable
from pathlib import Path

from kubectl_safedebug.base.deadline import Cancellation, Deadline
from kubectl_safedebug.base.errors import NotCollectable
from kubectl_safedebug.base.process import Executor
from kubectl_safedebug.model.events import Caution, Notify
from kubectl_safedebug.model.outcome import CollectedFile
from kubectl_safedebug.transfer.destination import require_room, write_failure
from kubectl_safedebug.transfer.listing import Entry, list_matches
from kubectl_safedebug.transfer.local_tree import LocalTree
from kubectl_safedebug.transfer.one_by_one import Singles
from kubectl_safedebug.transfer.progress import Progress, some_of
from kubectl_safedebug.transfer.remote import Retries
from kubectl_safedebug.transfer.tar_batch import Bundles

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
) -> None:
    """Copy `path` to `folder`/`path`. With `root`, the path and its links are those of another file system.

    All that can be read is copied before an error about the rest is raised.
    """
    deadline = Deadline(cancellation=cancellation)
    retries = Retries(f"Collecting {path}", deadline, notify)
    found = retries.run(lambda: list_matches(place, path, root, deadline))
    if found.dead_links:
        notify(Caution(f"Skipped, as links that lead to nothing that can be read: {some_of(found.dead_links)}"))
    if not found.entries and not found.unreadable:
        raise NotCollectable(
            "no-such-path",
            f"Nothing matches {path} in {'the target' if root else place.name}.",
            "Check the path, and which container holds it: debug:, target: or a sidecar's name.",
        )

    unreadable = found.unreadable
    if found.entries:
        total = sum(entry.size for entry in found.entries if stat.S_ISREG(entry.mode))
        progress, whole = Progress(f"collect {path}", total, notify), False
        try:
            require_room(folder, total)
            absolute = bool(root) or path.startswith("/")
            with LocalTree(folder, progress, on_file, absolute=absolute, checksums=checksums) as tree:
                unreadable += _fetch(place, found.entries, tree, retries, notify)
            whole = not unreadable
        except OSError as error:
            raise write_failure(folder, error) from error
        finally:
            progress.finish(whole=whole)
    if unreadable:
        raise NotCollectable(
            "unreadable-path",
            f"Not all of {path} could be collected: {some_of(unreadable)}",
            "Use --run-as with a user who may read it, or collect only what is needed.",
        )


def _fetch(place: Executor, entries: list[Entry], tree: LocalTree, retries: Retries, notify: Notify) -> list[str]:
    """Returns what could not be read, and why. Empties `entries`, so that each is freed once its file has landed."""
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
    entries.clear()

    if len(small) > FEW or any(stat.S_ISLNK(entry.mode) for entry in small):
        bundles = Bundles(place, small, tree, retries.deadline)
        small.clear()
        retries.run(bundles.fetch, lambda: -len(bundles.waiting))
        small = bundles.left_out

    files = [entry for entry in small if stat.S_ISREG(entry.mode)]
    singles = Singles(place, files + alone, tree, retries.deadline)
    retries.run(singles.fetch, lambda: tree.progress.done - len(singles.waiting))

    for words, affected in (
        ("Skipped, as pipes, sockets or devices", special),
        ("Skipped, as links that could lead out of the folder", [e for e in small if stat.S_ISLNK(e.mode)]),
        ("Gone before they could be read", singles.vanished),
        ("Rewritten while being read, so the copy may mix two versions", singles.rewritten),
    ):
        if affected:
            notify(Caution(f"{words}: {some_of([tree.remote_name(entry) for entry in affected])}"))
    if tree.renamed:
        notify(Caution(f"Saved under a new name, to keep what was there: {some_of(tree.renamed)}"))
    return [f"{tree.remote_name(entry)}: {why}" for entry, why in singles.failed]
