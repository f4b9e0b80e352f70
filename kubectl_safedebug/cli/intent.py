"""What a run is to do once its containers are there, told from the options and from whether there is a terminal."""

from dataclasses import replace

from kubectl_safedebug.base.errors import UsageError
from kubectl_safedebug.base.options import Options
from kubectl_safedebug.cli.invocation import Invocation
from kubectl_safedebug.local import terminal


def settled_options(call: Invocation, *, many: bool = False) -> Options:
    """Afterwards `stdin` and `tty` say what will really happen."""
    options, values = call.options(), call.values
    if call.steps:
        if options.stdin or options.tty:
            raise UsageError("A script's steps take no -i or -t.", "Use a `spawn` step for what needs a terminal.")
        return options
    copies_files = bool(options.collect or options.push)
    wants_container = options.image or options.container or options.sidecars or options.stdin or copies_files
    if options.copy_to and options.set_image and not (wants_container or options.command):
        return replace(options, attach=False)
    if not options.attach:
        return _detached(call, options)
    has_other_work = copies_files or options.keep
    wants_shell = options.stdin or options.tty or not (many and (has_other_work or call.flag("dry-run")))
    if wants_shell and not options.command and terminal.has_terminal() and values.get("stdin") is not False:
        return replace(options, stdin=True, tty=values.get("tty") is not False)
    if options.tty and not terminal.has_terminal() and not call.flag("dry-run"):
        call.screen.warn("-t needs a terminal on stdin, so the command gets none.")
        options = replace(options, tty=False)
    runs_entrypoint = options.direct or options.arguments_only
    if not (options.command or options.stdin or runs_entrypoint or has_other_work or call.flag("dry-run")):
        raise UsageError(
            "There is nothing to do: no command was given, and there is no terminal for a shell.",
            "Give a command after `--`, a shell script on stdin with -i, or --script. "
            "--direct runs the image's own entrypoint.",
        )
    return options


def _detached(call: Invocation, options: Options) -> Options:
    if not options.stdin or options.direct or options.arguments_only:
        return options
    if not options.command:
        # A shell for later is a held debug session.
        return replace(options, attach=True, keep=True, stdin=False, tty=False)
    call.screen.warn("With --attach=false the command gets no input. For a shell later, use --keep and `resume`.")
    return options
