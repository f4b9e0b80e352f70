"""Choosing among the pods that were found. Each takes their names, and returns those to go on with."""

from collections.abc import Mapping

from kubectl_safedebug.base.errors import SafedebugError, UsageError
from kubectl_safedebug.cli.output.screen import Screen, columns

_LONGEST_MENU = 30
_LISTED = 20


def pick_pod(screen: Screen, states: Mapping[str, str], names: list[str]) -> list[str]:
    """Only a number or a whole name picks a pod. Part of a name narrows the list."""
    shown = names = sorted(names)
    while True:
        menu = {str(number): name for number, name in enumerate(shown[:_LONGEST_MENU], 1)}
        lines = columns([(f"{number:>3}", name, states.get(name, "")) for number, name in menu.items()])
        if len(shown) > len(menu):
            lines.append(f"     and {len(shown) - len(menu)} more; type part of a name to see those")
        screen.remark("\n".join(["Pods in this namespace:", *lines]))
        if not (answer := screen.prompt("Which one? ")):
            raise UsageError("No pod was chosen.", "Answer with a number or a name.")
        if answer in menu or answer in names:
            return [menu.get(answer, answer)]
        shown = [name for name in names if answer in name] or names


def only_pod(names: list[str]) -> list[str]:
    if len(names) > 1:
        raise UsageError(
            f"A terminal takes exactly one pod, and {len(names)} were picked: {_some(names)}.",
            "Name one of them, or give a command after `--`, without -t.",
        )
    return names


def confirm_pods(screen: Screen, names: list[str]) -> list[str]:
    if len(names) > 1:
        picked = f"This picks {len(names)} pods, and a container added to one stays in its spec: {_some(names)}."
        if not screen.can_ask:
            raise SafedebugError("needs-consent", picked, "Add --yes to go on.")
        screen.remark(picked)
        if not screen.ask("Go on?"):
            raise SafedebugError("needs-consent", "You said no, so nothing was changed.", "Narrow the choice of pods.")
    return names


def _some(names: list[str]) -> str:
    return ", ".join(names[:_LISTED]) + (f" and {len(names) - _LISTED} more" if len(names) > _LISTED else "")
