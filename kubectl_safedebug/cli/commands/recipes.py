"""`--list-recipes`: names, purposes and parameters, or one recipe's text."""

from kubectl_safedebug.base.errors import FAILED, UsageError
from kubectl_safedebug.base.process import STDOUT
from kubectl_safedebug.cli.invocation import Invocation
from kubectl_safedebug.documents.recipes import SHIPPED, find_recipe, recipe_files
from kubectl_safedebug.documents.source import read_text
from kubectl_safedebug.scripting.script import load_script

_HOW = """\
Run one:    kubectl safedebug TARGET --recipe NAME [--param NAME=VALUE]
Adapt one:  kubectl safedebug --list-recipes --recipe NAME > mine.yaml"""


def run(call: Invocation) -> int:
    if name := call.text("recipe"):
        call.screen.output(STDOUT, read_text(find_recipe(name)).encode())
        return 0
    names, code = recipe_files(), 0
    width = max(map(len, names)) + 2
    for name in names:
        try:
            call.screen.result("\n".join(_lines(name, width)))
        except UsageError as error:
            call.screen.failure(error)
            code = FAILED
    call.screen.result(f"\n{_HOW}")
    return code


def _lines(name: str, width: int) -> list[str]:
    script = load_script(path := find_recipe(name))
    details = [] if path.startswith(str(SHIPPED)) else [f"Yours, in {path}"]
    for key, param in script.params.items():
        default = " (required)" if param.default is None else f" ({param.default})" if param.default else ""
        details.append(f"{key + '=':9} {' '.join(param.description.split())}{default}")
    return [f"{name:{width}}{script.description}", *(f"{'':{width}}  {line}" for line in details)]
