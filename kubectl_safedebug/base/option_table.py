"""The command line's options as one table. Help, scripts, presets, the schema and completion all read it."""

from typing import Literal, NamedTuple

from kubectl_safedebug.base.durations import parse_duration

PROFILES = ("auto", "general", "baseline", "restricted", "netadmin", "sysadmin", "legacy")
PULL_POLICIES = ("Always", "IfNotPresent", "Never")
VERIFY_MODES = ("auto", "require", "off")

Value = str | bool | float | int
Values = dict[str, Value | tuple[str, ...]]
"""Parsed options by long name. A `list` option holds a tuple; one that was not given is absent."""

_TRUE, _FALSE = ("true", "t", "1", "yes", "on"), ("false", "f", "0", "no", "off")


class Option(NamedTuple):
    name: str
    kind: Literal["flag", "text", "list", "duration", "number"]
    metavar: str
    help: str
    short: str = ""
    choices: tuple[str, ...] = ()

    def parse(self, text: str) -> Value:
        """One value, or one item of a list, as it was typed. Raises ValueError."""
        if self.kind == "flag":
            if text.lower() not in _TRUE + _FALSE:
                raise ValueError(f"{text!r} is neither true nor false")
            return text.lower() in _TRUE
        if self.kind == "duration":
            return parse_duration(text)
        if self.kind == "number":
            if not (text.isascii() and text.isdigit() and len(text) < 10):
                raise ValueError(f"{text!r} is not a whole number")
            return int(text)
        if self.choices and text not in self.choices:
            raise ValueError(f"{text!r} is not one of {', '.join(self.choices)}")
        return text


def _flag(name: str, help: str, short: str = "") -> Option:
    return Option(name, "flag", "", help, short)


GROUPS: dict[str, tuple[Option, ...]] = {
    "Debug container": (
        Option("image", "text", "IMAGE", "Image with a shell (default: a pinned busybox)"),
        Option("image-pull-policy", "text", "POLICY", "Always, IfNotPresent or Never", choices=PULL_POLICIES),
        Option("container", "text", "NAME", "Exact name (default: debug-SESSION)", "c"),
        Option("env", "list", "K=V", "Set a variable"),
        _flag("stdin", "Pass standard input on", "i"),
        _flag("tty", "Give the command a terminal", "t"),
        Option("custom", "text", "FILE", "Partial container spec, in YAML or JSON"),
        _flag("direct", "For images with no shell: no lease, no TTL, no stop"),
    ),
    "Target": (
        Option("target", "text", "CONTAINER", "Whose processes to see (default: as kubectl exec)"),
        _flag("no-target", "See no other container's processes"),
        _flag("target-env", "Copy the target's variables, as references"),
        _flag("target-mounts", "Mount the target's volumes, read-only"),
        Option("mount", "list", "VOLUME:PATH[:rw]", "Mount one of the pod's volumes"),
    ),
    "Privilege": (
        Option("profile", "text", "NAME", f"auto (default), {', '.join(PROFILES[1:])}", choices=PROFILES),
        Option("run-as", "text", "UID[:GID]", "Run as this numeric user"),
    ),
    "Budget": (
        Option("max-memory", "text", "SIZE", "For all that we run in the pod: 64Mi, none, or auto (default)"),
        Option("max-disk", "text", "SIZE", "For all that we store or log there: 1Gi, none, or auto (default)"),
        Option("max-cpu", "text", "CPUS", "Our work is slowed to this: 100m, none, or auto (default)"),
    ),
    "Sidecars": (
        Option("sidecar", "list", "NAME=IMAGE", "Start this first, in the order given"),
        Option("sidecar-command", "list", "NAME=LINE", "Shell line that it runs"),
        Option("sidecar-ready", "list", "NAME=LINE", "Shell line that succeeds once it works"),
        Option("sidecar-target", "list", "NAME", "Let it see the target's processes"),
        Option("sidecar-direct", "list", "NAME", "As --direct, for this sidecar"),
    ),
    "Time": (
        Option("timeout", "duration", "TIME", "Until everything runs (2m)"),
        Option("command-timeout", "duration", "TIME", "Until the command ends (none)"),
        Option("lease", "duration", "TIME", "Containers end this long after we fall silent (2m)"),
        Option("ttl", "duration", "TIME", "Containers end by then, whatever happens (4h)"),
        _flag("keep", "Hold them until the TTL, for resume or stop"),
    ),
    "Files": (
        Option("collect", "list", "[WHERE:]PATH", "Copy out at the end, from debug, target or a sidecar"),
        Option("collect-to", "text", "DIR", "Where to (default: a new private folder)"),
        Option("push", "list", "LOCAL:REMOTE", "Upload before the command starts"),
        _flag("watch", "Push again whenever a local file changes"),
    ),
    "Many pods": (
        Option("selector", "text", "SELECTOR", "Every pod with these labels", "l"),
        _flag("all", "Every pod of the workload, not just one"),
        Option("parallel", "number", "N", "Pods at a time (10)"),
    ),
    "Scripting": (
        Option("script", "text", "FILE", "Run the steps of a YAML or JSON script"),
        Option("report", "text", "FILE", "Write a JSON report, however the run ends"),
        Option("record", "text", "FILE", "Record the output as asciicast v2"),
        _flag("dry-run", "Check, print the plan, change nothing"),
        Option("output", "text", "FORMAT", "json or yaml", "o", ("json", "yaml")),
        Option("preset", "text", "NAME", "Options from your config file"),
        _flag("quiet", "Only warnings and errors", "q"),
    ),
    "Consent": (
        _flag("yes", "Answer ordinary questions with yes"),
        _flag("force", "Accept possible harm to the application"),
    ),
    "Virtual cluster": (
        Option("verify-host", "text", "MODE", "auto (default), require or off", choices=VERIFY_MODES),
        Option("host-context", "text", "NAME", "Context of the host cluster"),
        Option("host-kubeconfig", "text", "FILE", "Kubeconfig of the host cluster"),
        Option("host-namespace", "text", "NAME", "Namespace of the host pod"),
    ),
    "As in kubectl debug": (
        _flag("attach", "With =false: start the command and return"),
        _flag("arguments-only", "Give what follows -- to the image's entrypoint"),
        Option("filename", "list", "FILE", "Take the targets from a manifest", "f"),
        Option("copy-to", "text", "NAME", "Debug a copy of the pod, deleted at the end"),
        _flag("replace", "Delete the original, and leave the copy"),
        Option("set-image", "list", "NAME=IMAGE", "Change images in the copy; * is every container"),
        _flag("same-node", "Run the copy on the original's node"),
        _flag("share-processes", "Share processes in the copy (true)"),
        _flag("keep-labels", "Keep labels in the copy, which may bring traffic"),
        _flag("keep-annotations", "Keep annotations in the copy"),
        _flag("keep-liveness", "Keep liveness probes in the copy"),
        _flag("keep-readiness", "Keep readiness probes in the copy"),
        _flag("keep-startup", "Keep startup probes in the copy"),
        _flag("keep-init-containers", "Run init containers in the copy (true)"),
    ),
    "Cluster": (
        Option("kubeconfig", "text", "FILE", "Kubeconfig to use"),
        Option("context", "list", "NAME", "Context to use; repeat it for several clusters"),
        Option("namespace", "text", "NAME", "Namespace of the target", "n"),
        Option("cluster", "text", "NAME", "Kubeconfig cluster to use"),
        Option("user", "text", "NAME", "Kubeconfig user to use"),
        Option("server", "text", "URL", "Address of the API server", "s"),
        Option("token", "text", "TOKEN", "Bearer token"),
        Option("as", "text", "USER", "User to impersonate"),
        Option("as-group", "list", "GROUP", "Group to impersonate"),
        Option("as-uid", "text", "UID", "UID to impersonate"),
        Option("certificate-authority", "text", "FILE", "CA certificates to trust"),
        Option("client-certificate", "text", "FILE", "Client certificate"),
        Option("client-key", "text", "FILE", "Its private key"),
        _flag("insecure-skip-tls-verify", "Do not check the server's certificate"),
        Option("tls-server-name", "text", "NAME", "Name to expect in that certificate"),
        Option("request-timeout", "duration", "TIME", "For one request, never a watch or stream (30s)"),
        Option("chunk-size", "number", "N", "Items in one page of a list (500)"),
        Option("v", "number", "LEVEL", "Log requests, and show tracebacks", "v"),
    ),
}

OPTIONS = {option.name: option for group in GROUPS.values() for option in group}
