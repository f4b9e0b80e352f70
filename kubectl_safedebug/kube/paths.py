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
) -> str:
    parts = ["apis", group, "v1"] if group else ["api", "v1"]
    if namespace is not None:
        parts += ["namespaces", namespace]
    parts += [part for part in (plural, name, subresource) if part is not None]
    for part in parts:
        # Quoting does not help here: servers and proxies decode a path before they split and shorten it.
        if part in ("", ".", "..") or "/" in part or "%" in part:
            raise UsageError(f"{part!r} cannot be a name in Kubernetes.", "Check the name and the namespace.")
    return "".join("/" + quote(part, safe="", errors="replace") for part in parts)
