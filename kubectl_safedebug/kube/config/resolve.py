"""Which server, by which proxy and as whom: kubectl's choice among flags, kubeconfig and the pod around us."""

import base64
import ipaddress
import os
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import SplitResult, quote, unquote_to_bytes, urlsplit

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import suggestion
from kubectl_safedebug.kube.config.kubeconfig import Kubeconfig, load, read_file
from kubectl_safedebug.kube.errors import BadConfig
from kubectl_safedebug.model.pod import Json
from kubectl_safedebug.model.request import Cluster

_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
PROXY_SCHEMES = tuple(_DEFAULT_PORTS)


@dataclass(frozen=True, repr=False)
class Access:
    """`cluster` and `user` are kubeconfig entries with the flags applied."""

    context: str
    namespace: str
    server: SplitResult
    cluster: Json
    user: Json
    user_name: str


def resolve(flags: Cluster) -> Access:
    config = load(flags.kubeconfig)
    name = flags.context or config.current_context
    context = _named(config.contexts, name, "context", required=bool(flags.context or not flags.server))
    user_name = flags.user or context.get("user", "")
    cluster = _named(config.clusters, flags.cluster or context.get("cluster"), "cluster", required=bool(flags.cluster))
    user = _named(config.users, user_name, "user", required=bool(flags.user))
    if not (flags.server or cluster.get("server")):
        cluster, user = _without_server(config, flags, name, cluster, user)
    cluster, user = _cluster_with_flags(cluster, flags), user_with_flags(user, flags)
    _refuse_conflicts(cluster, user)
    server = parse_url(cluster["server"], ("https", "http"), "The server's address")
    if server.scheme == "http":
        # Like kubectl, send no credential in the clear.
        user = {key: value for key, value in user.items() if key == "as" or key.startswith("as-")}
    namespace = flags.namespace or context.get("namespace") or _own_namespace() or "default"
    return Access(name, namespace, server, cluster, user, user_name)


def _named(entries: dict[str, Json], name: str | None, kind: str, *, required: bool) -> Json:
    if name and required and name not in entries:
        fix = f"{suggestion(name, entries)}`kubectl config get-{kind}s` lists them."
        raise BadConfig(f"The kubeconfig has no {kind} called {name!r}.", fix)
    return entries.get(name or "", {})


def _without_server(config: Kubeconfig, flags: Cluster, context: str, cluster: Json, user: Json) -> tuple[Json, Json]:
    if context:
        raise BadConfig(f"The context {context!r} leads to no cluster with a server.", "Set one, or pass --server.")
    if _in_pod():
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
        cluster = {"server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"}
        if os.path.exists(f"{_ACCOUNT}/ca.crt"):
            cluster["certificate-authority"] = f"{_ACCOUNT}/ca.crt"
        return cluster, {} if flags.token else {"tokenFile": f"{_ACCOUNT}/token"}
    if server := os.environ.get("KUBERNETES_MASTER"):
        return cluster | {"server": server}, user
    if config.contexts:
        fix = "Pass --context, or run `kubectl config use-context`."
        raise UsageError("The kubeconfig has no current context.", fix, "no-configuration")
    message = f"No cluster is configured: found no context in {', '.join(config.searched) or 'KUBECONFIG'}."
    raise UsageError(message, "Set KUBECONFIG, or pass --kubeconfig.", "no-configuration")


def _in_pod() -> bool:
    announced = os.environ.get("KUBERNETES_SERVICE_HOST") and os.environ.get("KUBERNETES_SERVICE_PORT")
    return bool(announced) and os.path.isfile(f"{_ACCOUNT}/token")


def _own_namespace() -> str | None:
    if not _in_pod():
        return None
    path = f"{_ACCOUNT}/namespace"
    if os.environ.get("POD_NAMESPACE") or not os.path.exists(path):
        return os.environ.get("POD_NAMESPACE")
    return read_file(path, "the pod's namespace").decode(errors="replace").strip()


def _cluster_with_flags(cluster: Json, flags: Cluster) -> Json:
    changes: Json = {"server": flags.server} if flags.server else {}
    if flags.server or flags.tls_server_name:
        changes["tls-server-name"] = flags.tls_server_name
    if flags.insecure_skip_tls_verify or flags.certificate_authority:
        changes["insecure-skip-tls-verify"] = flags.insecure_skip_tls_verify
        changes["certificate-authority"] = flags.certificate_authority
        changes["certificate-authority-data"] = None
    return {key: value for key, value in (cluster | changes).items() if value}


def user_with_flags(user: Json, flags: Cluster) -> Json:
    changes: Json = {}
    for key, value, displaced in (
        ("token", flags.token, ""),
        ("client-certificate", flags.client_certificate, "client-certificate-data"),
        ("client-key", flags.client_key, "client-key-data"),
        ("as", flags.as_user, ""),
        ("as-uid", flags.as_uid, ""),
        ("as-groups", list(flags.as_groups), ""),
        ("as-user-extra", user.get("as-user-extra", {}) | _extras(flags.as_user_extra), ""),
    ):
        if value:
            changes |= {key: value, displaced: None}
    user = {key: value for key, value in (user | changes).items() if value}
    if user.keys() & {"as-uid", "as-groups", "as-user-extra"} and "as" not in user:
        raise BadConfig("Groups, a UID or extra fields can only be impersonated together with a user.", "Add --as.")
    return user


def _extras(pairs: Sequence[str]) -> dict[str, list[str]]:
    """A key may be repeated."""
    extras: dict[str, list[str]] = {}
    for key, equals, value in (pair.partition("=") for pair in pairs):
        if not (key and equals):
            raise UsageError("--as-user-extra takes KEY=VALUE.", "Write it as in --as-user-extra=scopes=view.")
        extras.setdefault(key, []).append(value)
    return extras


def _refuse_conflicts(cluster: Json, user: Json) -> None:
    for entry, one, other in (
        (cluster, "certificate-authority", "certificate-authority-data"),
        (cluster, "certificate-authority", "insecure-skip-tls-verify"),
        (cluster, "certificate-authority-data", "insecure-skip-tls-verify"),
        (user, "client-certificate", "client-certificate-data"),
        (user, "client-key", "client-key-data"),
        (user, "token", "username"),
        (user, "tokenFile", "username"),
        (user, "exec", "auth-provider"),
    ):
        if one in entry and other in entry:
            raise BadConfig(f"Both {one} and {other} are set.", "Keep one of them.")
    if user.keys() & {"client-certificate", "client-certificate-data"} and not user.keys() & {
        "client-key",
        "client-key-data",
    }:
        raise BadConfig("A client certificate is set without its key.", "Set client-key too.")


def parse_url(text: str, schemes: tuple[str, ...], what: str) -> SplitResult:
    """A URL with no scheme is http, as for kubectl. The text is never shown, since it may hold a password."""
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        valid = url.scheme in schemes and url.port != 0 and (url.hostname or "").encode("idna") and " " not in text
    except ValueError:
        valid = False
    if not valid:
        raise BadConfig(f"{what} is not a URL that starts with {' or '.join(f'{s}://' for s in schemes)}.")
    return url._replace(path=quote(url.path.rstrip("/"), safe="/%:@!$&'()*+,;="), query="", fragment="")


def material(entry: Json, key: str) -> bytes:
    """The PEM text that `key` names as a file, or `key-data` holds. Empty if neither is set."""
    if key in entry:
        return read_file(entry[key], f"the {key}")
    try:
        return base64.b64decode("".join(entry.get(f"{key}-data", "").split()), validate=True)
    except ValueError:
        raise BadConfig(f"The kubeconfig's {key}-data is not base64.") from None


@dataclass(frozen=True, repr=False)
class Proxy:
    url: SplitResult
    extra_headers: Mapping[str, str] = field(default_factory=dict)
    tls: ssl.SSLContext | None = None
    """How an https proxy is trusted. Without it the cluster's own TLS settings apply, as in kubectl."""

    @property
    def headers(self) -> dict[str, str]:
        login = basic_login(self.url)
        return ({"Proxy-Authorization": login} if login else {}) | dict(self.extra_headers)


def choose_proxy(server: SplitResult, configured: str | None) -> Proxy | None:
    """A kubeconfig's `proxy-url` is always used. The environment's is not for loopback, or what NO_PROXY names."""
    if configured:
        return Proxy(parse_url(configured, PROXY_SCHEMES, "The kubeconfig's proxy-url"))
    name = f"{server.scheme.upper()}_PROXY"
    if not _variable(name) or _goes_direct(*address_of(server)):
        return None
    return Proxy(parse_url(_variable(name), PROXY_SCHEMES, name))


def address_of(url: SplitResult) -> tuple[str, int]:
    return url.hostname or "", url.port or _DEFAULT_PORTS[url.scheme]


def shown(url: SplitResult) -> str:
    """The URL without its user and password."""
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


def basic_login(url: SplitResult) -> str | None:
    if url.username is None:
        return None
    return "Basic " + base64.b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}")).decode()


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _goes_direct(host: str, port: int) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        address = None
    if host == "localhost" or (address and address.is_loopback):
        return True
    for entry in _variable("NO_PROXY").lower().split(","):
        entry = entry.strip()
        if entry == "*":
            return True
        name = entry.removesuffix(f":{port}") if entry.count(":") == 1 or "]:" in entry else entry
        if _holds(name.strip("[]"), address) if address else _covers(name, host):
            return True
    return False


def _holds(network: str, address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    try:
        return address in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False


def _covers(domain: str, host: str) -> bool:
    """`example.com` covers itself and what lies below it; `.example.com` and `*.example.com` only the latter."""
    if domain.startswith((".", "*.")):
        return host.endswith(domain.removeprefix("*"))
    return bool(domain) and (host == domain or host.endswith(f".{domain}"))
