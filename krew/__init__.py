"""Builds the archive and the manifest that krew installs. Needs only the standard library to start."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = "kubectl-safedebug"


class BuildError(Exception):
    """Shown as it is, with no traceback."""
