"""kubectl's preferences, as far as they protect the user: which credential plugins a kubeconfig may run."""

import os
from typing import Any

from kubectl_safedebug.base.text import printable
from kubectl_safedebug.kube.config.files import kubectl_folder, read_file
from kubectl_safedebug.kube.config.programs import find_program
from kubectl_safedebug.kube.errors import BadConfig, CredentialsFailed
from kubectl_safedebug.model.pod import Json

_FIX = "Correct it, or set KUBERC=off."


def check_plugin_policy(command: str) -> None:
    """Raises unless `command` may run. Where kubectl would warn of a broken file and go on, nothing runs."""
    named = os.environ.get("KUBERC")
    path = named or os.path.join(kubectl_folder(), "kuberc")
    if named == "off" or os.environ.get("KUBECTL_KUBERC", "").lower() == "false" or not (named or os.path.exists(path)):
        return
    preferences = _preferences(path)
    policy, entries = preferences.get("credentialPluginPolicy"), preferences.get("credentialPluginAllowlist")
    if policy not in (None, "", "AllowAll", "DenyAll", "Allowlist"):
        raise BadConfig(f"In {path}, credentialPluginPolicy must be AllowAll, DenyAll or Allowlist.", _FIX)
    if (policy == "Allowlist") != (entries is not None):
        raise BadConfig(f"In {path}, the policy Allowlist and credentialPluginAllowlist only go together.", _FIX)
    if policy == "DenyAll" or (policy == "Allowlist" and _resolved(command) not in _allowed(entries, path)):
        message = f"The credential plugin {printable(command)} is not allowed by credentialPluginPolicy in {path}."
        raise CredentialsFailed(
            message, "If you trust it, list it in credentialPluginAllowlist, with the policy Allowlist."
        )


def _preferences(path: str) -> Json:
    """The first document of the one version that has a policy."""
    content = read_file(path, "the kuberc")
    if b"credentialPlugin" not in content.replace(b"\0", b""):
        return {}
    import yaml

    try:
        for document in yaml.safe_load_all(content):
            match document:
                case {"apiVersion": "kubectl.config.k8s.io/v1beta1", "kind": "Preference"}:
                    return dict(document)
    except (yaml.YAMLError, ValueError, RecursionError):
        raise BadConfig(f"{path} is not valid YAML, so its credential plugin policy is unknown.", _FIX) from None
    return {}


def _allowed(entries: Any, path: str) -> set[str]:
    """`name` is the older word for `command`."""
    listed = entries if isinstance(entries, list) and entries else [None]
    commands = [entry.get("command") or entry.get("name") if isinstance(entry, dict) else None for entry in listed]
    if not all(isinstance(each, str) for each in commands):
        raise BadConfig(f"In {path}, credentialPluginAllowlist must list entries that each have a command.", _FIX)
    return {_resolved(str(each)) for each in commands}


def _resolved(command: str) -> str:
    return os.path.normpath(find_program(command))
