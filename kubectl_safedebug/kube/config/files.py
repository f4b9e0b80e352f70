"""Files that configuration names. One may be a pipe, as from `<(...)`, which yields its content only once."""

import os
import stat
import sys
import threading

from kubectl_safedebug.kube.errors import BadConfig

_LARGEST = 64 << 20
_drained: dict[tuple[int, int], bytes] = {}
_draining = threading.Lock()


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
    """A regular file is read afresh each time, since tokens and certificates are replaced on disk."""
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
