"""`--report`, and the exit code that a run's outcomes add up to. Fields are only ever added."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from typing import IO

from kubectl_safedebug.base.errors import FAILED, TIMED_OUT, SafedebugError, UsageError
from kubectl_safedebug.base.outcome import PodOutcome
from kubectl_safedebug.base.pod import Json

SCHEMA = 1


def exit_code_of(outcome: PodOutcome) -> int:
    """A command's own failure outranks a failed copy after it."""
    return outcome.exit_code or (outcome.error.exit_code if outcome.error else 0)


def exit_code_of_many(outcomes: Sequence[PodOutcome]) -> int:
    ours = {outcome.error.exit_code for outcome in outcomes if outcome.error}
    return next((code for code in (FAILED, TIMED_OUT) if code in ours), max(map(exit_code_of, outcomes), default=0))


class Report:
    def __init__(self, path: str | None) -> None:
        self.path = path
        self._error: SafedebugError | None = None
        self._file: IO[str] | None = None
        self._lock = threading.Lock()
        self._outcomes: list[PodOutcome] = []
        self._under_way: dict[object, Callable[[], PodOutcome]] = {}

    @property
    def outcomes(self) -> list[PodOutcome]:
        with self._lock:
            found = [*self._outcomes, *(so_far() for so_far in self._under_way.values())]
        return sorted(found, key=lambda each: (each.context, each.namespace, each.pod or ""))

    @property
    def has_sessions_under_way(self) -> bool:
        return bool(self._under_way)

    def spare(self, inputs: Iterable[str]) -> None:
        """Refuse to be written over another file of this run."""
        for other in inputs:
            if self.path and os.path.realpath(self.path) == os.path.realpath(other) and not other.startswith("/dev/"):
                self.path = None
                raise UsageError(f"--report would overwrite {other}.", "Give the report another name.")

    def open(self) -> None:
        """At the start, so that a bad path stops the run, and no earlier report can pass for this one's."""
        if self.path and not self._file:
            path, self.path = self.path, None
            try:
                self._file = open(os.path.expanduser(path), "w", encoding="utf-8")  # noqa: SIM115 (closed by `write`)
            except (OSError, ValueError) as error:
                raise _unwritable(path, error) from error
            self.path = path

    def follow(self, key: object, so_far: Callable[[], PodOutcome]) -> None:
        """For a pod that is still being worked on when a second Ctrl-C ends the run."""
        with self._lock:
            self._under_way[key] = so_far

    def add(self, outcome: PodOutcome, key: object = None) -> None:
        with self._lock:
            self._under_way.pop(key, None)
            self._outcomes.append(outcome)

    def conclude_with(self, outcome: PodOutcome) -> int:
        """In a run on one pod, its error and exit code are also the run's."""
        self._error = outcome.error
        return exit_code_of(outcome)

    def write(self, exit_code: int, error: SafedebugError | None) -> None:
        self.open()
        if self._file is None:
            return
        import json

        pods = [_pod(outcome) for outcome in self.outcomes]
        report = {"schema": SCHEMA, "exit_code": exit_code, "error": _error(error or self._error), "pods": pods}
        try:
            with self._file as file:
                json.dump(report, file, indent=2)
                file.write("\n")
        except OSError as failure:
            raise _unwritable(str(self.path), failure) from failure


def _unwritable(path: str, error: Exception) -> UsageError:
    why = getattr(error, "strerror", error)
    return UsageError(f"Cannot write the report {path}: {why}.", "Name a file that you may write.", "local-write")


def _error(error: SafedebugError | None) -> Json | None:
    return {"code": error.code, "message": error.message, "fix": error.fix} if error else None


def _pod(outcome: PodOutcome) -> Json:
    host = outcome.host
    return {
        "context": outcome.context,
        "namespace": outcome.namespace,
        "pod": outcome.pod,
        "session": outcome.session,
        "exit_code": outcome.exit_code,
        "error": _error(outcome.error),
        "containers": [{"name": name, "role": role} for name, role in outcome.containers],
        "host": {"state": host.state, "pod": host.pod, "differences": list(host.differences)},
        "files": [
            {"remote": file.remote, "local": file.local, "bytes": file.bytes, "sha256": file.sha256}
            for file in outcome.files
        ],
        "steps": [{"name": step.name, "ok": step.ok, "exit_code": step.exit_code} for step in outcome.steps],
        "budget": asdict(outcome.budget),
        "application": asdict(outcome.application),
    }
