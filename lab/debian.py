"""Debian's packages, unpacked into folders. The machine's own packages and lists are left alone."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab.settings import Lab, LabError

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class Archive:
    def __init__(self, lab: Lab, folder: Path) -> None:
        self._lab, self._folder = lab, folder
        self._sources: list[str] = []

    def switch_to(self, suite: str) -> None:
        """Another release of Debian, from the mirror that this machine uses."""
        mirrors = self.apt("indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
        if not mirrors:
            raise LabError(f"This machine has no Debian mirror, from which to take {suite}. Set LAB_CONTAINERD=1.")
        sources = self._folder / "sources.list"
        sources.write_text(f"deb [signed-by={_KEYRING}] {mirrors[0]} {suite} main\n")
        self._sources = [f"-oDir::Etc::SourceList={sources}", "-oDir::Etc::SourceParts=-"]
        self.apt("update")

    def apt(self, *arguments: str) -> str:
        # With an empty status nothing counts as installed, so every dependency is listed.
        places = {"State::Lists": "lists", "State::status": "status", "Cache": ""}
        private = [f"-oDir::{name}={self._folder / path}" for name, path in places.items()]
        return self._lab.run("apt-get", *private, *self._sources, *arguments, cwd=self._folder)

    def with_dependencies(self, *packages: str) -> list[str]:
        plan = self.apt("install", "--simulate", "--no-install-recommends", *packages)
        return re.findall(r"^Inst (\S+)", plan, re.MULTILINE)

    def unpack(self, *packages: str) -> Path:
        """A new folder that holds their files, with every link leading to a place inside it."""
        root = Path(tempfile.mkdtemp(dir=self._folder))
        self.apt("download", *packages)
        for package in packages:
            self._lab.run("dpkg", "-x", next(self._folder.glob(f"{package}_*.deb")), root, cwd=root)
        for link in [path for path in root.rglob("*") if path.is_symlink()]:
            if (target := link.readlink()).is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(root / target.relative_to("/"), link.parent))
        return root


@contextmanager
def archive(lab: Lab, suite: str | None = None) -> Iterator[Archive]:
    """What it unpacks lasts until the block ends."""
    with tempfile.TemporaryDirectory(prefix="safedebug-packages-") as name:
        folder = Path(name)
        (folder / "lists" / "partial").mkdir(parents=True)
        (folder / "status").touch()
        opened = Archive(lab, folder)
        opened.apt("update")
        if suite:
            opened.switch_to(suite)
        yield opened
