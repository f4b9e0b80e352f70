"""The keywords of `debug()` and `resume()`, typed for editors and checkers, and turned into our own values."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypedDict

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.options import Cluster, Options, Sidecar
from kubectl_safedebug.base.pod import Json
from kubectl_safedebug.base.text import suggestion

if TYPE_CHECKING:
    from kubernetes.client import ApiClient

_LISTS = ("sidecars", "mounts", "collect", "push", "as_groups")


class ResumeSettings(TypedDict, total=False):
    kubeconfig: str | None
    context: str | None
    namespace: str | None
    cluster: str | None
    user: str | None
    server: str | None
    token: str | None
    as_user: str | None
    as_groups: Sequence[str]
    as_uid: str | None
    certificate_authority: str | None
    client_certificate: str | None
    client_key: str | None
    insecure_skip_tls_verify: bool | None
    tls_server_name: str | None
    api_client: "ApiClient | None"
    request_timeout: float
    chunk_size: int

    timeout: float
    command_timeout: float | None
    keep: bool
    collect: Sequence[str]
    collect_to: str | None
    push: Sequence[str]
    watch: bool


class Settings(ResumeSettings, total=False):
    image: str | None
    image_pull_policy: str | None
    container: str | None
    env: Mapping[str, str]
    custom: Json | None
    sidecars: Sequence[Sidecar]
    target_container: str | None
    no_target: bool
    target_env: bool
    target_mounts: bool
    mounts: Sequence[str]
    profile: str
    run_as: str | None
    max_memory: str | float
    max_disk: str | float
    max_cpu: str | float
    lease: float
    ttl: float

    verify_host: str
    host_context: str | None
    host_kubeconfig: str | None
    host_namespace: str | None
    force: bool

    copy_to: str | None
    replace: bool
    set_image: Mapping[str, str]
    same_node: bool
    share_processes: bool | None
    keep_labels: bool
    keep_annotations: bool
    keep_liveness: bool
    keep_readiness: bool
    keep_startup: bool
    keep_init_containers: bool


def split(settings: Mapping[str, Any], kind: type) -> tuple[Cluster, Options]:
    """`kind` is one of the two classes above."""
    for name, value in settings.items():
        if name not in kind.__annotations__:
            fix = f"{suggestion(name, kind.__annotations__)}Settings are the long options, with _ for -."
            raise UsageError(f"There is no setting {name!r} here.", fix)
        if name in _LISTS and isinstance(value, str):
            raise UsageError(f"{name} takes a list, not one string.", "Put it in brackets.")
    # The first argument is the target already.
    given = {"target" if name == "target_container" else name: value for name, value in settings.items()}
    for_cluster = {field.name: given.pop(field.name) for field in fields(Cluster) if field.name in given}
    return Cluster(**for_cluster), Options(**given)
