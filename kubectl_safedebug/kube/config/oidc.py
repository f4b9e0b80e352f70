"""The kubeconfig's built-in `oidc` provider.

kubectl does the renewing. A provider may void a refresh token once it is used, so whoever uses it has to save the
next one in the kubeconfig, under kubectl's lock. We never write a secret.
"""

import base64
import json
import time

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.kube.config.credential_plugins import Issued, run_program
from kubectl_safedebug.kube.config.kubeconfig import load
from kubectl_safedebug.kube.config.resolve import Access
from kubectl_safedebug.kube.errors import CredentialsFailed
from kubectl_safedebug.model.pod import Json
from kubectl_safedebug.model.request import Cluster

# kubectl's own margin. With a wider one we would ask for a renewal that it thinks needless.
_MARGIN = 10


def oidc_token(access: Access, flags: Cluster, deadline: Deadline, *, interactive: bool) -> Issued:
    issued = _stored(access.user)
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
        issued = _stored(load(flags.kubeconfig).users.get(access.user_name, {}))
    if issued.expires + _MARGIN <= time.time():
        message = "The OIDC token in the kubeconfig has expired, and kubectl could not renew it."
        raise CredentialsFailed(message, "Log in again. The kubeconfig must be a writable file.")
    return issued


def _stored(user: Json) -> Issued:
    token = (user.get("auth-provider", {}).get("config") or {}).get("id-token") or ""
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return Issued(token, expires=float(claims["exp"]) - _MARGIN)
    except (ValueError, LookupError, TypeError):
        return Issued(expires=-_MARGIN)
