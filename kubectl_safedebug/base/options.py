"""Everything a caller can ask for. Each field is the long option of the same name; times are seconds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kubectl_safedebug.base.pod import Json

if TYPE_CHECKING:
    from kubernetes.client import ApiClient

DEFAULT_IMAGE = "busybox:1.37.0"


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """Which cluster, and as whom. Whatever is left out comes from the kubeconfig, as with kubectl."""

    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None
    cluster: str | None = None
    user: str | None = None
    server: str | None = None
    token: str | None = field(default=None, repr=False)
    as_user: str | None = None
    as_groups: Sequence[str] = ()
    as_uid: str | None = None
    certificate_authority: str | None = None
    client_certificate: str | None = None
    client_key: str | None = None
    insecure_skip_tls_verify: bool | None = None
    tls_server_name: str | None = None
    api_client: "ApiClient | None" = field(default=None, repr=False)
    """No option: reach the cluster as this client does, and read no kubeconfig."""
    request_timeout: float = 30
    """For one request, never for a watch or a stream. With 0, only the surrounding deadline counts."""
    chunk_size: int = 500


@dataclass(frozen=True)
class Sidecar:
    """A container that is started, and ready, before the debug container. `command` and `ready` are shell lines."""

    name: str
    image: str
    command: str | None = None
    ready: str | None = None
    target: bool = False
    direct: bool = False


@dataclass(frozen=True, kw_only=True)
class Options:
    """What to add to a pod, and under which limits."""

    image: str | None = None
    default_image: str | None = None
    """For a new container, when `image` is not given. A copy's own container keeps its image."""
    image_pull_policy: str | None = None
    container: str | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    custom: Json | None = field(default=None, repr=False)
    sidecars: Sequence[Sidecar] = ()

    command: Sequence[str] = ()
    stdin: bool = False
    tty: bool = False
    direct: bool = False
    arguments_only: bool = False
    attach: bool = True

    target: str | None = None
    no_target: bool = False
    target_env: bool = False
    target_mounts: bool = False
    mounts: Sequence[str] = ()
    profile: str = "auto"
    run_as: str | None = None

    max_memory: str | float = "auto"
    max_disk: str | float = "auto"
    max_cpu: str | float = "auto"

    timeout: float = 120
    command_timeout: float | None = None
    lease: float = 120
    ttl: float = 4 * 3600
    keep: bool = False

    verify_host: str = "auto"
    host_context: str | None = None
    host_kubeconfig: str | None = None
    host_namespace: str | None = None
    force: bool = False

    collect: Sequence[str] = ()
    collect_to: str | None = None
    checksums: bool = True
    """No option: the command line turns it off when there is no report to hold them."""
    push: Sequence[str] = ()
    watch: bool = False

    copy_to: str | None = None
    replace: bool = False
    set_image: Mapping[str, str] = field(default_factory=dict)
    same_node: bool = False
    share_processes: bool | None = None
    keep_labels: bool = False
    keep_annotations: bool = False
    keep_liveness: bool = False
    keep_readiness: bool = False
    keep_startup: bool = False
    keep_init_containers: bool = True
