"""Options that are wrong whatever the cluster holds. These are refused before it is touched."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Iterable

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.option_table import PROFILES, PULL_POLICIES, VERIFY_MODES
from kubectl_safedebug.base.options import Options, Sidecar
from kubectl_safedebug.keeper.marks import PREFIX
from kubectl_safedebug.plan.budget import check_budget_options
from kubectl_safedebug.plan.references import is_object_name
from kubectl_safedebug.plan.security import parse_run_as
from kubectl_safedebug.plan.sharing import parse_mount

SHORTEST_LEASE = 2
LONGEST_TIME = 365 * 86400

_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REGISTRY = r"(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(?::[0-9]+)?"
_IMAGE = re.compile(
    rf"(?:{_REGISTRY}/)?{_PART}(?:/{_PART})*(?::\w[\w.-]{{0,127}})?(?:@[A-Za-z][\w+.-]*:[0-9A-Fa-f]{{32,}})?", re.ASCII
)
_COPY_ONLY = (
    "replace",
    "set_image",
    "same_node",
    "share_processes",
    "keep_labels",
    "keep_annotations",
    "keep_liveness",
    "keep_readiness",
    "keep_startup",
    "keep_init_containers",
)
_BUDGET = ("max_memory", "max_disk", "max_cpu")
_DEFAULTS = Options()


def check_options(options: Options, *, node: bool = False) -> None:
    _check_values(options)
    _check_times(options)
    check_budget_options(options)
    for sidecar in options.sidecars:
        _check_sidecar(sidecar)
    if twice := [name for name, count in Counter(each.name for each in options.sidecars).items() if count > 1]:
        raise UsageError(f"There are two sidecars called {twice[0]}.", "Give each its own name.")
    _check_combinations(options, node)
    if runs_direct(options):
        _check_direct(options, creates_pod=node or bool(options.copy_to))


def check_text(texts: Iterable[str]) -> None:
    if any(re.search("[\0\ud800-\udfff]", text) for text in texts):
        raise UsageError(
            "A command or a variable holds NUL, or is not UTF-8, and Kubernetes cannot pass that on.",
            "Send such data on stdin instead.",
        )


def runs_direct(options: Options) -> bool:
    """Only the runtime knows an image's entrypoint, so whatever runs it cannot have a keeper."""
    return options.direct or options.arguments_only or not (options.attach or options.command)


def _changed(options: Options, *fields: str) -> list[str]:
    return ["--" + name.replace("_", "-") for name in fields if _differs(getattr(options, name), name)]


def _differs(value: object, name: str) -> bool:
    return value != getattr(_DEFAULTS, name) and value not in ([], (), {})


def _check_values(options: Options) -> None:
    for name, known in (("profile", PROFILES), ("verify_host", VERIFY_MODES), ("image_pull_policy", PULL_POLICIES)):
        if (value := getattr(options, name)) not in (*known, getattr(_DEFAULTS, name)):
            raise UsageError(f"{value!r} is no value for {name}.", f"Use one of: {', '.join(known)}.")
    sidecar_images = (each.image for each in options.sidecars)
    for image in (options.image, options.default_image, *options.set_image.values(), *sidecar_images):
        if image is not None and not (len(image) < 512 and _IMAGE.fullmatch(image)):
            raise UsageError(f"{image!r} is not an image name.", "Write it as [REGISTRY/]NAME[:TAG], in lower case.")
    if options.container is not None and not _LABEL.fullmatch(options.container):
        raise UsageError(
            f"{options.container!r} is not a container name.", "Use up to 63 lower-case letters, digits and `-`."
        )
    if options.copy_to is not None and not is_object_name(options.copy_to):
        raise UsageError(f"{options.copy_to!r} is not a pod name.", "Use lower-case letters, digits and `-`.")
    for name in options.env:
        if not re.fullmatch(r"[ -<>-~]+", name) or name.startswith(PREFIX):
            raise UsageError(f"{name!r} cannot be set with --env.", f"Use NAME=VALUE, with a name outside {PREFIX}*.")
    lines = (line or "" for each in options.sidecars for line in (each.command, each.ready))
    check_text((*options.command, *options.env.values(), *lines))
    for mount in options.mounts:
        parse_mount(mount)
    if options.run_as is not None and parse_run_as(options.run_as)[0] == 0 and options.profile == "restricted":
        raise UsageError("--profile restricted does not allow --run-as 0.", "Choose another uid or another profile.")
    if options.custom is not None:
        from kubectl_safedebug.plan.custom import check_custom

        check_custom(options.custom)
        if options.custom.get("args") and not runs_direct(options):
            raise UsageError(
                "--custom sets args, which are for a container's main process, and that is our keeper.",
                "Give the whole command after `--`, or add --direct.",
            )


def _check_times(options: Options) -> None:
    for name, least in (("timeout", 0.001), ("command_timeout", 0.001), ("lease", SHORTEST_LEASE), ("ttl", 2)):
        seconds = getattr(options, name)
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
        raise UsageError(f"Cannot split sidecar {name}'s command into words: {error}.", "Mend its quotes.") from None


def _check_combinations(options: Options, node: bool) -> None:
    needs_target = _changed(options, "target", "target_env", "target_mounts")
    needs_target += ["--sidecar-target" for sidecar in options.sidecars if sidecar.target]
    needs_target += ["--collect target:" for path in options.collect if path.startswith("target:")]
    if needs_target and (options.no_target or node):
        raise UsageError(
            f"{needs_target[0]} needs a target container, and {'a node' if node else '--no-target'} has none.",
            f"Drop {needs_target[0]}.",
        )
    if not options.copy_to and (flags := _changed(options, *_COPY_ONLY)):
        raise UsageError(f"{flags[0]} only works with --copy-to.", "Add --copy-to NAME, or drop it.")
    if node and options.copy_to:
        raise UsageError("A node cannot be copied.", "Drop --copy-to.")
    if options.watch and not options.push:
        raise UsageError("--watch has nothing to follow.", "Add --push LOCAL:REMOTE.")
    if not options.attach and (flags := _changed(options, "collect", "watch", "command_timeout")):
        raise UsageError(
            f"{flags[0]} needs us to stay, and --attach=false returns at once.",
            "Drop one of them. `kubectl safedebug resume` can collect files later.",
        )


def _check_direct(options: Options, creates_pod: bool) -> None:
    flags = _changed(options, "push", "watch")
    sidecars = tuple(f"{sidecar.name}:" for sidecar in options.sidecars)
    flags += ["--collect" for path in options.collect if not path.startswith(sidecars)]
    if not creates_pod:
        flags += _changed(options, "command_timeout")
    if all(sidecar.direct for sidecar in options.sidecars):
        flags += _changed(options, *(name for name in _BUDGET if getattr(options, name) != "none"))
        flags += _changed(options, "lease") if creates_pod else _changed(options, "lease", "ttl", "keep")
    if flags:
        raise UsageError(
            f"{flags[0]} cannot be honoured: the command or the image's entrypoint is the container's main process.",
            f"Drop {flags[0]}, or run a command after `--` in an image with a shell, without --direct.",
        )
