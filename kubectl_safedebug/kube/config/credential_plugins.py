"""The programs that hand out credentials: an `exec` plugin if the kuberc allows it, or kubectl for `oidc`."""

import base64
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import DeadlineExceeded, SafedebugError, UsageError
from kubectl_safedebug.base.text import printable
from kubectl_safedebug.base.yaml_loader import decode, parse
from kubectl_safedebug.kube.config.kubeconfig import find_program, kubectl_folder, load, read_file, users_environment
from kubectl_safedebug.kube.config.resolve import Access, material
from kubectl_safedebug.kube.errors import BadConfig, CredentialsFailed
from kubectl_safedebug.model.pod import Json
from kubectl_safedebug.model.request import Cluster

_STABLE, _BETA = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
_LONGEST_LOGIN = 300
_SHORTEST_RENEWAL = 120
_LOG_IN = "Log in again; `kubectl get --raw /version` runs the same plugin."
# This is kubectl's own margin. With a wider one we would ask for a renewal that it thinks needless.
_OIDC_MARGIN = 10
_KUBERC_VERSION = "kubectl.config.k8s.io/v1beta1"
_KUBERC_FIX = "Correct it, or set KUBERC=off."


@dataclass(frozen=True, repr=False)
class Issued:
    token: str = ""
    certificate: bytes = b""
    key: bytes = b""
    expires: float = math.inf
    """The expiry is on the wall clock, which unlike the monotonic one runs on while a laptop sleeps."""


def check_plugin(plugin: Json) -> None:
    if not plugin.get("command"):
        raise BadConfig("The kubeconfig's credential plugin has no command.")
    if plugin.get("apiVersion") not in (_STABLE, _BETA):
        raise BadConfig(f"The credential plugin's apiVersion must be {_STABLE} or {_BETA}.")
    if _mode(plugin) not in ("Never", "IfAvailable", "Always"):
        raise BadConfig("The credential plugin's interactiveMode must be Never, IfAvailable or Always.")
    if not all(entry.get("name") for entry in plugin.get("env") or []):
        raise BadConfig("A variable of the credential plugin has no name.")


def _mode(plugin: Json) -> str | None:
    return plugin.get("interactiveMode") or ("IfAvailable" if plugin["apiVersion"] == _BETA else None)


def run_plugin(access: Access, deadline: Deadline, *, interactive: bool, renewing: bool) -> Issued:
    plugin = access.user["exec"]
    name, mode = plugin["command"], _mode(plugin)
    check_plugin_policy(name)
    terminal = interactive and os.isatty(0)
    if mode == "Always" and not terminal:
        raise _failure(name, "needs a terminal, and there is none", "Run this on a terminal.")
    if renewing and interactive:
        # Somebody may have to log in again, which one attempt at a request does not leave the time for.
        deadline = Deadline.after(max(deadline.remaining(), _SHORTEST_RENEWAL), deadline.cancellation)
    # By the time of a renewal the keyboard may belong to the remote shell.
    asks = mode == "Always" or (mode == "IfAvailable" and terminal and not renewing)
    spec: Json = {"interactive": asks} | (
        {"cluster": _cluster_info(access)} if plugin.get("provideClusterInfo") else {}
    )
    variables = {entry["name"]: entry.get("value") or "" for entry in plugin.get("env") or []}
    request = {"kind": "ExecCredential", "apiVersion": plugin["apiVersion"], "spec": spec}
    variables["KUBERNETES_EXEC_INFO"] = json.dumps(request, default=str)
    command = [name, *(plugin.get("args") or [])]
    hint = printable(plugin.get("installHint") or "")
    code, output = run_program(command, variables, deadline, stdin=asks, stderr=interactive, install_hint=hint)
    if code:
        raise _failure(name, f"failed with exit code {code}")
    return _parse(output, plugin)


def _cluster_info(access: Access) -> Json:
    copied = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
    info = {key: access.cluster[key] for key in copied if key in access.cluster}
    if authority := material(access.cluster, "certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    extensions = {entry.get("name"): entry.get("extension") for entry in access.cluster.get("extensions", [])}
    return info | {"config": extensions.get("client.authentication.k8s.io/exec")}


def _parse(output: bytes, plugin: Json) -> Issued:
    """The output is never shown: even a broken one may hold a secret."""
    name = plugin["command"]
    try:
        answer = next(parse(decode(output, name), name, strict=False)).as_json()
        version, status = answer["apiVersion"], answer["status"]
        token, certificate, key = (
            (status.get(field) or "").encode() for field in ("token", "clientCertificateData", "clientKeyData")
        )
        expiry = status.get("expirationTimestamp")
        expires = datetime.fromisoformat(str(expiry)).timestamp() if expiry else math.inf
    except (UsageError, StopIteration, ValueError, LookupError, TypeError, AttributeError):
        raise _failure(name, "did not print an ExecCredential") from None
    if version != plugin["apiVersion"]:
        raise _failure(name, f"does not speak {plugin['apiVersion']}", "Update the plugin, or the kubeconfig.")
    if bool(certificate) != bool(key) or not (token or certificate):
        raise _failure(name, "returned neither a token nor a certificate with its key")
    return Issued(token.decode(), certificate, key, expires)


def run_program(
    command: Sequence[str],
    variables: Mapping[str, str],
    deadline: Deadline,
    *,
    stdin: bool,
    stderr: bool,
    install_hint: str = "",
) -> tuple[int, bytes]:
    """Returns the exit code and output. `stdin` and `stderr` say whether it shares ours."""
    deadline = deadline.within(_LONGEST_LOGIN)
    try:
        process = subprocess.Popen(
            [find_program(command[0]), *command[1:]] if sys.platform == "win32" else command,
            env=users_environment() | dict(variables),
            stdin=None if stdin else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if stderr else subprocess.DEVNULL,
        )
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise _failure(command[0], f"cannot be run: {reason}", install_hint or "Install it, or correct PATH.") from None
    with process, deadline.cancellation.waking(process.kill):
        try:
            while not deadline.expired:
                deadline.raise_if_cancelled()
                try:
                    output, _ = process.communicate(timeout=deadline.remaining(0.1))
                except subprocess.TimeoutExpired:
                    continue
                deadline.raise_if_cancelled()
                return process.returncode, output
        finally:
            process.kill()
    raise DeadlineExceeded(f"The credential plugin {command[0]} did not finish in time.", _LOG_IN, "credentials")


def _failure(name: str, what: str, fix: str = _LOG_IN) -> SafedebugError:
    return CredentialsFailed(f"The credential plugin {printable(name)} {what}.", fix)


def oidc_token(access: Access, flags: Cluster, deadline: Deadline, *, interactive: bool) -> Issued:
    """kubectl does the renewing, since we never write a secret.

    A provider may void a refresh token once it is used, so its user has to save the next one, under kubectl's lock.
    """
    issued = _stored_oidc_token(access.user)
    if issued.expires <= time.time():
        chosen = {
            "kubeconfig": flags.kubeconfig,
            "context": access.context,
            "user": access.user_name,
            "cluster": flags.cluster,
            "server": flags.server,
        }
        command = ["kubectl", *(f"--{name}={value}" for name, value in chosen.items() if value)]
        run_program([*command, "get", "--raw=/version"], {}, deadline, stdin=False, stderr=interactive)
        issued = _stored_oidc_token(load(flags.kubeconfig).users.get(access.user_name, {}))
    if issued.expires + _OIDC_MARGIN <= time.time():
        message = "The OIDC token in the kubeconfig has expired, and kubectl could not renew it."
        raise CredentialsFailed(message, "Log in again. The kubeconfig must be a writable file.")
    return issued


def _stored_oidc_token(user: Json) -> Issued:
    token = (user.get("auth-provider", {}).get("config") or {}).get("id-token") or ""
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return Issued(token, expires=float(claims["exp"]) - _OIDC_MARGIN)
    except (ValueError, LookupError, TypeError):
        return Issued(expires=-_OIDC_MARGIN)


def check_plugin_policy(command: str) -> None:
    """Raises unless `command` may run. Where kubectl would warn of a broken file and go on, nothing runs."""
    named = os.environ.get("KUBERC")
    path = named or os.path.join(kubectl_folder(), "kuberc")
    if named == "off" or os.environ.get("KUBECTL_KUBERC", "").lower() == "false" or not (named or os.path.exists(path)):
        return
    preferences = _preferences(path)
    policy, entries = preferences.get("credentialPluginPolicy"), preferences.get("credentialPluginAllowlist")
    if policy not in (None, "", "AllowAll", "DenyAll", "Allowlist"):
        raise BadConfig(f"In {path}, credentialPluginPolicy must be AllowAll, DenyAll or Allowlist.", _KUBERC_FIX)
    if (policy == "Allowlist") != (entries is not None):
        raise BadConfig(f"In {path}, the policy Allowlist and credentialPluginAllowlist only go together.", _KUBERC_FIX)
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
    try:
        documents = [node.as_json() for node in parse(decode(content, path), path, strict=False)]
    except UsageError as error:
        raise BadConfig(f"{error.message} So the credential plugin policy is unknown.", _KUBERC_FIX) from None
    mappings = [each for each in documents if isinstance(each, dict)]
    for each in mappings:
        if (each.get("apiVersion"), each.get("kind")) == (_KUBERC_VERSION, "Preference"):
            return each
    if any(each.get("credentialPluginPolicy") for each in mappings):
        raise BadConfig(
            f"In {path}, the policy needs `apiVersion: {_KUBERC_VERSION}` and `kind: Preference`.", _KUBERC_FIX
        )
    return {}


def _allowed(entries: Any, path: str) -> set[str]:
    """`name` is the older word for `command`."""
    listed = entries if isinstance(entries, list) and entries else [None]
    commands = [entry.get("command") or entry.get("name") if isinstance(entry, dict) else None for entry in listed]
    if not all(isinstance(each, str) for each in commands):
        raise BadConfig(
            f"In {path}, credentialPluginAllowlist must list entries that each have a command.", _KUBERC_FIX
        )
    return {_resolved(str(each)) for each in commands}


def _resolved(command: str) -> str:
    return os.path.normpath(find_program(command))
