"""The parts of the official `kubernetes` package that we use, without the half second that all of it takes to load."""

import importlib.util
import sys
from typing import Any

import urllib3


def _defer(name: str) -> None:
    """Register a package, and run its `__init__` only once somebody wants something from that."""
    spec = None if name in sys.modules else importlib.util.find_spec(name)
    if spec is None or spec.loader is None:
        return
    package, loader = importlib.util.module_from_spec(spec), spec.loader

    def complete(attribute: str) -> Any:
        if attribute.startswith("_") and attribute not in ("__all__", "__version__"):
            raise AttributeError(attribute)
        if vars(package).pop("__getattr__", None):
            loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = complete
    sys.modules[name] = package
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, package)


_defer("kubernetes")
_defer("kubernetes.utils")

from kubernetes.client.exceptions import ApiException  # noqa: E402
from kubernetes.client.rest import RESTClientObject  # noqa: E402
from kubernetes.utils.keepalive import tcp_keepalive_socket_options  # noqa: E402

__all__ = ["ApiException", "Rest", "socket_options"]


def socket_options() -> list[tuple[int, int, int]]:
    """No delay for keystrokes, and client-go's keepalive."""
    return list(tcp_keepalive_socket_options())


class Rest(RESTClientObject):  # type: ignore[misc]
    """The package's request layer over our connections. Its own would choose proxies and trust unlike kubectl."""

    def __init__(self, pool: urllib3.HTTPConnectionPool) -> None:
        self.configuration = None
        self.pool_manager = pool
