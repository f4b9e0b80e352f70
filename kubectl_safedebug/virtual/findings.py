"""What the kind of cluster and our access to its host mean for a debug session, before anything is written."""

from kubectl_safedebug.model.outcome import Finding
from kubectl_safedebug.model.pod import Pod
from kubectl_safedebug.model.request import Request
from kubectl_safedebug.plan.plans import Plan
from kubectl_safedebug.virtual.access import Access, was_named
from kubectl_safedebug.virtual.compare import excess
from kubectl_safedebug.virtual.detect import TITLES, Kind

_NAME_THE_HOST = "Name the host with --host-context, --host-kubeconfig and --host-namespace."
_CAREFUL = "`auto` asks for no more privilege than the target has"


def kind_finding(kind: Kind, pod: Pod, *, ephemeral: bool) -> Finding:
    runs_in = f"{pod.name} runs on {TITLES[kind.system]} ({kind.evidence})"
    if kind.system == "unknown":
        return Finding("cluster", "skipped", f"{runs_in}.", "`get` on pods/log lets us tell.")
    if kind.never_forwards and ephemeral:
        return Finding(
            "cluster",
            "problem",
            f"{runs_in}, which accepts ephemeral containers and never forwards them.",
            "Debug a copy with --copy-to NAME and no --replace, or use the context of the cluster that runs the pod.",
            "never-forwards",
        )
    if kind.system == "virtual-kubelet" and ephemeral:
        return Finding(
            "cluster",
            "warning",
            f"{runs_in}. Whether an ephemeral container ever starts is up to its provider.",
            "On k3k, --host-context NAME lets us check on the host.",
        )
    return Finding("cluster", "ok", f"{runs_in}.")


def host_findings(kind: Kind, access: Access, request: Request, *, new_pod: bool) -> list[Finding]:
    required = request.verify_host == "require"
    if request.verify_host == "off":
        return [Finding("host", "skipped", f"The host is not checked, and {_CAREFUL}.")] if kind.virtual else []
    if access.pods:
        return [_found(access, required)]
    if (new_pod and (access.answered or not required)) or kind.never_forwards:
        return []
    if kind.system in ("ordinary", "private-nodes") and not access.misnamed:
        unused = f"Nothing points to a host, and {access.trouble}. We go on as on an ordinary cluster."
        return [Finding("host", "warning", unused, "Drop the --host options.")] if access.trouble else []
    if required or was_named(request):
        why = access.trouble or "no host context is known"
        fix = _NAME_THE_HOST + (" Or use --verify-host auto." if required else " Or drop them, to go on without it.")
        return [Finding("host", "problem", f"The host pod cannot be checked: {why}.", fix, "no-host-access")]
    if not kind.virtual:
        return []
    without = f"We go on without the host: delivery is still checked, and {_CAREFUL}."
    if access.trouble:
        return [Finding("host", "warning", f"The guessed {access.trouble}. {without}", _NAME_THE_HOST)]
    return [Finding("host", "skipped", f"No host context is known. {without}", _NAME_THE_HOST)]


def _found(access: Access, required: bool) -> Finding:
    last = access.pods[-1]
    found = f"The host pod is {last.address}, in context {last.client.context}."
    if not access.no_dry_run:
        return Finding("host", "ok", found)
    if access.complete:
        fix = "A dry run needs `patch` on pods/ephemeralcontainers there."
    else:
        fix = "Add the outer host's context to the kubeconfig."
    if required and not access.complete:
        return Finding("host", "problem", f"{found} But {access.no_dry_run}.", fix, "no-host-access")
    why = access.no_dry_run.rstrip(".")
    return Finding("host", "skipped", f"{found} No dry run is possible there, so {_CAREFUL}: {why}.", fix)


def plan_risks(kind: Kind, pod: Pod, plan: Plan) -> list[Finding]:
    """The risks of a plan that no dry run can vouch for."""
    risks = []
    if more := list(dict.fromkeys(each for spec in plan.specs for each in excess(pod, spec, plan.target))):
        harm = "freeze the pod's status, and block every later debug container, until the pod is replaced"
        risks.append(
            (
                f"This asks for more than the target has ({', '.join(more)}), and no dry run on the host is possible. "
                f"A refusal by the host could {harm}.",
                "Use --profile auto, or let us ask the host with --host-context NAME.",
            )
        )
    if kind.system in ("k3k", "virtual-kubelet"):
        mounted = {mount["name"] for spec in plan.specs for mount in spec.get("volumeMounts") or []}
        if any(name.startswith("kube-api-access-") for name in mounted):
            risks.append(
                (
                    "k3k renames the service account's volume on the host, which would then refuse this mount.",
                    "Name the volumes that you need with --mount.",
                )
            )
        if pod.spec.get("restartPolicy") == "Never":
            risks.append(
                (
                    f"{pod.name} has restartPolicy Never. If the virtual kubelet's provider cannot add a container, "
                    "it marks such a pod as Failed.",
                    "Debug a copy with --copy-to NAME.",
                )
            )
    return [Finding("host", "risk", text, fix, "host-risk") for text, fix in risks]
