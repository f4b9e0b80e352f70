"""Other programs of the user's, as their shell would start them."""

import os
import sys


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
