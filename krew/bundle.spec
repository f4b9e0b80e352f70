# PyInstaller's recipe. Folder mode, since one file would unpack itself at every start.
import sys
from pathlib import Path

from PyInstaller.building.api import COLLECT, EXE, PYZ
from PyInstaller.building.build_main import Analysis

from krew import PROGRAM, ROOT, contents
from krew.licences import copy_licences

used, unused = contents.kubernetes_modules()
found = Analysis(
    [str(ROOT / "krew" / "entry.py")],
    pathex=[str(ROOT)],
    hiddenimports=[*contents.own_modules(), *used],
    datas=contents.own_data(),
    noarchive=True,  # Plain .pyc files load sooner than compressed ones.
    excludes=[*contents.UNUSED, *unused],
)
first = [("before_bootstrap", str(ROOT / "krew" / "before_bootstrap.py"), "PYSOURCE")]
# These hooks slow every start, and we do not read our own source, list our modules or start Python again.
idle_hooks = ("pyi_rth_inspect", "pyi_rth_pkgutil", "pyi_rth_multiprocessing")
scripts = [script for script in found.scripts if script[0] not in idle_hooks]
program = EXE(first, PYZ(found.pure), scripts, exclude_binaries=True, name=PROGRAM, upx=False)
# Every glibc system has this one, and the build machine's copy may need a newer glibc than the user has.
binaries = [binary for binary in found.binaries if binary[0] != "libgcc_s.so.1"]
folder = COLLECT(program, binaries, found.datas, name=PROGRAM, strip=sys.platform == "linux", upx=False)

bundled = (*found.graph.make_pure_toc(), *binaries)
copy_licences([source for _, source, kind in bundled if kind != "SYMLINK" and source != "-"], Path(folder.name))
