"""The API's keywords, as `python -m schema.generate` writes them from model/request.py."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict

from kubectl_safedebug.model.request import Sidecar


class _Common(TypedDict, total=False):
    timeout: float
    contexts: Sequence[str]
    kubeconfig: PathLike[str] | str | None
    context: str | None
    namespace: str | None
    cluster: str | None
    user: str | None
    server: str | None
    token: str | None
    as_user: str | None
    as_groups: Sequence[str]
    as_uid: str | None
    as_user_extra: Sequence[str]
    certificate_authority: PathLike[str] | str | None
    client_certificate: PathLike[str] | str | None
    client_key: PathLike[str] | str | None
    insecure_skip_tls_verify: bool | None
    tls_server_name: str | None
    request_timeout: float
    transport: str
    chunk_size: int
    api_client: Any


class StopSettings(_Common, total=False):
    all_sessions: bool


class ListSettings(_Common, total=False):
    selector: str | None
    all_namespaces: bool


class RepairSettings(_Common, total=False):
    force: bool
    verify_host: str
    host_context: str | None
    host_kubeconfig: PathLike[str] | str | None
    host_namespace: str | None


class ResumeSettings(_Common, total=False):
    in_target: bool
    command_timeout: float | None
    keep: bool
    collect: Sequence[str]
    collect_to: PathLike[str] | str | None
    checksums: bool
    evidence: bool
    reason: str | None
    push: Sequence[str]
    watch: bool
    script: Any
    recipe: str | Sequence[str]
    params: Mapping[str, str | int]


class Settings(ResumeSettings, total=False):
    image: str | None
    default_image: str | None
    image_mirror: Sequence[str]
    image_pull_policy: str | None
    container: str | None
    env: Mapping[str, str]
    custom: dict[str, Any] | None
    sidecars: Sequence[Sidecar]
    target_container: str | None
    no_target: bool
    target_env: bool
    target_mounts: bool
    mounts: Sequence[str]
    profile: str
    run_as: str | None
    capabilities: Sequence[str]
    max_memory: str | float
    max_disk: str | float
    max_cpu: str | float
    lease: float
    ttl: float
    force: bool
    verify_host: str
    host_context: str | None
    host_kubeconfig: PathLike[str] | str | None
    host_namespace: str | None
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


class RecipeSettings(RepairSettings, total=False):
    image: str | None
    default_image: str | None
    image_mirror: Sequence[str]
    image_pull_policy: str | None
    container: str | None
    env: Mapping[str, str]
    custom: dict[str, Any] | None
    sidecars: Sequence[Sidecar]
    target_container: str | None
    no_target: bool
    in_target: bool
    target_env: bool
    target_mounts: bool
    mounts: Sequence[str]
    profile: str
    run_as: str | None
    capabilities: Sequence[str]
    max_memory: str | float
    max_disk: str | float
    max_cpu: str | float
    command_timeout: float | None
    lease: float
    ttl: float
    keep: bool
    collect: Sequence[str]
    collect_to: PathLike[str] | str | None
    checksums: bool
    evidence: bool
    reason: str | None
    push: Sequence[str]
    watch: bool
    fail_on_findings: bool
    when: str | Sequence[str]
    when_timeout: float
    times: int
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


class CheckSettings(RecipeSettings, total=False):
    command: Sequence[str]
    stdin: bool
    tty: bool
    direct: bool
    script: Any
    recipe: str | Sequence[str]
    params: Mapping[str, str | int]
    attach: bool
    arguments_only: bool


class EachSettings(CheckSettings, total=False):
    selector: str | None
    all: bool
    dry_run: bool
    resume: bool
    session: str | None
