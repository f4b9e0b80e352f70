"""A debug session's files: which container a path means, where copies land, and the checks that come first."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from kubectl_safedebug.base.deadline import Cancellation, Deadline
from kubectl_safedebug.base.errors import SafedebugError, UsageError
from kubectl_safedebug.base.events import Caution, Notify
from kubectl_safedebug.base.options import Options
from kubectl_safedebug.base.outcome import CollectedFile
from kubectl_safedebug.flow.container import LiveContainer
from kubectl_safedebug.flow.footprint import Footprint
from kubectl_safedebug.plan.sight import blindness
from kubectl_safedebug.transfer.progress import some_of
from kubectl_safedebug.transfer.specs import CollectSpec, PushSpec, parse_collect, parse_push

if TYPE_CHECKING:
    from kubectl_safedebug.transfer.follow import Follower


def check_local(options: Options, collects: Sequence[str], pushes: Sequence[str], *, resuming: bool = False) -> None:
    """What can be known without the cluster."""
    direct = {sidecar.name for sidecar in options.sidecars if sidecar.direct}
    for text in collects:
        # A resumed debug session's sidecars are known only to its pod.
        sidecars = [text.partition(":")[0]] if resuming else [sidecar.name for sidecar in options.sidecars]
        if (where := parse_collect(text, sidecars).where) in direct:
            raise UsageError(f"Nothing can be collected from {where}, since it is direct.", "Drop one of the two.")
    if collects:
        from kubectl_safedebug.transfer.destination import check_destination

        check_destination(Path(options.collect_to or ".").expanduser())
    for text in pushes:
        from kubectl_safedebug.transfer.push import check_readable

        check_readable(parse_push(text))


def planned_pushes(pushes: Sequence[str]) -> list[tuple[Path, str]]:
    if not pushes:
        return []
    from kubectl_safedebug.transfer.push import planned_files

    return [file for text in pushes for file in planned_files(parse_push(text))]


def push_sizes(pushes: Sequence[str]) -> list[tuple[str, int]]:
    """Each destination, and the room that it takes there."""
    from kubectl_safedebug.transfer.push import room_needed

    return [(spec.remote, room_needed(spec)) for spec in map(parse_push, pushes)]


class Files:
    def __init__(self, footprint: Footprint, options: Options, notify: Notify) -> None:
        self._footprint, self._options, self._notify = footprint, options, notify
        self._follower: Follower | None = None
        self._lock = threading.Lock()
        self._in_shm: dict[LiveContainer, set[str]] = {}
        self.collected: list[CollectedFile] = []

    @property
    def folder(self) -> Path:
        if self._options.collect_to:
            return Path(self._options.collect_to).expanduser()
        pod = self._footprint.pod
        return Path(f"safedebug-{pod.name[:200] if pod else ''}-{self._footprint.session}")

    def parse(self, text: str) -> CollectSpec:
        return parse_collect(
            text, [each.marks.name for each in self._footprint.containers if each.marks.role != "debug"]
        )

    def check_remote(self, collects: Sequence[str], pushes: Sequence[str], deadline: Deadline) -> None:
        if not (collects or pushes):
            return
        from kubectl_safedebug.transfer.tools import check_tools

        sources = {self.source(self.parse(text))[0] for text in collects}
        destinations = {self._footprint.container("debug")} if pushes else set()
        for place in sources | destinations:
            check_tools(place, deadline, collect=place in sources, push=place in destinations)

    def source(self, spec: CollectSpec) -> tuple[LiveContainer, str | None]:
        """The container to read through, and the root that the path belongs to, if not its own."""
        if spec.where != "target":
            return self._footprint.container(spec.where), None
        debug = self._footprint.container("debug")
        if debug.marks.target is None:
            raise SafedebugError("target-unreadable", "This debug session has no target.", "Start one with --target.")
        if trouble := blindness(debug.sight, debug.pod, debug.name, debug.marks.target):
            raise SafedebugError("target-unreadable", *trouble)
        return debug, debug.sight.root

    def collect(self, text: str, cancellation: Cancellation, to: Path | None = None) -> list[CollectedFile]:
        from kubectl_safedebug.transfer.collect import collect

        spec, files = self.parse(text), list[CollectedFile]()
        place, root = self.source(spec)
        try:
            folder, checksums = (to or self.folder) / spec.where, self._options.checksums
            collect(place, spec.path, folder, cancellation, self._notify, files.append, root=root, checksums=checksums)
        finally:
            with self._lock:
                self.collected += files
        return files

    def push(self, text: str, cancellation: Cancellation, where: str = "debug") -> None:
        from kubectl_safedebug.transfer.push import push

        container = self._footprint.container(where)
        push(container, self._checked(text, container, cancellation), cancellation, self._notify)

    def push_at_start(self, cancellation: Cancellation) -> None:
        if not self._options.push:
            return
        from kubectl_safedebug.transfer.push import push

        debug = self._footprint.container("debug")
        specs = [self._checked(text, debug, cancellation) for text in self._options.push]
        if self._options.watch:
            from kubectl_safedebug.transfer.follow import Follower

            # First, so that no change is missed during the upload.
            self._follower = Follower(debug, specs, self._notify)
            self._follower.start()
        for spec in specs:
            push(debug, spec, cancellation, self._notify)

    def mention_unremoved(self) -> None:
        """A keeper that was killed, or is of an earlier release, has not tidied /dev/shm."""
        for container, paths in self._in_shm.items():
            if not (container.link and container.link.generation and container.link.last_word):
                self._notify(Caution(f"What was pushed may still be in the pod's memory: {some_of(sorted(paths))}"))

    def _checked(self, text: str, container: LiveContainer, cancellation: Cancellation) -> PushSpec:
        spec, marks = parse_push(text), container.marks
        if allowance := container.allowance(Deadline.after(self._options.timeout, cancellation)):
            container.budget.check_pushes(push_sizes([text]), allowance.budget, allowance.shm)
        if spec.leaves_our_container:
            self._notify(Caution(f"{spec.remote} may be the application's own file, which the push then replaces."))
        if "shm" not in container.budget.charged_for(spec.remote) or self._footprint.owns_pod:
            return spec
        self._in_shm.setdefault(container, set()).add(spec.remote)
        removes = container.link and container.link.generation
        return replace(spec, notes=f"/dev/shm/.safedebug-{marks.session}-{marks.name}.pushed") if removes else spec

    def stop_following(self) -> None:
        if self._follower:
            self._follower.stop()
