"""One pod on a host. Its annotations hold a live token, which goes no further than this file."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import Cancelled, SafedebugError
from kubectl_safedebug.kube import pods
from kubectl_safedebug.kube.client import Client
from kubectl_safedebug.kube.errors import NoEphemeralContainers, Refused
from kubectl_safedebug.kube.paths import resource_path
from kubectl_safedebug.model.pod import Json, Pod

_TOKEN_ANNOTATION = "vcluster.loft.sh/token-"
_ANY_TOKEN = re.compile(r"eyJ[\w-]{8,}(?:\.[\w-]*){0,2}")


class HostTrouble(Exception):
    """The host could not be asked. The text is safe to show."""


class HostRefusal(Exception):
    """The host was asked, and said no. The text is its own, and safe to show."""


class HostPod:
    def __init__(self, client: Client, raw: Json) -> None:
        self.client = client
        self._tokens: set[str] = set()
        self.latest = self._without_tokens(raw)

    @property
    def address(self) -> str:
        return f"{self.latest.namespace}/{self.latest.name}"

    @property
    def generation(self) -> Literal["old", "new"] | None:
        """Which forwarding code last wrote this pod. The annotation object-kind came with the new one, in v0.21.0."""
        if "vcluster.loft.sh/object-kind" in self.latest.annotations:
            return "new"
        return "old" if "vcluster.loft.sh/service-account-name" in self.latest.annotations else None

    def read(self, deadline: Deadline, *, retry: bool = True) -> Pod:
        with self._asking():
            raw = self.client.get(resource_path("pods", self.latest.namespace, self.latest.name), deadline, retry=retry)
        if Pod(raw).uid != self.latest.uid:
            raise HostTrouble(f"host pod {self.address} was replaced")
        self.latest = self._without_tokens(raw)
        return self.latest

    def try_empty_change(self, deadline: Deadline) -> None:
        """Whether dry runs work here at all. An access review would miss a webhook that cannot do them."""
        path = resource_path("pods", self.latest.namespace, self.latest.name, "ephemeralcontainers")
        patch = [{"op": "test", "path": "/metadata/uid", "value": self.latest.uid}]
        with self._asking():
            self.client.send(
                "PATCH",
                path,
                patch,
                deadline,
                query={"dryRun": "All"},
                content_type="application/json-patch+json",
                repeatable=True,
            )

    def dry_run(self, specs: Sequence[Json], deadline: Deadline) -> Pod:
        with self._asking():
            try:
                return self._without_tokens(pods.dry_run_containers(self.client, self.latest, specs, deadline).raw)
            except (Refused, NoEphemeralContainers) as error:
                raise HostRefusal(self._safe(error.server_message or error.message)) from None

    def forget_tokens(self) -> None:
        """They were kept only to be recognised in the host's messages."""
        self._tokens.clear()

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except Cancelled:
            raise
        except SafedebugError as error:
            # No cause is kept, since -v prints the whole chain.
            raise HostTrouble(self._safe(error.message)) from None

    def _safe(self, text: str) -> str:
        """A policy may quote the object that it refuses."""
        for token in self._tokens:
            text = text.replace(token, "[token]")
        return _ANY_TOKEN.sub("[token]", text)

    def _without_tokens(self, raw: Json) -> Pod:
        annotations = Pod(raw).annotations
        secret = {key for key in annotations if key.startswith(_TOKEN_ANNOTATION)}
        self._tokens |= {annotations[key] for key in secret if annotations[key]}
        kept = {key: value for key, value in annotations.items() if key not in secret}
        return Pod(raw | {"metadata": Pod(raw).metadata | {"annotations": kept}})
