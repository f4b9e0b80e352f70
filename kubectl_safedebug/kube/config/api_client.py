"""Reaching a cluster as a caller's `kubernetes.client.ApiClient` does. We only read it, and use our own connections."""

import ssl
import threading
from collections.abc import Mapping
from contextlib import suppress

from kubernetes.client import ApiClient
from kubernetes.client.rest import should_bypass_proxies

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.kube.config.credentials import Identity, header_value, impersonation
from kubectl_safedebug.kube.config.kubeconfig import read_file
from kubectl_safedebug.kube.config.resolve import PROXY_SCHEMES, Access, Proxy, parse_url, user_with_flags
from kubectl_safedebug.kube.config.tls import client_context
from kubectl_safedebug.kube.connection import Call
from kubectl_safedebug.kube.errors import CredentialsFailed, Unreachable
from kubectl_safedebug.model.request import Cluster

_DECIDED_BY_IT = (
    *("kubeconfig", "context", "cluster", "user", "server", "token", "client_certificate", "client_key"),
    *("certificate_authority", "insecure_skip_tls_verify", "tls_server_name"),
)
# These headers depend on the request. A default Content-Type, often set to choose a kind of patch, would break ours.
_OUR_HEADERS = {"Accept", "Accept-Encoding", "Connection", "Content-Type"}
_CHECK_THE_HOOK = "Log in again; api_client.configuration.auth_settings() runs the same hook."


def from_api_client(settings: Cluster) -> "tuple[Access, Proxy | None, ApiClientCredentials]":
    client = _checked(settings)
    config = client.configuration
    name = config.assert_hostname if isinstance(config.assert_hostname, str) else config.tls_server_name
    server = parse_url(config.host, ("https", "http"), "api_client's host")
    user = user_with_flags({}, settings)
    access = Access("", settings.namespace or "default", server, {"tls-server-name": name}, user, "")
    return access, _proxy(client), ApiClientCredentials(client, access)


def _checked(settings: Cluster) -> ApiClient:
    client = settings.api_client
    if not isinstance(client, ApiClient):
        message = f"api_client must be a kubernetes.client.ApiClient, not {type(client).__name__}."
        raise UsageError(message, "An API object such as CoreV1Api holds one as .api_client.")
    if given := [name for name in _DECIDED_BY_IT if getattr(settings, name) not in (None, "")]:
        message = f"api_client already says which cluster and as whom, so {given[0]} cannot be given too."
        raise UsageError(message, f"Drop {given[0]}, or drop api_client.")
    impersonates = any(name.lower().startswith("impersonate-") for name in client.default_headers)
    if impersonates and (settings.as_user or settings.as_groups or settings.as_uid):
        raise UsageError("api_client's headers already impersonate a user.", "Drop as_user, as_groups and as_uid.")
    if not client.configuration.host:
        fix = "Call kubernetes.config.load_config() before you make it."
        raise UsageError("api_client has no host.", fix, "no-configuration")
    return client


def _proxy(client: ApiClient) -> Proxy | None:
    config = client.configuration
    if not config.proxy or should_bypass_proxies(config.host, config.no_proxy or ""):
        return None
    url = parse_url(config.proxy, PROXY_SCHEMES, "api_client's proxy")
    tls = (config.proxy_ssl_context or _tls(client)) if url.scheme == "https" else None
    return Proxy(url, _as_sent(config.proxy_headers or {}), tls)


def _tls(client: ApiClient, certificate: bytes = b"") -> ssl.SSLContext:
    config = client.configuration
    data = config.ca_cert_data or ""
    authority = (data if isinstance(data, str) else ssl.DER_cert_to_PEM_cert(data)).encode()
    if config.verify_ssl and config.ssl_ca_cert:
        authority += read_file(config.ssl_ca_cert, "api_client's ssl_ca_cert")
    key = read_file(config.key_file, "api_client's key_file") if certificate and config.key_file else certificate
    context = client_context(authority, insecure=not config.verify_ssl, certificate=certificate, key=key)
    if config.assert_hostname is False:
        context.check_hostname = False
    return context


def _as_sent(headers: Mapping[str, str | None]) -> dict[str, str]:
    return {name.title(): header_value(name, str(value)) for name, value in headers.items() if value is not None}


class ApiClientCredentials:
    """Asks the client before each request, as its own requests do, so that its refresh hook decides when to renew."""

    def __init__(self, client: ApiClient, access: Access) -> None:
        self._client = client
        self._impersonation = [(name, header_value(name, value)) for name, value in impersonation(access.user)]
        self._lock = threading.Lock()
        self._identity: Identity | None = None
        self._encrypted = access.server.scheme == "https"
        self._certificate = self._read_certificate()
        self._tls = _tls(client, self._certificate) if self._encrypted else None

    @property
    def at_hand(self) -> Identity | None:
        return self._identity

    def current(self, deadline: Deadline, *, rejected: Identity | None = None) -> Identity:
        if self._identity and deadline.expired:
            return self._identity  # The request will time out, and that is not the hook's fault.
        try:
            return Call().run(self._ask, deadline)
        except TimeoutError:
            message = "api_client gave no credentials in time."
            raise Unreachable(message, _CHECK_THE_HOOK, "credentials") from None

    def _ask(self) -> Identity:
        with self._lock:
            headers = self._headers()
            # While its files are being replaced, or once they are tidied away, the last certificate may still be good.
            with suppress(UsageError):
                if (certificate := self._read_certificate()) != self._certificate:
                    self._tls, self._certificate = _tls(self._client, certificate), certificate
            self._identity = Identity((*headers.items(), *self._impersonation), self._tls)
            return self._identity

    def _headers(self) -> dict[str, str]:
        try:
            _, _, given, _, _ = self._client.param_serialize("GET", "/", auth_settings=["BearerToken"])
        except Exception as error:
            # The exception's text may hold a token.
            message = f"api_client's refresh hook raised {type(error).__name__}."
            if self._identity:
                raise Unreachable(message, _CHECK_THE_HOOK, "credentials") from None
            raise CredentialsFailed(message, _CHECK_THE_HOOK) from None
        headers = {name: value for name, value in _as_sent(given).items() if name not in _OUR_HEADERS}
        if headers.get("User-Agent", "").startswith("OpenAPI-Generator/"):
            del headers["User-Agent"]  # Nobody chose it, and ours tells an audit log more.
        return headers

    def _read_certificate(self) -> bytes:
        path = self._client.configuration.cert_file
        return read_file(path, "api_client's cert_file") if path and self._encrypted else b""
