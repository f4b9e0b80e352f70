"""The fields of a container in Kubernetes 1.34, and their types."""

from typing import TypeAlias

Shape: TypeAlias = "type | tuple[type, ...] | list[Shape] | dict[str, Shape]"
"""A type, several types, a list of one shape, or a mapping's fields."""

ANY_KEY = "*"


def _texts(*names: str) -> dict[str, Shape]:
    return dict.fromkeys(names, str)


def _numbers(*names: str) -> dict[str, Shape]:
    return dict.fromkeys(names, int)


def _flags(*names: str) -> dict[str, Shape]:
    return dict.fromkeys(names, bool)


_PORT: Shape = (int, str)
_QUANTITIES: Shape = {ANY_KEY: (int, str)}
_KEY_REFERENCE = _texts("name", "key") | _flags("optional")
_REFERENCE = _texts("name") | _flags("optional")
_PROFILE = _texts("type", "localhostProfile")

_VALUE_SOURCE: Shape = {
    "fieldRef": _texts("apiVersion", "fieldPath"),
    "resourceFieldRef": _texts("containerName", "resource", "divisor"),
    "configMapKeyRef": _KEY_REFERENCE,
    "secretKeyRef": _KEY_REFERENCE,
    "fileKeyRef": _texts("volumeName", "path", "key") | _flags("optional"),
}
_PROBE: Shape = {
    "exec": {"command": [str]},
    "httpGet": {**_texts("path", "host", "scheme"), "port": _PORT, "httpHeaders": [_texts("name", "value")]},
    "tcpSocket": {"host": str, "port": _PORT},
    "grpc": {"port": int, "service": str},
    **_numbers("initialDelaySeconds", "timeoutSeconds", "periodSeconds", "terminationGracePeriodSeconds"),
    **_numbers("successThreshold", "failureThreshold"),
}
_SECURITY: Shape = {
    "capabilities": {"add": [str], "drop": [str]},
    **_flags("privileged", "runAsNonRoot", "readOnlyRootFilesystem", "allowPrivilegeEscalation"),
    **_numbers("runAsUser", "runAsGroup"),
    "procMount": str,
    "seccompProfile": _PROFILE,
    "appArmorProfile": _PROFILE,
    "seLinuxOptions": _texts("user", "role", "type", "level"),
    "windowsOptions": _texts("gmsaCredentialSpecName", "gmsaCredentialSpec", "runAsUserName") | _flags("hostProcess"),
}

CONTAINER: dict[str, Shape] = {
    **_texts("name", "image", "imagePullPolicy", "workingDir", "restartPolicy"),
    **_texts("terminationMessagePath", "terminationMessagePolicy"),
    **_flags("stdin", "stdinOnce", "tty"),
    "command": [str],
    "args": [str],
    "env": [{**_texts("name", "value"), "valueFrom": _VALUE_SOURCE}],
    "envFrom": [{"prefix": str, "configMapRef": _REFERENCE, "secretRef": _REFERENCE}],
    "ports": [_texts("name", "protocol", "hostIP") | _numbers("containerPort", "hostPort")],
    "resources": {"limits": _QUANTITIES, "requests": _QUANTITIES, "claims": [_texts("name", "request")]},
    "resizePolicy": [_texts("resourceName", "restartPolicy")],
    "restartPolicyRules": [{"action": str, "exitCodes": {"operator": str, "values": [int]}}],
    "volumeMounts": [
        _texts("name", "mountPath", "subPath", "subPathExpr", "mountPropagation", "recursiveReadOnly")
        | _flags("readOnly")
    ],
    "volumeDevices": [_texts("name", "devicePath")],
    "livenessProbe": _PROBE,
    "readinessProbe": _PROBE,
    "startupProbe": _PROBE,
    "lifecycle": {ANY_KEY: object},
    "securityContext": _SECURITY,
}
