"""One run's request: the command line, merged with its script, preset and environment."""

from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from kubectl_safedebug.base.deadline import Cancellation
from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.hooks import Hooks
from kubectl_safedebug.base.option_table import Values
from kubectl_safedebug.base.options import Cluster, Options, Sidecar
from kubectl_safedebug.base.text import suggestion
from kubectl_safedebug.cli.arguments import Arguments
from kubectl_safedebug.cli.report import Report
from kubectl_safedebug.cli.screen import Screen
from kubectl_safedebug.documents.presets import merge_options
from kubectl_safedebug.plan.references import Reference, parse_references

if TYPE_CHECKING:
    from kubectl_safedebug.scripting.steps import Step

_RENAMED = {"as_user": "as", "as_groups": "as-group", "mounts": "mount"}
_BUILT_HERE = ("context", "env", "set_image", "custom")


class Invocation:
    def __init__(self, arguments: Arguments, screen: Screen, report: Report, cancellation: Cancellation) -> None:
        self.words, self.command = arguments.words, arguments.command
        self.screen, self.report, self.cancellation = screen, report, cancellation
        self.given = self.values = arguments.values
        self.steps: tuple[Step, ...] = ()
        screen.cancellation = cancellation
        report.spare(self._other_files())
        from_script: Values = {}
        if path := self.text("script"):
            from kubectl_safedebug.documents.scripts import load_script

            from_script, self.steps = load_script(path)
        if arguments.subcommand != "completion":
            kinds = (word.lower().partition("/")[0] for word in self.words)
            maybe_node = "filename" in self.given or any(kind in ("no", "node", "nodes") for kind in kinds)
            self.values = merge_options(self.given, from_script, maybe_node=maybe_node)
        screen.quiet = self.flag("quiet")
        if arguments.subcommand in ("debug", "resume"):
            report.path = self.text("report")
            report.spare(self._other_files())
            report.open()

    def flag(self, name: str) -> bool:
        return bool(self.values.get(name))

    def text(self, name: str) -> str | None:
        return None if name not in self.values else str(self.values[name])

    def number(self, name: str, default: int) -> int:
        value = self.values.get(name, default)
        return value if isinstance(value, int) else default

    def items(self, name: str) -> tuple[str, ...]:
        value = self.values.get(name)
        return value if isinstance(value, tuple) else ()

    def hooks(self) -> Hooks:
        return Hooks(self.screen.notify, self.cancellation, self.screen.consent if self.screen.can_ask else None)

    def references(self) -> tuple[Reference, ...]:
        if self.text("selector") == "":
            raise UsageError("-l is empty, and would match every pod.", "Give a selector, such as app=web.")
        found = parse_references(self.words, with_selector="selector" in self.values)
        if paths := self.items("filename"):
            from kubectl_safedebug.documents.manifests import load_manifest_targets

            if "selector" in self.values:
                raise UsageError("Both -f and -l were given.", "Give one or the other.")
            found = tuple(dict.fromkeys(found + load_manifest_targets(paths, self.text("namespace"))))
        return found

    def reference(self) -> Reference:
        found = parse_references(self.words)
        if len(found) != 1:
            raise UsageError("Exactly one target is needed.", "Name a pod, such as web or pod/web.")
        return found[0]

    def clusters(self) -> list[Cluster]:
        contexts: Sequence[str | None] = list(dict.fromkeys(self.items("context"))) or [None]
        return [Cluster(context=context, **self._settings(Cluster)) for context in contexts]

    def cluster(self) -> Cluster:
        first, *others = self.clusters()
        if others:
            raise UsageError("This works on one cluster at a time.", "Give --context once.")
        return first

    def options(self) -> Options:
        custom = None
        if path := self.text("custom"):
            from kubectl_safedebug.documents.custom import load_custom

            custom = load_custom(path)
        return Options(
            command=self.command,
            env=self._pairs("env", split=True),
            set_image=self._pairs("set-image", split=True),
            custom=custom,
            checksums=bool(self.report.path),
            sidecars=self._sidecars(),
            **self._settings(Options),
        )

    def _other_files(self) -> list[str]:
        named = (self.text(name) for name in ("script", "custom", "record", "kubeconfig"))
        return [*filter(None, named), *self.items("filename")]

    def _settings(self, kind: type[Options] | type[Cluster]) -> dict[str, Any]:
        names = {each.name: _RENAMED.get(each.name, each.name.replace("_", "-")) for each in fields(kind)}
        return {key: self.values[name] for key, name in names.items() if name in self.values and key not in _BUILT_HERE}

    def _pairs(self, option: str, *, split: bool = False) -> dict[str, str]:
        """The last one of a name wins."""
        # In a script or a preset, a comma is part of the value.
        typed = self.given.get(option) if split else None
        texts: list[str] = []
        for text in self.items(option):
            texts += _as_kubectl_splits(text) if isinstance(typed, tuple) and text in typed else [text]
        if any("=" not in text or text.startswith("=") for text in texts):
            # The text itself is not shown, since it may be a secret.
            raise UsageError(f"--{option} takes NAME=VALUE.", "Put a name and `=` before the value.")
        return dict(text.split("=", 1) for text in texts)

    def _sidecars(self) -> list[Sidecar]:
        self._pairs("sidecar")
        declared = [text.split("=", 1) for text in self.items("sidecar")]
        names = [name for name, _ in declared]
        commands, readies = self._pairs("sidecar-command"), self._pairs("sidecar-ready")
        targeting, direct = self.items("sidecar-target"), self.items("sidecar-direct")
        for option, named in (("command", commands), ("ready", readies), ("target", targeting), ("direct", direct)):
            for name in named:
                if name not in names:
                    raise UsageError(
                        f"--sidecar-{option} names {name!r}, and there is no such sidecar.",
                        f"{suggestion(name, names)}Declare it with --sidecar NAME=IMAGE.",
                    )
        return [
            Sidecar(name, image, commands.get(name), readies.get(name), name in targeting, name in direct)
            for name, image in declared
        ]


def _as_kubectl_splits(text: str) -> list[str]:
    """`A=1,B=2` is two pairs. Where kubectl would refuse the pieces, as in `OPTS=-Da=1,x`, it is one."""
    import csv

    try:
        pieces = next(csv.reader([text], strict=True)) if text.count("=") > 1 else [text]
    except csv.Error:
        return [text]
    return pieces if all("=" in piece for piece in pieces) else [text]
