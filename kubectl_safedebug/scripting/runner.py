"""A script's steps, one after another, until one fails that does not allow going on."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from kubectl_safedebug.base.deadline import Deadline
from kubectl_safedebug.base.errors import DeadlineExceeded, SafedebugError
from kubectl_safedebug.base.process import Sink
from kubectl_safedebug.model.events import Notify, StepProgress
from kubectl_safedebug.model.outcome import StepResult
from kubectl_safedebug.model.step import TO_STDOUT
from kubectl_safedebug.scripting.place import Containers
from kubectl_safedebug.scripting.step_output import StepOutput
from kubectl_safedebug.scripting.steps import Step, Verdict
from kubectl_safedebug.scripting.target.processes import find_process


def run_steps(
    containers: Containers,
    steps: Sequence[Step],
    deadline: Deadline,
    notify: Notify,
    *,
    output: Sink,
    on_result: Callable[[StepResult], None],
) -> None:
    """A failure of ours is raised, after that step's result."""
    secrets = [os.environ.get(variable, "") for step in steps for variable, _ in step.needs.secrets]
    stdout_is_taken = any(TO_STDOUT in step.needs.saves for step in steps)
    for step in _that_apply(steps, containers, deadline):
        notify(StepProgress(step.name))
        shown, exit_code, problem = StepOutput(output, secrets, stdout_is_taken=stdout_is_taken), None, "interrupted"
        explained = False
        try:
            with closing(shown):
                exit_code, problem = _perform(step, containers, deadline, shown)
            problem = problem and f"{problem}."
            explained = bool(problem and exit_code and shown.findings)
            if explained:
                problem = f"{shown.findings[-1].check}: {shown.findings[-1].message}"
        except SafedebugError as error:
            problem = error.message
            raise
        finally:
            where = problem and f"{step.origin}: {problem}"
            last_output = "" if explained else shown.last_lines()
            result = StepResult(step.name, not problem, exit_code, where, last_output, tuple(shown.findings))
            on_result(result)
            notify(StepProgress(step.name, result))
        if problem and step.on_failure == "stop":
            return


def _that_apply(steps: Sequence[Step], containers: Containers, deadline: Deadline) -> Iterator[Step]:
    """The process is chosen once, at the first step that names a runtime. A parameter called `pid` overrules that."""
    runtimes, choice = {step.needs.runtime for step in steps} - {""}, None
    for step in steps:
        deadline.raise_if_cancelled()
        if runtime := step.needs.runtime:
            choice = choice or find_process(containers, runtimes, step.shell.variables.get("PARAM_PID", ""), deadline)
            if choice.process.runtime != runtime:
                continue
            pid, pids = str(choice.process.pid), " ".join(map(str, choice.family))
            step = replace(step, shell=step.shell.plus(RUNTIME_PID=pid, RUNTIME_PIDS=pids))
        if step.applies(containers, deadline):
            yield step


def _perform(step: Step, containers: Containers, deadline: Deadline, output: StepOutput) -> Verdict:
    verdict = Verdict(problem="not begun") if deadline.expired else step.perform(containers, deadline, output)
    if verdict.problem and verdict.exit_code is None and deadline.expired:
        raise DeadlineExceeded(
            f"The script ran out of time in step {step.name!r}.",
            "Raise --command-timeout, which covers the whole script.",
        )
    return verdict
