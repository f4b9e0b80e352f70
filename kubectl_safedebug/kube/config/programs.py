"""Other programs of the user's, as their shell would start them."""

import os
import shutil
import sys


def find_program(name: str) -> str:
    """Its path, or else `name`. Windows by itself would add only .exe, where many a plugin is a .cmd file."""
    if sys.platform != "win32":
        return shutil.which(name) or name
    # Unlike `which`, and like kubectl, never look in the working directory unasked.
    folders = [""] if os.path.dirname(name) else [each for each in os.get_exec_path() if os.path.isabs(each)]
    endings = [each for each in (os.environ.get("PATHEXT") or ".COM;.EXE;.BAT;.CMD").lower().split(";") if each]
    names = [*([name] if os.path.splitext(name)[1] else []), *(name + ending for ending in endings)]
    return next(filter(os.path.isfile, (os.path.join(folder, each) for folder in folders for each in names)), name)


def users_environment() -> dict[str, str]:
    """A PyInstaller bundle points the loader at its own libraries, which break other programs."""
    environment = dict(os.environ)
    if getattr(sys, "frozen", False):
        environment = {name: value for name, value in environment.items() if not name.startswith("_PYI_")}
        if sys.platform == "linux":
            environment.pop("LD_LIBRARY_PATH", None)
            if "LD_LIBRARY_PATH_ORIG" in environment:
                environment["LD_LIBRARY_PATH"] = environment.pop("LD_LIBRARY_PATH_ORIG")
    return environment
