"""The user's config folder: presets and recipes. Recipes are scripts with a name, ours or those in `recipes/` there.

The order of precedence is: command line, script, preset, environment, defaults.
"""

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.text import suggestion
from kubectl_safedebug.documents.option_values import NOT_IN_CONFIG, PERSONAL, items, read_options
from kubectl_safedebug.model.option import Values
from kubectl_safedebug.model.request import OPTIONS

IMAGE_VARIABLE = "KUBECTL_SAFEDEBUG_IMAGE"
MIRROR_VARIABLE = "KUBECTL_SAFEDEBUG_IMAGE_MIRROR"
CONFIG_KEYS = ("version", "defaults", "presets", "$schema")

_FILE_NAMES = ("config.yaml", "config.yml", "config.json")
# Adding to these would run on a cluster, or with a permission, that the command line did not name.
_REPLACED_LISTS = ("context", "as-group")
_NAMED_LISTS = ("sidecar", "sidecar-command", "sidecar-ready")
_FOR_COPIES = tuple(
    name for name, option in OPTIONS.items() if option.copy_only and name not in ("replace", "set-image")
)
_OPPOSITES = {"target": "no-target", "no-target": "target"}
SHIPPED = Path(__file__).parents[1] / "recipes"

_FILE = re.compile(r"(\w[\w.-]*)\.(?:yaml|yml|json)", re.ASCII)


class _Config(NamedTuple):
    path: Path | None
    defaults: Values
    presets: dict[str, Values]


def preset_names() -> list[str]:
    return sorted(_load_config().presets)


def merge_options(given: Values, script: Values, *, with_config: bool = True, maybe_node: bool = False) -> Values:
    """With `copy-to`, an image that was only a default comes back as `default-image`."""
    asked, standing = _over(script, given), Values()
    if with_config:
        config, image = _load_config(), os.environ.get(IMAGE_VARIABLE, "").strip()
        asked = _over(_over(_preset(config, given, script), script), given)
        standing = _over(config.defaults, {"image": image} if image else {})
    if mirrors := tuple(filter(str.strip, os.environ.get(MIRROR_VARIABLE, "").split(","))):
        standing = _over(standing, {"image-mirror": mirrors})
    if "copy-to" in asked and "image" in standing:
        # A copy's own container keeps its image unless this very run names another.
        standing["default-image"] = standing.pop("image")
    elif asked.get("run-as") == "target" and "image" in standing:
        # The scout of a direct container needs another image, which has a shell.
        standing["default-image"] = standing["image"]
    idle = _without_meaning(_over(standing, asked), maybe_node)
    return _over({name: value for name, value in standing.items() if name not in idle}, asked)


def _without_meaning(values: Values, maybe_node: bool) -> tuple[str, ...]:
    """Options that this kind of run would refuse. As defaults they are left out, since nobody could drop them."""
    idle: tuple[str, ...] = () if values.get("when") else ("times", "when-timeout")
    if "copy-to" in values:
        return idle
    if (values.get("direct") or values.get("arguments-only")) and not (maybe_node or "sidecar" in values):
        idle += ("lease", "ttl", "keep", "command-timeout", "max-memory", "max-disk", "max-cpu")
    return (*idle, *_FOR_COPIES)


def _over(lower: Values, higher: Values) -> Values:
    overruled = {opposite for name, opposite in _OPPOSITES.items() if higher.get(name)}
    merged = {name: value for name, value in lower.items() if name not in overruled}
    for name, value in higher.items():
        earlier = merged.get(name)
        if isinstance(earlier, tuple) and isinstance(value, tuple) and name not in _REPLACED_LISTS:
            value = _joined(name, earlier, value)
        merged[name] = value
    return merged


def _joined(name: str, earlier: tuple[str, ...], later: tuple[str, ...]) -> tuple[str, ...]:
    if name not in _NAMED_LISTS:
        return (*(item for item in earlier if item not in later), *later)
    # A sidecar that is named again keeps its place in the order.
    replacements = {item.partition("=")[0]: item for item in later}
    kept = tuple(replacements.get(item.partition("=")[0], item) for item in earlier)
    return (*kept, *(item for item in later if item not in kept))


def _preset(config: _Config, command_line: Values, script: Values) -> Values:
    name = str(command_line.get("preset", script.get("preset", "")))
    if not name:
        return {}
    if name not in config.presets:
        path = config.path or (config_folders() or [Path("~/.config/kubectl-safedebug")])[0] / _FILE_NAMES[0]
        known = f"It has: {', '.join(config.presets)}." if config.presets else "Add it there, under `presets:`."
        raise UsageError(f"There is no preset {name!r} in {path}.", suggestion(name, config.presets) + known)
    if "preset" not in command_line and (personal := sorted(PERSONAL.intersection(config.presets[name]))):
        raise UsageError(
            f"The script asks for preset {name}, which sets {personal[0]}, and a script may not set that.",
            f"Give --preset {name} on the command line if you want it.",
        )
    return config.presets[name]


def config_folders() -> list[Path]:
    """Only absolute ones, so that no variable can make the working directory a source of configuration."""
    home = os.path.expanduser("~")
    usual = {
        "win32": [os.environ.get("APPDATA", "")],
        "darwin": [f"{home}/.config", f"{home}/Library/Application Support"],
    }.get(sys.platform, [f"{home}/.config"])
    chosen = os.environ.get("XDG_CONFIG_HOME", "")
    bases = [chosen] if os.path.isabs(chosen) else usual
    return [Path(base, "kubectl-safedebug") for base in bases if os.path.isabs(base)]


def config_files() -> list[Path]:
    return [folder / name for folder in config_folders() for name in _FILE_NAMES if os.path.lexists(folder / name)]


def _load_config() -> _Config:
    found = config_files()
    if not found:
        return _Config(None, {}, {})
    if len(found) > 1:
        raise UsageError(f"There are two config files: {found[0]} and {found[1]}.", "Keep one of them.")
    return _read_config(found[0])


def _read_config(path: Path) -> _Config:
    from kubectl_safedebug.documents.parsing import check_version, load_document

    entries = load_document(str(path), may_be_empty=True).entries("the config file", CONFIG_KEYS)
    check_version(entries)
    defaults = read_options(entries["defaults"], "the defaults", NOT_IN_CONFIG) if "defaults" in entries else {}
    named = entries["presets"].entries("presets") if "presets" in entries else {}
    presets = {name: read_options(node, f"preset {name}", NOT_IN_CONFIG) for name, node in named.items()}
    return _Config(path, defaults, presets)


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


def script_paths(values: Values) -> dict[str, str]:
    """By the name of their recipe, which a script lacks."""
    if "script" in values and values.get("recipe"):
        raise UsageError("Both a script and a recipe were given.", "Give one or the other.")
    return (
        {"": str(values["script"])}
        if "script" in values
        else {name: find_recipe(name) for name in items(values, "recipe")}
    )


def _files_in(folders: list[Path]) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in (path for folder in folders for path in sorted(folder.glob("*"))):
        # A shell makes the file before we run, in `--list-recipes --recipe NAME > recipes/NAME.yaml`.
        is_empty = path.is_file() and not path.stat().st_size
        if not is_empty and (named := _FILE.fullmatch(path.name)):
            found.setdefault(named[1], []).append(path)
    return found
