"""How a keeper and our commands start in a copy's own container, whose image may have no shell.

A volume of ours at FOLDER holds `start-app` and, where they are needed, the debug image's tools.
"""

import shlex
from collections.abc import Mapping, Sequence

from kubectl_safedebug.base.process import load_program
from kubectl_safedebug.keeper.marks import PREFIX
from kubectl_safedebug.model.pod import Json

FOLDER = "/.safedebug"
TOOLS_CONTAINER = "safedebug-tools"
TOOLS_SHELL = f"{FOLDER}/bin/sh"
SHELL_VARIABLE = f"{PREFIX}SHELL"
PRELOAD_VARIABLE = f"{PREFIX}PRELOAD"
"""The LD_PRELOAD that only `start-app` sets, since it could keep our tools from starting."""
WORD_VARIABLE = f"{PREFIX}APP_"
"""With a number from 1: the words of the application's command, which the kubelet expands as it would have there."""

# Only the image knows its PATH, so the spec cannot add to it.
_LAUNCH = f'export SAFEDEBUG_APP_DIR="$PWD" PATH="$PATH:{FOLDER}/bin"; exec "$@"'
_WRITE = 'mkdir -p "${1%/*}" && printf %s "$2" >"$1" && chmod 755 "$1"'


def shell_of(container: Json) -> str | None:
    """None unless it is a copy's own container, with our volume."""
    return next((each.get("value") for each in container.get("env") or [] if each["name"] == SHELL_VARIABLE), None)


def launcher(container: Json) -> list[str]:
    """What goes before each command in that container."""
    return [shell, "-c", _LAUNCH, "safedebug"] if (shell := shell_of(container)) else []


def fitted(variables: Mapping[str, str], container: Json) -> dict[str, str]:
    """Those of --env, changed so that `start-app` and our tools still work in that container."""
    shell, result = shell_of(container), dict(variables)
    if shell and "PATH" in result:
        result["PATH"] += f":{FOLDER}/bin"
    if shell == TOOLS_SHELL and "LD_PRELOAD" in result:
        result[PRELOAD_VARIABLE] = result.pop("LD_PRELOAD")
    return result


def copy_tools(*then: str) -> list[str]:
    """The command of the init container. `then` is the path and the text of one more program to write."""
    shim, program = (load_program(__package__, name) for name in ("in_target/tool_shim.sh", "copy/tools.sh"))
    return [
        "sh",
        "-c",
        f"_shim={shlex.quote(shim)} _here={FOLDER}\n{program}\n[ $# = 0 ] || {{ {_WRITE}; }}",
        "sh",
        *then,
    ]


def write_start_app(container: Json, entrypoint: Sequence[str] | None, shown: str) -> list[str]:
    """`entrypoint` goes before the spec's words, and is None if it could not be learned."""
    count = sum(each["name"].startswith(WORD_VARIABLE) for each in container.get("env") or [])
    words = [*map(shlex.quote, entrypoint or ()), *(f'"${WORD_VARIABLE}{n + 1}"' for n in range(count))]
    line = " ".join([*words, '"$@"'] if entrypoint is not None else ['"$@"', *words])
    settings = f"_known={'' if entrypoint is None else 1} _shown={shlex.quote(shown)} _folder={FOLDER}"
    shell = TOOLS_SHELL if shell_of(container) == TOOLS_SHELL else "/bin/sh"
    text = f"#!{shell}\n{settings}\n{load_program(__package__, 'copy/start_app.sh')}\nrun {line}\n"
    return ["sh", "-c", _WRITE, "sh", f"{FOLDER}/bin/start-app", text]
