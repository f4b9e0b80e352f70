"""Recipes are scripts with a name: ours, and those in `recipes/` beside the user's config file."""

import re
from pathlib import Path

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import suggestion
from kubectl_safedebug.documents.presets import config_folders

SHIPPED = Path(__file__).parents[1] / "recipes"

_FILE = re.compile(r"(\w[\w.-]*)\.(?:yaml|yml|json)", re.ASCII)


def recipe_files() -> dict[str, list[Path]]:
    """By name. A recipe of the user's takes the place of ours. More than one file is a mistake."""
    own = _files_in([folder / "recipes" for folder in config_folders()])
    return dict(sorted((_files_in([SHIPPED]) | own).items()))


def find_recipe(name: str) -> str:
    """Its path."""
    known = recipe_files()
    if name not in known:
        file = "For a file, use --script. " if re.search(r"[/\\]|\.(ya?ml|json)$", name) else ""
        raise UsageError(
            f"There is no recipe {name[:60]!r}.", f"{file or suggestion(name, known)}There are: {', '.join(known)}."
        )
    first, *others = known[name]
    if others:
        raise UsageError(f"There are two recipes called {name}: {first} and {others[0]}.", "Keep one of them.")
    return str(first)


def script_path(script: str | None, recipe: str | None) -> str | None:
    if script is not None and recipe is not None:
        raise UsageError("Both a script and a recipe were given.", "Give one or the other.")
    return script if recipe is None else find_recipe(recipe)


def _files_in(folders: list[Path]) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in (path for folder in folders for path in sorted(folder.glob("*"))):
        if named := _FILE.fullmatch(path.name):
            found.setdefault(named[1], []).append(path)
    return found
