"""`save` and `format`: a step's stdout into a local file, which is then checked and summed up."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PureWindowsPath

from kubectl_safedebug.base.errors import SafedebugError
from kubectl_safedebug.base.text import size
from kubectl_safedebug.model.events import Caution, Notice
from kubectl_safedebug.model.step import TO_STDOUT
from kubectl_safedebug.scripting.formats import FORMATS, Damaged, summarize
from kubectl_safedebug.scripting.place import Containers
from kubectl_safedebug.scripting.step_output import StepOutput
from kubectl_safedebug.transfer.download.saved_file import SavedFile

FROM_PARAM = re.compile(r"\$(PARAM_\w+)|\$\{(PARAM_\w+)\}", re.ASCII)
NAME_FIX = "Give a name such as dump.txt, which goes under --collect-to, or - for stdout."


def is_file_name(name: str) -> bool:
    """Scripts get shared, so one never writes outside its folder, on any system."""
    path = PureWindowsPath(name)
    fits = all(len(part.encode()) <= 200 for part in path.parts)
    inside = not (path.anchor or ".." in path.parts or name.startswith("~"))
    return bool(name.isprintable() and fits and inside and re.split(r"[/\\]", name)[-1].strip(" ."))


class Saving:
    def __init__(self, containers: Containers, name: str, format: str, output: StepOutput) -> None:
        self._containers, self._name, self._format, self._output = containers, name, format, output
        self._facts = FORMATS[format or "text"]
        self.succeeded = False
        """Set by the step. The file of a failed one is kept only if something is in it."""
        self.problem = ""

    @contextmanager
    def stdout(self) -> Iterator[None]:
        """However the block ends, what came is kept, unless a part of it is of no use."""
        if self._name in ("", TO_STDOUT):
            self._output.divert(self._output.to_stdout if self._name else None)
            yield
            return
        file = self._containers.new_file(self._name, draft=self._facts.all_or_nothing)
        self._output.divert(file.write)
        try:
            try:
                yield
            finally:
                self._output.divert(None)
        except BaseException:
            with suppress(SafedebugError):
                self._conclude(file)
            raise
        self._conclude(file)

    def _conclude(self, file: SavedFile) -> None:
        summary, notify = "", self._containers.notify
        try:
            summary = summarize(self._format, file.path, file.hash_again) if self._format else ""
        except Damaged as damage:
            self.problem = f"{self._name} {damage}"
        except OSError as error:
            self.problem = f"{self._name} could not be checked: {error.strerror}"
        if (self.problem and self._facts.all_or_nothing) or not (file.size or (self.succeeded and not self.problem)):
            file.discard()
            if file.size:
                notify(Caution(f"{self.problem}, so its {size(file.size)} were not kept."))
            return
        local = self._containers.keep(file).local
        if self.problem:
            notify(Caution(f"{self.problem}. What came is in {local}."))
            return
        if summary:
            self._output.show(summary)
        opens = f" Open it with {self._facts.opens_with}." if self._facts.opens_with else ""
        holds = f" Only you can read it, since it holds {self._facts.holds}." if self._facts.holds else ""
        notify(Notice(f"Saved {local} ({size(file.size)}).{opens}{holds}"))
