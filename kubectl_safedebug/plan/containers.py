"""The specs of our containers, in the order in which they start."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from kubectl_safedebug.keeper.marks import KEEPER_COMMAND, PREFIX, Marks, literal, whole_seconds
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.pod import Json, Pod, without
from kubectl_safedebug.model.request import DEFAULT_IMAGE, Request, Sidecar
from kubectl_safedebug.plan.budget import ContainerBudget
from kubectl_safedebug.plan.environment import Shared, check_for_keeper, in_spec


class PlannedContainer(NamedTuple):
    spec: Json
    marks: Marks
    budget: ContainerBudget
    ready: str | None = None
    exposed: tuple[str, ...] = ()
    """The names of --env whose values are in the spec."""

    @property
    def name(self) -> str:
        return str(self.spec["name"])


class Setting(NamedTuple):
    """What all containers of one debug session have in common."""

    pod: Pod
    session: str
    request: Request
    security: Json
    shared: Shared
    target: str | None
    ephemeral: bool = True


def planned_containers(setting: Setting, existing: Json | None = None) -> tuple[PlannedContainer, ...]:
    """`existing` is a copy's own container, which becomes the debug container."""
    unmarked = [*(_sidecar(setting, sidecar) for sidecar in setting.request.sidecars), _debug(setting, existing or {})]
    # A run goes on past a risk only with consent, so its marks may say that it has that.
    guarded = [each for each in unmarked if not each.marks.direct][-1:]
    accepted = [resource for each in guarded for resource, _ in each.budget.risks(setting.request)]
    return tuple(_marked(each, each.budget.mark(setting.request, accepted)) for each in unmarked)


def _planned(setting: Setting, spec: Json, marks: Marks, ready: str | None = None) -> PlannedContainer:
    budget = ContainerBudget(setting.pod, spec, marks, ephemeral=setting.ephemeral)
    return PlannedContainer(spec, marks, budget, ready)


def _sidecar(setting: Setting, sidecar: Sidecar) -> PlannedContainer:
    target = setting.target if sidecar.target else None
    marks = _marks(setting, "sidecar", sidecar.name, target, sidecar.direct, sidecar.command)
    spec = _common(setting, {"name": f"{sidecar.name}-{setting.session}", "image": sidecar.image}, marks)
    if sidecar.direct and sidecar.command:
        spec["command"] = _literals(shlex.split(sidecar.command))
    return _planned(setting, spec, marks, sidecar.ready)


def _debug(setting: Setting, existing: Json) -> PlannedContainer:
    request, shared = setting.request, setting.shared
    detached = None if request.attach else f"exec {shlex.join(request.command)}"
    marks = _marks(setting, "debug", "debug", setting.target, request.runs_direct, detached)
    marks = marks._replace(in_target=Needs.of(request).in_target)
    name = request.container or f"debug-{setting.session}"
    image = request.image or existing.get("image") or request.default_image or DEFAULT_IMAGE
    spec = _common(setting, existing | {"name": name, "image": image}, marks)
    check_for_keeper(request)
    exposed = in_spec(request, existing)
    # An image's own LD_PRELOAD may keep the keeper from starting, and only the spec can take it away.
    blank = {"LD_PRELOAD": ""} if "LD_PRELOAD" in request.env else {}
    given = [{"name": key, "value": literal(value)} for key, value in (blank | exposed).items()]
    inherited = existing.get("env") or shared.env
    spec["env"] = [entry for entry in inherited if entry["name"] not in request.env] + given
    if shared.env_from and not existing:
        spec["envFrom"] = shared.env_from
    if marks.direct:
        spec = _as_main_process(spec, request)
    if request.custom is not None:
        from kubectl_safedebug.plan.custom import apply_custom

        spec = apply_custom(spec, request.custom)
    return _planned(setting, spec, marks)._replace(exposed=tuple(name for name in exposed if exposed[name]))


def _marks(setting: Setting, role: str, name: str, target: str | None, direct: bool, command: str | None) -> Marks:
    request = setting.request
    marks = Marks(setting.session, role, name, target, reason=request.reason or None, user=request.user_name)
    if direct:
        return marks
    return marks._replace(lease=whole_seconds(request.lease), ttl=whole_seconds(request.ttl), command=command or None)


def _common(setting: Setting, base: Json, marks: Marks) -> Json:
    spec = {"terminationMessagePolicy": "File"} | without(base, "securityContext")
    optional = {
        "imagePullPolicy": setting.request.image_pull_policy,
        "securityContext": setting.security,
        "volumeMounts": [*(base.get("volumeMounts") or []), *setting.shared.mounts],
        "targetContainerName": setting.ephemeral and marks.target,
    }
    return spec | {key: value for key, value in optional.items() if value}


def _as_main_process(spec: Json, request: Request) -> Json:
    spec = without(spec, "stdin", "stdinOnce", "tty")
    if request.command:
        key = "args" if request.arguments_only else "command"
        spec = without(spec, "args") | {key: _literals(request.command)}
    # stdinOnce passes the end of input on, and with it a shell's end when we are gone.
    streams = {"stdin": request.stdin, "stdinOnce": request.stdin and request.attach, "tty": request.tty}
    return spec | {key: True for key, wanted in streams.items() if wanted}


def _marked(container: PlannedContainer, budget: str | None) -> PlannedContainer:
    """Last, so that --custom cannot take the keeper or the marks away."""
    marks = container.marks if container.marks.direct else container.marks._replace(budget=budget)
    env = [entry for entry in container.spec.get("env") or [] if not entry["name"].startswith(PREFIX)]
    spec = container.spec | {"env": env + marks.env()}
    if not marks.direct:
        spec = without(spec, "args", "stdinOnce", "tty") | {"command": _literals(KEEPER_COMMAND), "stdin": True}
    return container._replace(spec=spec, marks=marks)


def _literals(words: Sequence[str]) -> list[str]:
    return [literal(word) for word in words]
