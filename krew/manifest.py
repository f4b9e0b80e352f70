"""plugin.yaml, filled in from the archives that are really there."""

import hashlib
import json
import re
from pathlib import Path
from string import Template

from krew import ROOT, BuildError
from krew.archive import PLATFORMS, archive_name
from kubectl_safedebug import __version__


def checked_address(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/]\S*", url):
        raise BuildError(f"{url!r} is not an http or https address, and krew takes no other.")
    return url.rstrip("/")


def write_manifest(dist: Path, url: str, homepage: str | None) -> Path:
    lines = (ROOT / "plugin.yaml").read_text().splitlines(keepends=True)
    kept = (line for line in lines if not line.startswith("#") and (homepage or "${homepage}" not in line))
    head, key, platform = "".join(kept).partition("  platforms:\n")

    entries = []
    for system, arch in PLATFORMS:
        if (archive := dist / archive_name(system, arch)).exists():
            uri, digest = f"{url}/{archive.name}", hashlib.sha256(archive.read_bytes()).hexdigest()
            fields = {"os": system, "arch": arch, "uri": json.dumps(uri), "sha256": json.dumps(digest)}
            entries.append(Template(platform).substitute(fields))
    if not entries:
        raise BuildError(f"{dist} holds no archive of version {__version__}. Run `make krew` first.")

    manifest = dist / "safedebug.yaml"
    head = Template(head).substitute(version=__version__, homepage=json.dumps(homepage))
    manifest.write_text(head + key + "".join(entries))
    return manifest
