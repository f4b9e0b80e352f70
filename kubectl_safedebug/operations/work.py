"""The work that a Request itself names: a command, a shell, a script or nothing."""

from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

from kubectl_safedebug.base.concurrency import Deadline
from kubectl_safedebug.base.errors import ConnectionLost, UsageError
from kubectl_safedebug.base.process import Sink
from kubectl_safedebug.local import stdio, terminal
from kubectl_safedebug.local.relay import relay
from kubectl_safedebug.model.events import Caution, Hooks, Notice, Notify
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.outcome import StepResult
from kubectl_safedebug.model.request import Request

if TYPE_CHECKING:
    from kubectl_safedebug.session.session import Session


def settle_streams(asked: Request, declined: Collection[str], notify: Notify) -> Request:
    """One whose `stdin` and `tty` say what will really happen. `declined` are the flags given as `=false`."""
    if asked.steps:
        if asked.stdin or asked.tty:
            raise UsageError("A script's steps take no -i or -t.", "Use a `spawn` step for what needs a terminal.")
        if asked.in_target:
            raise UsageError("--in-target is for a command or a shell.", "Give each such step `in: target`.")
        return asked
    if asked.when and not asked.command:
        raise UsageError("--when has no work to do.", "Add --recipe, --script, or a command after `--`.")
    copies_files, runs_entrypoint = (
        bool(asked.collect or asked.push or asked.evidence),
        asked.direct or asked.arguments_only,
    )
    if not (copies_files or Needs.of(asked._replace(attach=False)).adds_containers):
        return asked._replace(attach=False)
    if not asked.attach:
        if asked.stdin and not runs_entrypoint:
            if not asked.command:
                # A shell for later is a held debug session.
                return asked._replace(attach=True, keep=True, stdin=False, tty=False)
            notify(
                Caution("With --attach=false the command gets no input. For a shell later, use --keep and `resume`.")
            )
        return asked
    has_other_work = copies_files or asked.keep or asked.dry_run
    wants_shell = asked.stdin or asked.tty or not (asked.many and has_other_work)
    if wants_shell and not asked.command and terminal.has_terminal() and "stdin" not in declined:
        return asked._replace(stdin=True, tty="tty" not in declined)
    lacks_terminal = asked.tty and not terminal.has_terminal() and not asked.dry_run
    if lacks_terminal:
        notify(Caution("-t needs a terminal on stdin, so the command gets none."))
    if not (asked.command or asked.stdin or runs_entrypoint or has_other_work):
        raise UsageError(
            "There is nothing to do: no command was given, and there is no terminal for a shell.",
            "Give a command after `--`, a shell script on stdin with -i, or --script. "
            "--direct runs the image's own entrypoint.",
        )
    return asked._replace(tty=False) if lacks_terminal else asked


def exit_code_of_steps(steps: Sequence[StepResult], request: Request) -> int:
    return int(any(not step.ok or (request.fail_on_findings and step.findings) for step in steps))


class Work:
    """Input comes from this machine's stdin. `on_resize` hears the terminal's columns and rows."""

    def __init__(self, request: Request, hooks: Hooks, on_resize: Callable[[int, int], None]) -> None:
        self._request, self._hooks, self._on_resize = request, hooks, on_resize
        self._stdin = stdio.SharedStdin() if request.many and request.stdin and not request.tty else None

    def __call__(self, session: "Session", sink: Sink) -> int | None:
        """The exit code, if anything ran."""
        request = self._request
        if request.steps:
            return exit_code_of_steps(session.script(output=sink), request)
        if not request.attach:
            return None
        if request.runs_direct or request.command:
            return self._relay(session, None if request.runs_direct else request.command, sink)
        if request.tty:
            return self._shell(session, sink)
        if request.stdin:
            return self._relay(session, None, sink)
        if request.watch:
            self._hooks.notify(Notice("Following local changes until you press Ctrl-C.", pod=session.label))
            return self._relay(session, "while sleep 3600; do :; done", sink)
        return None

    def _shell(self, session: "Session", sink: Sink) -> int:
        for line in session.greeting():
            self._hooks.notify(Notice(line))
        seconds = self._request.command_timeout
        deadline = Deadline.after(seconds, self._hooks.cancellation)
        while True:
            try:
                return self._relay(session, None, sink, seconds)
            except ConnectionLost:
                self._hooks.notify(
                    Caution(
                        "The connection broke. That ended your shell and every job that it ran, also in the "
                        "background; its files are still there. Opening a new shell in the same container."
                    )
                )
                deadline.sleep(0.5)
                seconds = seconds and deadline.remaining(seconds)

    def _relay(
        self, session: "Session", command: str | Sequence[str] | None, sink: Sink, timeout: float | None = None
    ) -> int:
        request = self._request
        interactive, size = request.tty and request.stdin, terminal.size() if request.tty else None
        source = (self._stdin.source() if self._stdin else stdio.read_stdin) if request.stdin else None
        where = "target" if request.in_target else "debug"
        with (
            session.start(command, stdin=request.stdin, container=where, terminal=size, timeout=timeout) as running,
            terminal.raw_mode() if interactive else nullcontext(),
        ):
            return relay(running.process, running.deadline, sink, source, self._on_resize if interactive else None)
