"""Requests to one cluster, as one user: their paths, and waiting out trouble that may pass."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Self, TypeVar, cast
from urllib.parse import quote

from kubectl_safedebug.base.concurrency import Cleanup, Deadline, backoff
from kubectl_safedebug.base.errors import ConnectionLost, DeadlineExceeded, SafedebugError, UsageError
from kubectl_safedebug.kube.config.credentials import Credentials, KubeconfigCredentials
from kubectl_safedebug.kube.config.resolve import Access, choose_proxy, resolve, shown
from kubectl_safedebug.kube.config.tls import dns_names
from kubectl_safedebug.kube.connection import Connector
from kubectl_safedebug.kube.errors import (
    CHECK_THE_WAY,
    ApiError,
    BadAnswer,
    Busy,
    Unanswered,
    Unreachable,
    had_no_effect,
)
from kubectl_safedebug.kube.transport import Request, Transport, log
from kubectl_safedebug.model.events import Caution, Event, Notice, Notify, ignore
from kubectl_safedebug.model.pod import Json
from kubectl_safedebug.model.request import Cluster

_WITHOUT_A_DEADLINE = 300
_WORTH_REPEATING_AFTER = 60
T = TypeVar("T")

CONNECTIONS_FOR_A_RUN = 6
"""Two connections try exec and attach, and four serve the checks that go side by side."""

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json"
_MOST_RESTARTS = 5


def resource_path(
    plural: str,
    namespace: str | None = None,
    name: str | None = None,
    subresource: str | None = None,
    *,
    group: str = "",
    version: str = "v1",
) -> str:
    parts = ["apis", group, version] if group else ["api", "v1"]
    if namespace is not None:
        parts += ["namespaces", namespace]
    parts += [part for part in (plural, name, subresource) if part is not None]
    return _joined(parts)


def api_path(group: str, version: str) -> str:
    return _joined(["apis", group, version])


def _joined(parts: list[str]) -> str:
    for part in parts:
        # Quoting does not help here: servers and proxies decode a path before they split and shorten it.
        if part in ("", ".", "..") or "/" in part or "%" in part:
            raise UsageError(f"{part!r} cannot be a name in Kubernetes.", "Check the name and the namespace.")
    return "".join("/" + quote(part, safe="", errors="replace") for part in parts)


def deduplicated(notify: Notify) -> Notify:
    """Requests that go out together meet the same trouble, and one notice of it is enough."""
    lock = threading.RLock()
    said: dict[Event, float] = {}

    def once(event: Event) -> None:
        with lock:
            if time.monotonic() - said.get(event, -math.inf) > _WORTH_REPEATING_AFTER:
                notify(event)
                said[event] = time.monotonic()

    return once


class RetryPauses:
    """The pauses between the attempts at one thing. Says what we wait for, once for each cause."""

    def __init__(self, deadline: Deadline, notify: Notify) -> None:
        self.deadline = deadline.within(_WITHOUT_A_DEADLINE) if math.isinf(deadline.at) else deadline
        self._notify = notify
        self._pauses = backoff()
        self._said: set[str] = set()
        self._last: SafedebugError | None = None
        self._attempt_began = time.monotonic()

    def wait(self, error: SafedebugError) -> None:
        """Pause before the next attempt, or raise DeadlineExceeded with what was last seen."""
        # An attempt that the deadline cut off at once says less than the one before it.
        if not (self._last and self.deadline.expired and time.monotonic() - self._attempt_began < 2):
            self._last = error
        if not self.deadline.expired:
            if error.message not in self._said:
                self._said.add(error.message)
                self._notify(Notice(f"{error.message.rstrip('.')}. Trying again."))
            self.deadline.sleep(next(self._pauses) + (error.retry_after if isinstance(error, Busy) else 0))
        if self.deadline.expired:
            last = self._last or error
            code = last.code if isinstance(last, Unreachable) else "timeout"
            raise DeadlineExceeded(f"Time ran out. {last.message}", last.fix, code) from None
        self._attempt_began = time.monotonic()


def connect(cluster: Cluster, notify: Notify = ignore, *, interactive: bool = True) -> "Client":
    """Reads the configuration, and sends nothing yet. Unless `interactive`, a plugin gets no stdin or stderr."""
    credentials: Credentials
    if cluster.api_client is None:
        access = resolve(cluster)
        proxy = choose_proxy(access.server, access.cluster.get("proxy-url"))
        credentials = KubeconfigCredentials(access, cluster, interactive=interactive)
    else:
        from kubectl_safedebug.kube.config.api_client import from_api_client

        access, proxy, credentials = from_api_client(cluster)
    return Client(cluster, access, Transport(Connector(access, proxy), credentials, notify), notify)


class Client:
    """Any thread may use it. Calls raise ApiError for a definite no, and DeadlineExceeded for trouble that lasted."""

    def __init__(self, settings: Cluster, access: Access, transport: Transport, notify: Notify) -> None:
        self.settings = settings
        self.notify = deduplicated(notify)
        self.context = access.context
        self.namespace = access.namespace
        self.server = shown(access.server)
        self.transport = transport
        self._learned: dict[object, Any] = {}
        self.cleanup = Cleanup()
        self.cleanup.callback(transport.close)
        self._headers = {} if "disable-compression" in access.cluster else {"Accept-Encoding": "gzip"}
        if settings.token and "tokenFile" in access.user:
            notify(Caution("The kubeconfig's tokenFile is used instead of --token, as it is by kubectl."))
        log.debug("context %r, namespace %r, at %s", self.context, self.namespace, self.transport.connector.description)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.cleanup.close()

    def learned(self, kind: type[T]) -> T:
        """This client's one object of that kind, in which the pods of a run share what they find out."""
        return cast(T, self._learned.setdefault(kind, kind()))

    def get(self, path: str, deadline: Deadline, *, query: Mapping[str, str] | None = None, retry: bool = True) -> Json:
        """Without `retry`, trouble that may pass is raised as ConnectionLost."""
        request = Request("GET", path, query, headers=self._headers)
        return self._insist(self._fetch_json, request, deadline, retry=retry)

    def get_bytes(
        self, path: str, deadline: Deadline, *, query: Mapping[str, str] | None = None, retry: bool = True
    ) -> bytes:
        request = Request("GET", path, query, headers=self._headers)
        return self._insist(self._fetch, request, deadline, retry=retry)

    def send(
        self,
        method: str,
        path: str,
        body: object,
        deadline: Deadline,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = "application/json",
        repeatable: bool = False,
        retry: bool = True,
    ) -> Json:
        """Unless `repeatable`, it is sent again only if it certainly had no effect; else this raises ConnectionLost."""
        request = Request(method, path, query, body, {"Content-Type": content_type})
        return self._insist(self._fetch_json, request, deadline, retry=retry, repeatable=repeatable)

    def pages(
        self, path: str, deadline: Deadline, *, query: Mapping[str, str] | None = None, metadata_only: bool = False
    ) -> Iterator[Json]:
        """Yields each item of a list once. Holds one page, and a number for each item seen."""
        headers = self._headers | ({"Accept": _METADATA_ONLY} if metadata_only else {})
        limit, token, restarts = self.settings.chunk_size, "", 0
        seen: set[int] = set()
        patience = RetryPauses(deadline, self.notify)
        while True:
            paging = {key: str(value) for key, value in (("limit", limit), ("continue", token)) if value}
            request = Request("GET", path, {**(query or {}), **paging}, headers=headers)
            try:
                page = self._fetch_json(request, patience.deadline)
            except ConnectionLost as error:
                patience.wait(error)
                if _timed_out(error) and limit != 1:
                    limit = limit // 2 or Cluster().chunk_size
                    self.notify(Notice(f"Asking for {limit} at a time."))
                continue
            except ApiError as error:
                if error.status != 410 or not token or restarts == _MOST_RESTARTS:
                    raise
                self.notify(Notice("The list expired while we read it. Starting again."))
                token, restarts = "", restarts + 1
                continue
            token = (page.get("metadata") or {}).get("continue") or ""
            for item in page.pop("items", None) or []:
                metadata = item.get("metadata") or {}
                key = hash((metadata.get("namespace"), metadata.get("name"), metadata.get("uid")))
                if key not in seen:
                    seen.add(key)
                    yield item
            if not token:
                return
            patience = RetryPauses(deadline, self.notify)

    def certificate_names(self, deadline: Deadline) -> tuple[str, ...]:
        connector = self.transport.connector
        if connector.certificate is None and connector.server.scheme == "https":
            with suppress(ApiError):
                self.get_bytes("/version", deadline)
        return dns_names(connector.certificate or b"")

    def _fetch(self, request: Request, deadline: Deadline) -> bytes:
        return self.transport.fetch(request, deadline, self.settings.request_timeout or None)

    def _insist(
        self,
        fetch: Callable[[Request, Deadline], T],
        request: Request,
        deadline: Deadline,
        *,
        retry: bool,
        repeatable: bool = True,
    ) -> T:
        patience = RetryPauses(deadline, self.notify)
        while True:
            try:
                return fetch(request, patience.deadline)
            except ConnectionLost as error:
                if not (retry and (repeatable or had_no_effect(error))):
                    raise
                patience.wait(error)

    def _fetch_json(self, request: Request, deadline: Deadline) -> Json:
        body = self._fetch(request, deadline)
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(body), dict):
                return value
        # HTTP cannot tell a cut from an end before the length is announced, or when it never is.
        if body[:1] in (b"", b"{"):
            raise ConnectionLost(f"The answer from {self.server} was cut short.", CHECK_THE_WAY)
        message = f"The answer from {self.server} is not from a Kubernetes API."
        raise BadAnswer(message, "Check the server's address, and whether a proxy wants a login.")


def _timed_out(error: ConnectionLost) -> bool:
    if isinstance(error, Busy):
        answer = error.answer
        return answer.status in (408, 504, 524) or "Timeout" in answer.reason or "timed out" in answer.server_message
    return isinstance(error, Unanswered)
