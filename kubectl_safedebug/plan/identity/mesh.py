"""A service mesh's proxy. The pod's traffic rules exempt its uid, so whatever runs as that uid bypasses the mesh."""

from kubectl_safedebug.model.pod import Json, Pod
from kubectl_safedebug.plan.identity.user import effective_context, started_as

_USUAL_UIDS = {
    "istio-proxy": 1337,
    "linkerd-proxy": 2102,
    "consul-dataplane": 5995,
    "envoy-sidecar": 5995,
    "kuma-sidecar": 5678,
}
_PROXY_UID = 1337
"""Istio's, and App Mesh's, whose container is just called `envoy`."""


def proxies(pod: Pod) -> dict[str, int]:
    """The uid of each, by name. A pod that has nothing else is a gateway, and its proxy is the application."""
    found = {}
    for name in (str(each["name"]) for each in pod.own_containers):
        uid = started_as(pod, name).uid
        if name in _USUAL_UIDS or (uid == _PROXY_UID and ("envoy" in name or "proxy" in name)):
            found[name] = _USUAL_UIDS[name] if uid is None else uid
    return found if any(each["name"] not in found for each in pod.containers) else {}


def bypass_warning(pod: Pod, spec: Json) -> str | None:
    uid = effective_context(pod, spec.get("securityContext") or {}).get("runAsUser")
    for name, theirs in proxies(pod).items():
        if uid and uid == theirs:
            return (
                f"{spec['name']} runs as uid {uid}, like the mesh's proxy {name}, so its traffic bypasses the mesh. "
                "To see the network as the application does, give --run-as another uid."
            )
    return None
