"""Who we are to the server, kept fresh for as long as a debug session lasts."""

import base64
import re
import ssl
import threading
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol
from urllib.parse import quote

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import DeadlineExceeded, SafedebugError
from kubectl_safedebug.kube.config.credential_plugins import Issued, check_plugin, oidc_token, run_plugin
from kubectl_safedebug.kube.config.kubeconfig import read_file
from kubectl_safedebug.kube.config.resolve import Access, basic_login, material
from kubectl_safedebug.kube.config.tls import client_context
from kubectl_safedebug.kube.errors import BadConfig, CredentialsFailed, Unreachable
from kubectl_safedebug.model.pod import Json
from kubectl_safedebug.model.request import Cluster

_FILES_ARE_REREAD_AFTER = 60
_STATIC = {"token", "tokenFile", "username", "client-certificate", "client-certificate-data"}


@dataclass(frozen=True, repr=False, eq=False)
class Identity:
    headers: tuple[tuple[str, str], ...]
    tls: ssl.SSLContext | None


class Credentials(Protocol):
    @property
    def at_hand(self) -> Identity | None:
        """The last identity, for which nothing has to be run."""

    def current(self, deadline: Deadline, *, rejected: Identity | None = None) -> Identity:
        """The identity for the next request. `rejected` is one that the server has just answered with 401."""


class KubeconfigCredentials:
    def __init__(self, access: Access, flags: Cluster, *, interactive: bool) -> None:
        self._access, self._flags, self._interactive = access, flags, interactive
        self._authority = material(access.cluster, "certificate-authority")
        self._lock = threading.Lock()
        self._identity: Identity | None = None
        self._issued = Issued()
        user = access.user
        if "exec" in user:
            check_plugin(user["exec"])
        if "auth-provider" in user and user["auth-provider"].get("name") != "oidc":
            message = f"The auth-provider {user['auth-provider'].get('name')!r} is no longer part of kubectl."
            raise BadConfig(message, "Use your cloud's credential plugin, such as gke-gcloud-auth-plugin or kubelogin.")
        # As in kubectl, any other credential silences a plugin.
        self._uses_plugin = "exec" in user and not user.keys() & _STATIC
        self._uses_oidc = "auth-provider" in user and not user.keys() & {"token", "tokenFile", "username"}
        if not (self._uses_plugin or self._uses_oidc):
            self._adopt(self._from_files())

    @property
    def at_hand(self) -> Identity | None:
        return self._identity

    def current(self, deadline: Deadline, *, rejected: Identity | None = None) -> Identity:
        """Renews an identity that has expired or is the `rejected` one: once, however many threads ask."""
        late = partial(
            DeadlineExceeded, "The credential plugin did not finish in time.", "Log in again.", "credentials"
        )
        with deadline.holding(self._lock, late):
            known = self._identity
            if known is None or known is rejected or self._issued.expires <= time.time():
                known = self._adopt(self._renewed(deadline))
            return known

    def _renewed(self, deadline: Deadline) -> Issued:
        known = self._identity
        try:
            if self._uses_plugin:
                return run_plugin(self._access, deadline, interactive=self._interactive, renewing=bool(known))
            if self._uses_oidc:
                issued = oidc_token(self._access, self._flags, deadline, interactive=self._interactive)
                return replace(self._from_files(), token=issued.token, expires=issued.expires)
            return self._from_files()
        except SafedebugError as error:
            if known and isinstance(error, BadConfig):
                # A file that is being replaced, or was tidied away: what it held may well be good still.
                return replace(self._issued, expires=time.time() + _FILES_ARE_REREAD_AFTER)
            if known and isinstance(error, CredentialsFailed):
                # The plugin worked before, so its provider may only be out of reach for a moment.
                raise Unreachable(error.message, error.fix, error.code) from None
            raise

    def _from_files(self) -> Issued:
        user = self._access.user
        token = user.get("token", "")
        if "tokenFile" in user:
            try:
                token = read_file(user["tokenFile"], "the token file").decode(errors="replace").strip() or token
            except SafedebugError:
                if not token:
                    raise
            if not token:
                raise BadConfig(f"The token file {user['tokenFile']} is empty.", "Log in again.")
        certificate = material(user, "client-certificate")
        key = material(user, "client-key") if certificate else b""
        return Issued(token, certificate, key, time.time() + _FILES_ARE_REREAD_AFTER)

    def _adopt(self, issued: Issued) -> Identity:
        access, known = self._access, self._identity
        if access.server.scheme == "http":
            tls = None
        elif known and self._issued.certificate == issued.certificate:
            tls = known.tls
        else:
            insecure = "insecure-skip-tls-verify" in access.cluster
            tls = client_context(self._authority, insecure=insecure, certificate=issued.certificate, key=issued.key)
        headers = impersonation(access.user)
        if issued.token:
            headers.append(("Authorization", f"Bearer {issued.token}"))
        elif "username" in access.user:
            login = f"{access.user['username']}:{access.user.get('password', '')}"
            headers.append(("Authorization", f"Basic {base64.b64encode(login.encode(errors='replace')).decode()}"))
        elif in_address := basic_login(access.server):
            headers.append(("Authorization", in_address))
        self._identity = Identity(tuple((name, header_value(name, value)) for name, value in headers), tls)
        self._issued = issued
        return self._identity


def impersonation(user: Json) -> list[tuple[str, str]]:
    headers = [(f"Impersonate-{name}", user[key]) for key, name in (("as", "User"), ("as-uid", "Uid")) if key in user]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups", [])]
    for key, values in user.get("as-user-extra", {}).items():
        name = "Impersonate-Extra-" + quote(str(key), safe="!#$&'*+^`|")
        headers += [(name, value) for value in values or []]
    return headers


def header_value(name: str, value: str) -> str:
    """Checks the value, since h11's complaint would quote the secret, and spells its UTF-8 bytes as Latin-1."""
    if re.search("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]", value):
        raise BadConfig(f"The value for the {name} header holds a line break or another control character.")
    return value.strip(" \t").encode().decode("latin-1")
