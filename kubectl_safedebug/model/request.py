"""All that a caller can ask for. This is the one place where an option is declared. Times are seconds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from kubectl_safedebug.model.option import Group, Option, as_text, instance_of, list_of, one_or_more

if TYPE_CHECKING:
    from kubectl_safedebug.model.needs import Step
    from kubectl_safedebug.model.references import Reference

DEFAULT_IMAGE = "busybox:1.37.0"
PROFILES = ("auto", "general", "baseline", "restricted", "netadmin", "sysadmin", "legacy")
TRANSPORTS = ("auto", "websocket", "kubectl")

SUBCOMMANDS = ("debug", "list", "resume", "stop", "doctor", "repair", "completion")
_ON_A_CLUSTER = SUBCOMMANDS[:-1]
_SHAPING, _WORKING = ("debug", "doctor"), ("debug", "resume")

GROUPS = (
    CONTAINER := Group("Debug container", _SHAPING),
    TARGET := Group("Target", _SHAPING),
    PRIVILEGE := Group("Privilege", _SHAPING),
    BUDGET := Group("Budget", _SHAPING),
    SIDECARS := Group("Sidecars", _SHAPING),
    TIME := Group("Time"),
    FILES := Group("Files", _WORKING),
    MANY := Group("Many pods"),
    COPY := Group("A copy of the pod"),
    SCRIPTING := Group("Scripting", _WORKING),
    WAITING := Group("Waiting for the trouble"),
    CONSENT := Group("Consent", personal=True),
    VIRTUAL := Group("Virtual cluster", (*_SHAPING, "repair"), personal=True),
    KUBECTL := Group("As in kubectl debug"),
    CLUSTER := Group("Cluster", _ON_A_CLUSTER, personal=True),
    OTHER := Group("Other"),
)

Text = str | None
Texts = Sequence[str]
Pairs = Mapping[str, str]
Quantity = str | float
_NONE: Pairs = MappingProxyType({})
_quantity = instance_of(str | int | float, "a quantity such as '64Mi'")


@dataclass(frozen=True)
class Sidecar:
    """A container that is started, and ready, before the debug container. `command` and `ready` are shell lines."""

    name: str
    image: str
    command: str | None = None
    ready: str | None = None
    target: bool = False
    direct: bool = False


def _sidecar(value: object) -> Sidecar:
    sidecar: Sidecar = instance_of(Sidecar, "a Sidecar")(value)
    for text in (sidecar.name, sidecar.image, sidecar.command or "", sidecar.ready or ""):
        instance_of(str, "a Sidecar whose name, image, command and ready are strings")(text)
    return sidecar


def as_params(value: object) -> dict[str, str]:
    pairs = instance_of(Mapping, "a mapping")(value).items()
    check = instance_of(str | int | float, "a mapping of names to strings or numbers")
    return {as_text(name): str(check(each)) for name, each in pairs}


class Cluster(NamedTuple):
    """Which cluster, and as whom. Whatever is left out comes from the kubeconfig, as with kubectl."""

    kubeconfig: Annotated[Text, CLUSTER("text", "FILE", "Kubeconfig to use")] = None
    context: Annotated[Text, CLUSTER("object", convert=as_text)] = None
    namespace: Annotated[
        Text, CLUSTER("text", "NAME", "Namespace of the target", short="n", completes="namespaces", common=True)
    ] = None
    cluster: Annotated[Text, CLUSTER("text", "NAME", "Kubeconfig cluster to use")] = None
    user: Annotated[Text, CLUSTER("text", "NAME", "Kubeconfig user to use")] = None
    server: Annotated[Text, CLUSTER("text", "URL", "Address of the API server", short="s")] = None
    token: Annotated[Text, CLUSTER("text", "TOKEN", "Bearer token")] = None
    as_user: Annotated[Text, CLUSTER("text", "USER", "User to impersonate", name="as")] = None
    as_groups: Annotated[Texts, CLUSTER("list", "GROUP", "Group to impersonate", name="as-group")] = ()
    as_uid: Annotated[Text, CLUSTER("text", "UID", "UID to impersonate")] = None
    as_user_extra: Annotated[Texts, CLUSTER("list", "K=V", "Extra field to impersonate")] = ()
    certificate_authority: Annotated[Text, CLUSTER("text", "FILE", "CA certificates to trust")] = None
    client_certificate: Annotated[Text, CLUSTER("text", "FILE", "Client certificate")] = None
    client_key: Annotated[Text, CLUSTER("text", "FILE", "Its private key")] = None
    insecure_skip_tls_verify: Annotated[bool | None, CLUSTER.flag("Do not check the server's certificate")] = None
    tls_server_name: Annotated[Text, CLUSTER("text", "NAME", "Name to expect in that certificate")] = None
    request_timeout: Annotated[float, CLUSTER("duration", "TIME", "For one request, never a watch or stream (30s)")] = (
        30
    )
    transport: Annotated[
        str,
        CLUSTER("text", "NAME", "For streams: auto (default), websocket, or kubectl for SPDY", choices=TRANSPORTS),
    ] = "auto"
    chunk_size: Annotated[int, CLUSTER("number", "N", "Items in one page of a list (500)")] = 500
    api_client: Annotated[Any, CLUSTER("object")] = None

    def __repr__(self) -> str:
        """The token must stay out of tracebacks and logs."""
        return f"Cluster(context={self.context!r}, namespace={self.namespace!r})"


class Request(NamedTuple):
    """Which pods, what to add to each, and under which limits."""

    targets: "tuple[Reference, ...]" = ()
    cluster: Cluster = Cluster()
    user_name: Text = None
    """Who gives the `reason`. It is asked of the cluster, never of the caller."""

    image: Annotated[
        Text, CONTAINER("text", "IMAGE", "Image with a shell (default: a pinned busybox)", common=True)
    ] = None
    default_image: Annotated[Text, CONTAINER("object", convert=as_text)] = None
    """For a new container, when `image` is not given. A copy's own container keeps its image."""
    image_mirror: Annotated[
        Texts, CONTAINER("list", "[FROM=]TO", "Pull our default images, or those under FROM, from TO")
    ] = ()
    image_pull_policy: Annotated[
        Text, CONTAINER("text", "POLICY", "Always, IfNotPresent or Never", choices=("Always", "IfNotPresent", "Never"))
    ] = None
    container: Annotated[Text, CONTAINER("text", "NAME", "Exact name (default: debug-SESSION)", short="c")] = None
    env: Annotated[Pairs, CONTAINER("list", "K=V", "Set a variable", pairs=True)] = _NONE
    command: Annotated[Texts, CONTAINER("object", commands=(*_SHAPING, "resume"), convert=list_of(as_text))] = ()
    stdin: Annotated[
        bool, CONTAINER.flag("Pass standard input on", short="i", commands=(*_SHAPING, "resume"), common=True)
    ] = False
    tty: Annotated[bool, CONTAINER.flag("Give the command a terminal", short="t", commands=(*_SHAPING, "resume"))] = (
        False
    )
    direct: Annotated[bool, CONTAINER.flag("For images with no shell: no lease, no TTL, no stop")] = False
    custom: Annotated[dict[str, Any] | None, CONTAINER("object")] = None
    sidecars: Annotated[Sequence[Sidecar], SIDECARS("object", convert=list_of(_sidecar))] = ()

    target_container: Annotated[
        Text,
        TARGET(
            "text",
            "CONTAINER",
            "Whose processes to see (default: as kubectl exec)",
            name="target",
            completes="containers",
            common=True,
        ),
    ] = None
    no_target: Annotated[bool, TARGET.flag("See no other container's processes")] = False
    in_target: Annotated[
        bool,
        TARGET.flag("Run in the target's own file system, as its user", commands=(*_SHAPING, "resume"), common=True),
    ] = False
    target_env: Annotated[bool, TARGET.flag("Copy the target's variables, as references")] = False
    target_mounts: Annotated[bool, TARGET.flag("Mount the target's volumes, read-only")] = False
    mounts: Annotated[Texts, TARGET("list", "VOLUME:PATH[:rw]", "Mount one of the pod's volumes", name="mount")] = ()

    profile: Annotated[
        str, PRIVILEGE("text", "NAME", f"auto (default), {', '.join(PROFILES[1:])}", choices=PROFILES, common=True)
    ] = "auto"
    run_as: Annotated[Text, PRIVILEGE("text", "UID[:GID]", "Run as this numeric user, or as `target`")] = None
    capabilities: Annotated[
        Texts, PRIVILEGE("list", "NAME", "Run as root with only this, such as NET_RAW", name="capability")
    ] = ()

    max_memory: Annotated[
        Quantity,
        BUDGET("text", "SIZE", "For all that we run in the pod: 64Mi, none, or auto (default)", convert=_quantity),
    ] = "auto"
    max_disk: Annotated[
        Quantity,
        BUDGET("text", "SIZE", "For all that we store or log there: 1Gi, none, or auto (default)", convert=_quantity),
    ] = "auto"
    max_cpu: Annotated[
        Quantity, BUDGET("text", "CPUS", "Our work is slowed to this: 100m, none, or auto (default)", convert=_quantity)
    ] = "auto"

    timeout: Annotated[float, TIME("duration", "TIME", "Until everything runs (2m)", commands=_ON_A_CLUSTER)] = 120
    command_timeout: Annotated[
        float | None, TIME("duration", "TIME", "Until the command ends (none)", commands=_WORKING)
    ] = None
    lease: Annotated[float, TIME("duration", "TIME", "Containers end this long after we disconnect (2m)")] = 120
    ttl: Annotated[float, TIME("duration", "TIME", "Containers end by then, whatever happens (4h)")] = 4 * 3600
    keep: Annotated[
        bool, TIME.flag("Leave it running until --ttl, to resume later", commands=_WORKING, common=True)
    ] = False

    collect: Annotated[
        Texts, FILES("list", "[WHERE:]PATH", "Copy out at the end, from debug, target or a sidecar", common=True)
    ] = ()
    collect_to: Annotated[Text, FILES("text", "DIR", "Where to (default: a new private folder)")] = None
    checksums: Annotated[bool, FILES("object", convert=bool)] = True
    """The command line turns it off when there is no report to hold them."""
    evidence: Annotated[bool, FILES.flag("Also save the pod's manifest, events and logs, and every file's hash")] = (
        False
    )
    reason: Annotated[
        Text, FILES("text", "TEXT", "Why you debug it: kept in the pod with your name, for all to see")
    ] = None
    push: Annotated[Texts, FILES("list", "LOCAL:REMOTE", "Upload before the command starts")] = ()
    watch: Annotated[bool, FILES.flag("Push again whenever a local file changes")] = False

    selector: Annotated[
        Text,
        MANY("text", "SELECTOR", "Every pod with these labels", short="l", commands=("debug", "list"), common=True),
    ] = None
    all: Annotated[bool, MANY.flag("Every pod of the workload, not just one", common=True)] = False
    parallel: Annotated[int, MANY("number", "N", "Pods at a time (10)")] = 10
    contexts: Annotated[
        Texts,
        CLUSTER(
            "list",
            "NAME",
            "Context to use; repeat it for several clusters",
            name="context",
            completes="contexts",
            common=True,
        ),
    ] = ()

    script: Annotated[Any, SCRIPTING("object", convert=as_text)] = None
    """Its path as a keyword, and here the loaded script."""
    recipe: Annotated[
        Texts,
        SCRIPTING(
            "list",
            "NAME",
            "Run a script that ships with us, or one of yours",
            completes="recipes",
            common=True,
            convert=one_or_more,
        ),
    ] = ()
    params: Annotated[Mapping[str, str | int], SCRIPTING("object", convert=as_params)] = _NONE
    fail_on_findings: Annotated[bool, SCRIPTING.flag("Exit with 1 if there is a finding")] = False
    when: Annotated[
        Texts,
        WAITING(
            "list",
            "CONDITION",
            "First wait for 'memory>85%', 'cpu>80% for 10s', unready...",
            common=True,
            convert=one_or_more,
        ),
    ] = ()
    when_timeout: Annotated[float, WAITING("duration", "TIME", "How long to wait for that (1h)")] = 3600
    times: Annotated[int, WAITING("number", "N", "Go on waiting until the work has been done so often (1)")] = 1
    dry_run: Annotated[
        bool, SCRIPTING.flag("Check, print the plan, change nothing", commands=("debug",), common=True)
    ] = False
    force: Annotated[bool, CONSENT.flag("Accept possible harm to the application", commands=(*_SHAPING, "repair"))] = (
        False
    )

    verify_host: Annotated[
        str, VIRTUAL("text", "MODE", "auto (default), require or off", choices=("auto", "require", "off"))
    ] = "auto"
    host_context: Annotated[Text, VIRTUAL("text", "NAME", "Context of the host cluster", completes="contexts")] = None
    host_kubeconfig: Annotated[Text, VIRTUAL("text", "FILE", "Kubeconfig of the host cluster")] = None
    host_namespace: Annotated[Text, VIRTUAL("text", "NAME", "Namespace of the host pod")] = None

    attach: Annotated[bool, KUBECTL.flag("With =false: start the command and return")] = True
    arguments_only: Annotated[bool, KUBECTL.flag("Give what follows -- to the image's entrypoint")] = False
    copy_to: Annotated[Text, COPY("text", "NAME", "Debug a copy of the pod, deleted at the end", common=True)] = None
    replace: Annotated[bool, COPY.flag("Delete the original, and leave the copy", copy_only=True, personal=True)] = (
        False
    )
    set_image: Annotated[
        Pairs,
        COPY("list", "NAME=IMAGE", "Change images in the copy; * is every container", pairs=True, copy_only=True),
    ] = _NONE
    same_node: Annotated[bool, COPY.flag("Run the copy on the original's node", copy_only=True)] = False
    share_processes: Annotated[bool | None, COPY.flag("Share processes in the copy (true)", copy_only=True)] = None
    keep_labels: Annotated[bool, COPY.flag("Keep labels in the copy, which may bring traffic", copy_only=True)] = False
    keep_annotations: Annotated[bool, COPY.flag("Keep annotations in the copy", copy_only=True)] = False
    keep_liveness: Annotated[bool, COPY.flag("Keep liveness probes in the copy", copy_only=True)] = False
    keep_readiness: Annotated[bool, COPY.flag("Keep readiness probes in the copy", copy_only=True)] = False
    keep_startup: Annotated[bool, COPY.flag("Keep startup probes in the copy", copy_only=True)] = False
    keep_init_containers: Annotated[bool, COPY.flag("Run init containers in the copy (true)", copy_only=True)] = True

    resume: Annotated[bool, OTHER("object", commands=("resume",), convert=bool)] = False
    session: Annotated[
        Text,
        OTHER(
            "text",
            "ID",
            "Which debug session, if the pod has several",
            commands=("resume", "stop"),
            completes="sessions",
            common=True,
        ),
    ] = None
    all_sessions: Annotated[
        bool, OTHER.flag("Every debug session of ours in the target", commands=("stop",), common=True)
    ] = False
    all_namespaces: Annotated[
        bool, OTHER.flag("Look in every namespace", short="A", commands=("list",), common=True)
    ] = False

    def __repr__(self) -> str:
        """The values of variables must stay out of tracebacks and logs."""
        return f"Request({', '.join(map(str, self.targets))})"

    @property
    def steps(self) -> "tuple[Step, ...]":
        return tuple(self.script.steps) if self.script else ()

    @property
    def transport(self) -> str:
        return self.cluster.transport

    @property
    def clusters(self) -> list[Cluster]:
        return [self.cluster._replace(context=name) for name in dict.fromkeys(self.contexts)] or [self.cluster]

    @property
    def many(self) -> bool:
        several = len(self.targets) > 1 or len(self.clusters) > 1
        return self.selector is not None or self.all or several or self.follows_pods

    @property
    def follows_pods(self) -> bool:
        """Whether pods may come and go during a wait."""
        return bool(self.when) and (
            self.selector is not None or any(each.kind.singular != "pod" for each in self.targets)
        )

    @property
    def only_evidence(self) -> bool:
        """Whether the evidence is all that was asked for. That takes no container."""
        work = (self.command, self.steps, self.stdin, self.tty, self.collect, self.push, self.runs_direct)
        leaves = (self.keep, self.sidecars, self.copy_to, self.resume, self.dry_run)
        return self.evidence and not any((*work, *leaves))

    @property
    def runs_direct(self) -> bool:
        """Only the runtime knows an image's entrypoint, so whatever runs it cannot have a keeper."""
        return self.direct or self.arguments_only or not (self.attach or self.command)


class CommandLine:
    """Options that only the command line has. They name files to read, spell sidecars, or shape what is shown."""

    custom: Annotated[str, CONTAINER("text", "FILE", "Partial container spec, in YAML or JSON")]
    sidecar: Annotated[Texts, SIDECARS("list", "NAME=IMAGE", "Start this first, in the order given")]
    sidecar_command: Annotated[Texts, SIDECARS("list", "NAME=LINE", "Shell line that it runs")]
    sidecar_ready: Annotated[Texts, SIDECARS("list", "NAME=LINE", "Shell line that succeeds once it works")]
    sidecar_target: Annotated[Texts, SIDECARS("list", "NAME", "Let it see the target's processes")]
    sidecar_direct: Annotated[Texts, SIDECARS("list", "NAME", "As --direct, for this sidecar")]
    compare: Annotated[bool, MANY.flag("Print each distinct output once, the odd ones as a diff")]
    script: Annotated[str, SCRIPTING("text", "FILE", "Run the steps of a YAML or JSON script")]
    param: Annotated[
        Texts,
        SCRIPTING(
            "list", "NAME=VALUE", "A value for a recipe's or a script's parameter", completes="params", common=True
        ),
    ]
    list_recipes: Annotated[bool, SCRIPTING.flag("Show the recipes, or with --recipe that one's text", common=True)]
    report: Annotated[str, SCRIPTING("text", "FILE", "Write a JSON report; - is stdout", common=True)]
    record: Annotated[str, SCRIPTING("text", "FILE", "Record the output as asciicast v2")]
    output: Annotated[
        str,
        SCRIPTING(
            "text",
            "FORMAT",
            "json or yaml",
            short="o",
            choices=("json", "yaml"),
            commands=(*_SHAPING, "list"),
            common=True,
        ),
    ]
    preset: Annotated[
        str,
        SCRIPTING("text", "NAME", "Options from your config file", commands=(*_SHAPING, "resume"), completes="presets"),
    ]
    quiet: Annotated[bool, SCRIPTING.flag("Only warnings and errors", short="q", commands=_ON_A_CLUSTER)]
    yes: Annotated[
        bool,
        CONSENT.flag(
            "Answer ordinary questions with yes", short="y", commands=(*_WORKING, "stop", "repair"), common=True
        ),
    ]
    filename: Annotated[Texts, KUBECTL("list", "FILE", "Take the targets from a manifest", short="f")]
    v: Annotated[int, CLUSTER("number", "LEVEL", "Log requests, and show tracebacks", short="v")]
    help: Annotated[bool, OTHER.flag("Show examples and the common options", short="h", commands=SUBCOMMANDS)]
    help_all: Annotated[bool, OTHER.flag("Show every option", commands=SUBCOMMANDS, common=True)]
    version: Annotated[bool, OTHER.flag("Show the version", commands=SUBCOMMANDS)]


def _declared(holder: type) -> Iterator[Option]:
    for field, annotation in holder.__annotations__.items():
        for option in getattr(annotation, "__metadata__", ()):
            name = option.name or ("" if option.kind == "object" else field.replace("_", "-"))
            yield option._replace(name=name, field="" if holder is CommandLine else field)


KEYWORDS = {option.field: option for holder in (Request, Cluster) for option in _declared(holder)}
"""Of the API."""

FLAGS = {option.name: option for option in (*KEYWORDS.values(), *_declared(CommandLine)) if option.name}
"""Of the command line."""

OPTIONS = {name: option for name, option in FLAGS.items() if option.group != OTHER.title}
"""Those that a script or a preset can hold."""


def flags_of(subcommand: str) -> dict[str, Option]:
    return {name: option for name, option in FLAGS.items() if subcommand in option.commands}
