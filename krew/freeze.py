"""Runs PyInstaller in an environment of its own, which holds the pinned packages and nothing else."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from krew import PROGRAM, ROOT, BuildError
from kubectl_safedebug import __version__

_REQUIREMENTS = ROOT / "krew" / "requirements.txt"


@contextmanager
def freeze() -> Iterator[Path]:
    """A temporary folder with the program, its libraries and their licences."""
    python = _build_python()
    with tempfile.TemporaryDirectory(prefix="safedebug-krew-") as name:
        work = Path(name)
        print("krew: freezing", file=sys.stderr)
        places = (f"--workpath={work / 'work'}", f"--distpath={work}")
        _run(python, "-m", "PyInstaller", "--log-level=WARN", *places, "krew/bundle.spec", cache=work / "cache")
        if __version__ not in _run(work / PROGRAM / PROGRAM, "--version"):
            raise BuildError(f"The frozen program does not report version {__version__}.")
        yield work / PROGRAM


def _build_python() -> Path:
    folder = ROOT / "build" / "krew"
    python, stamp = folder / "bin" / "python", folder / "made-from"
    wanted = hashlib.sha256(f"{sys.base_prefix} {sys.version}".encode() + _REQUIREMENTS.read_bytes()).hexdigest()
    if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
        print(f"krew: installing the pinned packages into {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        _run(sys.executable, "-m", "venv", folder)
        _run(python, "-m", "pip", "install", "--no-deps", "--no-compile", "-r", _REQUIREMENTS)
        stamp.write_text(wanted)
    return python


def _run(*command: str | Path, cache: Path | None = None) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    if cache:
        environment["PYINSTALLER_CONFIG_DIR"] = str(cache)
    done = subprocess.run(
        command, cwd=ROOT, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900
    )
    if done.returncode:
        raise BuildError(f"`{' '.join(map(str, command))}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout
