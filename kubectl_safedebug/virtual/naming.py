"""What vcluster's names say, and the names that it gives. All of it is a hint until a UID confirms it."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

NODE_DOMAIN = ".nodes.vcluster.com"


@dataclass(frozen=True)
class Instance:
    """One vcluster, and the host namespace that it is installed in."""

    name: str
    namespace: str | None = None


def read_context(context: str) -> tuple[Instance, str] | None:
    """The vcluster and the parent context that `vcluster connect` wrote into a context's name."""
    fields = context.split("_", 3)
    if len(fields) < 4 or not all(fields[:3]):
        return None
    prefix, name, place, parent = fields
    if prefix == "vcluster":
        return Instance(name, place), parent
    # For these two the third field is a project.
    return (Instance(name), parent) if prefix in ("vcluster-platform", "vcluster-pro") else None


def read_certificate(names: Collection[str]) -> list[Instance] | None:
    """None unless this is a vcluster's serving certificate. Extra names can make it fit several instances."""
    if "*" + NODE_DOMAIN not in names:
        return None
    scoped = [name.removeprefix("*.").removesuffix(NODE_DOMAIN) for name in names if name.endswith(NODE_DOMAIN)]
    services = [name for name in names if name.split(".")[0] not in ("kubernetes", "konnectivity", "*")]
    pairs = (name.split(".") for name in dict.fromkeys(scoped + services))
    return [Instance(*pair) for pair in pairs if len(pair) == 2]


def host_pod_name(pod: str, namespace: str, vcluster: str) -> str:
    whole = f"{pod}-x-{namespace}-x-{vcluster}"
    return whole if len(whole) <= 63 else f"{whole[:52]}-{_digest(whole)[:10]}".replace(".-", "-")


def own_host_namespace(namespace: str, vcluster: str, installed_in: str) -> str:
    """In multi-namespace mode each virtual namespace gets one on the host, and pods keep their names."""
    return f"vcluster-{_digest(namespace)[:8]}-{_digest(f'{installed_in}x{vcluster}')[:8]}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
