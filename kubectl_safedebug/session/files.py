"""A debug session's files: which container a path means, where copies land, and what a push may take."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from kubectl_safedebug.base.concurrency import Cancellation, Cleanup, Deadline
from kubectl_safedebug.base.errors import NotCollectable, SafedebugError
from kubectl_safedebug.base.spool import Spool
from kubectl_safedebug.base.text import some_of
from kubectl_safedebug.containers.live_container import LiveContainer
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.model.events import Caution, Notify
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.outcome import CollectedFile
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.status.target_view import why_unreadable
from kubectl_safedebug.transfer.specs import CollectSpec, PushSpec, parse_collect, parse_push


class Files:
    def __init__(self, resources: Resources, request: Request, notify: Notify) -> None:
        self._resources, self._request, self._notify = resources, request, notify
        self._in_shm: dict[LiveContainer, set[str]] = {}
        self.collected = Spool[CollectedFile](lambda file: len(file.remote) + len(file.local), CollectedFile)
        self.chosen_folder = Path(request.collect_to).expanduser() if request.collect_to else None
        self.uncollected: dict[str, None] = {}
        """What --collect and the script's steps have yet to bring, in order."""
        self.expects_work = False
        """A wait may end with no work done, and so without the files that the work makes."""
        if not request.when:
            self.expect_work()

    def expect_work(self) -> None:
        self.uncollected, self.expects_work = dict.fromkeys(Needs.of(self._request).collects), True

    @property
    def folder(self) -> Path:
        if self.chosen_folder:
            return self.chosen_folder
        pod = self._resources.pod
        return Path(f"safedebug-{pod.name[:200] if pod else ''}-{self._resources.session}")

    def parse(self, text: str) -> CollectSpec:
        return parse_collect(
            text, [each.marks.name for each in self._resources.containers if each.marks.role != "debug"]
        )

    def check_remote(self, needs: Needs, deadline: Deadline, *, just_greeted: bool = False) -> None:
        """Once commands have run, what the keepers said of their tools may no longer hold."""
        collects, pushes = needs.collects, needs.pushes
        if not (collects or pushes):
            return
        from kubectl_safedebug.transfer.remote import check_tools

        sources = {self.source(self.parse(text))[0] for text in collects}
        destinations = {self._resources.container("debug")} if pushes else set()
        for place in sources | destinations:
            seen = place.view.tools if just_greeted else frozenset()
            check_tools(place, deadline, collect=place in sources, push=place in destinations, seen=seen)

    def source(self, spec: CollectSpec) -> tuple[LiveContainer, str | None]:
        """The container to read through, and the root that the path belongs to, if not its own."""
        if spec.where != "target":
            return self._resources.container(spec.where), None
        debug = self._resources.container("debug")
        if debug.marks.target is None:
            raise NotCollectable("target-unreadable", "This debug session has no target.", "Start one with --target.")
        if trouble := why_unreadable(debug.view, debug.pod, debug.name, debug.marks.target):
            raise NotCollectable("target-unreadable", *trouble)
        return debug, debug.view.root

    def prepare(self, text: str) -> None:
        """Opens the exec for a `collect` that is about to follow, and that will tell of any failure."""
        from kubectl_safedebug.transfer.download.listing import listing_command

        with suppress(SafedebugError):
            place, root = self.source(spec := self.parse(text))
            # Stopping a sidecar's command could end that exec too.
            if not place.marks.command:
                place.prepare(listing_command(spec.path, root), Deadline(), stdin=True)

    def collect(
        self,
        text: str,
        cancellation: Cancellation,
        to: Path | None = None,
        on_file: Callable[[CollectedFile], object] | None = None,
    ) -> None:
        from kubectl_safedebug.transfer.download.collect import collect
        from kubectl_safedebug.transfer.download.fetcher import Compression

        def record(file: CollectedFile) -> None:
            self.collected.append(file)
            if on_file:
                on_file(file)

        place, root = self.source(spec := self.parse(text))
        collect(
            place,
            spec.path,
            (to or self.folder) / spec.where,
            cancellation,
            self._notify,
            record,
            root=root,
            checksums=self._request.checksums,
            compression=Compression(_cpus(place)),
        )
        self.uncollected.pop(text, None)

    def push(self, text: str, cancellation: Cancellation, container: LiveContainer) -> None:
        from kubectl_safedebug.transfer.upload.push import push

        push(container, self._checked(text, container, cancellation), cancellation, self._notify)

    def push_at_start(self, cancellation: Cancellation, cleanup: Cleanup) -> None:
        if not self._request.push:
            return
        from kubectl_safedebug.transfer.upload.push import push

        debug = self._resources.container("debug")
        specs = [self._checked(text, debug, cancellation) for text in self._request.push]
        if self._request.watch:
            from kubectl_safedebug.transfer.upload.follow import Follower

            # First, so that no change is missed during the upload.
            follower = Follower(debug, specs, self._notify)
            cleanup.callback(follower.stop)
            follower.start()
        for spec in specs:
            push(debug, spec, cancellation, self._notify)

    def mention_unremoved(self) -> None:
        """A keeper that was killed, or is of an earlier release, has not tidied /dev/shm."""
        for container, paths in () if self._resources.stays else self._in_shm.items():
            if not (container.link and container.link.generation and container.link.last_word):
                self._notify(Caution(f"What was pushed may still be in the pod's memory: {some_of(sorted(paths))}"))

    def _checked(self, text: str, container: LiveContainer, cancellation: Cancellation) -> PushSpec:
        from kubectl_safedebug.transfer.upload.push import push_sizes

        spec, marks = parse_push(text), container.marks
        if allowance := container.allowance(Deadline.after(self._request.timeout, cancellation)):
            container.budget.check_pushes(push_sizes([text]), allowance.budget, allowance.shm)
        if spec.leaves_our_container:
            self._notify(Caution(f"{spec.remote} may be the application's own file, which the push then replaces."))
        removes = container.link and container.link.generation
        ours = f"/dev/shm/.safedebug-{marks.session}-{marks.name}"
        spec = spec._replace(records=f"{ours}.stage") if removes else spec
        if "shm" not in container.budget.charged_for(spec.remote) or self._resources.owns_pod:
            return spec
        self._in_shm.setdefault(container, set()).add(spec.remote)
        return spec._replace(notes=f"{ours}.pushed") if removes else spec


def _cpus(container: LiveContainer) -> float | None:
    """The most that our budget and the pod's limit let it use."""
    allowance = container.last_allowance
    budget = allowance.budget.cpu if allowance else None
    return min(filter(None, (budget, container.budget.limits.cpu)), default=None)
