"""One run of the command line: its options merged with the script, the preset and the environment."""

import os
import re
from typing import TYPE_CHECKING, Any

from kubectl_safedebug.base.deadline import Cancellation
from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.cli.arguments import Arguments
from kubectl_safedebug.cli.output.screen import Screen
from kubectl_safedebug.cli.report import Report, make_folder_for, same_file
from kubectl_safedebug.documents.option_values import as_keywords, items
from kubectl_safedebug.documents.presets import config_files, merge_options
from kubectl_safedebug.model.option_table import FLAGS
from kubectl_safedebug.model.references import Reference, names_nodes, parse_references

if TYPE_CHECKING:
    from kubectl_safedebug.scripting.script import Script


class Invocation:
    def __init__(self, arguments: Arguments, screen: Screen, report: Report, cancellation: Cancellation) -> None:
        self.arguments, self.screen, self.report, self.cancellation = arguments, screen, report, cancellation
        self.values = arguments.values
        self.script: Script | None = None
        self._recipe_files: list[str] = []
        screen.cancellation = cancellation
        report.spare(self._inputs())
        if arguments.errors:
            # A mistyped option's value has been taken for a target.
            report.spare([*arguments.words, *arguments.unplaced])
            raise arguments.errors[0]
        if not self.flag("list-recipes") and (path := self._script_path()):
            from kubectl_safedebug.scripting.script import load_script

            self.script = load_script(path)
        if arguments.subcommand != "completion":
            maybe_node = "filename" in self.values or any(map(names_nodes, arguments.words))
            self.values = merge_options(self.values, self.script.options if self.script else {}, maybe_node=maybe_node)
        screen.quiet = self.flag("quiet")
        if arguments.subcommand in ("debug", "resume"):
            report.path = self.text("report")
            self._spare_inputs()
            for output in filter(None, (report.path, self.text("record"))):
                make_folder_for(output, self.text("collect-to"))
            report.open()

    @property
    def reads_stdin(self) -> bool:
        return bool({"-", "/dev/stdin"}.intersection(self._inputs()))

    def flag(self, name: str) -> bool:
        return bool(self.values.get(name))

    def text(self, name: str) -> str | None:
        return None if name not in self.values else str(self.values[name])

    def targets(self) -> tuple[Reference, ...]:
        found = parse_references(self.arguments.words, with_selector="selector" in self.values)
        if paths := items(self.values, "filename"):
            from kubectl_safedebug.documents.manifests import load_manifest_targets

            if "selector" in self.values:
                raise UsageError("Both -f and -l were given.", "Give one or the other.")
            found = tuple(
                dict.fromkeys(found + load_manifest_targets(paths, self.text("namespace"), self.screen.notify))
            )
        return found

    def target(self) -> tuple[Reference, ...]:
        """For a subcommand that takes one, whatever a preset says of -f or -l."""
        return parse_references(self.arguments.words)

    def settings(self, subcommand: str) -> dict[str, Any]:
        """The API's keywords. A preset may hold options of other subcommands, which do not matter here."""
        meant = {
            name: value for name, value in self.values.items() if subcommand in FLAGS.get(name, FLAGS["image"]).commands
        }
        # It has been read, and is passed on as the script.
        meant.pop("recipe", None)
        return as_keywords(meant) | {"notify": self.screen.notify, "cancellation": self.cancellation}

    def _script_path(self) -> str | None:
        if "recipe" not in self.values:
            return self.text("script")
        from kubectl_safedebug.documents.recipes import script_path

        path = script_path(self.text("script"), self.text("recipe"))
        self._recipe_files = [str(path)]
        self.report.spare(self._recipe_files)
        return path

    def _spare_inputs(self) -> None:
        inputs, record = self._inputs(), self.text("record")
        self.report.spare([*inputs, *filter(None, [record])])
        if record and (clash := same_file(record, inputs)):
            raise UsageError(f"--record would overwrite {clash}.", "Give the recording another name.")

    def _inputs(self) -> list[str]:
        """Every local file that this run may read."""
        names = (
            name for name, option in FLAGS.items() if option.metavar == "FILE" and name not in ("report", "record")
        )
        paths = [
            path
            for name in names
            if name in self.values
            for path in items(self.values, name) or [str(self.values[name])]
        ]
        pushes = [
            *items(self.values, "push"),
            *(spec for step in (self.script.steps if self.script else ()) for spec in step.needs.pushes),
        ]
        kubeconfigs = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
        local = (spec[: colon.start()] for spec in pushes for colon in re.finditer(":", spec))
        return [*paths, *self._recipe_files, *local, *kubeconfigs, *map(str, config_files())]
