"""Saving one pod's manifest, events and logs. What cannot be had is noted, and the rest goes on."""

import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import yaml

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import ConnectionLost, DeadlineExceeded, SafedebugError
from kubectl_safedebug.evidence.redaction import Redactor
from kubectl_safedebug.keeper.marks import read_marks
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.errors import ApiError
from kubectl_safedebug.kube.http.retry import RetryPauses
from kubectl_safedebug.kube.http.transport import Request
from kubectl_safedebug.kube.paths import resource_path
from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.transfer.download.listing import Entry
from kubectl_safedebug.transfer.download.local_tree import LocalTree

PATIENCE = 10
"""Seconds for which an outage is waited out. The run is over, and may have been interrupted."""
_NO_LOG = b"unable to retrieve container logs for "
"""The kubelet answers so, with 200, when the runtime has removed the container."""


def save(tree: LocalTree, name: str, pieces: Iterable[bytes]) -> None:
    """For the user alone. Raises OSError."""
    draft = tree.begin(Entry(f"/{name}".encode(), b"", stat.S_IFREG | 0o600, 0, int(time.time()), generated=True))
    try:
        for piece in pieces:
            tree.write(draft, piece)
    except BaseException:
        tree.discard(draft)
        raise
    tree.keep(draft)


class PodRecords:
    def __init__(self, client: Client, tree: LocalTree, folder: str, deadline: Deadline) -> None:
        self._client, self._tree, self._folder, self._deadline = client, tree, folder, deadline
        self._outage: str | None = None
        self.missing: dict[str, str] = {}
        """Why, for each file that was not saved."""

    def save_all(self, pod: Pod, session: str, *, fresh: bool) -> None:
        """Unless `fresh` it is read again. A pod that has gone is saved as it was last seen."""
        if not fresh:
            with self._part("the pod's last state"):
                if (now := pods.reread(self._client, pod, self._deadline.within(PATIENCE))) is None:
                    self.missing["the pod's last state"] = f"Pod {pod.name} is gone; pod.yaml is from before."
                pod = now or pod
        redactor = Redactor(pod)
        self._save("pod.yaml", lambda: [_as_yaml(redactor.redacted({"apiVersion": "v1", "kind": "Pod"} | pod.raw))])
        self._fetch("events.yaml", lambda: [_as_yaml(redactor.redacted(self._events(pod)))])
        for name in _containers(pod, session):
            status = pod.container_status(name) or {}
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
        query = {"container": container, "timestamps": "true", "previous": str(previous).lower()}
        request = Request("GET", resource_path("pods", pod.namespace, pod.name, "log"), query)
        silence = min(self._client.settings.request_timeout or PATIENCE, PATIENCE)
        for number, piece in enumerate(self._client.transport.pieces(request, self._deadline, silence)):
            if number == 0 and piece.startswith(_NO_LOG):
                raise ApiError("not-found", "The node no longer has that log.", "")
            if self._deadline.expired:
                raise DeadlineExceeded("The logs took longer than --timeout.", "Give a longer one.")
            yield piece


def _containers(pod: Pod, session: str) -> Iterator[str]:
    """The pod's own, and those of ours whose output goes to the log. Other people's debugging is not ours to save."""
    for spec in pod.init_containers + pod.containers + pod.ephemeral_containers:
        if marks := read_marks(spec):
            if marks.session == session and (marks.command or marks.direct):
                yield spec["name"]
        elif spec not in pod.ephemeral_containers:
            yield spec["name"]


def _as_yaml(document: Json) -> bytes:
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=120).encode()
