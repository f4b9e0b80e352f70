"""Find, read and merge kubeconfig files, and the files and programs that they name, by kubectl's rules.

No message here ever quotes a value.
"""

import os
import shutil
import stat
import sys
import threading
from dataclasses import dataclass, field
from typing import Any

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.yaml_loader import Node, TooManyValues, decode, parse
from kubectl_safedebug.kube.errors import BadConfig
from kubectl_safedebug.model.pod import Json

_LARGEST = 64 << 20
_drained: dict[tuple[int, int], bytes] = {}
_draining = threading.Lock()
MOST_VALUES = 300_000
"""That is some 8,000 clusters, each with a user and a context. The time to read goes by values, not by bytes."""


def kubectl_folder() -> str:
    """`~/.kube`. Windows has three ideas of a home, and kubectl takes the first that holds a kubeconfig."""
    if sys.platform != "win32":
        return os.path.join(os.path.expanduser("~"), ".kube")
    home, drive, path, profile = (os.environ.get(name) for name in ("HOME", "HOMEDRIVE", "HOMEPATH", "USERPROFILE"))
    on_drive = drive + path if drive and path else None
    configured = (each for each in (home, on_drive, profile) if each and os.path.exists(f"{each}/.kube/config"))
    homes = [each for each in (home, profile, on_drive) if each]
    return os.path.join(
        next(configured, None) or next(filter(os.path.isdir, homes), homes[0] if homes else ""), ".kube"
    )


def read_file(path: str, what: str) -> bytes:
    """A regular file is read afresh, since tokens are replaced on disk. A pipe yields only once, so that is kept."""
    try:
        found = os.stat(path)
        if stat.S_ISREG(found.st_mode):
            return _read(path, what)
        with _draining:
            key = found.st_dev, found.st_ino
            if key not in _drained:
                _drained[key] = _read(path, what)
            return _drained[key]
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise BadConfig(f"Cannot read {what} {path}: {reason}.", "Check the path and its permissions.") from None


def _read(path: str, what: str) -> bytes:
    with open(path, "rb") as file:
        content = file.read(_LARGEST + 1)
    if len(content) > _LARGEST:
        raise BadConfig(f"{path} is too large to be {what}.", "Check the path.")
    return content


def find_program(name: str) -> str:
    """The program's path, or else `name`. Windows by itself would add only .exe, where many a plugin is a .cmd file."""
    if sys.platform != "win32":
        return shutil.which(name) or name
    # Unlike `which`, and like kubectl, never look in the working directory unasked.
    folders = [""] if os.path.dirname(name) else [each for each in os.get_exec_path() if os.path.isabs(each)]
    endings = [each for each in (os.environ.get("PATHEXT") or ".COM;.EXE;.BAT;.CMD").lower().split(";") if each]
    names = [*([name] if os.path.splitext(name)[1] else []), *(name + ending for ending in endings)]
    return next(filter(os.path.isfile, (os.path.join(folder, each) for folder in folders for each in names)), name)


def users_environment() -> dict[str, str]:
    """A PyInstaller bundle points the loader at its own libraries, which break other programs."""
    environment = dict(os.environ)
    if getattr(sys, "frozen", False):
        environment = {name: value for name, value in environment.items() if not name.startswith("_PYI_")}
        if sys.platform == "linux":
            environment.pop("LD_LIBRARY_PATH", None)
            if "LD_LIBRARY_PATH_ORIG" in environment:
                environment["LD_LIBRARY_PATH"] = environment.pop("LD_LIBRARY_PATH_ORIG")
    return environment


def _texts(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), str)


# A shape is a type, [the shape of each item], or {key: shape}, where the key `str` stands for any.
# Other keys are ignored.
_CLUSTER = _texts("server certificate-authority certificate-authority-data tls-server-name proxy-url") | {
    "insecure-skip-tls-verify": bool,
    "disable-compression": bool,
    "extensions": [{"name": str, "extension": object}],
}

_EXEC = _texts("command apiVersion installHint interactiveMode") | {
    "args": [str],
    "env": [_texts("name value")],
    "provideClusterInfo": bool,
}

_USER = {
    **_texts("client-certificate client-certificate-data client-key client-key-data"),
    **_texts("token tokenFile username password as as-uid"),
    "as-groups": [str],
    "as-user-extra": {str: [str]},
    "exec": _EXEC,
    "auth-provider": {"name": str, "config": {str: str}},
}

_CONFIG = {
    **_texts("kind current-context"),
    "clusters": [{"name": str, "cluster": _CLUSTER}],
    "users": [{"name": str, "user": _USER}],
    "contexts": [{"name": str, "context": _texts("cluster user namespace")}],
}

_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(repr=False)
class Kubeconfig:
    """Entries by name, with absolute paths in them."""

    searched: list[str]
    current_context: str = ""
    clusters: dict[str, Json] = field(default_factory=dict)
    users: dict[str, Json] = field(default_factory=dict)
    contexts: dict[str, Json] = field(default_factory=dict)


def context_names(kubeconfig: str | None) -> list[str]:
    return list(load(kubeconfig).contexts)


def load(explicit: str | None) -> Kubeconfig:
    """The first file to set a value or to define a name wins. Only a file named by the flag has to exist."""
    listed = os.environ.get("KUBECONFIG") or os.path.join(kubectl_folder(), "config")
    merged = Kubeconfig([explicit] if explicit else [path for path in dict.fromkeys(listed.split(os.pathsep)) if path])
    for path in merged.searched:
        if not explicit and _is_missing(path):
            continue
        document = _parse(read_file(path, "the kubeconfig"), path)
        merged.current_context = merged.current_context or document.get("current-context") or ""
        for kind, known in (("cluster", merged.clusters), ("user", merged.users), ("context", merged.contexts)):
            for name, entry in _entries(document, kind, path).items():
                known.setdefault(name, entry)
    return merged


def _is_missing(path: str) -> bool:
    """A file that we may not look at is not missing: skipping it could select another cluster."""
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def _parse(content: bytes, path: str) -> Json:
    """As in kubectl, only the first document counts."""
    try:
        node = next(parse(decode(content, path), path, strict=False, most_values=MOST_VALUES), None)
        document: Json = _typed(node, _CONFIG, "") if node else {}
    except TooManyValues as error:
        fix = "Keep what you need: kubectl config view --minify --flatten --context NAME > FILE"
        raise BadConfig(error.message, fix) from None
    except UsageError as error:
        raise BadConfig(error.message, error.fix) from None
    if document.get("kind") not in (None, "", "Config"):
        raise BadConfig(f"{path} is not a kubeconfig: its kind is not Config.")
    return document


def _typed(node: Node, shape: Any, where: str) -> Any:
    """The shape gives the type, so a context called 2024-01-01 is text. A null is its type's empty value."""
    what = where.lstrip(".") or "the whole file"
    if shape is object:
        return node.as_json()
    if node.is_null:
        return shape() if isinstance(shape, type) else type(shape)()
    if isinstance(shape, list):
        return [_typed(item, shape[0], f"{where}[{index}]") for index, item in enumerate(node.items(what))]
    if isinstance(shape, dict):
        known = ((key, each, shape.get(key, shape.get(str))) for key, each in node.entries(what).items())
        return {key: _typed(each, inner, f"{where}.{key}") for key, each, inner in known if inner}
    if shape is str:
        return node.text(what)
    if not isinstance(value := node.as_json(), bool):
        raise node.error(f"{what} must be true or false, without quotes.", "Correct the kubeconfig.")
    return value


def _entries(document: Json, kind: str, path: str) -> dict[str, Json]:
    # Not the real path: relative names count from a symlink's folder, not from its target's.
    folder = os.path.dirname(os.path.abspath(path))
    entries: dict[str, Json] = {}
    for named in document.get(f"{kind}s") or []:
        name = named.get("name") or ""
        if name in entries:
            raise BadConfig(f"{path} defines the {kind} {name!r} twice.")
        entries[name] = entry = {key: value for key, value in (named.get(kind) or {}).items() if value}
        for key in _PATH_FIELDS:
            if isinstance(entry.get(key), str):
                entry[key] = os.path.normpath(os.path.join(folder, entry[key]))
        if kind == "user" and os.sep in (entry.get("exec", {}).get("command") or ""):
            entry["exec"] = entry["exec"] | {"command": os.path.join(folder, entry["exec"]["command"])}
    return entries
