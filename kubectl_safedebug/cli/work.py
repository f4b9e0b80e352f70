"""The user's work in one debug session: a command, a shell, a script or nothing."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import ConnectionLost, UsageError
from kubectl_safedebug.base.process import STDERR, STDOUT, Sink
from kubectl_safedebug.cli.invocation import Invocation
from kubectl_safedebug.cli.output.run_display import RunDisplay
from kubectl_safedebug.local import stdio, terminal
from kubectl_safedebug.local.lines import PrefixedLines
from kubectl_safedebug.local.relay import relay
from kubectl_safedebug.model.events import Notice
from kubectl_safedebug.model.needs import Needs
from kubectl_safedebug.model.request import Request

if TYPE_CHECKING:
    from kubectl_safedebug import Session


def settle_streams(call: Invocation, asked: Request) -> dict[str, Any]:
    """The settings that must change for `stdin` and `tty` to say what will really happen."""
    if asked.steps:
        if asked.stdin or asked.tty:
            raise UsageError("A script's steps take no -i or -t.", "Use a `spawn` step for what needs a terminal.")
        if asked.in_target:
            raise UsageError("--in-target is for a command or a shell.", "Give each such step `in: target`.")
        return {}
    copies_files, runs_entrypoint = (
        bool(asked.collect or asked.push or asked.evidence),
        asked.direct or asked.arguments_only,
    )
    if not (copies_files or Needs.of(asked._replace(attach=False)).adds_containers):
        return {"attach": False}
    if not asked.attach:
        if asked.stdin and not runs_entrypoint:
            if not asked.command:
                # A shell for later is a held debug session.
                return {"attach": True, "keep": True, "stdin": False, "tty": False}
            call.screen.warn(
                "With --attach=false the command gets no input. For a shell later, use --keep and `resume`."
            )
        return {}
    has_other_work = copies_files or asked.keep or asked.dry_run
    wants_shell = asked.stdin or asked.tty or not (asked.many and has_other_work)
    if wants_shell and not asked.command and terminal.has_terminal() and call.values.get("stdin") is not False:
        return {"stdin": True, "tty": call.values.get("tty") is not False}
    lacks_terminal = asked.tty and not terminal.has_terminal() and not asked.dry_run
    if lacks_terminal:
        call.screen.warn("-t needs a terminal on stdin, so the command gets none.")
    if not (asked.command or asked.stdin or runs_entrypoint or has_other_work):
        raise UsageError(
            "There is nothing to do: no command was given, and there is no terminal for a shell.",
            "Give a command after `--`, a shell script on stdin with -i, or --script. "
            "--direct runs the image's own entrypoint.",
        )
    return {"tty": False} if lacks_terminal else {}


class Work:
    def __init__(self, call: Invocation, request: Request, display: RunDisplay) -> None:
        self._screen, self._request = call.screen, request
        self._recorder, self._comparison = display.recorder, display.comparison
        self._stdin = stdio.SharedStdin() if request.many and request.stdin and not request.tty else None

    def __call__(self, session: "Session") -> int | None:
        """The exit code, if anything ran."""
        if not session.label:
            return self._run(session, self._recorded)
        if self._comparison:
            return self._comparison.take(session.label, partial(self._run, session))
        prefixes = {channel: self._screen.prefix(session.label, channel).encode() for channel in (STDOUT, STDERR)}
        lines = PrefixedLines(prefixes, self._screen.output)
        try:
            return self._run(session, lines)
        finally:
            lines.flush()

    def _run(self, session: "Session", sink: Sink) -> int | None:
        request = self._request
        if request.steps:
            return 0 if all(step.ok for step in session.script(output=sink)) else 1
        if not request.attach:
            return None
        if request.runs_direct or request.command:
            return self._relay(session, None if request.runs_direct else request.command, sink)
        if request.tty:
            return self._shell(session, sink)
        if request.stdin:
            return self._relay(session, None, sink)
        if request.watch:
            self._screen.notify(Notice("Following local changes until you press Ctrl-C.", pod=session.label))
            return self._relay(session, "while sleep 3600; do :; done", sink)
        return None

    def _shell(self, session: "Session", sink: Sink) -> int:
        for line in session.greeting():
            self._screen.notify(Notice(line))
        seconds = self._request.command_timeout
        deadline = Deadline.after(seconds, self._screen.cancellation)
        while True:
            try:
                return self._relay(session, None, sink, seconds)
            except ConnectionLost:
                self._screen.warn(
                    "The connection broke. That ended your shell and every job that it ran, also in the background; "
                    "its files are still there. Opening a new shell in the same container."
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
            return relay(running.process, running.deadline, sink, source, self._resized if interactive else None)

    def _recorded(self, channel: int, data: bytes) -> None:
        self._screen.output(channel, data)
        if recorder := self._recorder():
            (recorder.write if self._request.tty else recorder.write_plain)(data)

    def _resized(self, columns: int, rows: int) -> None:
        if recorder := self._recorder():
            recorder.resize(columns, rows)
