"""Options that are wrong whatever the cluster holds. These are refused before it is touched."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Iterable

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import format_duration
from kubectl_safedebug.keeper.marks import PREFIX
from kubectl_safedebug.model.conditions import parse_condition
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.references import is_object_name
from kubectl_safedebug.model.request import KEYWORDS, Request, Sidecar
from kubectl_safedebug.plan.budget import check_budget_options
from kubectl_safedebug.plan.environment import parse_mount
from kubectl_safedebug.plan.identity.security import check_capabilities, parse_run_as
from kubectl_safedebug.plan.images import is_image_name

SHORTEST_LEASE = 2
LONGEST_TIME = 365 * 86400
LONGEST_REASON = 500

_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_BUDGET = ("max_memory", "max_disk", "max_cpu")
_DEFAULTS = Request()


def check_request(request: Request) -> None:
    needs = Needs.of(request)
    _check_values(request)
    _check_times(request)
    check_budget_options(request)
    check_capabilities(request)
    for sidecar in request.sidecars:
        _check_sidecar(sidecar)
    if twice := [name for name, count in Counter(each.name for each in request.sidecars).items() if count > 1]:
        raise UsageError(f"There are two sidecars called {twice[0]}.", "Give each its own name.")
    _check_combinations(request, needs)
    _check_waiting(request, needs)
    if request.runs_direct:
        _check_direct(request, needs)


def check_text(texts: Iterable[str]) -> None:
    if any(re.search("[\0\ud800-\udfff]", text) for text in texts):
        raise UsageError(
            "A command or a variable holds NUL, or is not UTF-8, and Kubernetes cannot pass that on.",
            "Send such data on stdin instead.",
        )


def _changed(request: Request, *fields: str) -> list[str]:
    given = ((name, getattr(request, name)) for name in fields)
    return [f"--{KEYWORDS[name].name}" for name, value in given if value not in (getattr(_DEFAULTS, name), [], ())]


def _check_values(request: Request) -> None:
    for name, option in KEYWORDS.items():
        if option.choices and (value := getattr(request, name)) not in (*option.choices, getattr(_DEFAULTS, name)):
            raise UsageError(f"{value!r} is no value for {name}.", f"Use one of: {', '.join(option.choices)}.")
    if request.parallel < 1:
        raise UsageError("--parallel must be at least 1.", "Leave it out for 10 at a time.")
    if request.selector == "":
        raise UsageError("-l is empty, and would match every pod.", "Give a selector, such as app=web.")
    sidecar_images = (each.image for each in request.sidecars)
    for image in (request.image, request.default_image, *request.set_image.values(), *sidecar_images):
        if image is not None and not is_image_name(image):
            raise UsageError(f"{image!r} is not an image name.", "Write it as [REGISTRY/]NAME[:TAG], in lower case.")
    if request.container is not None and not _LABEL.fullmatch(request.container):
        raise UsageError(
            f"{request.container!r} is not a container name.", "Use up to 63 lower-case letters, digits and `-`."
        )
    if request.copy_to is not None and not is_object_name(request.copy_to):
        raise UsageError(f"{request.copy_to!r} is not a pod name.", "Use lower-case letters, digits and `-`.")
    for name in request.env:
        if not re.fullmatch(r"[ -<>-~]+", name) or name.startswith(PREFIX):
            raise UsageError(f"{name!r} cannot be set with --env.", f"Use NAME=VALUE, with a name outside {PREFIX}*.")
    lines = (line or "" for each in request.sidecars for line in (each.command, each.ready))
    check_text((*request.command, *request.env.values(), *lines, request.reason or ""))
    if len(request.reason or "") > LONGEST_REASON:
        raise UsageError(
            f"--reason has over {LONGEST_REASON} characters, and stays in the pod's spec for good.",
            "Give a ticket's number and a few words.",
        )
    for mount in request.mounts:
        parse_mount(mount)
    if request.run_as is not None and parse_run_as(request.run_as)[0] == 0 and request.profile == "restricted":
        raise UsageError("--profile restricted does not allow --run-as 0.", "Choose another uid or another profile.")
    if request.custom is not None:
        from kubectl_safedebug.plan.custom import check_custom

        check_custom(request.custom)
        if request.custom.get("args") and not request.runs_direct:
            raise UsageError(
                "--custom sets args, which are for a container's main process, and that is ours.",
                "Give the whole command after `--`, or add --direct.",
            )


def _check_times(request: Request) -> None:
    for name, least in (("timeout", 0.001), ("command_timeout", 0.001), ("lease", SHORTEST_LEASE), ("ttl", 2)):
        seconds = getattr(request, name)
        if seconds is not None and (math.isnan(seconds) or not least <= seconds <= LONGEST_TIME):
            flag = "--" + name.replace("_", "-")
            raise UsageError(f"{flag} must be between {least}s and a year.", "Every wait needs a real deadline.")


def _check_sidecar(sidecar: Sidecar) -> None:
    name = sidecar.name
    if not _LABEL.fullmatch(name) or len(name) > 57 or name in ("debug", "target"):
        raise UsageError(
            f"{name!r} cannot name a sidecar.",
            "Use up to 57 lower-case letters, digits and `-`. `debug` and `target` are taken.",
        )
    if not sidecar.direct:
        return
    if sidecar.ready:
        raise UsageError(
            f"Sidecar {name} is direct, so it has no shell to run --sidecar-ready in.", "Drop one of the two options."
        )
    try:
        shlex.split(sidecar.command or "")
    except ValueError as error:
        raise UsageError(f"Cannot split sidecar {name}'s command into words: {error}.", "Fix its quotes.") from None


def _check_combinations(request: Request, needs: Needs) -> None:
    needs_target = [*_changed(request, "target_container"), *needs.reads_target_spec, *needs.sees_target]
    node = needs.node
    if needs_target and (request.no_target or node):
        raise UsageError(
            f"{needs_target[0]} needs a target container, and {'a node' if node else '--no-target'} has none.",
            f"Drop {needs_target[0]}.",
        )
    if not request.copy_to and (
        flags := _changed(request, *(name for name, each in KEYWORDS.items() if each.copy_only))
    ):
        raise UsageError(f"{flags[0]} only works with --copy-to.", "Add --copy-to NAME, or drop it.")
    if node and request.copy_to:
        raise UsageError("A node cannot be copied.", "Drop --copy-to.")
    if request.copy_to and request.many and not request.tty:
        raise UsageError("--copy-to takes exactly one pod.", "Name that pod.")
    if request.session is not None and request.all_sessions:
        raise UsageError("Both --session and --all-sessions were given.", "Give one or the other.")
    if request.all_namespaces and request.targets:
        raise UsageError("A target lies in one namespace, and -A looks in all.", "Drop one of them.")
    if request.selector and request.targets:
        raise UsageError("Both a name and -l were given.", "Give one or the other. A command goes after `--`.")
    if request.watch and not request.push:
        raise UsageError("--watch has nothing to follow.", "Add --push LOCAL:REMOTE.")
    if not request.attach and (flags := _changed(request, "collect", "watch", "command_timeout", "in_target")):
        raise UsageError(
            f"{flags[0]} needs us to stay, and --attach=false returns at once.",
            "Drop one of them. `kubectl safedebug resume` can collect files later.",
        )


def _check_waiting(request: Request, needs: Needs) -> None:
    if request.fail_on_findings and not request.steps:
        raise UsageError("--fail-on-findings needs something that has findings.", "Add --recipe or --script.")
    if not request.when:
        if flags := _changed(request, "times", "when_timeout"):
            raise UsageError(f"{flags[0]} only works with --when.", "Add --when CONDITION, or drop it.")
        return
    if request.times < 1 or not 0 < request.when_timeout <= LONGEST_TIME:
        raise UsageError(
            "--times and --when-timeout must be more than 0, and a wait at most a year.", "Leave them out."
        )
    for condition in map(parse_condition, request.when):
        if condition.lasting >= (longest := min(request.when_timeout, request.ttl)):
            raise UsageError(
                f"{condition.text} can never hold: the wait ends after {format_duration(longest)}.",
                f"Give a longer {'--ttl' if request.ttl < request.when_timeout else '--when-timeout'}.",
            )
    flags = _changed(request, "stdin", "tty", "keep", "copy_to", "direct", "arguments_only", "attach", "no_target")
    if flags := flags + ["a node"] * needs.node:
        raise UsageError(f"--when does not go with {flags[0]}.", "It waits beside a running pod's container.")


def _check_direct(request: Request, needs: Needs) -> None:
    flags = _changed(request, "push", "watch", "in_target")
    sidecars = tuple(f"{sidecar.name}:" for sidecar in request.sidecars)
    flags += ["--collect" for path in request.collect if not path.startswith(sidecars)]
    if not needs.creates_pod:
        flags += _changed(request, "command_timeout")
    if not needs.keepers:
        flags += _changed(request, *(name for name in _BUDGET if getattr(request, name) != "none"))
        flags += _changed(request, "lease") if needs.creates_pod else _changed(request, "lease", "ttl", "keep")
    if flags:
        raise UsageError(
            f"{flags[0]} cannot be honoured: the command or the image's entrypoint is the container's main process.",
            f"Drop {flags[0]}, or run a command after `--` in an image with a shell, without --direct.",
        )
