"""The shell programs that run in a container are real `.sh` files, so that shellcheck can read them."""

import functools
import pkgutil


@functools.cache
def load_program(package: str, filename: str) -> str:
    """The program without its whole-line comments and indentation, since it travels in a URL or a pod's spec."""
    source = pkgutil.get_data(package, filename)
    if source is None:
        raise FileNotFoundError(f"{package} was installed without {filename}")
    lines = (line.strip() for line in source.decode().splitlines())
    return "\n".join(line for line in lines if line and not line.startswith("#"))
