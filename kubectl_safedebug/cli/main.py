"""The `kubectl-safedebug` command. What needs no cluster is answered before anything slow is imported."""

import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from kubectl_safedebug.cli import signals


def main() -> None:
    signals.hold()
    # Start-up makes many objects and no garbage, and a run is too short for the default's frequent sweeps to pay.
    gc.set_threshold(50_000)
    try:
        code = _run(sys.argv[1:])
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        code = 141
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):
            stream.flush()
    # A thread may still be blocked on stdin or on a full pipe.
    os._exit(code)


def _run(argv: Sequence[str]) -> int:
    if argv[:1] == ["__complete"]:
        signals.release()
        from kubectl_safedebug.cli.completion import complete

        return complete(list(argv[1:]))

    from kubectl_safedebug.cli.arguments import Arguments

    arguments = Arguments(argv)
    if "report" not in arguments.values and (arguments.errors or arguments.values.get("help")):
        signals.release()
    if arguments.errors and "report" not in arguments.values:
        from kubectl_safedebug.base.text import printable
        from kubectl_safedebug.cli.output.styles import error_lines, styled

        if len(arguments.words) > 1:
            from kubectl_safedebug.cli.guesses import add_guess

            add_guess(arguments.errors[0], arguments)
        for head, text, style in error_lines(arguments.errors[0]):
            print(styled(head, style, 2) + printable(text), file=sys.stderr)
        return arguments.errors[0].exit_code
    if arguments.values.get("help") and not arguments.errors:
        from kubectl_safedebug.cli.help import show_help

        show_help(arguments.subcommand)
        return 0
    if arguments.values.get("version") and not arguments.errors:
        from kubectl_safedebug import __version__

        print(f"kubectl-safedebug {__version__}")
        return 0

    from kubectl_safedebug.cli.supervisor import supervise

    return supervise(arguments)
