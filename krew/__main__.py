"""python -m krew"""

import argparse
import os
import sys
from pathlib import Path

from krew import ROOT, BuildError
from krew.archive import archive_name, pack
from krew.freeze import freeze
from krew.manifest import checked_address, write_manifest
from krew.portability import require_glibc

LOOPBACK = "http://127.0.0.1:8000"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m krew", description="Build krew's archive and manifest.")
    parser.add_argument(
        "--url",
        default=os.environ.get("KREW_URL") or LOOPBACK,
        help=f"the folder from which the archives will be served (default: $KREW_URL, or {LOOPBACK})",
    )
    parser.add_argument("--homepage", help="the project's page, for the manifest")
    parser.add_argument("--dist", type=Path, default=ROOT / "dist", help="where to write (default: dist)")
    parser.add_argument("--manifest-only", action="store_true", help="build nothing; list the archives already there")
    parser.add_argument("--glibc", metavar="VERSION", help="on Linux, fail if the build needs a newer glibc")
    options = parser.parse_args()

    url = checked_address(options.url)
    homepage = options.homepage and checked_address(options.homepage)
    if not options.manifest_only:
        archive = options.dist / archive_name()
        with freeze() as folder:
            if options.glibc and sys.platform == "linux":
                require_glibc(folder, options.glibc)
            pack(folder, archive)
        print(f"{archive} ({archive.stat().st_size / 1e6:.1f} MB)")
    print(write_manifest(options.dist, url, homepage))


try:
    main()
except (BuildError, OSError) as error:
    sys.exit(f"krew: {error}")
