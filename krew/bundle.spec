# PyInstaller's recipe. Folder mode, since one file would unpack itself at every start.
import sys
from pathlib import Path

from PyInstaller.building.api import COLLECT, EXE, PYZ
from PyInstaller.building.build_main import Analysis

from krew import PROGRAM, ROOT, contents
from krew.licences import copy_licences

found = Analysis(
    [str(ROOT / "krew" / "entry.py")],
    pathex=[str(ROOT)],
    hiddenimports=contents.own_modules(),
    datas=contents.own_data(),
    excludes=[*contents.UNUSED, *contents.unused_kubernetes()],
)
program = EXE(PYZ(found.pure), found.scripts, exclude_binaries=True, name=PROGRAM, upx=False)
folder = COLLECT(program, found.binaries, found.datas, name=PROGRAM, strip=sys.platform == "linux", upx=False)

bundled = [source for _, source, kind in (*found.pure, *found.binaries) if kind != "SYMLINK" and source != "-"]
copy_licences(bundled, Path(folder.name))
