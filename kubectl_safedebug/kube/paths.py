"""API paths, in which a name can never be more than a name."""

from urllib.parse import quote

from kubectl_safedebug.base.errors import UsageError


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
