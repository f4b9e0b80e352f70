"""A debug session's evidence: its pods' manifests, events and logs, and the manifest.json that lists every file."""

import itertools
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import yaml

from kubectl_safedebug import __version__
from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import Cancelled, ConnectionLost, DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.spool import json_pieces
from kubectl_safedebug.base.text import counted, timestamp
from kubectl_safedebug.containers.resources import Resources
from kubectl_safedebug.keeper.marks import read_marks
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client, RetryPauses, resource_path
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.kube.reviews import login_name, user_name
from kubectl_safedebug.launch.chosen_pod import ChosenPod
from kubectl_safedebug.model.events import Caution, Fact, ignore
from kubectl_safedebug.model.outcome import CollectedFile
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.harmless import redacted
from kubectl_safedebug.plan.plans import new_session_id
from kubectl_safedebug.session.files import Files
from kubectl_safedebug.transfer.download.destination import write_failure
from kubectl_safedebug.transfer.download.listing import Entry
from kubectl_safedebug.transfer.download.local_tree import LocalTree
from kubectl_safedebug.transfer.remote import Progress

_SHORTEST_TIME = 60
"""For all logs of a pod. A short --timeout is meant for the start."""
PATIENCE = 10
"""Seconds for which an outage is waited out. The run is over, and may have been interrupted."""


class Evidence:
    def __init__(self, chosen: ChosenPod, resources: Resources, files: Files, request: Request) -> None:
        self._chosen, self._resources, self._files, self._request = chosen, resources, files, request
        self._began = time.time()
        self._spare_folder = Path(f"safedebug-{chosen.name[:200]}-{new_session_id()}")
        self._missing: dict[str, str] = {}
        self._failures: list[SafedebugError] = []
        self._pod: Pod | None = None

    @property
    def _folder(self) -> Path:
        """A run that was refused has no debug session to name it after."""
        if self._request.when:
            return Path(self._request.collect_to or "")
        return self._files.folder if self._resources.pod or self._request.collect_to else self._spare_folder

    def save_created_pod(self) -> None:
        """Before it is deleted."""
        pod = self._resources.pod
        if pod and (self._chosen.is_node or pod.name != self._chosen.name):
            self._save_pod(pod, "evidence" if self._chosen.is_node else "evidence/copy", fresh=False)

    def finish(self, error: BaseException | None) -> list[SafedebugError]:
        """After the stop, so that no container waits for a long log. Returns the failures."""
        resources, chosen = self._resources, self._chosen
        if resources.pod and resources.pod.name == chosen.name:
            self._save_pod(resources.pod, "evidence", fresh=False)
        elif not chosen.is_node:
            try:
                self._save_pod(chosen.read(Deadline.after(PATIENCE)), "evidence", fresh=True)
            except SafedebugError as failure:
                if not resources.pod:
                    # With no pod there is no evidence, and the run's own error has said why.
                    return [] if error else [failure]
                self._missing["evidence/pod.yaml"] = failure.message
        if self._pod:
            self._conclude(self._pod, error)
        return self._failures[:1]

    def _save_pod(self, pod: Pod, folder: str, *, fresh: bool) -> None:
        self._pod = pod
        with self._tree() as tree:
            deadline = Deadline.after(max(self._request.timeout, _SHORTEST_TIME))
            records = PodRecords(self._resources.client, tree, folder, deadline)
            records.save_all(pod, self._resources.session, fresh=fresh)
            self._missing |= records.missing

    @contextmanager
    def _tree(self) -> Iterator[LocalTree]:
        progress = Progress("evidence", 0, ignore)
        try:
            with LocalTree(self._folder, progress, self._files.collected.append, absolute=False) as tree:
                yield tree
        except OSError as error:
            self._failures.append(write_failure(self._folder, error))
        except SafedebugError as error:
            self._failures.append(error)

    def _conclude(self, pod: Pod, error: BaseException | None) -> None:
        notify, files = self._resources.notify, self._files.collected.so_far()
        count = 0
        for file in _each_once(files):
            count += 1
            # Some file systems have no modes.
            with suppress(OSError):
                os.chmod(file.local, os.stat(file.local).st_mode & 0o700)
        manifest = self._manifest(pod, _each_once(files), error or next(iter(self._failures), None))
        with self._tree() as tree:
            save(tree, "manifest.json", _as_file(manifest))
            notify(Fact(f"Saved the evidence: {self._files.collected[-1].local} lists {counted(count, 'file')}."))
        for why in dict.fromkeys(self._missing.values()):
            parts = ", ".join(part for part, reason in self._missing.items() if reason == why)
            notify(Caution(f"The evidence lacks {parts}: {why}"))
        notify(
            Caution(
                f"Logs and collected files may hold secrets, so only you can read those in {self._folder}. "
                "Look through them before you share them."
            )
        )

    def _manifest(self, pod: Pod, files: Iterator[CollectedFile], error: BaseException | None) -> Json:
        resources, client = self._resources, self._resources.client
        stored = next((each.marks.reason for each in resources.containers if each.marks.reason), None)
        ours = Cancelled() if isinstance(error, KeyboardInterrupt) else error
        return {
            "schema": 1,
            "tool": f"kubectl-safedebug {__version__}",
            "user": user_name(client, Deadline()),
            "local_user": login_name(),
            "reason": self._request.reason or stored,
            "started": timestamp(self._began),
            "finished": timestamp(time.time()),
            "context": client.context,
            "server": client.server,
            "namespace": pod.namespace,
            "pod": pod.name,
            "uid": pod.uid,
            "session": resources.session or None,
            "containers": [{"name": each.name, "role": each.marks.role} for each in resources.containers],
            # A message may quote the command's output.
            "error": ours and (ours.code if isinstance(ours, SafedebugError) else type(ours).__name__),
            "files": ({"path": self._path(each), "bytes": each.bytes, "sha256": each.sha256} for each in files),
            "missing": [{"part": part, "why": why} for part, why in self._missing.items()],
        }

    def _path(self, file: CollectedFile) -> str:
        """From the manifest, so that the folder can be moved. A program may have collected to another one."""
        path, folder = Path(os.path.abspath(file.local)), os.path.abspath(self._folder)
        return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def _each_once(files: Sequence[CollectedFile]) -> Iterator[CollectedFile]:
    """The last record of each local file. All names may not fit in memory, so only those whose hashes meet are kept."""
    met, last = bytearray(16 * len(files)), dict[str, int]()
    for number, file in enumerate(files):
        if met[slot := hash(file.local) % len(met)]:
            last[file.local] = number
        met[slot] = True
    return (file for number, file in enumerate(files) if last.get(file.local, number) == number)


def _as_file(manifest: Json) -> Iterator[bytes]:
    pieces = json_pieces(manifest)
    while text := "".join(itertools.islice(pieces, 4096)):
        yield text.encode()
    yield b"\n"


def save(tree: LocalTree, name: str, pieces: Iterable[bytes]) -> None:
    """Writes a file that only the user can read. Raises OSError."""
    draft = tree.begin(Entry(f"/{name}".encode(), b"", stat.S_IFREG | 0o600, 0, int(time.time()), generated=True))
    try:
        for piece in pieces:
            tree.write(draft, piece)
    except BaseException:
        tree.discard(draft)
        raise
    tree.keep(draft)


class PodRecords:
    """Saves one pod's manifest, events and logs. What cannot be had is noted, and the rest goes on."""

    def __init__(self, client: Client, tree: LocalTree, folder: str, deadline: Deadline) -> None:
        self._client, self._tree, self._folder, self._deadline = client, tree, folder, deadline
        self._outage: str | None = None
        self.missing: dict[str, str] = {}
        """The reason for each file that was not saved."""

    def save_all(self, pod: Pod, session: str, *, fresh: bool) -> None:
        """Unless `fresh`, the pod is read again. A pod that has gone is saved as it was last seen."""
        if not fresh:
            with self._part("the pod's last state"):
                if (now := pods.reread(self._client, pod, self._deadline.within(PATIENCE))) is None:
                    self.missing["the pod's last state"] = f"Pod {pod.name} is gone; pod.yaml is from before."
                pod = now or pod
        self._save("pod.yaml", lambda: [_as_yaml(redacted({"apiVersion": "v1", "kind": "Pod"} | pod.raw))])
        self._fetch("events.yaml", lambda: [_as_yaml(redacted(self._events(pod)))])
        for name in _containers(pod, session):
            status = pod.status_of(name)
            self._fetch(f"logs/{name}.log", partial(self._log, pod, name, previous=False))
            if status.get("restartCount") or status.get("lastState"):
                self._fetch(f"logs/{name}.previous.log", partial(self._log, pod, name, previous=True))

    def _save(self, name: str, content: Callable[[], Iterable[bytes]]) -> None:
        save(self._tree, f"{self._folder}/{name}", content())

    def _fetch(self, name: str, content: Callable[[], Iterable[bytes]]) -> None:
        if self._outage:
            self.missing[f"{self._folder}/{name}"] = self._outage
            return
        with self._part(f"{self._folder}/{name}"):
            pauses = None
            while True:
                try:
                    return self._save(name, content)
                except ConnectionLost as error:
                    pauses = pauses or RetryPauses(self._deadline.within(PATIENCE), self._client.notify)
                    pauses.wait(error)

    @contextmanager
    def _part(self, name: str) -> Iterator[None]:
        try:
            yield
        except DeadlineExceeded as error:
            self.missing[name] = error.message
            # The events may be slow in coming while the logs are not.
            self._outage = None if name.endswith("events.yaml") else error.message
        except SafedebugError as error:
            if error.code == "disk-full":
                raise
            self.missing[name] = (isinstance(error, ApiError) and error.server_message) or error.message

    def _events(self, pod: Pod) -> Json:
        query = {"fieldSelector": f"involvedObject.uid={pod.uid}"}
        found = self._client.pages(resource_path("events", pod.namespace), self._deadline.within(PATIENCE), query=query)
        items = [{"apiVersion": "v1", "kind": "Event"} | each for each in found]
        items.sort(key=lambda each: str(each.get("lastTimestamp") or each.get("eventTime")))
        return {"apiVersion": "v1", "kind": "List", "items": items}

    def _log(self, pod: Pod, container: str, *, previous: bool) -> Iterator[bytes]:
        request = pods.log_request(pod, container, {"timestamps": "true", "previous": str(previous).lower()})
        silence = min(self._client.settings.request_timeout or PATIENCE, PATIENCE)
        for number, piece in enumerate(self._client.transport.pieces(request, self._deadline, silence)):
            if number == 0 and piece.startswith(pods.NO_LOG):
                raise ApiError("not-found", "The node no longer has that log.", "")
            if self._deadline.expired:
                raise DeadlineExceeded("The logs took longer than --timeout.", "Give a longer one.")
            yield piece


def _containers(pod: Pod, session: str) -> Iterator[str]:
    """The pod's own, and those of ours whose output goes to the log. Other people's debugging is not ours to save."""
    for spec in pod.own_containers + pod.ephemeral_containers:
        if marks := read_marks(spec):
            if marks.session == session and (marks.command or marks.direct):
                yield spec["name"]
        elif spec not in pod.ephemeral_containers:
            yield spec["name"]


def _as_yaml(document: Json) -> bytes:
    return yaml.safe_dump(document, sort_keys=False, width=120).encode()
